#include "targets/gpu/passes/prepare_convolutions.hpp"

#include "passes/analysis/attribute_of.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "src/base/expr_node.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

constexpr std::int64_t piece_bytes = 16;

bool keeps_positions(instruction_ref ins) {
    return is_elementwise(ins) || ins->name() == "quantizelinear" || ins->name() == "dequantizelinear";
}

instruction_ref largest_input(instruction_ref ins) {
    return std::ranges::max(ins->inputs(), {}, [](instruction_ref input) {
        return typical_value(before_broadcast(input)->get_shape().element_count());
    });
}

/// The parameter or literal from which a value comes with no change of order, or null.
instruction_ref row_major_source(instruction_ref ins) {
    while (!ins->is_parameter() && !ins->is_literal()) {
        const bool keeps_order = keeps_positions(ins) || ins->is<op::reshape>() || ins->is<op::slice>() ||
                                 ins->is<op::pad>() || ins->is<op::concat>();
        if (!keeps_order)
            return nullptr;
        ins = largest_input(ins);
    }
    return ins;
}

bool has_channels_first(instruction_ref ins) {
    instruction_ref source = row_major_source(ins);
    return source != nullptr && source->is_parameter() && product(std::span{ins->dims()}.subspan(2)) != 1;
}

/// The order that moves the channels behind the image's axes, among `count` dimensions in all.
std::vector<std::int64_t> channels_last(std::size_t rank, std::size_t count) {
    std::vector<std::int64_t> order = identity_permutation(count);
    std::rotate(order.begin() + 1, order.begin() + 2, order.begin() + static_cast<std::ptrdiff_t>(rank));
    return order;
}
std::vector<std::int64_t> channels_last(instruction_ref x) { return channels_last(x->dims().size(), x->dims().size()); }

/// True for a parameter with its channels last, and for what is computed from one element for element.
bool has_channels_last(instruction_ref ins) {
    while (keeps_positions(ins))
        ins = largest_input(ins);
    return ins->is<op::transpose>() &&
           ins->as<op::transpose>().permutation == inverse_permutation(channels_last(ins)) &&
           row_major_source(ins->input(0)) != nullptr;
}

instruction_ref stored_channels_last(builder& b, instruction_ref x) {
    return b.transpose(b.add(op::stored_transpose{channels_last(x)}, x), inverse_permutation(channels_last(x)));
}

/// `borders` is as a convolution's padding.
instruction_ref padded(builder& b, instruction_ref x, std::int64_t channels, const std::vector<expr>& borders) {
    const std::size_t rank = x->dims().size();
    std::vector<expr> pads(2 * rank);
    pads[rank + 1] = channels;
    for (std::size_t i = 2; i < rank && !borders.empty(); ++i) {
        pads[i] = borders[i - 2];
        pads[rank + i] = borders[borders.size() + i - rank];
    }
    return b.add(op::pad{pads}, x);
}

op::unfold windows_of(instruction_ref convolution) {
    op::unfold windows{.stride = attribute_of<std::vector<std::int64_t>>(convolution, "stride"),
                       .dilation = attribute_of<std::vector<std::int64_t>>(convolution, "dilation")};
    for (const expr& length : std::span{convolution->input(1)->dims()}.subspan(2))
        windows.lengths.push_back(length.constant());
    windows.stride.resize(windows.lengths.size(), 1);
    windows.dilation.resize(windows.lengths.size(), 1);
    return windows;
}

/// True if a convolution cuts its image into patches whose lines lie in aligned pieces of at least half the size.
/// Neighbours along a line are `pixel` elements apart.
bool takes_aligned_patches(instruction_ref convolution, std::int64_t pixel) {
    const op::unfold windows = windows_of(convolution);
    const auto is_one = [](std::int64_t dilation) { return dilation == 1; };
    const auto is_zero = [](const expr& border) { return border == 0; };
    const auto piece = static_cast<std::int64_t>(piece_bytes / 2 / size_of(convolution->input(0)->type()));
    const expr& width = convolution->input(0)->dims().back();
    return windows.stride == windows.lengths && std::ranges::all_of(windows.dilation, is_one) &&
           std::ranges::all_of(attribute_of<std::vector<expr>>(convolution, "padding"), is_zero) &&
           windows.lengths.back() * pixel % piece == 0 && (!width.is_constant() || width * pixel % piece == 0);
}

/// A convolution with no padding, as a product whose depth runs over the channels first and the window last.
instruction_ref multiply_patches(builder& b, instruction_ref convolution) {
    instruction_ref weights = convolution->input(1);
    const std::size_t rank = weights->dims().size();
    const expr depth = product(std::span{weights->dims()}.subspan(1));
    const std::vector<expr> dims = permute(convolution->dims(), channels_last(convolution));
    instruction_ref patches =
        b.transpose(b.add(windows_of(convolution), convolution->input(0)), channels_last(rank, (2 * rank) - 2));
    instruction_ref result = b.add(make_op(convolution->name() == "convolution" ? "dot" : "quant_dot"),
                                   b.reshape(patches, {product(std::span{dims}.first(rank - 1)), depth}),
                                   b.transpose(b.reshape(weights, {dims.back(), depth}), {1, 0}));
    return b.transpose(b.reshape(result, dims), inverse_permutation(channels_last(convolution)));
}

/// Lets a convolution of few channels read its image where it lies, and says if it could.
bool read_in_place(const prepare_convolutions& target, module& m, instruction_ref ins) {
    builder b{m, ins};
    instruction_ref x = ins->input(0);
    instruction_ref weights = ins->input(1);
    const std::int64_t channels = weights->dims()[1].constant();
    if (target.has_image_kernel(x->type(), channels, windows_of(ins))) {
        x = b.transpose(b.add(op::staged_transpose{{channels_last(x)}}, x), inverse_permutation(channels_last(x)));
    } else if (has_channels_last(x) && takes_aligned_patches(ins, channels)) {
        weights = has_channels_first(weights) ? stored_channels_last(b, weights) : weights;
    } else if (has_channels_first(x) && row_major_source(weights) != nullptr && takes_aligned_patches(ins, 1)) {
        m.replace_instruction(ins, multiply_patches(b, ins));
        return true;
    } else {
        return false;
    }
    m.replace_instruction(ins, ins->get_operator(), x, weights);
    return true;
}

/// A group's few channels become one more axis of the window, which makes the convolution depthwise. A product would
/// fill most of each matrix instruction with padding.
instruction_ref convolve_depthwise(builder& b, instruction_ref convolution) {
    instruction_ref x = padded(b, convolution->input(0), 0, attribute_of<std::vector<expr>>(convolution, "padding"));
    instruction_ref weights = convolution->input(1);
    const expr groups = x->dims()[1] / weights->dims()[1];
    std::vector<expr> image = x->dims();
    image[1] = weights->dims()[1];
    image.insert(image.begin() + 1, groups);
    std::vector<expr> filters = weights->dims();
    filters.insert(filters.begin() + 1, 1);
    op::unfold windows = windows_of(convolution);
    windows.stride.insert(windows.stride.begin(), 1);
    windows.dilation.insert(windows.dilation.begin(), 1);
    const operation depthwise = convolution->get_operator().with_attributes(
        {{"padding", value{}}, {"stride", windows.stride}, {"dilation", windows.dilation}});
    return b.reshape(b.add(depthwise, b.reshape(x, image), b.reshape(weights, filters)), convolution->dims());
}

void prepare(const prepare_convolutions& target, module& m, instruction_ref ins) {
    instruction_ref x = ins->input(0);
    instruction_ref weights = ins->input(1);
    const std::int64_t channels = weights->dims()[1].constant();
    const bool is_grouped = x->dims()[1] != channels;
    const std::int64_t piece = piece_bytes / static_cast<std::int64_t>(size_of(x->type()));
    if (channels == 0 || (!is_grouped && channels < piece && read_in_place(target, m, ins)))
        return;
    constexpr std::int64_t few_channels = 4;
    if (is_grouped && ins->name() == "convolution" && channels > 1 && channels <= few_channels &&
        proved(less_equal(weights->dims()[0], 2 * x->dims()[1])) &&
        product(std::span{weights->dims()}.subspan(2)) != 1) {
        builder b{m, ins};
        m.replace_instruction(ins, convolve_depthwise(b, ins));
        return;
    }
    // With few filters, a copy would take as long as the convolution.
    constexpr std::int64_t least_filters = 16;
    if (weights->dims()[0].constant() < least_filters || (is_grouped && channels % (piece / 2) != 0))
        return;

    builder b{m, ins};
    operation convolution = ins->get_operator();
    if (channels % (piece / 2) != 0) {
        const std::int64_t more = (channels < piece / 2 ? piece / 2 : (channels / piece + 1) * piece) - channels;
        x = stored_channels_last(b, padded(b, x, more, attribute_of<std::vector<expr>>(ins, "padding")));
        convolution = convolution.with_attributes({{"padding", value{}}});
        instruction_ref source = row_major_source(weights);
        weights = padded(b, weights, more, {});
        if (source == nullptr || !source->is_literal())
            weights = stored_channels_last(b, weights);
    } else {
        // Windows of one element are a matrix already, which bulk copies take either way round.
        const bool is_matrix = product(std::span{weights->dims()}.subspan(2)) == 1 && size_of(x->type()) == 2 &&
                               std::ranges::equal(std::span{x->dims()}.subspan(2), std::span{ins->dims()}.subspan(2)) &&
                               content(product(std::span{x->dims()}.subspan(2))) % piece == 0;
        // The thin GEMM reads such pixels where they lie.
        const bool is_thin = product(std::span{weights->dims()}.subspan(2)) == 1 && x->type() == float_type &&
                             weights->dims()[0].constant() <= 32 && channels < 64;
        if (has_channels_first(x) && !is_matrix && !is_thin)
            x = stored_channels_last(b, x);
        if (has_channels_first(weights))
            weights = stored_channels_last(b, weights);
    }
    if (x != ins->input(0) || weights != ins->input(1))
        m.replace_instruction(ins, convolution, x, weights);
}

} // namespace

void prepare_convolutions::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions())
        if ((ins->name() == "convolution" || ins->name() == "quant_convolution") &&
            std::ranges::count(types, ins->input(0)->type()) != 0 && ins->get_shape().element_count() != 0 &&
            !ins->input(1)->get_shape().dynamic())
            prepare(*this, m, ins);
}

} // namespace ingot::passes
