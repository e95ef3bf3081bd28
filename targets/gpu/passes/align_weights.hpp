#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Stores the constant right operand of a product so that a GPU's matrix instructions can fetch it in aligned pieces:
/// with its depth contiguous, and each line padded to 16 bytes. One that they can fetch already stays as it is, unless
/// it is large and may meet only a few rows.
///
/// A depthwise convolution's filters get their channels last, since a thread takes a vector of channels.
struct align_weights {
    /// The types that have a matrix instruction. Only those of 16 bits can also be read along the columns.
    std::vector<element_type> types;
    /// Covers 0 to a count with calls of a body, on as many threads as it likes.
    using range_runner = std::function<void(std::int64_t, const std::function<void(std::int64_t, std::int64_t)>&)>;
    range_runner run_ranges;
    /// That takes float32 only with its depth contiguous, and TMA only rows at aligned distances. So a large product
    /// copies an operand first that is not so.
    bool is_for_wgmma = false;

    static std::string name() { return "align_weights"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
