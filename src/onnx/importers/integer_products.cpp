// The products of 8-bit codes. Those of integers are summed exactly.

#include "src/onnx/importers/products.hpp"
#include "src/onnx/importers/window_attributes.hpp"
#include "src/ops/quantization.hpp"

namespace ingot::onnx {
namespace {

/// A scale or a zero point for a tensor of `rank` dimensions. A list of them runs along `axis`.
term parameter(node& n, std::size_t i, std::int64_t axis, std::size_t rank) {
    const term given = input_term(n, i);
    if (given.get()->get_shape().element_count() == 1)
        return given.reshaped({});
    return given.dims().size() == 1 && rank >= 2 ? given.placed_at(normalize_axis(axis, rank), rank) : given;
}

/// `codes` with the zero point that is input `zero`, if the node has it. A list of those runs along `axis`.
op::offset_codes with_zero(node& n, instruction_ref codes, std::size_t zero, std::int64_t axis) {
    return {codes, n.has_input(zero) ? parameter(n, zero, axis, codes->dims().size()).get() : nullptr};
}

/// Rounds to nearest even, and saturates.
term quantized(const term& x, const term& zero) {
    return ((is_float(zero.type()) ? x : nearbyint(x)) + zero.to(x.type())).to(zero.type());
}

/// Inputs `left` and `right` are the scales of the operands whose product is `sums`.
term both_scales(node& n, const term& sums, std::size_t left, std::size_t right, bool is_convolution = false) {
    const std::size_t rank = sums.dims().size();
    return parameter(n, left, is_convolution ? 0 : -2, rank).to(float_type) *
           parameter(n, right, is_convolution ? 1 : -1, rank).to(float_type);
}

term scaled(const term& sums, const term& factor) { return sums.to(float_type) * factor.broadcast(sums.dims()); }

/// Input `scale` and the zero point after it are the result's.
term requantized(node& n, const term& sums, const term& factor, std::size_t scale) {
    return quantized(scaled(sums, factor / input_term(n, scale).reshaped({}).to(float_type)),
                     input_term(n, scale + 1).reshaped({}));
}

struct dynamic_codes {
    term codes;
    term scale;
    term zero;
};

dynamic_codes quantize_by_range(const term& x) {
    const auto extreme = [&](op::reduce_kind kind) { return x.then(op::reduce{kind}).reshaped({}); };
    const term low = min(extreme(op::reduce_kind::min), 0);
    const term high = max(extreme(op::reduce_kind::max), 0);
    const term scale = where(equal(high, low), 1, (high - low) / 255);
    const term zero = nearbyint(-low / scale).to(uint8_type);
    return {quantized(x / scale, zero), scale, zero};
}

outputs import_dynamic_quantize(node& n) {
    const dynamic_codes result = quantize_by_range(real_input(n, 0));
    return op::input_refs{result.codes.get(), result.scale.get(), result.zero.get()};
}

term product_of_codes(node& n, const op::offset_codes& left, const op::offset_codes& right) {
    if (is_float(left.codes->type()) || is_float(right.codes->type())) {
        const auto centered = [&](const op::offset_codes& x) {
            const term values = term{n, x.codes}.to(float_type);
            return x.zero == nullptr ? values : values - term{n, x.zero}.to(float_type).broadcast(values.dims());
        };
        instruction_ref rows = centered(left).get();
        return matmul(n, rows, centered(right).get());
    }
    const auto expect_constant_along = [](const op::offset_codes& x, std::size_t from_end) {
        if (x.zero == nullptr)
            return;
        const std::vector<expr>& dims = x.zero->dims();
        if (dims.size() > x.codes->dims().size() || (x.codes->dims().size() == 1 && !dims.empty()) ||
            (dims.size() >= from_end && dims[dims.size() - from_end] != 1))
            fail("the zero point ", x.zero->get_shape(), " of ", x.codes->get_shape(),
                 " must not change along the sum");
    };
    expect_constant_along(left, 1);
    expect_constant_along(right, 2);
    return matmul(n, left.codes, right.codes, [&](instruction_ref rows, instruction_ref columns) {
        return op::offset_dot(n, {rows, left.zero}, {columns, right.zero});
    });
}

/// The left operand is input 0; the others are these inputs.
term integer_matmul(node& n, std::size_t left_zero, std::size_t right, std::size_t right_zero) {
    const op::offset_codes left = with_zero(n, n.input(0), left_zero, -2);
    return product_of_codes(n, left, with_zero(n, n.input(right), right_zero, -1));
}

term integer_conv(node& n, std::size_t weights, std::size_t weights_zero) {
    const op::offset_codes x{n.input(0), n.has_input(2) ? n.reshape(n.input(2), {}) : nullptr};
    const op::offset_codes filters = with_zero(n, with_kernel_shape(n, n.input(weights)), weights_zero, 0);
    return {n, op::offset_convolution(n, convolution_of(n, filters.codes), x, filters)};
}

term import_qlinear_conv(node& n) {
    if (n.flag("channels_last"))
        refuse("'channels_last' is not supported; save the model before ONNX Runtime's layout optimisations");
    const term sums = with_bias(n, integer_conv(n, 3, 5), 8);
    return requantized(n, sums, both_scales(n, sums, 1, 4, true), 6);
}

term import_qlinear_matmul(node& n) {
    const term sums = integer_matmul(n, 2, 3, 5);
    return requantized(n, sums, both_scales(n, sums, 1, 4), 6);
}

term plus_input(node& n, const term& y, std::size_t i) {
    return n.has_input(i) ? y + input_term(n, i).to(y.type()).broadcast(y.dims()) : y;
}

term import_integer_to_float(node& n) {
    const term sums = integer_matmul(n, 4, 1, 5);
    // ONNX Runtime's optimiser may leave the two scales in either order, so a list is always one for each column.
    const term factor = input_term(n, 2).to(float_type) * input_term(n, 3).to(float_type);
    return plus_input(n, scaled(sums, factor), 6).to(n.input(2)->type());
}

term import_dynamic_matmul(node& n) {
    const dynamic_codes left = quantize_by_range(real_input(n, 0));
    const term sums = product_of_codes(n, {left.codes.get(), left.zero.get()}, with_zero(n, n.input(1), 3, -1));
    return plus_input(n, scaled(sums, left.scale * parameter(n, 2, -1, sums.dims().size())), 4);
}

term import_qgemm(node& n) {
    const auto operand = [&](std::size_t i, std::string_view transposed, std::int64_t axis) {
        instruction_ref codes = n.input_of_rank(i, 2);
        return with_zero(n, n.flag(transposed) ? transposed_matrices(n, codes) : codes, i + 2, axis);
    };
    const op::offset_codes left = operand(0, "transA", -2);
    const term sums = plus_input(n, product_of_codes(n, left, operand(3, "transB", -1)), 6);
    const term factor = both_scales(n, sums, 1, 4) * n.real_or("alpha", 1);
    return n.has_input(7) ? requantized(n, sums, factor, 7) : scaled(sums, factor);
}

const importer_registration registered{
    {"ConvInteger", [](node& n) { return integer_conv(n, 1, 3); }},
    {"DynamicQuantizeLinear", import_dynamic_quantize},
    {"MatMulInteger", [](node& n) { return integer_matmul(n, 2, 1, 3); }},
    {"QLinearConv", import_qlinear_conv},
    {"QLinearMatMul", import_qlinear_matmul},
    {"com.microsoft.DynamicQuantizeMatMul", import_dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", import_integer_to_float},
    {"com.microsoft.QGemm", import_qgemm},
    {"com.microsoft.QLinearConv", import_qlinear_conv},
};

} // namespace
} // namespace ingot::onnx
