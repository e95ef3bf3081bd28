#pragma once

#include "src/quantize/weight_codes.hpp"

#include <ingot/module.hpp>

/// Converting a float model's products and convolutions to 8 or 4 bits.
namespace ingot::quantizing {

/// A product or a convolution with constant weights.
struct layer {
    module* owner = nullptr;
    instruction_ref ins = nullptr;
    instruction_ref weights = nullptr;

    bool is_dot() const;
    /// An error if they are not all finite.
    stored_weights stored() const;
};

/// With `only_weights`, the products of all branches and loops too, but no convolutions.
std::vector<layer> find_layers(module& m, bool only_weights);

/// The layers that read one activation in one way, and so share what is measured of it.
struct readers {
    std::vector<layer> layers;
    /// Residual sums and depthwise convolutions, which come after the first layer and read the same codes. They may be
    /// the only readers.
    std::vector<instruction_ref> float_readers;
    /// Which input of the first reader it is.
    std::size_t operand = 0;

    const layer& first() const { return layers.front(); }
    instruction_ref first_reader() const { return layers.empty() ? float_readers.front() : first().ins; }
    instruction_ref activation() const { return first_reader()->input(operand); }
    /// True if each channel is measured on its own.
    bool is_by_channel() const { return !layers.empty() && first().is_dot(); }
};

std::vector<readers> group_by_activation(const std::vector<layer>& layers);

/// True for a grouped convolution with at most that many channels in a group.
bool has_groups_of_at_most(instruction_ref ins, std::int64_t channels);

} // namespace ingot::quantizing
