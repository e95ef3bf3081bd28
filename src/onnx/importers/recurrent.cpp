// RNN, GRU and LSTM. The inputs' products are taken for all steps at once, and a loop does the rest.

#include "src/onnx/term.hpp"
#include "src/ops/control_flow.hpp"

#include <algorithm>
#include <cctype>
#include <iterator>
#include <sstream>

namespace ingot::onnx {
namespace {

using activation = std::function<term(const term&)>;

/// Hands out the values of `activation_alpha` or `activation_beta` to the activations that take one, in order.
class activation_values {
public:
    activation_values(node& n, std::string_view name)
        : values_(n.find<std::vector<double>>(name).value_or(std::vector<double>{})) {}

    double next(double usual) { return used_ < values_.size() ? values_[used_++] : usual; }

private:
    std::vector<double> values_;
    std::size_t used_ = 0;
};

activation activation_named(std::string name, activation_values& alphas, activation_values& betas) {
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    if (name == "relu" || name == "tanh" || name == "sigmoid")
        return [name](const term& x) { return x.then(make_op(name)); };
    if (name == "affine")
        return [a = alphas.next(1), b = betas.next(0)](const term& x) { return x * a + b; };
    if (name == "leakyrelu")
        return [a = alphas.next(0.01)](const term& x) { return where(x < 0, x * a, x); };
    if (name == "thresholdedrelu")
        return [a = alphas.next(1)](const term& x) { return where(x > a, x, 0); };
    if (name == "scaledtanh")
        return [a = alphas.next(1), b = betas.next(1)](const term& x) { return tanh(x * b) * a; };
    if (name == "hardsigmoid")
        return [a = alphas.next(0.2), b = betas.next(0.5)](const term& x) { return clamp(x * a + b, 0, 1); };
    if (name == "elu")
        return [a = alphas.next(1)](const term& x) { return where(x < 0, (exp(x) - 1) * a, x); };
    if (name == "softsign")
        return [](const term& x) { return x / (abs(x) + 1); };
    if (name == "softplus")
        return [](const term& x) { return max(x, 0) + log(exp(-abs(x)) + 1); };
    refuse("the activation '", name, "' is not supported");
}

/// What one step of one direction has at hand. All terms belong to the loop's body.
struct step {
    builder* body;
    expr hidden;
    std::vector<activation> activations;
    /// The input's share of the gates, with its bias.
    term from_input;
    std::vector<term> states;
    /// The recurrent weights, [hidden, gates * hidden], and their bias.
    term weights;
    term bias;
    std::optional<term> peepholes;

    term gates(const term& x, std::int64_t first, std::int64_t count = 1) const {
        return x.slice(-1, hidden * first, hidden * (first + count));
    }
    term recurrent(const term& state, std::int64_t first, std::int64_t count = 1) const {
        return term{*body, body->add(op::dot{}, state.get(), gates(weights, first, count).get())} +
               gates(bias, first, count);
    }
};

struct cell {
    std::int64_t gates;
    std::size_t states;
    std::vector<std::string> usual_activations;
    /// The next states, of which the first is the step's output.
    std::function<std::vector<term>(const step&)> advance;
};

class recurrence {
public:
    recurrence(node& n, cell kind)
        : node_(&n), cell_(std::move(kind)), direction_(n.choice("direction", {"forward", "reverse", "bidirectional"})),
          directions_(direction_ == "bidirectional" ? 2 : 1), batch_first_(n.flag("layout")), x_(by_time(0)),
          hidden_(n.input_of_rank(2, 3)->dims()[2]) {
        if (const auto stated = n.find<std::int64_t>("hidden_size"); stated && refuted(equal(*stated, hidden_)))
            fail("'hidden_size' is ", *stated, " but the recurrent weights are ", n.input(2)->get_shape());
    }

    outputs result() const {
        const std::vector<activation> functions = activations();
        const auto each = std::ssize(cell_.usual_activations);
        std::vector<op::input_refs> parts(cell_.states + 1);
        for (std::int64_t d = 0; d < directions_; ++d) {
            const auto own = functions.begin() + d * each;
            for (std::size_t i = 0; const term& part : run_direction(d, {own, own + each}))
                parts[i++].push_back(part.get());
        }
        op::input_refs results;
        for (std::size_t i = 0; i < parts.size(); ++i) {
            instruction_ref all = node_->add(op::concat{i == 0 ? 1 : 0}, parts[i]);
            if (batch_first_)
                all = node_->transpose(all, i == 0 ? integer_list{2, 0, 1, 3} : integer_list{1, 0, 2});
            results.push_back(node_->convert(all, node_->input(0)->type()));
        }
        return results;
    }

private:
    /// Input `i`, with its batch second.
    term by_time(std::size_t i) const {
        node_->input_of_rank(i, 3);
        const term x = real_input(*node_, i);
        return batch_first_ ? x.then(op::transpose{{1, 0, 2}}) : x;
    }

    /// The part for direction `d` of a tensor that must have `dims` after the directions.
    term of_direction(const term& x, std::int64_t d, const std::vector<expr>& dims) const {
        std::vector<expr> all = dims;
        all.insert(all.begin(), directions_);
        const auto may_equal = [](const expr& a, const expr& b) { return !refuted(equal(a, b)); };
        if (!std::ranges::equal(x.dims(), all, may_equal))
            fail("an input has the dimensions ", x.dims(), " where ", all, " are needed");
        return x.reshaped(all).slice(0, d, d + 1).reshaped(dims);
    }

    std::vector<activation> activations() const {
        std::vector<std::string> names;
        for (std::int64_t d = 0; d < directions_; ++d)
            names.insert(names.end(), cell_.usual_activations.begin(), cell_.usual_activations.end());
        const std::size_t needed = names.size();
        if (const auto listed = node_->find<std::string>("activations")) {
            std::istringstream words{*listed};
            names.assign(std::istream_iterator<std::string>{words}, {});
        }
        if (names.size() < needed)
            fail("'activations' is ", names, " but must have ", needed, " names");
        activation_values alphas{*node_, "activation_alpha"};
        activation_values betas{*node_, "activation_beta"};
        std::vector<activation> functions;
        functions.reserve(names.size());
        for (const std::string& name : names)
            functions.push_back(activation_named(name, alphas, betas));
        return functions;
    }

    /// The outputs of all steps as [steps, 1, batch, hidden], then each last state as [1, batch, hidden].
    std::vector<term> run_direction(std::int64_t d, std::vector<activation> functions) const {
        node& n = *node_;
        const bool backwards = d == 1 || direction_ == "reverse";
        const expr steps = x_.dims()[0];
        const expr batch = x_.dims()[1];
        const expr width = hidden_ * cell_.gates;
        const auto weights = [&](std::size_t i, const expr& columns) {
            return of_direction(real_input(n, i), d, {width, columns}).then(op::transpose{{1, 0}});
        };
        const term zero{n, n.scalar(x_.type(), 0)};
        const term biases =
            n.has_input(3) ? of_direction(real_input(n, 3), d, {2 * width}) : zero.broadcast({2 * width});
        const term products{
            n, n.add(op::dot{}, x_.reshaped({steps * batch, x_.dims()[2]}).get(), weights(1, x_.dims()[2]).get())};
        const term from_input = (products + biases.slice(0, 0, width)).reshaped({steps, batch, width});
        op::input_refs initial;
        for (std::size_t i = 5; i < 5 + cell_.states; ++i)
            initial.push_back(
                (n.has_input(i) ? of_direction(by_time(i), d, {batch, hidden_}) : zero.broadcast({batch, hidden_}))
                    .get());
        const term recurrent = weights(2, hidden_);
        const term bias = biases.slice(0, width, 2 * width);
        std::optional<term> peepholes;
        if (cell_.states == 2 && n.has_input(7))
            peepholes = of_direction(real_input(n, 7), d, {3 * hidden_});
        std::optional<term> is_live;
        if (n.has_input(4))
            is_live =
                (positions(n, steps).placed_at(0, 3) < term{n, n.input_of_rank(4, 1)}.to(int64_type).placed_at(1, 3));

        op::loop_builder loop{n, n.new_size("step"), steps};
        std::vector<term> states;
        for (instruction_ref each : initial)
            states.emplace_back(loop, loop.carry(each));
        const auto inside = [&](const term& outer) { return term{loop, loop.capture(outer.get())}; };
        const auto item = [&](const term& outer) { return term{loop, loop.item(outer.get(), 0, backwards)}; };
        std::vector<term> next =
            cell_.advance({&loop, hidden_, std::move(functions), item(from_input), states, inside(recurrent),
                           inside(bias), peepholes ? std::optional{inside(*peepholes)} : std::nullopt});
        term y = next[0];
        op::input_refs carried;
        if (is_live) {
            const term live = item(*is_live);
            y = where(live, y, 0);
            for (std::size_t i = 0; i < next.size(); ++i)
                next[i] = where(live, next[i], states[i]);
        }
        for (const term& each : next)
            carried.push_back(each.reshaped({batch, hidden_}).get());
        const op::input_refs ends = loop.finish(carried, {y.reshaped({batch, hidden_}).get()});

        term all{n, ends.back()};
        if (backwards)
            all = all.gather(0, (steps - 1) - positions(n, steps));
        std::vector<term> results{all.reshaped({steps, 1, batch, hidden_})};
        for (std::size_t i = 0; i < cell_.states; ++i)
            results.push_back(term{n, ends[i]}.reshaped({1, batch, hidden_}));
        return results;
    }

    node* node_;
    cell cell_;
    std::string direction_;
    std::int64_t directions_;
    bool batch_first_;
    term x_;
    expr hidden_;
};

/// Limits the input of a gate's activation to the node's 'clip'.
activation clipping(node& n) {
    return [limit = n.find<double>("clip")](const term& x) { return limit ? clamp(x, -*limit, *limit) : x; };
}

outputs import_rnn(node& n) {
    const auto advance = [clip = clipping(n)](const step& now) {
        return std::vector{now.activations[0](clip(now.from_input + now.recurrent(now.states[0], 0)))};
    };
    return recurrence{n, {1, 1, {"Tanh"}, advance}}.result();
}

outputs import_gru(node& n) {
    const auto advance = [clip = clipping(n), resets_product = n.flag("linear_before_reset")](const step& now) {
        const term& h = now.states[0];
        const term products = now.recurrent(h, 0, resets_product ? 3 : 2);
        const auto gate = [&](std::int64_t k) {
            return now.activations[0](clip(now.gates(now.from_input, k) + now.gates(products, k)));
        };
        const term keep = gate(0);
        const term reset = gate(1);
        const term recalled = resets_product ? reset * now.gates(products, 2) : now.recurrent(reset * h, 2);
        return std::vector{(1 - keep) * now.activations[1](clip(now.gates(now.from_input, 2) + recalled)) + keep * h};
    };
    return recurrence{n, {3, 1, {"Sigmoid", "Tanh"}, advance}}.result();
}

outputs import_lstm(node& n) {
    const auto advance = [clip = clipping(n), coupled = n.flag("input_forget")](const step& now) {
        // The gates lie in the order input, output, forget, cell.
        const term sums = now.from_input + now.recurrent(now.states[0], 0, 4);
        const auto gate = [&](std::int64_t k, const term& memory) {
            const term sum = now.gates(sums, k);
            return now.activations[0](clip(now.peepholes ? sum + now.gates(*now.peepholes, k) * memory : sum));
        };
        const term& before = now.states[1];
        const term input = gate(0, before);
        const term forget = coupled ? 1 - input : gate(2, before);
        const term memory = forget * before + input * now.activations[1](clip(now.gates(sums, 3)));
        return std::vector{gate(1, memory) * now.activations[2](memory), memory};
    };
    return recurrence{n, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, advance}}.result();
}

const importer_registration registered{{"GRU", import_gru}, {"LSTM", import_lstm}, {"RNN", import_rnn}};

} // namespace
} // namespace ingot::onnx
