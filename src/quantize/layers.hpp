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

    const layer& first() const { return layers.front(); }
    instruction_ref activation() const { return first().ins->input(0); }
};

std::vector<readers> group_by_activation(const std::vector<layer>& layers);

} // namespace ingot::quantizing
