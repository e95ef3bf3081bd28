// Convolution and pooling.

#include "src/onnx/importers/products.hpp"
#include "src/onnx/importers/window_attributes.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::onnx {
namespace {

using op::sublist;

/// The op's padding, from the node's, its 'output_padding', and the size that it may ask for.
std::vector<expr> transposed_padding(node& n, const window_attributes& window, const std::vector<expr>& lengths) {
    const std::size_t rank = lengths.size();
    const integer_list extra = n.find<integer_list>("output_padding").value_or(integer_list(rank, 0));
    const std::optional<integer_list> stated = n.find<integer_list>("output_shape");
    if (extra.size() != rank || (stated && stated->size() != rank && stated->size() != rank + 2))
        fail("'output_padding' and 'output_shape' must have ", rank, " values");
    const std::string rule = n.find<std::string>("auto_pad").value_or("NOTSET");
    std::vector<expr> padding = window.padding;
    for (std::size_t k = 0; k < rank; ++k) {
        if (stated || rule.starts_with("SAME")) {
            const expr& input = n.input_of_rank(0, rank + 2)->dims()[k + 2];
            const expr full = (input - 1) * window.stride[k] + (lengths[k] - 1) * window.dilation[k] + 1 + extra[k];
            const expr excess = full - (stated ? expr{(*stated)[stated->size() - rank + k]} : input * window.stride[k]);
            const expr total = max(excess, 0);
            padding[k] = rule == "SAME_UPPER" ? total / 2 : total - total / 2;
            padding[rank + k] = excess - padding[k];
        }
        padding[rank + k] = padding[rank + k] - extra[k];
    }
    return padding;
}

term import_conv_transpose(node& n) {
    instruction_ref weights = with_kernel_shape(n, n.input(1));
    const std::vector<expr> lengths = spatial_dims(weights);
    const window_attributes window{n, lengths};
    const operation convolution =
        make_op("transposed_convolution", {{"padding", transposed_padding(n, window, lengths)},
                                           {"stride", window.stride},
                                           {"dilation", window.dilation},
                                           {"group", n.integer_or("group", 1)}});
    return with_bias(n, {n, n.add(convolution, n.input_of_rank(0, lengths.size() + 2), weights)}, 2);
}

/// The op of that name, with the node's window.
operation over_windows(node& n, std::string_view name) {
    const window_attributes window = window_attributes::of_pool(n);
    return make_op(name, {{"padding", window.padding},
                          {"stride", window.stride},
                          {"lengths", n.required<integer_list>("kernel_shape")},
                          {"dilations", window.dilation},
                          {"ceil_mode", n.flag("ceil_mode")}});
}

operation pooling_of(node& n, const char* mode, bool count_include_pad = false) {
    return over_windows(n, "pooling")
        .with_attributes(
            {{"mode", mode}, {"start_inside", n.flag("ceil_mode")}, {"count_include_pad", count_include_pad}});
}

/// The second output is the offset in the whole input of each window's first largest element.
outputs import_max_pool(node& n) {
    const term x = input_term(n, 0);
    const term largest = x.then(pooling_of(n, "max"));
    const bool column_major = n.flag("storage_order");
    if (n.output_count() < 2)
        return largest;

    const std::size_t rank = x.dims().size();
    const std::vector<expr> channels = sublist(x.dims(), 0, 2);
    term offset = positions(n, product(channels)).reshaped(channels).placed_at(0, rank);
    term within = x.then(over_windows(n, "max_pooling_indices"));
    if (!column_major)
        return op::input_refs{largest.get(), (offset * product(sublist(x.dims(), 2)) + within).get()};
    for (std::size_t d = rank; d-- > 2;) {
        offset = offset * x.dims()[d] + within % x.dims()[d];
        within = within / x.dims()[d];
    }
    return op::input_refs{largest.get(), offset.get()};
}

importer global_pool(std::string_view reduction) {
    return [reduction](node& n) {
        instruction_ref x = n.input(0);
        return n.add(make_op(reduction, {{"axes", op::axes_between(2, 2 + spatial_dims(x).size())}}), x);
    };
}

/// The norm of the node's order 'p', where `sum` adds the powers up.
term lp_norm(node& n, const std::function<term(const term&)>& sum) {
    const std::int64_t order = n.integer_or("p", 2);
    op::expect_positive("p", {order}, 1);
    const auto p = static_cast<double>(order);
    const term x = abs(real_input(n, 0));
    return (order == 2 ? sqrt(sum(x * x)) : pow(sum(pow(x, p)), 1 / p)).to(n.input(0)->type());
}

term import_lp_pool(node& n) {
    return lp_norm(n, [&](const term& x) { return x.then(pooling_of(n, "sum")); });
}

term import_global_lp_pool(node& n) {
    return lp_norm(n, [](const term& x) { return x.sum(op::axes_between(2, 2 + spatial_dims(x.get()).size())); });
}

const importer_registration registered{
    {"AveragePool", [](node& n) { return n.add(pooling_of(n, "average", n.flag("count_include_pad")), n.input(0)); }},
    {"Conv", [](node& n) { return with_bias(n, convolve(n, n.input(0), n.input(1)), 2); }},
    {"ConvTranspose", import_conv_transpose},
    {"GlobalAveragePool", global_pool("reduce_mean")},
    {"GlobalLpPool", import_global_lp_pool},
    {"GlobalMaxPool", global_pool("reduce_max")},
    {"LpPool", import_lp_pool},
    {"MaxPool", import_max_pool},
};

} // namespace

term with_bias(node& n, const term& y, std::size_t i) {
    return n.has_input(i) ? y + term{n, n.input_of_rank(i, 1)}.placed_at(1, y.dims().size()).broadcast(y.dims()) : y;
}

operation convolution_of(node& n, instruction_ref weights) {
    const window_attributes window{n, spatial_dims(weights)};
    return make_op("convolution", {{"padding", window.padding},
                                   {"stride", window.stride},
                                   {"dilation", window.dilation},
                                   {"group", n.integer_or("group", 1)}});
}

term convolve(node& n, instruction_ref x, instruction_ref weights) {
    weights = with_kernel_shape(n, weights);
    return {n, n.add(convolution_of(n, weights), x, weights)};
}

} // namespace ingot::onnx
