#include "src/onnx/sizes/known_values.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::onnx {
namespace {

bool is_small(const shape& s) {
    return !s.dynamic() &&
           std::ranges::all_of(s.lens(), [](std::size_t n) { return n <= known_values::most_elements; }) &&
           s.elements() <= known_values::most_elements;
}

/// Only a float with a few bits after the point: its products with sizes are then exact, as fractions' are.
std::optional<fraction> fraction_of(double x) {
    constexpr std::int64_t finest = 256;
    constexpr double largest = 1 << 24;
    for (std::int64_t denominator = 1; denominator <= finest; denominator *= 2) {
        const double scaled = x * static_cast<double>(denominator);
        if (std::abs(scaled) <= largest && scaled == std::floor(scaled))
            return fraction{static_cast<std::int64_t>(scaled), denominator};
    }
    return std::nullopt;
}

std::optional<std::vector<fraction>> elements_of(const argument& values) {
    const element_type type = values.get_shape().type();
    if (!is_small(values.get_shape()) || type == uint64_type)
        return std::nullopt;
    std::vector<fraction> elements;
    if (!is_float(type)) {
        for (const std::int64_t x : values.integers())
            elements.push_back({x});
        return elements;
    }
    for (const double x : values.reals()) {
        const std::optional<fraction> exact = fraction_of(x);
        if (!exact)
            return std::nullopt;
        elements.push_back(*exact);
    }
    return elements;
}

std::optional<argument> constant_from(const shape& s, const std::vector<fraction>& elements) {
    std::vector<std::int64_t> integers;
    for (const fraction& x : elements) {
        if (!x.numerator.is_constant() || x.denominator != 1 || !x.is_certain())
            return std::nullopt;
        integers.push_back(x.numerator.constant());
    }
    return argument::from_integers(s, integers);
}

/// True if dropping the symbolic terms from its attributes changes nothing.
bool is_fixed(const operation& op) { return op.transform(&expr::offset) == op; }

} // namespace

std::optional<std::vector<expr>> known_values::integers_of(instruction_ref ins) {
    const entry& known = find(ins);
    if (known.constant && is_integer(ins->type())) {
        const std::vector<std::int64_t> integers = known.constant->integers();
        return std::vector<expr>(integers.begin(), integers.end());
    }
    return known.elements ? integers_of(*known.elements, ins->type()) : std::nullopt;
}

std::optional<std::vector<expr>> known_values::integers_of(const std::vector<fraction>& elements, element_type type) {
    std::vector<expr> integers;
    expr assumed = assumptions_;
    for (const fraction& x : elements) {
        const std::optional<fraction> value = limits_.value_of(x, type);
        if (!value || x.denominator != 1)
            return std::nullopt;
        assumed = both(assumed, value->holds_if);
        integers.push_back(value->numerator);
    }
    assumptions_ = assumed;
    return integers;
}

std::optional<std::vector<expr>> known_values::replacement_of(instruction_ref ins) {
    const std::optional<std::vector<fraction>>& elements = fractions_of(ins);
    if (!elements)
        return std::nullopt;
    std::vector<expr> integers;
    for (const fraction& x : *elements) {
        if (x.denominator != 1 || !x.is_certain() || !limits_.fits_int64(x.numerator))
            return std::nullopt;
        integers.push_back(x.numerator);
    }
    return integers;
}

const known_values::entry& known_values::find(instruction_ref ins) {
    if (const auto found = entries_.find(ins); found != entries_.end())
        return found->second;
    entry result = evaluate(ins);
    if (result.constant)
        result.elements = elements_of(*result.constant);
    else if (result.elements)
        result.constant = constant_from(ins->get_shape(), *result.elements);
    return entries_[ins] = std::move(result);
}

known_values::entry known_values::evaluate(instruction_ref ins) {
    if (ins->is_literal())
        return {ins->get_literal().get_argument()};
    if (ins->is_parameter() || ins->type() == tuple_type || !is_small(ins->get_shape()))
        return {};

    input_values constants;
    std::vector<std::vector<fraction>> elements;
    for (instruction_ref input : ins->inputs()) {
        const entry& known = find(input);
        if (known.constant)
            constants.push_back(*known.constant);
        if (known.elements)
            elements.push_back(*known.elements);
    }
    const operation& op = ins->get_operator();
    if (constants.size() == ins->inputs().size() && op.can_evaluate() && is_fixed(op))
        return {op.evaluate(ins->get_shape(), constants)};
    if (elements.size() == ins->inputs().size())
        return {std::nullopt, evaluate_symbolically(ins, elements, limits_)};
    return {};
}

} // namespace ingot::onnx
