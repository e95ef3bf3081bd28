#pragma once

#include <ingot/shape.hpp>

namespace ingot {

struct shape::data {
    element_type type = float_type;
    std::vector<expr> dims;
    std::vector<shape> sub_shapes;
    bool dynamic = false;
    std::vector<std::size_t> lens;
    std::size_t elements = 1;
    /// Empty unless the shape was made with strides.
    std::vector<std::size_t> given_strides;

    // The compiler makes many shapes and never asks for these, so they are filled on first use, under a lock.
    mutable std::vector<std::size_t> row_major_strides;
    mutable std::vector<dynamic_dimension> dyn_dims;
};

} // namespace ingot
