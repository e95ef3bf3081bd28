#include "src/ops/recurrent/recurrence.hpp"
#include "src/ops/expansion.hpp"

#include <algorithm>

namespace ingot::op {

namespace {

enum input : std::uint8_t { sequence, input_weights, recurrent_weights, biases, lengths, first_states, peepholes = 7 };

/// In that type, and with zeros up to that many columns.
term as_operand(const term& rows, element_type type, const expr& columns) {
    std::vector<expr> pads(2 * rows.dims().size());
    pads.back() = columns - rows.dims().back();
    return pads.back() == 0 ? rows.to(type) : rows.to(type).then(pad{pads});
}

/// What one step has at hand. All terms belong to the loop's body. Two directions are a first dimension of each.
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
            state.get() == states[0].get() ? operand : as_operand(state, weights.type(), weights.dims().end()[-2]);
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

/// One loop, for `count` directions from `first` on.
class directions_loop {
public:
    directions_loop(builder& b, const recurrence& network, const input_refs& inputs, std::int64_t first,
                    std::int64_t count)
        : b_(&b), network_(&network), inputs_(inputs), first_(first), count_(count), cell_(type_of(network.cell)),
          x_(real_input(b, inputs, sequence)), steps_(x_.dims()[0]), batch_(x_.dims()[1]),
          hidden_(inputs[recurrent_weights]->dims()[2]), width_(hidden_ * cell_.gates),
          is_narrow_(has_narrow_products(inputs)), operand_type_(is_narrow_ ? inputs[sequence]->type() : x_.type()),
          depth_(is_narrow_ ? ceil_div(hidden_, 8) * 8 : hidden_) {}

    /// The outputs of all steps as [steps, count, batch, hidden], then each last state as [count, batch, hidden].
    std::vector<term> run(const size_source& sizes) const {
        builder& b = *b_;
        std::vector<term> from_input;
        for (std::int64_t d = first_; d < first_ + count_; ++d)
            from_input.push_back(input_share(d));
        input_refs initial;
        for (std::size_t i = 0; i < cell_.states; ++i)
            initial.push_back(own_part(first_states + i, {batch_, hidden_}).get());
        initial[0] = stored({b, initial[0]}).get();
        const term recurrent = matrices(own_part(recurrent_weights, {width_, hidden_}, is_narrow_), depth_);
        const term bias = for_all_rows(own_part(biases, {2 * width_}).slice(-1, width_, 2 * width_));
        std::optional<term> peeps;
        if (cell_.states == 2 && inputs_[peepholes] != nullptr)
            peeps = for_all_rows(own_part(peepholes, {3 * hidden_}));
        std::vector<term> is_live;
        if (inputs_[lengths] != nullptr)
            is_live.assign(count_, positions(b, steps_).placed_at(0, 3) <
                                       term{b, inputs_[lengths]}.to(int64_type).placed_at(1, 3));

        loop_builder loop{b, sizes.name("step"), steps_};
        std::vector<term> states;
        for (instruction_ref each : initial)
            states.emplace_back(loop, loop.carry(each));
        const term operand = std::exchange(states[0], restored(states[0]));
        const auto inside = [&](const term& outer) { return term{loop, loop.capture(outer.get())}; };
        const std::size_t each = cell_.usual_activations.size();
        std::vector<term> next =
            cell_.advance({network_, &loop, hidden_, sublist(network_->activations, first_ * each, (first_ + 1) * each),
                           items(loop, from_input), states, operand, inside(recurrent), inside(bias),
                           peeps ? std::optional{inside(*peeps)} : std::nullopt});
        term y = next[0];
        if (!is_live.empty()) {
            const term live = items(loop, is_live);
            y = where(live, y, 0);
            for (std::size_t i = 0; i < next.size(); ++i)
                next[i] = where(live, next[i], states[i]);
        }
        const std::vector<expr> dims = of_each({batch_, hidden_});
        input_refs carried;
        for (const term& state : next)
            carried.push_back(state.reshaped(dims).get());
        carried[0] = stored({loop, carried[0]}).get();
        return results_of(loop.finish(carried, {y.reshaped(dims).to(is_narrow_ ? operand_type_ : y.type()).get()}));
    }

private:
    bool is_backwards(std::int64_t d) const { return d == 1 || network_->direction == "reverse"; }
    std::vector<expr> of_each(const std::vector<expr>& dims) const {
        return count_ == 1 ? dims : join(std::vector<expr>{count_}, dims);
    }
    term for_all_rows(const term& row) const {
        return count_ == 1 ? row : row.reshaped({count_, 1, row.dims().back()});
    }
    term stored(const term& state) const { return is_narrow_ ? as_operand(state, operand_type_, depth_) : state; }
    term restored(const term& state) const { return is_narrow_ ? state.slice(-1, 0, hidden_).to(x_.type()) : state; }

    /// Input `i`, which must have `dims` after the directions. Zeros if it is left out.
    term whole(std::size_t i, const std::vector<expr>& dims, bool stays_narrow) const {
        const std::vector<expr> all = join(std::vector<expr>{network_->directions()}, dims);
        if (inputs_[i] == nullptr)
            return term{*b_, b_->scalar(x_.type(), 0)}.broadcast(all);
        const auto may_equal = [](const expr& a, const expr& c) { return !refuted(equal(a, c)); };
        if (!std::ranges::equal(inputs_[i]->dims(), all, may_equal))
            fail("an input has the dimensions ", inputs_[i]->dims(), " where ", all, " are needed");
        return (stays_narrow ? term{*b_, inputs_[i]} : real_input(*b_, inputs_, i)).reshaped(all);
    }
    term own_part(std::size_t i, const std::vector<expr>& dims, bool stays_narrow = false) const {
        return whole(i, dims, stays_narrow).slice(0, first_, first_ + count_).reshaped(of_each(dims));
    }

    /// The right operands of a product, from a row for each of its columns.
    term matrices(const term& rows, const expr& depth) const {
        const term filled = as_operand(rows, rows.type(), depth);
        const bool folds = is_narrow_ && filled.get()->can_eval();
        return (folds ? term{*b_, b_->constant(literal{filled.get()->eval()})} : filled)
            .then(rows.dims().size() == 2 ? transpose{{1, 0}} : transpose{{0, 2, 1}});
    }

    /// [steps, batch, gates * hidden], with its bias.
    term input_share(std::int64_t d) const {
        const expr features = x_.dims()[2];
        const term weights =
            whole(input_weights, {width_, features}, is_narrow_).slice(0, d, d + 1).reshaped({width_, features});
        const term bias = whole(biases, {2 * width_}, false).slice(0, d, d + 1).reshaped({2 * width_});
        const term rows = (is_narrow_ ? term{*b_, inputs_[sequence]} : x_).reshaped({steps_ * batch_, features});
        const term products{*b_, b_->add(dot{}, rows.get(), matrices(weights, features).get())};
        return (products.to(x_.type()) + bias.slice(0, 0, width_)).reshaped({steps_, batch_, width_});
    }

    /// What a step takes of each direction's sequence.
    term items(loop_builder& loop, const std::vector<term>& sequences) const {
        input_refs taken;
        for (const term& each : sequences)
            taken.push_back(loop.item(each.get(), 0, is_backwards(first_ + std::ssize(taken))));
        if (count_ == 1)
            return {loop, taken[0]};
        for (instruction_ref& each : taken)
            each = loop.reshape(each, join(std::vector<expr>{1}, each->dims()));
        return {loop, loop.add(concat{0}, taken)};
    }

    std::vector<term> results_of(const input_refs& ends) const {
        builder& b = *b_;
        const term all = term{b, ends.back()}.reshaped({steps_, count_, batch_, hidden_});
        input_refs in_order;
        for (std::int64_t d = 0; d < count_; ++d) {
            const term own = all.slice(1, d, d + 1);
            in_order.push_back(
                (is_backwards(first_ + d) ? own.gather(0, (steps_ - 1) - positions(b, steps_)) : own).get());
        }
        std::vector<term> results{{b, b.add(concat{1}, in_order)}};
        for (std::size_t i = 0; i < cell_.states; ++i)
            results.push_back((i == 0 ? restored({b, ends[i]}) : term{b, ends[i]}).reshaped({count_, batch_, hidden_}));
        return results;
    }

    builder* b_;
    const recurrence* network_;
    input_refs inputs_;
    std::int64_t first_;
    std::int64_t count_;
    cell_type cell_;
    term x_;
    expr steps_;
    expr batch_;
    expr hidden_;
    expr width_;
    bool is_narrow_;
    element_type operand_type_;
    /// Of the first state as it is stored. A step has no time for a copy that would align the rows of its operand.
    expr depth_;
};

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
    // A large layer's steps are launches, which both directions can share. A small one's loop becomes a kernel.
    const std::int64_t together = shares_activations && has_narrow_products(inputs) ? directions() : 1;
    for (std::int64_t d = 0; d < directions(); d += together)
        for (std::size_t i = 0; const term& part : directions_loop{b, *this, inputs, d, together}.run(sizes))
            parts[i++].push_back(part.get());
    input_refs results;
    for (const input_refs& part : parts)
        results.push_back(b.convert(b.add(concat{results.empty() ? 1 : 0}, part), inputs[sequence]->type()));
    return results;
}

} // namespace ingot::op
