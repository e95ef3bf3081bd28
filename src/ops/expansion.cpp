#include "src/ops/expansion.hpp"

#include "src/ir/op_registry.hpp"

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

input_shapes shapes_of(const input_refs& inputs) {
    std::vector<shape> shapes;
    for (instruction_ref input : inputs)
        shapes.push_back(input->get_shape());
    return input_shapes{std::move(shapes)};
}

instruction_ref get_tuple_elem::expand(builder& /*b*/, const input_refs& inputs, const module_refs& /*modules*/) const {
    if (inputs.size() != 1 || !inputs[0]->is<make_tuple>())
        return nullptr;
    compute_shape(shapes_of(inputs));
    return inputs[0]->input(static_cast<std::size_t>(index));
}

} // namespace ingot::op
