#include "src/onnx/term.hpp"

namespace ingot::onnx {

term real_input(node& n, std::size_t i) {
    const term x = input_term(n, i);
    if (!is_float(x.type()))
        fail("input ", i, " is ", x.get()->get_shape(), " but must be of floats");
    return x.to(compute_type(x.type()));
}

term fold_index(const term& index, const expr& length, boundary rule) {
    if (rule == boundary::edge)
        return clamp(index, 0, length - 1);
    if (rule == boundary::wrap)
        return index % length;
    const expr period = rule == boundary::reflect ? max(2 * length - 2, 1) : 2 * length;
    const term phase = index % period;
    return min(phase, (rule == boundary::reflect ? period : period - 1) - phase);
}

} // namespace ingot::onnx
