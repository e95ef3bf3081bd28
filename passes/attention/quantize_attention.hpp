#pragma once

#include <ingot/module.hpp>

#include <functional>

namespace ingot::passes {

/// Gives the attentions that `find_attention` has left operands of e4m3, where that is faster.
struct quantize_attention {
    /// Whether the target has a faster kernel for FP8, with these sizes of a query and of a value.
    std::function<bool(std::int64_t depth, std::int64_t width)> has_kernel;
    /// Globs of the names of nodes that stay.
    std::vector<std::string> kept;

    /// With fewer queries or keys, quantising the operands takes longer than it saves.
    static constexpr std::int64_t least_tokens = 1024;

    static std::string name() { return "quantize_attention"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
