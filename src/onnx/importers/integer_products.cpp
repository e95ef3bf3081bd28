// The products of 8-bit integers, which are summed exactly.

#include "src/onnx/importers/products.hpp"

namespace ingot::onnx {
namespace {

/// A scale or a zero point for a tensor of `rank` dimensions. A list of them runs along `axis`.
term parameter(node& n, std::size_t i, std::size_t axis, std::size_t rank) {
    const term given = input_term(n, i);
    if (given.get()->get_shape().element_count() == 1)
        return given.reshaped({});
    return given.dims().size() == 1 ? given.placed_at(axis, rank) : given;
}

/// Input `i` as int32, less the zero point that is input `zero`. A list of those runs along `axis`.
instruction_ref centered(node& n, std::size_t i, std::size_t zero, std::int64_t axis) {
    const term x = input_term(n, i);
    if (x.type() != int8_type && x.type() != uint8_type)
        fail("the element type ", x.type(), " is not supported, only int8 and uint8");
    if (!n.has_input(zero))
        return x.to(int32_type).get();
    const std::size_t rank = x.dims().size();
    const term point = parameter(n, zero, rank < 2 ? 0 : normalize_axis(axis, rank), rank);
    return (x.to(int32_type) - point.to(int32_type).broadcast(x.dims())).get();
}

/// Rounds to nearest even, and saturates.
term quantized(const term& x, const term& zero) { return (nearbyint(x) + zero.to(x.type())).to(zero.type()); }

/// For the QLinear ops, whose inputs are the left, the right and the result, each with its scale and zero point.
term requantize(node& n, const term& sums, std::int64_t left_axis, std::int64_t right_axis) {
    const std::size_t rank = sums.dims().size();
    const auto scale = [&](std::size_t i, std::int64_t axis) {
        return parameter(n, i, rank < 2 ? 0 : normalize_axis(axis, rank), rank).to(float_type);
    };
    const term factor = scale(1, left_axis) * scale(4, right_axis) / input_term(n, 6).reshaped({}).to(float_type);
    return quantized(sums.to(float_type) * factor.broadcast(sums.dims()), input_term(n, 7).reshaped({}));
}

outputs import_dynamic_quantize(node& n) {
    const term x = real_input(n, 0);
    const auto extreme = [&](op::reduce_kind kind) { return x.then(op::reduce{kind}).reshaped({}); };
    const term low = min(extreme(op::reduce_kind::min), 0);
    const term high = max(extreme(op::reduce_kind::max), 0);
    const term scale = where(equal(high, low), 1, (high - low) / 255);
    const term zero = nearbyint(-low / scale).to(uint8_type);
    return op::input_refs{quantized(x / scale, zero).get(), scale.get(), zero.get()};
}

term integer_matmul(node& n, std::size_t right, std::size_t right_zero) {
    instruction_ref left = centered(n, 0, 2, -2);
    return matmul(n, left, centered(n, right, right_zero, -1));
}

/// A convolution takes only floats, and float64 holds these sums exactly.
term integer_conv(node& n, std::size_t weights, std::size_t weights_zero) {
    instruction_ref x = n.convert(centered(n, 0, 2, 1), double_type);
    return convolve(n, x, n.convert(centered(n, weights, weights_zero, 0), double_type)).to(int32_type);
}

const importer_registration registered{
    {"ConvInteger", [](node& n) { return integer_conv(n, 1, 3); }},
    {"DynamicQuantizeLinear", import_dynamic_quantize},
    {"MatMulInteger", [](node& n) { return integer_matmul(n, 1, 3); }},
    {"QLinearConv", [](node& n) { return requantize(n, with_bias(n, integer_conv(n, 3, 5), 8), 0, 1); }},
    {"QLinearMatMul", [](node& n) { return requantize(n, integer_matmul(n, 3, 5), -2, -1); }},
};

} // namespace
} // namespace ingot::onnx
