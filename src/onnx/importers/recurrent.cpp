// RNN, GRU and LSTM.

#include "src/onnx/sizes/size_source.hpp"
#include "src/onnx/term.hpp"
#include "src/ops/recurrent/recurrence.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <cctype>
#include <iterator>
#include <sstream>

namespace ingot::onnx {
namespace {

using op::activation;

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

std::vector<activation> activations_of(node& n, const op::recurrence& network) {
    std::vector<std::string> names;
    for (std::int64_t d = 0; d < network.directions(); ++d)
        names = op::join(names, network.usual_activations());
    const std::size_t needed = names.size();
    if (const auto listed = n.find<std::string>("activations")) {
        std::istringstream words{*listed};
        names.assign(std::istream_iterator<std::string>{words}, {});
    }
    if (names.size() < needed)
        fail("'activations' is ", names, " but must have ", needed, " names");
    activation_values alphas{n, "activation_alpha"};
    activation_values betas{n, "activation_beta"};
    std::vector<activation> functions;
    functions.reserve(names.size());
    for (const std::string& name : names)
        functions.push_back(activation_named(name, alphas, betas));
    return functions;
}

outputs import_recurrence(node& n, op::recurrence network) {
    network.direction = n.choice("direction", {"forward", "reverse", "bidirectional"});
    network.clip = n.find<double>("clip");
    network.hidden_size = n.find<std::int64_t>("hidden_size");
    network.activations = activations_of(n, network);
    network.shares_activations = !n.find<std::string>("activations");
    const bool batch_first = n.flag("layout");
    op::input_refs inputs{n.input(0), n.input(1), n.input(2)};
    while (inputs.size() < network.most_inputs())
        inputs.push_back(n.has_input(inputs.size()) ? n.input(inputs.size()) : nullptr);
    for (const std::size_t i : {0, 5, 6})
        if (batch_first && i < inputs.size() && inputs[i] != nullptr)
            inputs[i] = n.transpose(n.input_of_rank(i, 3), {1, 0, 2});
    op::input_refs results = network.build(n, sizes_of(n), inputs);
    for (std::size_t i = 0; batch_first && i < results.size(); ++i)
        results[i] = n.transpose(results[i], i == 0 ? integer_list{2, 0, 1, 3} : integer_list{1, 0, 2});
    return results;
}

outputs import_rnn(node& n) { return import_recurrence(n, {.cell = op::cell_kind::rnn}); }

outputs import_gru(node& n) {
    return import_recurrence(n, {.cell = op::cell_kind::gru, .linear_before_reset = n.flag("linear_before_reset")});
}

outputs import_lstm(node& n) {
    return import_recurrence(n, {.cell = op::cell_kind::lstm, .input_forget = n.flag("input_forget")});
}

const importer_registration registered{{"GRU", import_gru}, {"LSTM", import_lstm}, {"RNN", import_rnn}};

} // namespace
} // namespace ingot::onnx
