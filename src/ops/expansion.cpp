#include "src/ops/expansion.hpp"

namespace ingot::op {
namespace {

const op_registration registered{make_tuple{}};

} // namespace

shape shape_of_parts(const input_shapes& inputs,
                     const std::function<instruction_ref(builder&, const input_refs&)>& build) {
    module parts;
    for (const shape& input : inputs.all())
        parts.add_parameter(to_text(parts.get_parameters().size()), input);
    builder b{parts};
    const shape result = build(b, parts.get_parameters())->get_shape();
    for (instruction_ref ins : parts.instructions())
        for (const size_check& check : ins->checks())
            inputs.require(check.condition, check.message);
    return result;
}

input_shapes shapes_of(const input_refs& inputs) { return input_shapes{to_shapes(inputs)}; }

void expect_choice(std::string_view name, const std::string& given, std::initializer_list<std::string_view> allowed) {
    if (std::ranges::find(allowed, given) == allowed.end())
        fail("'", name, "' is '", given, "' but must be one of ", allowed);
}

instruction_ref only_if(builder& b, instruction_ref x, const expr& condition, const std::string& message) {
    return proved(condition) ? x : b.add(make_op("checked", {{"condition", condition}, {"message", message}}), x);
}

instruction_ref one_or_tuple(builder& b, const input_refs& results) {
    return results.size() == 1 ? results.front() : b.add(make_tuple{}, results);
}

op_respelling respell(const operation& variant, const std::string& key) {
    return {variant.name(), {key}, [=](const value& given) {
                operation result = variant;
                result.from_value(given);
                return result.to_value()[key] == variant.to_value()[key]
                           ? make_op(variant.name(), without(given, {key}))
                           : result;
            }};
}

instruction_ref get_tuple_elem::expand(builder& /*b*/, const input_refs& inputs, const module_refs& /*modules*/) const {
    if (inputs.size() != 1 || !inputs[0]->is<make_tuple>())
        return nullptr;
    compute_shape(shapes_of(inputs));
    return inputs[0]->input(static_cast<std::size_t>(index));
}

} // namespace ingot::op
