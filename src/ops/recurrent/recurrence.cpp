#include "src/ops/recurrent/recurrence.hpp"
#include "src/ops/expansion.hpp"

#include <algorithm>

namespace ingot::op {

namespace {

enum input : std::uint8_t { sequence, input_weights, recurrent_weights, biases, lengths, first_states, peepholes = 7 };

/// In that type, and with zeros up to that many columns.
term as_operand(const term& rows, element_type type, const expr& columns) {
    const expr more = columns - rows.dims()[1];
    return more == 0 ? rows.to(type) : rows.to(type).then(pad{{0, 0, 0, more}});
}

/// What one step of one direction has at hand. All terms belong to the loop's body.
struct step {
    const recurrence* network;
    builder* body;
    expr hidden;
    std::vector<activation> activations;
    /// The input's share of the gates, with its bias.
    term from_input;
    std::vector<term> states;
    /// The first state as a product takes it.
    term operand;
    /// The recurrent weights, [that one's columns, gates * hidden], and their bias.
    term weights;
    term bias;
    std::optional<term> peepholes;

    term gates(const term& x, std::int64_t first, std::int64_t count = 1) const {
        return x.slice(-1, hidden * first, hidden * (first + count));
    }
    term activated(std::size_t k, const term& x) const {
        return activations[k](network->clip ? clamp(x, -*network->clip, *network->clip) : x);
    }
    term recurrent(const term& state, std::int64_t first, std::int64_t count = 1) const {
        const term left =
            state.get() == states[0].get() ? operand : as_operand(state, weights.type(), weights.dims()[0]);
        return term{*body, body->add(dot{}, left.get(), gates(weights, first, count).get())}.to(state.type()) +
               gates(bias, first, count);
    }
};

// Each cell gives its next states, of which the first is the step's output.

std::vector<term> advance_rnn(const step& now) {
    return {now.activated(0, now.from_input + now.recurrent(now.states[0], 0))};
}

std::vector<term> advance_gru(const step& now) {
    const bool resets_product = now.network->linear_before_reset;
    const term& h = now.states[0];
    const term products = now.recurrent(h, 0, resets_product ? 3 : 2);
    const auto gate = [&](std::int64_t k) {
        return now.activated(0, now.gates(now.from_input, k) + now.gates(products, k));
    };
    const term keep = gate(0);
    const term reset = gate(1);
    const term recalled = resets_product ? reset * now.gates(products, 2) : now.recurrent(reset * h, 2);
    return {(1 - keep) * now.activated(1, now.gates(now.from_input, 2) + recalled) + keep * h};
}

std::vector<term> advance_lstm(const step& now) {
    // The gates lie in the order input, output, forget, cell.
    const term sums = now.from_input + now.recurrent(now.states[0], 0, 4);
    const auto gate = [&](std::int64_t k, const term& memory) {
        const term sum = now.gates(sums, k);
        return now.activated(0, now.peepholes ? sum + now.gates(*now.peepholes, k) * memory : sum);
    };
    const term& before = now.states[1];
    const term admit = gate(0, before);
    const term forget = now.network->input_forget ? 1 - admit : gate(2, before);
    const term memory = forget * before + admit * now.activated(1, now.gates(sums, 3));
    return {gate(1, memory) * now.activations[2](memory), memory};
}

struct cell_type {
    std::int64_t gates;
    std::size_t states;
    std::vector<std::string> usual_activations;
    std::vector<term> (*advance)(const step&);
};

cell_type type_of(cell_kind kind) {
    if (kind == cell_kind::rnn)
        return {1, 1, {"tanh"}, advance_rnn};
    if (kind == cell_kind::gru)
        return {3, 1, {"sigmoid", "tanh"}, advance_gru};
    return {4, 2, {"sigmoid", "tanh", "tanh"}, advance_lstm};
}

term real_input(builder& b, const input_refs& inputs, std::size_t i) {
    if (!is_float(inputs[i]->type()))
        fail("input ", i, " is ", inputs[i]->get_shape(), " but must be of floats");
    instruction_ref wide = widen(b, inputs[i]);
    // Folding leaves a constant narrow, and the loop would then convert it in each step.
    return {b, wide != inputs[i] && inputs[i]->is_literal() ? b.constant(literal{wide->eval()}) : wide};
}

/// True for a layer in 16 bits whose products take most of its time. Those then stay in that type, and so does the
/// state that they read.
bool has_narrow_products(const input_refs& inputs) {
    constexpr std::int64_t many_weights = 1 << 17;
    const shape& matrices = inputs[recurrent_weights]->get_shape();
    return is_float(matrices.type()) && size_of(matrices.type()) == 2 && !matrices.dynamic() &&
           inputs[sequence]->type() == matrices.type() && inputs[input_weights]->type() == matrices.type() &&
           product(sublist(matrices.dims(), 1)).constant() > many_weights;
}

/// The outputs of all steps as [steps, 1, batch, hidden], then each last state as [1, batch, hidden].
std::vector<term> run_direction(builder& b, const size_source& sizes, const recurrence& network,
                                const input_refs& inputs, std::int64_t d) {
    const cell_type cell = type_of(network.cell);
    const bool backwards = d == 1 || network.direction == "reverse";
    const term x = real_input(b, inputs, sequence);
    const expr steps = x.dims()[0];
    const expr batch = x.dims()[1];
    const expr hidden = inputs[recurrent_weights]->dims()[2];
    const expr width = hidden * cell.gates;
    // This direction's part of input `i`, which must have `dims` after the directions. Zeros if it is left out.
    const auto part = [&](std::size_t i, const std::vector<expr>& dims, bool stays_narrow = false) {
        if (inputs[i] == nullptr)
            return term{b, b.scalar(x.type(), 0)}.broadcast(dims);
        const std::vector<expr> all = join(std::vector<expr>{network.directions()}, dims);
        const auto may_equal = [](const expr& a, const expr& c) { return !refuted(equal(a, c)); };
        if (!std::ranges::equal(inputs[i]->dims(), all, may_equal))
            fail("an input has the dimensions ", inputs[i]->dims(), " where ", all, " are needed");
        const term whole = stays_narrow ? term{b, inputs[i]} : real_input(b, inputs, i);
        return whole.reshaped(all).slice(0, d, d + 1).reshaped(dims);
    };
    const bool is_narrow = has_narrow_products(inputs);
    const element_type operand_type = is_narrow ? inputs[sequence]->type() : x.type();
    // A step has no time for a copy that would align the rows of its operand.
    const expr depth = is_narrow ? ceil_div(hidden, 8) * 8 : hidden;
    const auto weights = [&](std::size_t i, const expr& columns, const expr& filled_columns) {
        const term rows = part(i, {width, columns}, is_narrow);
        const term filled = as_operand(rows, rows.type(), filled_columns);
        const bool folds = is_narrow && filled.get()->can_eval();
        return (folds ? term{b, b.constant(literal{filled.get()->eval()})} : filled).then(transpose{{1, 0}});
    };
    const term both_biases = part(biases, {2 * width});
    const term rows = (is_narrow ? term{b, inputs[sequence]} : x).reshaped({steps * batch, x.dims()[2]});
    const term products =
        term{b, b.add(dot{}, rows.get(), weights(input_weights, x.dims()[2], x.dims()[2]).get())}.to(x.type());
    const term from_input = (products + both_biases.slice(0, 0, width)).reshaped({steps, batch, width});
    input_refs initial;
    for (std::size_t i = 0; i < cell.states; ++i)
        initial.push_back(part(first_states + i, {batch, hidden}).get());
    const element_type state_type = initial[0]->type();
    const auto stored = [&](const term& state) { return is_narrow ? as_operand(state, operand_type, depth) : state; };
    const auto restored = [&](const term& state) {
        return is_narrow ? state.slice(1, 0, hidden).to(state_type) : state;
    };
    initial[0] = stored({b, initial[0]}).get();
    const term recurrent = weights(recurrent_weights, hidden, depth);
    const term bias = both_biases.slice(0, width, 2 * width);
    std::optional<term> peeps;
    if (cell.states == 2 && inputs[peepholes] != nullptr)
        peeps = part(peepholes, {3 * hidden});
    std::optional<term> is_live;
    if (inputs[lengths] != nullptr)
        is_live = positions(b, steps).placed_at(0, 3) < term{b, inputs[lengths]}.to(int64_type).placed_at(1, 3);

    loop_builder loop{b, sizes.name("step"), steps};
    std::vector<term> states;
    for (instruction_ref each : initial)
        states.emplace_back(loop, loop.carry(each));
    const term operand = std::exchange(states[0], restored(states[0]));
    const auto inside = [&](const term& outer) { return term{loop, loop.capture(outer.get())}; };
    const auto item = [&](const term& outer) { return term{loop, loop.item(outer.get(), 0, backwards)}; };
    const std::size_t each = cell.usual_activations.size();
    std::vector<term> next = cell.advance(
        {&network, &loop, hidden, sublist(network.activations, d * each, (d + 1) * each), item(from_input), states,
         operand, inside(recurrent), inside(bias), peeps ? std::optional{inside(*peeps)} : std::nullopt});
    term y = next[0];
    if (is_live) {
        const term live = item(*is_live);
        y = where(live, y, 0);
        for (std::size_t i = 0; i < next.size(); ++i)
            next[i] = where(live, next[i], states[i]);
    }
    input_refs carried;
    for (const term& state : next)
        carried.push_back(state.reshaped({batch, hidden}).get());
    carried[0] = stored({loop, carried[0]}).get();
    input_refs ends = loop.finish(carried, {y.reshaped({batch, hidden}).to(is_narrow ? operand_type : y.type()).get()});
    ends[0] = restored({b, ends[0]}).get();

    term all{b, ends.back()};
    if (backwards)
        all = all.gather(0, (steps - 1) - positions(b, steps));
    std::vector<term> results{all.reshaped({steps, 1, batch, hidden})};
    for (std::size_t i = 0; i < cell.states; ++i)
        results.push_back(term{b, ends[i]}.reshaped({1, batch, hidden}));
    return results;
}

} // namespace

std::vector<std::string> recurrence::usual_activations() const { return type_of(cell).usual_activations; }

input_refs recurrence::build(builder& b, const size_source& sizes, input_refs inputs) const {
    input_of(shapes_of({inputs.at(sequence)}), 0, type_class::floats);
    inputs.resize(most_inputs(), nullptr);
    for (const auto& [i, rank] : {std::pair{sequence, 3U}, {recurrent_weights, 3U}, {lengths, 1U}})
        if (inputs[i] != nullptr && inputs[i]->dims().size() != rank)
            fail("input ", int{i}, " is ", inputs[i]->get_shape(), " but must have ", rank, " dimensions");
    if (hidden_size && refuted(equal(*hidden_size, inputs[recurrent_weights]->dims()[2])))
        fail("'hidden_size' is ", *hidden_size, " but the recurrent weights are ",
             inputs[recurrent_weights]->get_shape());
    std::vector<input_refs> parts(type_of(cell).states + 1);
    for (std::int64_t d = 0; d < directions(); ++d)
        for (std::size_t i = 0; const term& part : run_direction(b, sizes, *this, inputs, d))
            parts[i++].push_back(part.get());
    input_refs results;
    for (const input_refs& part : parts)
        results.push_back(b.convert(b.add(concat{results.empty() ? 1 : 0}, part), inputs[sequence]->type()));
    return results;
}

} // namespace ingot::op
