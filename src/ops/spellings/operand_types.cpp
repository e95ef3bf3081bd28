// The further types that MIGraphX's elementwise ops take, as conversions around ours.

#include "src/ir/further_form.hpp"
#include "src/ops/expansion.hpp"

namespace ingot::op {
namespace {

bool is_number(element_type type) { return (is_float(type) || is_integer(type)) && !is_storage_only(type); }

bool is_one_integer(const input_refs& inputs) {
    return inputs.size() == 1 && is_number(inputs[0]->type()) && is_integer(inputs[0]->type());
}

/// Gives 1 or 0 in the inputs' type.
instruction_ref logic_of_numbers(builder& b, const operation& op, const input_refs& inputs) {
    if (inputs.empty() || !is_number(inputs[0]->type()))
        return nullptr;
    const element_type type = common_input(shapes_of(inputs), type_class::numbers).type();
    input_refs truths;
    for (instruction_ref input : inputs)
        truths.push_back(b.convert(input, bool_type));
    return b.convert(b.add(op, truths), type);
}

instruction_ref where_of_any_condition(builder& b, const operation& op, const input_refs& inputs) {
    if (inputs.size() != 3 || inputs[0]->type() == tuple_type || inputs[1]->type() == tuple_type)
        return nullptr;
    instruction_ref condition = is_number(inputs[0]->type()) ? b.convert(inputs[0], bool_type) : inputs[0];
    if (condition->dims() != inputs[1]->dims() && product(condition->dims()) == 1)
        condition = b.broadcast(b.reshape(condition, {}), inputs[1]->dims());
    return condition == inputs[0] ? nullptr : b.add(op, condition, inputs[1], inputs[2]);
}

instruction_ref class_of_integers(builder& b, const operation& /*op*/, const input_refs& inputs) {
    return is_one_integer(inputs) ? b.broadcast(b.scalar(bool_type, 0), inputs[0]->dims()) : nullptr;
}

/// Not by way of double, which does not hold every int64.
instruction_ref rounding_of_integers(builder& b, const operation& /*op*/, const input_refs& inputs) {
    return is_one_integer(inputs) ? b.add(make_op("identity"), inputs) : nullptr;
}

instruction_ref function_of_integers(builder& b, const operation& op, const input_refs& inputs) {
    return is_one_integer(inputs) ? term{b, inputs[0]}.to(double_type).then(op).to(inputs[0]->type()).get() : nullptr;
}

const further_form forms[] = {
    {{"logical_and", "logical_or", "logical_xor", "not"}, logic_of_numbers},
    {{"where"}, where_of_any_condition},
    {{"isnan", "isinf"}, class_of_integers},
    {{"floor", "ceil", "nearbyint"}, rounding_of_integers},
    {{"sqrt", "rsqrt", "recip", "exp", "expm1", "log", "log1p", "log2", "erf"}, function_of_integers},
    {{"sin", "cos", "tan", "asin", "acos", "atan"}, function_of_integers},
    {{"sinh", "cosh", "tanh", "asinh", "acosh", "atanh"}, function_of_integers},
    {{"sigmoid", "elu", "leaky_relu", "gelu"}, function_of_integers},
};

} // namespace
} // namespace ingot::op
