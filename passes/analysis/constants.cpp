#include "src/ir/symbols.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/analysis/constants.hpp>
#include <ingot/builder.hpp>
#include <ingot/interrupt.hpp>

#include <algorithm>

namespace ingot {
namespace {

bool is_closed_op(instruction_ref ins) {
    const operation& op = ins->get_operator();
    if (ins->type() == tuple_type || !ins->module_inputs().empty() || !(op.can_evaluate() || op.can_decompose()))
        return false;
    bool has_symbols = false;
    for_each_symbol(ins, [&](const expr&) { has_symbols = true; });
    return !has_symbols;
}

argument evaluate_step(instruction_ref ins, const input_values& inputs) {
    check_interrupt();
    const operation& op = ins->get_operator();
    if (ins->is_literal())
        return ins->get_literal().get_argument();
    if (ins->is<op::reshape>())
        return inputs[0].reshape(ins->get_shape());
    try {
        if (op.can_evaluate())
            return op.evaluate(ins->get_shape(), inputs).contiguous();
        module steps;
        builder b{steps};
        std::vector<instruction_ref> operands;
        for (const argument& input : inputs)
            operands.push_back(b.constant(literal{input}));
        instruction_ref result = op.decompose(b, operands);
        if (!result->can_eval())
            fail("its decomposition is not constant");
        return result->eval();
    } catch (const error& e) {
        fail(ins->describe(), ": ", e.what());
    }
}

} // namespace

bool constant_evaluator::can_eval(instruction_ref ins) {
    // Each entry of the path waits for one of its inputs, so a failure at its end is one of all.
    for (std::vector<std::pair<instruction_ref, std::size_t>> path{{ins, 0}}; !path.empty();) {
        auto& [last, next] = path.back();
        const auto known = is_constant_.find(last);
        if (known != is_constant_.end() ? !known->second : next == 0 && !last->is_literal() && !is_closed_op(last)) {
            for (const auto& entry : path)
                is_constant_[entry.first] = false;
            return false;
        }
        if (known != is_constant_.end() || next == last->inputs().size()) {
            is_constant_[last] = true;
            path.pop_back();
        } else {
            instruction_ref input = last->input(next++);
            path.emplace_back(input, 0);
        }
    }
    return true;
}

argument constant_evaluator::eval(instruction_ref ins) {
    if (!can_eval(ins))
        return {};
    for (std::vector pending{ins}; !pending.empty();) {
        instruction_ref last = pending.back();
        const std::size_t waiting = pending.size();
        std::ranges::copy_if(last->inputs(), std::back_inserter(pending),
                             [&](instruction_ref input) { return !values_.contains(input); });
        if (pending.size() > waiting)
            continue;
        pending.pop_back();
        if (values_.contains(last))
            continue;
        input_values inputs;
        for (instruction_ref input : last->inputs())
            inputs.push_back(values_.at(input));
        values_.emplace(last, evaluate_step(last, inputs));
    }
    return values_.at(ins);
}

bool instruction::can_eval() const { return constant_evaluator{}.can_eval(&*position_); }
argument instruction::eval() const { return constant_evaluator{}.eval(&*position_); }

} // namespace ingot
