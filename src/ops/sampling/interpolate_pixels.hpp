#pragma once

#include <ingot/operation.hpp>

namespace ingot::op {

/// Separable interpolation at scattered points, with one lookup and one weight for a run of channels.
///
/// It takes images [batch, spatial..., channels]. Then come, for each spatial dimension, the int32 indices of the taps
/// and their weights, both [taps, batch, points]. A tap outside the image reads 0. It gives [batch, channels,
/// places...].
struct interpolate_pixels {
    static constexpr std::string_view name = "interpolate_pixels";
    /// The images' channels are padded to a multiple of this.
    static constexpr int channel_run = 4;
    /// Without that padding.
    expr channels;
    /// The dimensions in which the points are arranged.
    std::vector<expr> places;

    static auto reflect(auto& self) { return fields(field("channels", self.channels), field("places", self.places)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    void generate(kernel_builder& k) const;

    expr padded_channels() const { return ceil_div(channels, channel_run) * channel_run; }
};

} // namespace ingot::op
