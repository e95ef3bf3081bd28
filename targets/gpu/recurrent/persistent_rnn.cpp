#include "targets/gpu/recurrent/persistent_rnn.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <cstring>

namespace ingot::gpu {
namespace {

argument applied(const operation& op, const input_values& inputs) {
    std::vector<shape> shapes;
    for (const argument& each : inputs)
        shapes.push_back(each.get_shape());
    return op.evaluate(op.compute_shape(shapes), inputs);
}

argument widened(const argument& x, const expr& batch, const expr& width) {
    return applied(op::multibroadcast{{batch, width}}, {x});
}

argument at_step(const argument& sequence, std::int64_t step) {
    const std::vector<expr>& dims = sequence.get_shape().dims();
    return applied(op::reshape{{dims[1], dims[2]}, true}, {applied(op::slice{{0}, {step}, {step + 1}}, {sequence})});
}

const op_registration registered{persistent_rnn{}};

} // namespace

bool persistent_rnn::is_reversed(std::size_t input) const {
    return std::ranges::count(reversed, static_cast<std::int64_t>(input)) != 0;
}

shape persistent_rnn::compute_shape(const input_shapes& inputs) const {
    if (carried < 1 || std::cmp_less_equal(inputs.size(), carried) || std::ssize(results) < carried ||
        operands.size() != ops.size() || widths.size() != ops.size())
        fail("it needs states and weights, a result for each state, and operands and a width for each op");
    const shape& state = inputs[0];
    if (state.type() != float_type || state.dims().size() != 2 || !state.dims()[1].is_constant() ||
        state.dims()[1] == 0)
        fail("a state must be float[batch, a fixed size], not ", state);
    const std::int64_t hidden = state.dims()[1].constant();

    std::vector<std::int64_t> known;
    for (std::size_t i = 0; i + 1 < inputs.size(); ++i) {
        const std::vector<expr>& dims = inputs[i].dims();
        const bool fits = std::cmp_less(i, carried)
                              ? inputs[i] == state
                              : (dims.size() == 2 || (dims.size() == 3 && dims[0] == steps)) &&
                                    (dims.end()[-2] == 1 || dims.end()[-2] == state.dims()[0]) &&
                                    dims.back().is_constant() && (dims.back() == 1 || dims.back() % hidden == 0);
        if (!fits)
            fail("input ", i, " is ", inputs[i], ", which does not suit ", steps, " steps of the state ", state);
        known.push_back(dims.back().constant());
    }
    const auto has_width = [&](std::int64_t id, std::int64_t width) {
        return id >= 0 && id < std::ssize(known) && (known[id] == width || known[id] == 1);
    };
    std::int64_t columns = 0;
    for (std::size_t i = 0; i < ops.size(); ++i) {
        const bool is_product = ops[i].get_if<op::dot>() != nullptr;
        const bool is_slice = ops[i].get_if<op::slice>() != nullptr;
        const auto suits = [&](std::int64_t id) {
            return is_slice ? id >= 0 && id < std::ssize(known) : has_width(id, is_product ? hidden : widths[i]);
        };
        if (widths[i] < 1 || widths[i] % hidden != 0 || operands[i].empty() || !std::ranges::all_of(operands[i], suits))
            fail("op ", i, " of the step has operands or a width that do not suit it");
        columns += is_product ? widths[i] : 0;
        known.push_back(widths[i]);
    }
    if (columns == 0 || inputs.all().back() != state.with_dims({hidden, columns}))
        fail("the weights are ", inputs.all().back(), ", but the products have ", columns, " columns");
    if (!std::ranges::all_of(results, [&](std::int64_t id) { return has_width(id, hidden); }))
        fail("each result must be as wide as a state");

    std::vector<shape> shapes(carried, state);
    shapes.resize(results.size(), state.with_dims({steps, state.dims()[0], hidden}));
    return shape{shapes};
}

argument persistent_rnn::evaluate(const shape& output, const input_values& inputs) const {
    const expr batch = inputs[0].get_shape().dims()[0];
    const expr hidden = inputs[0].get_shape().dims()[1];
    std::vector<argument> made(inputs.begin(), inputs.begin() + carried);
    while (made.size() < results.size())
        made.emplace_back(output.sub_shapes()[made.size()]);
    for (std::int64_t step = 0; step < steps.constant(); ++step) {
        std::vector<argument> values(made.begin(), made.begin() + carried);
        for (std::size_t i = values.size(); i + 1 < inputs.size(); ++i)
            values.push_back(inputs[i].get_shape().dims().size() == 2
                                 ? inputs[i]
                                 : at_step(inputs[i], is_reversed(i) ? steps.constant() - 1 - step : step));
        std::int64_t column = 0;
        for (std::size_t i = 0; i < ops.size(); ++i) {
            const bool is_product = ops[i].get_if<op::dot>() != nullptr;
            input_values given;
            for (const std::int64_t id : operands[i]) {
                const expr own = ops[i].get_if<op::slice>() != nullptr ? values[id].get_shape().dims()[1] : widths[i];
                given.push_back(widened(values[id], batch, is_product ? hidden : own));
            }
            if (is_product) {
                given.push_back(applied(op::slice{{1}, {column}, {column + widths[i]}}, {inputs.back()}));
                column += widths[i];
            }
            values.push_back(applied(ops[i], given));
        }
        for (std::size_t i = 0; i < results.size(); ++i) {
            const argument result = widened(values[results[i]], batch, hidden);
            const std::size_t bytes = result.get_shape().bytes();
            if (std::cmp_less(i, carried))
                made[i] = result;
            else if (bytes != 0)
                std::memcpy(made[i].data() + (step * bytes), result.data(), bytes);
        }
    }
    return argument::sequence(made);
}

} // namespace ingot::gpu
