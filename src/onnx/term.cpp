#include "src/onnx/term.hpp"

namespace ingot::onnx {

term real_input(node& n, std::size_t i) {
    const term x = input_term(n, i);
    if (!is_float(x.type()))
        fail("input ", i, " is ", x.get()->get_shape(), " but must be of floats");
    return x.to(compute_type(x.type()));
}

} // namespace ingot::onnx
