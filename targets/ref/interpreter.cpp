#include "targets/ref/interpreter.hpp"

#include "src/ops/control_flow.hpp"
#include "src/ops/entropy.hpp"
#include "src/ops/group.hpp"
#include "src/ops/primitives.hpp"
#include "src/runtime/program/control_sizes.hpp"
#include "targets/ref/control_flow.hpp"

#include <ingot/builder.hpp>
#include <ingot/interrupt.hpp>

#include <random>

namespace ingot::ref {
namespace {

/// What an instruction gives: one tensor, or those of a tuple.
using results = std::vector<argument>;

argument evaluate_decomposition(const operation& op, const input_values& inputs) {
    module steps;
    std::vector<instruction_ref> parameters;
    parameters.reserve(inputs.size());
    for (const argument& input : inputs)
        parameters.push_back(steps.add_parameter(to_text("input", parameters.size()), input.get_shape()));
    builder b{steps};
    steps.add_return({op.decompose(b, parameters)});
    steps.remove_dead_code();
    return interpret(steps, inputs, {}).front();
}

argument evaluate_op(instruction_ref ins, const input_values& inputs, const symbol_values& sizes) {
    try {
        const operation op = ins->get_operator().substitute(sizes);
        const shape output = ins->get_shape().substitute(sizes);
        const argument result =
            op.can_evaluate() || !op.can_decompose() ? op.evaluate(output, inputs) : evaluate_decomposition(op, inputs);
        if (result.get_shape() != output)
            fail("it gave ", result.get_shape(), " where its shape rule says ", output);
        return result.is_sequence() ? result : result.contiguous();
    } catch (const error& cause) {
        fail(ins->describe(), ": ", cause.what());
    }
}

/// The values that are still needed, each with the number of its uses that are yet to come.
class live_values {
public:
    void add(instruction_ref ins, results values) { live_[ins] = {std::move(values), ins->outputs().size()}; }

    /// The tensors of `used`, one after another. A value is freed with its last use.
    input_values take(const std::vector<instruction_ref>& used) {
        input_values taken;
        for (instruction_ref ins : used) {
            entry& found = live_.at(ins);
            taken.insert(taken.end(), found.values.begin(), found.values.end());
            if (--found.uses_left == 0)
                live_.erase(ins);
        }
        return taken;
    }

private:
    struct entry {
        results values;
        std::size_t uses_left = 0;
    };
    std::unordered_map<instruction_ref, entry> live_;
};

results evaluate(instruction_ref ins, const input_values& inputs, symbol_values& sizes) {
    check_interrupt();
    for (const size_check& check : ins->checks())
        if (check.condition.evaluate(sizes) == 0)
            runtime::check_sizes(check.condition, ins->describe() + ": " + check.message, sizes);
    if (op::is_control(ins))
        return evaluate_control(ins, inputs, sizes);
    if (ins->is_literal())
        return {ins->get_literal().get_argument()};
    if (ins->is<op::fused>() || ins->is<op::group>())
        return interpret(*ins->module_inputs().front(), inputs, sizes);
    if (ins->is<op::entropy>())
        return {argument::from_values(ins->get_shape(), std::vector{std::random_device{}()})};
    if (ins->is<op::get_tuple_elem>())
        return {inputs.at(static_cast<std::size_t>(ins->as<op::get_tuple_elem>().index))};
    const argument result = evaluate_op(ins, inputs, sizes);
    return result.is_sequence() ? result.items() : results{result};
}

} // namespace

std::vector<argument> interpret(const module& m, const std::vector<argument>& inputs, const symbol_values& sizes) {
    symbol_values known = sizes;
    live_values live;
    for (std::size_t i = 0; i < inputs.size(); ++i)
        live.add(m.get_parameters().at(i), {inputs[i]});
    for (instruction_ref ins : m.instructions())
        if (!ins->is_parameter() && !ins->is_return())
            live.add(ins, evaluate(ins, live.take(ins->inputs()), known));
    return live.take(m.get_returns());
}

} // namespace ingot::ref
