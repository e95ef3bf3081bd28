#pragma once

#include <ingot/operation.hpp>

#include <array>

namespace ingot::op {

/// RoIAlign in which a bin has about one sample for each pixel that it covers, so regions differ in their work.
///
/// It takes images [batch, height, width, channels], the int64 number of each region's image [count], and the regions
/// [count, 4] as the top edge, a bin's height, the left edge and a bin's width. It gives [count, bins..., channels].
struct adaptive_roi_align {
    static constexpr std::string_view name = "adaptive_roi_align";
    /// A thread shares its weights among a run of this many channels at least, so their number is a multiple of it.
    static constexpr int channel_run = 4;
    std::array<std::int64_t, 2> bins{1, 1};
    bool averages = true;

    static auto reflect(auto& self) {
        return fields(field("output_height", self.bins[0]), field("output_width", self.bins[1]),
                      field("averages", self.averages));
    }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    void generate(kernel_builder& k) const;
};

} // namespace ingot::op
