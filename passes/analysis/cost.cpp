#include "passes/fusion/fusion_state.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/ordering/updates.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/analysis/cost.hpp>
#include <ingot/builder.hpp>

namespace ingot {
namespace {

expr bytes_of(const shape& s) {
    if (s.type() != tuple_type)
        return s.element_count() * size_of(s.type());
    expr sum = 0;
    for (const shape& each : s.sub_shapes())
        sum = sum + bytes_of(each);
    return sum;
}

/// A slice or a gather reads no more of an input than it gives.
expr elements_read(instruction_ref parameter) {
    expr taken = 0;
    for (instruction_ref user : parameter->outputs())
        taken = taken + (user->get_operator().is_view() ? user : parameter)->get_shape().element_count();
    return min(taken, parameter->get_shape().element_count());
}

/// A broadcast of a row costs no more to read than the row.
expr bytes_behind_views(instruction_ref value) {
    expr least = bytes_of(value->get_shape());
    for (; fusion::is_simple_view(value); value = value->input(0))
        least = min(least, bytes_of(value->input(0)->get_shape()));
    return least;
}

expr flops_in(const module& m);

expr flops_of_decomposition(instruction_ref ins) {
    module parts;
    std::vector<instruction_ref> inputs;
    for (instruction_ref input : ins->inputs())
        inputs.push_back(input->is_literal() ? parts.add_literal(input->get_literal())
                                             : parts.add_parameter(to_text('x', inputs.size()), input->get_shape()));
    builder b{parts};
    parts.add_return({ins->get_operator().decompose(b, inputs)});
    parts.remove_dead_code();
    return flops_in(parts);
}

expr flops_of(instruction_ref ins) {
    if (op::is_control(ins))
        fail("the cost of ", ins->describe(), " depends on the data; estimate its submodules one by one");
    if (ins->is<op::attention>() && ins->as<op::attention>().result == "values")
        return 2 * ins->input(0)->get_shape().element_count() * ins->dims().back();
    if (is_product(ins) || ins->is<op::attention_scores>())
        return 2 * ins->get_shape().element_count() * ins->input(0)->dims().back();
    if ((ins->is<op::reduce>() || ins->is<op::pointwise>()) && is_float(ins->type()))
        return ins->input(0)->get_shape().element_count();
    if (!ins->module_inputs().empty())
        return flops_in(*ins->module_inputs().front());
    return ins->get_operator().can_decompose() ? flops_of_decomposition(ins) : 0;
}

expr flops_in(const module& m) {
    expr sum = 0;
    for (instruction_ref ins : m.instructions())
        sum = sum + flops_of(ins);
    return sum;
}

} // namespace

cost estimate_cost(instruction_ref ins) {
    if (fusion::is_source(ins) || ins->is_return() || ins->is<op::get_tuple_elem>() || ins->get_operator().is_view())
        return {};
    if (ins->is<op::scatter_in_place>())
        return {.bytes = 2 * bytes_of(ins->input(op::scatter_in_place::updates)->get_shape())};
    cost work{flops_of(ins), bytes_of(ins->get_shape())};
    if (!ins->module_inputs().empty())
        return estimate_fused_cost(*ins->module_inputs().front());
    std::unordered_set<instruction_ref> seen;
    for (instruction_ref input : ins->inputs())
        if (seen.insert(input).second)
            work.bytes = work.bytes + bytes_behind_views(input);
    return work;
}

cost estimate_cost(const module& m) {
    cost sum;
    for (instruction_ref ins : m.instructions()) {
        const cost own = estimate_cost(ins);
        sum = {sum.flops + own.flops, sum.bytes + own.bytes};
    }
    return sum;
}

cost estimate_fused_cost(const module& body) {
    cost work{.flops = flops_in(body)};
    for (instruction_ref parameter : body.get_parameters())
        work.bytes = work.bytes + elements_read(parameter) * size_of(parameter->type());
    for (instruction_ref output : body.get_returns())
        work.bytes = work.bytes + bytes_of(output->get_shape());
    return work;
}

} // namespace ingot
