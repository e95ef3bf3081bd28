#include "src/ir/op_registry.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/module.hpp>

#include <algorithm>

namespace ingot::op {
namespace {

const op_registration registered{fused{}, get_tuple_elem{}};

bool is_order_of(const std::vector<std::int64_t>& order, std::size_t rank) {
    return std::ranges::is_permutation(order, identity_permutation(rank));
}

} // namespace

shape fused::compute_shape(const input_shapes& inputs) const {
    if (inputs.modules().size() != 1)
        fail("it must have one submodule, its body");
    const std::vector<std::string> families{"map", "reduce", "scan", "sort", "scatter", "contract", "attention"};
    if (std::ranges::find(families, family) == families.end())
        fail("the family '", family, "' is not one of ", families);
    if (!is_order_of(order, order.size()))
        fail("the order ", order, " is not a permutation");

    const module& body = *inputs.modules().front();
    const std::vector<instruction_ref>& parameters = body.get_parameters();
    inputs.expect_count(parameters.size());
    for (std::size_t i = 0; i < parameters.size(); ++i)
        if (parameters[i]->get_shape() != inputs[i])
            fail("input ", i, " is ", inputs[i], " but the body takes ", parameters[i]->get_shape());

    std::vector<shape> results = body.get_output_shapes();
    const auto fits = [](const std::vector<std::int64_t>& layout, const shape& s) {
        return is_order_of(layout, s.ndim());
    };
    if (!layouts.empty() && !std::ranges::equal(layouts, results, fits))
        fail("the layouts ", layouts, " must be one permutation for each of the results ", shape{results});
    return shape{std::move(results)};
}

shape get_tuple_elem::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(1);
    if (inputs[0].type() != tuple_type)
        fail("the input is ", inputs[0], ", which is not a tuple");
    const std::vector<shape>& results = inputs[0].sub_shapes();
    if (index < 0 || index >= std::ssize(results))
        fail(inputs[0], " has no result number ", index);
    return results[static_cast<std::size_t>(index)];
}

} // namespace ingot::op
