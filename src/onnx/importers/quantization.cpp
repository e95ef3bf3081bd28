#include "src/onnx/node.hpp"

namespace ingot::onnx {
namespace {

/// The inputs after the first, and the `block`, as `quantizelinear` and `dequantizelinear` take them.
struct scales {
    op::input_refs inputs;
    integer_list block;
};

scales read_scales(node& n) {
    const std::size_t rank = n.input(0)->dims().size();
    const std::int64_t axis = n.integer_or("axis", 1);
    const std::int64_t block_size = n.integer_or("block_size", 0);
    scales result{{n.input(1)}, {}};
    if (n.has_input(2))
        result.inputs.push_back(n.input(2));
    for (instruction_ref& x : result.inputs) {
        if (x->dims().size() <= 1 && x->get_shape().element_count() == 1) {
            x = n.reshape(x, {});
            continue;
        }
        const std::size_t trailing = rank - normalize_axis(axis, rank);
        if (x->dims().size() != (block_size == 0 ? 1 : rank))
            fail("the scale and the zero point must be scalars, vectors, or with a 'block_size' have the rank of ",
                 n.input(0)->get_shape(), ", but one is ", x->get_shape());
        if (block_size == 0) {
            std::vector<expr> column(trailing, 1);
            column.front() = x->dims().front();
            x = n.reshape(x, column);
        } else {
            result.block.assign(trailing, 1);
            result.block.front() = block_size;
        }
    }
    return result;
}

/// The type that an attribute names, unless it is left out or 0.
std::optional<element_type> type_attribute(node& n, std::string_view name) {
    const std::int64_t code = n.integer_or(name, 0);
    return code == 0 ? std::nullopt : std::optional{element_type_of(code)};
}

instruction_ref import_quantize(node& n) {
    auto [inputs, block] = read_scales(n);
    // The division is in float32 at the least, which is as precise as any narrower type that is asked for.
    const element_type precision = compute_type(type_attribute(n, "precision").value_or(float_type));
    if (!is_float(precision))
        fail("'precision' is ", precision, " but must be a floating-point type");
    if (precision == double_type || !is_float(inputs[0]->type()) || is_storage_only(inputs[0]->type()))
        inputs[0] = n.convert(inputs[0], precision);
    instruction_ref x = n.input(0);
    inputs.insert(inputs.begin(), is_float(x->type()) ? x : n.convert(x, precision));
    const element_type type = type_attribute(n, "output_dtype").value_or(uint8_type);
    return n.add(
        make_op("quantizelinear", {{"out_type", type}, {"block", block}, {"saturate", n.flag("saturate", true)}}),
        inputs);
}

instruction_ref import_dequantize(node& n) {
    auto [inputs, block] = read_scales(n);
    const element_type scale_type = inputs[0]->type();
    const element_type type = type_attribute(n, "output_dtype").value_or(scale_type);
    if (type != scale_type || is_storage_only(scale_type))
        inputs[0] = op::widen(n, inputs[0]);
    inputs.insert(inputs.begin(), n.input(0));
    return n.convert(n.add(make_op("dequantizelinear", {{"block", block}}), inputs), type);
}

const importer_registration registered{
    {"DequantizeLinear", import_dequantize},
    {"QuantizeLinear", import_quantize},
    {"com.microsoft.DequantizeLinear", import_dequantize},
    {"com.microsoft.QuantizeLinear", import_quantize},
};

} // namespace
} // namespace ingot::onnx
