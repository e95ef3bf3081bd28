// Products of codes that have zero points. The product itself is of int8 codes alone, as every matrix unit takes those:
//
//     sum (a - p)(b - q)  =  sum a b  -  p sum b  -  q sum (a - p)

#include "src/ops/quantization.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <cstring>

namespace ingot::op {
namespace {

using enum pointwise_kind;

constexpr double uint8_middle = 128;

/// The same differences from int8 codes. The zero point becomes int32, or null if it is known to be 0.
offset_codes as_int8(builder& b, const offset_codes& x) {
    const element_type type = x.codes->type();
    if (type != int8_type && type != uint8_type)
        fail("the element type ", type, " is not supported, only int8 and uint8");
    if (x.zero != nullptr && x.zero->type() != type)
        fail("the zero point ", x.zero->get_shape(), " must have the type of ", x.codes->get_shape());
    const double shift = type == uint8_type ? uint8_middle : 0;
    offset_codes result{x.codes};
    if (shift != 0)
        result.codes = b.add(bit_cast{int8_type}, apply(b, bitwise_xor, x.codes, b.scalar_like(x.codes, shift)));
    const std::optional<double> known = x.zero == nullptr ? 0 : only_value(x.zero);
    if (!known)
        result.zero = b.elementwise("sub", {b.convert(x.zero, int32_type), b.scalar(int32_type, shift)});
    else if (*known != shift)
        result.zero = b.scalar(int32_type, *known - shift);
    return result;
}

/// The matrices of an operand, before a broadcast repeats them along the batch.
offset_codes distinct_matrices(offset_codes x) {
    if (!x.codes->is<multibroadcast>())
        return x;
    const std::span<const expr> dims = x.codes->input(0)->dims();
    if (dims.size() >= 2 && std::ranges::equal(dims.last(2), std::span{x.codes->dims()}.last(2)))
        x.codes = x.codes->input(0);
    return x;
}

instruction_ref total(builder& b, instruction_ref codes, const std::vector<std::int64_t>& axes) {
    return b.add(reduce{reduce_kind::sum, axes}, b.convert(codes, int32_type));
}

instruction_ref minus_product(builder& b, instruction_ref from, instruction_ref x, instruction_ref y) {
    return apply(b, sub, from, b.broadcast(b.elementwise("mul", {x, y}), from->dims()));
}

/// A convolution pads with the code 0, which stands for 0 only where there is no zero point.
instruction_ref padded_with_zero_point(builder& b, const offset_codes& x, const std::vector<expr>& padding) {
    const std::vector<expr> image = sublist(x.codes->dims(), 2);
    const std::vector<expr> before = sublist(padding, 0, image.size());
    const std::vector<expr> after = sublist(padding, padding.size() - image.size());
    const std::vector<expr> none(2, 0);
    instruction_ref codes = b.add(pad{join(none, before, none, after)}, x.codes);
    instruction_ref inside = b.add(pad{join(before, after)}, b.broadcast(b.scalar(bool_type, 1), image));
    return b.elementwise("where", {inside, codes, b.convert(x.zero, int8_type)});
}

} // namespace

std::optional<double> only_value(instruction_ref x) {
    while (x->is<reshape>() || x->is<transpose>() || x->is<multibroadcast>() || x->is<slice>())
        x = x->input(0);
    if (!x->is_literal() || x->get_shape().elements() == 0)
        return std::nullopt;
    const char* data = x->get_literal().data();
    const std::size_t size = size_of(x->type());
    if (std::memcmp(data, data + size, x->get_shape().bytes() - size) != 0)
        return std::nullopt;
    return read_real(x->type(), data);
}

instruction_ref offset_dot(builder& b, const offset_codes& left, const offset_codes& right) {
    const offset_codes rows = as_int8(b, distinct_matrices(left));
    const offset_codes columns = as_int8(b, distinct_matrices(right));
    // The sums come first, so that the product's kernel is the newest and takes the corrections in.
    instruction_ref column_sums = rows.zero != nullptr ? total(b, columns.codes, {-2}) : nullptr;
    instruction_ref row_sums = columns.zero != nullptr ? total(b, rows.codes, {-1}) : nullptr;
    if (column_sums != nullptr && row_sums != nullptr) {
        instruction_ref depth = size_like(b, rows.zero, left.codes->dims().back());
        row_sums = b.elementwise("sub", {row_sums, apply(b, mul, rows.zero, depth)});
    }

    instruction_ref sums = b.add(quant_dot{}, b.broadcast(rows.codes, left.codes->dims()),
                                 b.broadcast(columns.codes, right.codes->dims()));
    if (column_sums != nullptr)
        sums = minus_product(b, sums, rows.zero, column_sums);
    return row_sums != nullptr ? minus_product(b, sums, columns.zero, row_sums) : sums;
}

operation quantized_convolution(const operation& convolution) {
    return make_op("quant_convolution").with_attributes(convolution.get_attributes());
}

instruction_ref offset_convolution(builder& b, const operation& convolution, const offset_codes& x,
                                   const offset_codes& weights) {
    offset_codes images = as_int8(b, x);
    const offset_codes filters = as_int8(b, weights);
    operation product = quantized_convolution(convolution);
    product.compute_shape(input_shapes{{images.codes->get_shape(), filters.codes->get_shape()}});

    const attributes settings = convolution.get_attributes();
    const auto setting = [&](std::string_view name) {
        return std::ranges::find(settings, name, &attribute::name)->content;
    };
    const auto padding = setting("padding").to<std::vector<expr>>();
    if (images.zero != nullptr && std::ranges::any_of(padding, [](const expr& amount) { return amount != 0; })) {
        images.codes = padded_with_zero_point(b, images, padding);
        product = product.with_attributes({{"padding", std::vector<expr>{}}});
    }

    const std::vector<expr> dims = filters.codes->dims();
    const std::vector<expr> channels = join(sublist(dims, 0, 1), std::vector<expr>(dims.size() - 2, 1));
    const auto by_channel = [&](instruction_ref each) {
        return each->get_shape().element_count() == 1 ? b.reshape(each, {}) : b.reshape(each, channels);
    };
    instruction_ref filter_sums =
        images.zero != nullptr ? by_channel(total(b, filters.codes, axes_between(1, dims.size()))) : nullptr;
    instruction_ref window_sums = nullptr;
    if (filters.zero != nullptr) {
        const std::vector<expr> groups{setting("group").to<std::int64_t>()};
        window_sums = b.add(product, images.codes, b.broadcast(b.scalar(int8_type, 1), join(groups, sublist(dims, 1))));
        if (images.zero != nullptr)
            window_sums =
                minus_product(b, window_sums, images.zero, size_like(b, images.zero, ingot::product(sublist(dims, 1))));
    }

    instruction_ref sums = b.add(product, images.codes, filters.codes);
    if (filter_sums != nullptr)
        sums = minus_product(b, sums, images.zero, filter_sums);
    if (window_sums == nullptr)
        return sums;
    const std::vector<expr> lead = sublist(window_sums->dims(), 0, 2);
    const std::vector<expr> positions = sublist(sums->dims(), 2);
    window_sums = b.broadcast(b.reshape(window_sums, join(lead, std::vector<expr>{1}, positions)),
                              join(lead, std::vector<expr>{dims[0] / lead[1]}, positions));
    return minus_product(b, sums, by_channel(filters.zero), b.reshape(window_sums, sums->dims()));
}

} // namespace ingot::op
