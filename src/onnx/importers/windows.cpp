// Convolution and pooling.

#include "src/onnx/node.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::onnx {
namespace {

/// The attributes that say how a window slides.
struct window_attributes {
    integer_list stride;
    integer_list dilation;
    std::vector<expr> padding;

    window_attributes(node& n, const std::vector<expr>& lengths)
        : stride(steps(n, "strides", lengths.size())), dilation(steps(n, "dilations", lengths.size())) {
        const std::size_t rank = lengths.size();
        const std::string rule = n.find<std::string>("auto_pad").value_or("NOTSET");
        const integer_list listed = n.find<integer_list>("pads").value_or(integer_list(2 * rank, 0));
        if (listed.size() != 2 * rank)
            fail("'pads' is ", listed, " but must have ", 2 * rank, " values");
        if (rule != "NOTSET" && listed != integer_list(2 * rank, 0))
            fail("'pads' and 'auto_pad' cannot both be given");
        padding.assign(listed.begin(), listed.end());
        if (rule == "SAME_UPPER" || rule == "SAME_LOWER")
            pad_to_same(op::sublist(n.input_of_rank(0, rank + 2)->dims(), 2), lengths, rule == "SAME_UPPER");
        else if (rule != "NOTSET" && rule != "VALID")
            fail("'auto_pad' is '", rule, "' but must be NOTSET, VALID, SAME_UPPER or SAME_LOWER");
    }

    static integer_list steps(node& n, std::string_view name, std::size_t rank) {
        integer_list values = n.find<integer_list>(name).value_or(integer_list(rank, 1));
        op::expect_positive(name, values, rank);
        return values;
    }

    /// Pads so that there are `ceil(dim / stride)` windows.
    void pad_to_same(const std::vector<expr>& dims, const std::vector<expr>& lengths, bool more_at_end) {
        for (std::size_t k = 0; k < dims.size(); ++k) {
            const expr last_start = (ceil_div(dims[k], stride[k]) - 1) * stride[k];
            const expr total = max(last_start + (lengths[k] - 1) * dilation[k] + 1 - dims[k], 0);
            padding[k] = more_at_end ? total / 2 : total - total / 2;
            padding[dims.size() + k] = total - padding[k];
        }
    }
};

/// The dimensions after the first two, of which there must be some.
std::vector<expr> spatial_dims(instruction_ref x) {
    if (x->dims().size() < 3)
        fail(x->get_shape(), " must have at least 3 dimensions");
    return op::sublist(x->dims(), 2);
}

instruction_ref import_conv(node& n) {
    instruction_ref weights = n.input(1);
    const std::vector<expr> lengths = spatial_dims(weights);
    if (const auto stated = n.find<integer_list>("kernel_shape");
        stated && std::vector<expr>(stated->begin(), stated->end()) != lengths)
        fail("'kernel_shape' is ", *stated, " but the weights are ", weights->get_shape());

    const window_attributes window{n, lengths};
    const operation convolution = make_op("convolution", {{"padding", window.padding},
                                                          {"stride", window.stride},
                                                          {"dilation", window.dilation},
                                                          {"group", n.integer_or("group", 1)}});
    instruction_ref y = n.add(convolution, n.input(0), weights);
    if (!n.has_input(2))
        return y;
    instruction_ref bias = n.add(make_op("broadcast", {{"axis", 1}, {"out_lens", y->dims()}}), n.input_of_rank(2, 1));
    return op::apply(n, op::pointwise_kind::add, y, bias);
}

instruction_ref pool(node& n, const char* mode, bool count_include_pad) {
    const auto lengths = n.required<integer_list>("kernel_shape");
    const window_attributes window{n, {lengths.begin(), lengths.end()}};
    const operation pooling = make_op("pooling", {{"mode", mode},
                                                  {"padding", window.padding},
                                                  {"stride", window.stride},
                                                  {"lengths", lengths},
                                                  {"dilations", window.dilation},
                                                  {"ceil_mode", n.flag("ceil_mode")},
                                                  {"count_include_pad", count_include_pad}});
    return n.add(pooling, n.input(0));
}

instruction_ref import_max_pool(node& n) {
    // It applies only to the second output, which is refused.
    n.ignore("storage_order");
    return pool(n, "max", false);
}

importer global_pool(std::string_view reduction) {
    return [reduction](node& n) {
        instruction_ref x = n.input(0);
        return n.add(make_op(reduction, {{"axes", op::axes_between(2, 2 + spatial_dims(x).size())}}), x);
    };
}

const importer_registration registered{
    {"AveragePool", [](node& n) { return pool(n, "average", n.flag("count_include_pad")); }},
    {"Conv", import_conv},
    {"GlobalAveragePool", global_pool("reduce_mean")},
    {"GlobalMaxPool", global_pool("reduce_max")},
    {"MaxPool", import_max_pool},
};

} // namespace
} // namespace ingot::onnx
