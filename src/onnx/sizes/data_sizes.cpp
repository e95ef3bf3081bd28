#include "src/onnx/sizes/data_sizes.hpp"

#include "src/base/expr_node.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

/// Arithmetic on longer tensors, or of more steps, is left to kernels.
constexpr std::size_t most_followed = 16;
constexpr int deepest = 64;
/// A clamp that does not simplify has its size twice, so a row of slices would double the expression with each.
constexpr std::size_t most_choices = 32;

bool is_short(instruction_ref ins) {
    return ins->type() != tuple_type && !ins->get_shape().dynamic() && ins->get_shape().elements() <= most_followed;
}

interval range_of(element_type type) {
    if (size_of(type) == sizeof(std::int64_t))
        return {};
    const auto end = [&](double beyond) { return static_cast<std::int64_t>(round_to(type, beyond)); };
    return type == bool_type ? interval{0, 1} : interval{end(-0x1p32), end(0x1p32)};
}

/// How many minima, maxima and selections `e` has when it is written out.
std::size_t count_choices(const expr& e) {
    std::size_t count = 0;
    for (const expr_term& term : e.terms()) {
        for (const atom_ref& atom : term.factors) {
            count += static_cast<std::size_t>(atom->kind == atom_kind::minimum || atom->kind == atom_kind::maximum ||
                                              atom->kind == atom_kind::selection);
            for (const expr& operand : atom->operands)
                count += count_choices(operand);
        }
    }
    return count;
}

} // namespace

void input_needs::add(const input_needs& more) {
    values.insert(more.values.begin(), more.values.end());
    dims.insert(more.dims.begin(), more.dims.end());
    reads_data = reads_data || more.reads_data;
}

expr size_names::make(const std::string& hint, interval range, input_needs source) {
    std::string name = to_text(hint, '_', made_.size());
    while (is_taken_(name) || made_.contains(name))
        name += '_';
    made_.emplace(name, entry{made_.size(), std::move(source)});
    return expr::symbol(name, range);
}

bool size_names::has_newer(const expr& e, std::size_t count) const {
    return std::ranges::any_of(e.symbols(), [&](const expr& symbol) {
        const auto found = made_.find(symbol.name());
        return found != made_.end() && found->second.number >= count;
    });
}

const input_needs* size_names::source_of(const expr& symbol) const {
    const auto found = made_.find(symbol.name());
    return found == made_.end() ? nullptr : &found->second.source;
}

std::vector<expr> data_sizes::exact(builder& b, instruction_ref tensor) {
    if (std::optional<std::vector<expr>> known = known_->integers_of(tensor))
        return std::move(*known);
    if (tensor->get_shape().elements() > known_values::most_elements)
        fail(tensor->get_shape(), " cannot give sizes, of which there may be at most ", known_values::most_elements);
    instruction_ref integers = is_float(tensor->type()) ? b.convert(tensor, int64_type) : tensor;
    if (const std::optional<std::vector<fraction>> followed = follow(b, integers, 0))
        if (std::optional<std::vector<expr>> sizes = known_->integers_of(*followed, integers->type()))
            return std::move(*sizes);
    std::vector<expr> sizes;
    for (const fraction& each : followed_[integers].emplace(read(b, integers)))
        sizes.push_back(each.numerator);
    return sizes;
}

/// Gives nothing only for floats.
std::optional<std::vector<fraction>> data_sizes::follow(builder& b, instruction_ref ins, int depth) {
    if (const auto found = followed_.find(ins); found != followed_.end())
        return found->second;
    if (const std::optional<std::vector<fraction>>& known = known_->fractions_of(ins))
        return known;
    std::optional<std::vector<fraction>> elements = evaluate(b, ins, depth);
    if (!elements && !is_float(ins->type()))
        elements = read(b, ins);
    return followed_[ins] = elements;
}

std::optional<std::vector<fraction>> data_sizes::evaluate(builder& b, instruction_ref ins, int depth) {
    // A float rounds what it is given from data, and an int32 may well wrap it. Both are left to kernels.
    const bool narrows = ins->type() == int32_type && (ins->is<op::convert>() || ins->is<op::pointwise>());
    if (depth == deepest || ins->inputs().empty() || is_float(ins->type()) || narrows ||
        !std::ranges::all_of(ins->inputs(), is_short))
        return std::nullopt;
    std::vector<std::vector<fraction>> inputs;
    for (instruction_ref input : ins->inputs()) {
        std::optional<std::vector<fraction>> elements = follow(b, input, depth + 1);
        if (!elements)
            return std::nullopt;
        inputs.push_back(std::move(*elements));
    }
    return evaluate_symbolically(ins, inputs, known_->limits());
}

std::vector<fraction> data_sizes::read(builder& b, instruction_ref ins) {
    const input_needs source = trace_(ins);
    const std::string hint = ins->is_parameter() ? ins->parameter_name() : "value";
    op::read_sizes reading;
    std::vector<fraction> elements;
    while (elements.size() < ins->get_shape().elements()) {
        const expr symbol = names_->make(hint, range_of(ins->type()), source);
        symbols_.insert(symbol.name());
        reading.defines.push_back(symbol);
        elements.push_back({symbol});
    }
    b.add(reading, ins);
    return elements;
}

bool data_sizes::is_from_data(const expr& e) const {
    return std::ranges::any_of(e.symbols(), [&](const expr& symbol) { return symbols_.contains(symbol.name()); });
}

expr data_sizes::define(builder& b, const expr& e, interval range) {
    range = {std::clamp(e.range().low, range.low, range.high), std::clamp(e.range().high, range.low, range.high)};
    if (e.is_symbol() && e.range() == range)
        return e;
    if (const auto found = defined_.find(e); found != defined_.end() && found->second.range() == range)
        return found->second;
    const expr symbol = names_->make("size", range, trace_(b.add(op::sizes{{e}})));
    b.add(op::define_sizes{{symbol}, {e}}, std::vector<instruction_ref>{});
    return defined_[e] = symbol;
}

expr data_sizes::as_size(builder& b, const expr& e) {
    constexpr interval any{-expr::largest_size, expr::largest_size};
    if (!is_from_data(e))
        return e;
    expr symbol = define(b, min(max(e, any.low), any.high), any);
    symbols_.insert(symbol.name());
    return symbol;
}

expr data_sizes::as_length(builder& b, const expr& e) {
    return is_from_data(e) || count_choices(e) > most_choices ? define(b, e, {0, expr::largest_size}) : e;
}

} // namespace ingot::onnx
