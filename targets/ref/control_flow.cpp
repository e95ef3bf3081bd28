// Symbols get their values from the tensors themselves, so that this checks how the compiler reasons about sizes.
#include "targets/ref/control_flow.hpp"

#include "src/ops/control_flow.hpp"
#include "src/ops/primitives.hpp"
#include "src/runtime/program/control_sizes.hpp"
#include "targets/ref/interpreter.hpp"

#include <algorithm>

namespace ingot::ref {
namespace {

using results = std::vector<argument>;

bool is_true(const argument& flag) { return flag.integers().at(0) != 0; }

/// Gives each of `defines` that is a dimension of the op's first results the size that `tensors` have there.
void bind_results(instruction_ref ins, const std::vector<expr>& defines, const results& tensors, symbol_values& sizes) {
    const std::vector<shape>& expected = ins->get_shape().sub_shapes();
    for (std::size_t i = 0; i < tensors.size(); ++i) {
        for (std::size_t d = 0; d < expected[i].ndim(); ++d) {
            const std::int64_t size = tensors[i].get_shape().dims()[d].constant();
            if (const expr& dim = expected[i].dims()[d]; std::ranges::find(defines, dim) != defines.end())
                runtime::define_sizes({&dim, 1}, {&size, 1}, ins->describe(), sizes);
        }
    }
    for (std::size_t i = 0; i < tensors.size(); ++i)
        if (tensors[i].get_shape() != expected[i].substitute(sizes))
            fail(ins->describe(), ": value ", i, " is ", tensors[i].get_shape(), " but must be ", expected[i]);
}

results evaluate_branch(instruction_ref ins, input_values inputs, symbol_values& sizes) {
    const auto& branch = ins->as<op::branch>();
    const bool holds = branch.when.empty() ? is_true(inputs.at(0)) : branch.when[0].evaluate(sizes) != 0;
    if (branch.when.empty())
        inputs.erase(inputs.begin());
    results chosen = interpret(*ins->module_inputs().at(holds ? 0 : 1), inputs, sizes);
    bind_results(ins, branch.defines, chosen, sizes);
    return chosen;
}

argument stack(instruction_ref ins, std::size_t number, results items) {
    const shape item = items.front().get_shape();
    std::vector<expr> dims = item.dims();
    dims.insert(dims.begin(), 1);
    for (argument& each : items) {
        if (each.get_shape() != item)
            fail(ins->describe(), ": stacked output ", number, " must have one shape in all iterations");
        each = each.reshape(item.with_dims(dims));
    }
    dims[0] = items.size();
    return op::concat{0}.evaluate(item.with_dims(dims), items);
}

results evaluate_loop(instruction_ref ins, input_values inputs, symbol_values& sizes) {
    const auto& loop = ins->as<op::loop>();
    const std::vector<shape>& shapes = ins->get_shape().sub_shapes();
    const std::int64_t trips = loop.trips.evaluate(sizes);
    for (const expr& symbol : loop.defines)
        sizes[symbol.name()] = 0;
    std::vector<results> items(shapes.size() - loop.carried_count());
    results last(inputs.begin(), inputs.begin() + loop.carried);
    bind_results(ins, loop.defines, last, sizes);
    for (std::int64_t& index = sizes.at(loop.defines[0].name());
         index < trips && (!loop.conditional || is_true(last[0])); ++index) {
        last = interpret(*ins->module_inputs().at(0), inputs, sizes);
        for (std::size_t i = 0; i < items.size(); ++i)
            items[i].push_back(last.at(loop.carried_count() + i));
        last.resize(loop.carried_count());
        std::ranges::copy(last, inputs.begin());
        bind_results(ins, loop.defines, last, sizes);
    }
    for (std::size_t i = 0; i < items.size(); ++i)
        last.push_back(items[i].empty() ? argument{shapes[last.size()].substitute(sizes)} : stack(ins, i, items[i]));
    bind_results(ins, loop.defines, last, sizes);
    return last;
}

} // namespace

results evaluate_control(instruction_ref ins, const input_values& inputs, symbol_values& sizes) {
    if (ins->is<op::branch>())
        return evaluate_branch(ins, inputs, sizes);
    if (ins->is<op::loop>())
        return evaluate_loop(ins, inputs, sizes);
    if (const auto* stage = ins->get_operator().get_if<op::stage>()) {
        for (std::size_t i = 0; i < stage->conditions.size(); ++i)
            runtime::check_sizes(stage->conditions[i], stage->messages[i], sizes);
        return interpret(*ins->module_inputs().at(0), inputs, sizes);
    }
    if (const auto* define = ins->get_operator().get_if<op::define_sizes>())
        runtime::define_sizes({define->defines, define->values, ins->describe()}, sizes);
    else
        runtime::read_sizes(ins->as<op::read_sizes>().defines, inputs.at(0), ins->describe(), sizes);
    return {};
}

} // namespace ingot::ref
