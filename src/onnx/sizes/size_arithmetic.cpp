// Ingot's ops on elements that are expressions.

#include "src/base/expr_node.hpp"
#include "src/onnx/sizes/known_values.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace ingot::onnx {
namespace {

using op::pointwise_kind;
using element_list = std::vector<fraction>;

/// Ends the evaluation, as an overflow in an expression does.
[[noreturn]] void give_up() { fail("the value is not an expression of the sizes"); }

std::int64_t times(std::int64_t a, std::int64_t b) { return (expr{a} * b).constant(); }

/// In lowest terms, as far as the expression shows them.
fraction reduced(const expr& numerator, std::int64_t denominator) {
    if (denominator != 1 && numerator % denominator == 0)
        return {numerator / denominator};
    return {numerator, denominator};
}

expr truncated_quotient(const expr& a, const expr& b) {
    if (b.range().high < 0)
        return -truncated_quotient(a, -b);
    if (b.range().low < 0 || b == 0)
        give_up();
    return select(less(a, 0), -(-a / b), a / b);
}

/// A third is rounded in floating point. Rounding it to a whole number hides that, and further arithmetic does not.
fraction exact(const fraction& x) {
    if (!std::has_single_bit(static_cast<std::uint64_t>(x.denominator)))
        give_up();
    return x;
}

fraction real_quotient(const fraction& x, const fraction& y) {
    if (!y.numerator.is_constant() || y.numerator.constant() <= 0)
        give_up();
    return reduced(x.numerator * y.denominator, times(x.denominator, y.numerator.constant()));
}

/// The ops that work on the numerators, once the denominators are the same.
fraction on_numerators(pointwise_kind kind, const expr& a, const expr& b, std::int64_t denominator) {
    switch (kind) {
    case pointwise_kind::add:
        return reduced(a + b, denominator);
    case pointwise_kind::sub:
        return reduced(a - b, denominator);
    case pointwise_kind::min:
        return reduced(min(a, b), denominator);
    case pointwise_kind::max:
        return reduced(max(a, b), denominator);
    case pointwise_kind::fmod:
        return reduced(a - truncated_quotient(a, b) * b, denominator);
    case pointwise_kind::mod:
        if (b.range().low < 0 || b == 0)
            give_up();
        return reduced(a % b, denominator);
    case pointwise_kind::equal:
        return {equal(a, b)};
    case pointwise_kind::less:
        return {less(a, b)};
    case pointwise_kind::greater:
        return {less(b, a)};
    case pointwise_kind::logical_and:
        return {both(a, b)};
    case pointwise_kind::logical_or:
        return {either(a, b)};
    case pointwise_kind::logical_xor:
        return {negate(equal(a, b))};
    default:
        give_up();
    }
}

fraction binary(pointwise_kind kind, const fraction& x, const fraction& y, bool is_real) {
    const std::int64_t denominator = times(exact(x).denominator, exact(y).denominator);
    if (kind == pointwise_kind::mul)
        return reduced(x.numerator * y.numerator, denominator);
    if (kind == pointwise_kind::div)
        return is_real ? real_quotient(x, y) : fraction{truncated_quotient(x.numerator, y.numerator)};
    return on_numerators(kind, x.numerator * y.denominator, y.numerator * x.denominator, denominator);
}

fraction unary(pointwise_kind kind, const fraction& x) {
    switch (kind) {
    case pointwise_kind::neg:
        return {-x.numerator, x.denominator};
    case pointwise_kind::abs:
        return {max(x.numerator, -x.numerator), x.denominator};
    case pointwise_kind::floor:
        return {x.numerator / x.denominator};
    case pointwise_kind::ceil:
        return {ceil_div(x.numerator, x.denominator)};
    case pointwise_kind::logical_not:
        return {negate(x.numerator)};
    default:
        give_up();
    }
}

fraction chosen(const expr& condition, const fraction& x, const fraction& y) {
    return reduced(select(condition, x.numerator * y.denominator, y.numerator * x.denominator),
                   times(x.denominator, y.denominator));
}

fraction required(const std::optional<fraction>& x) {
    if (!x)
        give_up();
    return *x;
}

/// True for the ops whose result's low bits follow from their operands' low bits.
bool ignores_wrapping(pointwise_kind kind) {
    return kind == pointwise_kind::add || kind == pointwise_kind::sub || kind == pointwise_kind::mul ||
           kind == pointwise_kind::neg;
}

bool takes_remainder(pointwise_kind kind) { return kind == pointwise_kind::mod || kind == pointwise_kind::fmod; }

/// True for a sum of a few times each of some sizes.
bool is_plain_sum(const expr& e) {
    constexpr std::int64_t few = 64;
    return std::ranges::all_of(e.terms(), [](const expr_term& term) {
        return term.factors.size() == 1 && term.coefficient >= -few && term.coefficient <= few;
    });
}

/// `type` is that of the last operand.
fraction apply(pointwise_kind kind, element_list operands, element_type type, const overflows& limits) {
    if (kind == pointwise_kind::where && operands[0].numerator.is_constant()) {
        fraction taken = operands[proved(operands[0].numerator) ? 1 : 2];
        taken.inherit(operands[0]);
        return taken;
    }
    // The remainder of a product is as likely to be a hash, which is meant to wrap, as a count.
    if (!ignores_wrapping(kind))
        for (fraction& x : operands)
            x = required(takes_remainder(kind) && !is_plain_sum(x.numerator) ? limits.wrapped(x, type)
                                                                             : limits.value_of(x, type));
    fraction result = kind == pointwise_kind::where ? chosen(operands[0].numerator, operands[1], operands[2])
                      : operands.size() == 2        ? binary(kind, operands[0], operands[1], is_float(type))
                                                    : unary(kind, operands[0]);
    // An expression takes `n / n` for 1, where a kernel gives 0 for `0 / 0`.
    if (kind == pointwise_kind::div || takes_remainder(kind))
        result.is_exact = refuted(equal(operands[1].numerator, 0));
    for (const fraction& x : operands)
        result.inherit(x);
    return result;
}

element_list evaluate_pointwise(instruction_ref ins, const std::vector<element_list>& inputs, const overflows& limits) {
    const element_type type = ins->inputs().back()->type();
    // An expression would take the upper half for negative numbers.
    if (type == uint64_type)
        give_up();
    element_list result;
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
        element_list operands;
        for (const element_list& input : inputs)
            operands.push_back(input[i]);
        result.push_back(apply(ins->as<op::pointwise>().kind, std::move(operands), type, limits));
    }
    return result;
}

fraction converted(const fraction& given, element_type from, element_type to, const overflows& limits) {
    if (is_integer(from) && is_integer(to) && size_of(to) <= size_of(from))
        return given;
    fraction x = required(limits.value_of(given, from));
    if (is_float(to))
        return x;
    x.numerator = to == bool_type ? negate(equal(x.numerator, 0)) : truncated_quotient(x.numerator, x.denominator);
    x.denominator = 1;
    // A float that is too large saturates, and does not wrap.
    return is_float(from) ? required(limits.taken_to_fit(x, to)) : x;
}

element_list evaluate_reduce(instruction_ref ins, const element_list& input, const overflows& limits) {
    if (input.empty() || ins->get_shape().elements() != 1)
        give_up();
    constexpr std::array steps{pointwise_kind::add, pointwise_kind::mul, pointwise_kind::max, pointwise_kind::min};
    const pointwise_kind step = steps.at(static_cast<std::size_t>(ins->as<op::reduce>().kind));
    return {std::accumulate(input.begin() + 1, input.end(), input.front(), [&](const fraction& x, const fraction& y) {
        return apply(step, {x, y}, ins->type(), limits);
    })};
}

element_list evaluate_view(instruction_ref ins, const std::vector<element_list>& inputs) {
    const std::vector<shape> shapes = ins->input_shapes();
    const auto element = [&](std::size_t input, const tensor_index& index) {
        return inputs[input].at(static_cast<std::size_t>(linearize(index, shapes[input].dims()).constant()));
    };
    fraction positions;
    const auto lookup = [&](std::size_t input, const tensor_index& index, const expr& extent) {
        positions.inherit(element(input, index));
        const std::int64_t position = element(input, index).numerator.constant();
        if (position < -extent.constant() || position >= extent.constant())
            give_up();
        return position % extent;
    };

    element_list result;
    op::for_each_index(op::extents_of(ins->get_shape()), [&](const op::integer_list& at) {
        const tensor_index index(at.begin(), at.end());
        const index_map map = ins->get_operator().source_of({shapes, ins->get_shape(), index, lookup});
        const auto source =
            std::ranges::find_if(map.sources, [](const index_source& each) { return proved(each.when); });
        if (source == map.sources.end())
            give_up();
        result.push_back(element(source->input, source->index));
        result.back().inherit(std::exchange(positions, {}));
    });
    return result;
}

element_list evaluate_op(instruction_ref ins, const std::vector<element_list>& inputs, const overflows& limits) {
    if (const auto* sizes = ins->get_operator().get_if<op::sizes>()) {
        element_list result;
        for (const expr& size : sizes->values)
            result.push_back({size});
        return result;
    }
    if (ins->is<op::pointwise>())
        return evaluate_pointwise(ins, inputs, limits);
    if (ins->is<op::convert>()) {
        element_list result = inputs[0];
        for (fraction& x : result)
            x = converted(x, ins->input(0)->type(), ins->type(), limits);
        return result;
    }
    if (ins->is<op::reduce>())
        return evaluate_reduce(ins, inputs[0], limits);
    if (ins->name() == "checked") {
        element_list result = inputs[0];
        for (const size_check& check : ins->checks())
            for (fraction& x : result)
                x.holds_if = both(x.holds_if, check.condition);
        return result;
    }
    if (ins->get_operator().is_view())
        return evaluate_view(ins, inputs);
    if (ins->name() == "squeeze" || ins->name() == "unsqueeze" || ins->name() == "flatten")
        return inputs[0];
    give_up();
}

/// Wraps a constant at once, and notes a float with more digits than its type.
void fit_to(element_type type, fraction& x) {
    if (type == int32_type && x.numerator.is_constant())
        x.numerator = static_cast<std::int32_t>(x.numerator.constant());
    if (is_float(type)) {
        const std::int64_t largest = std::int64_t{2} << format_of(type).mantissa_bits;
        x.is_exact = x.is_exact && x.numerator.range().low >= -largest && x.numerator.range().high <= largest;
    }
}

} // namespace

std::optional<element_list> evaluate_symbolically(instruction_ref ins, const std::vector<element_list>& inputs,
                                                  const overflows& limits) {
    // A narrower type would wrap or round at sizes that models really have.
    constexpr std::array wide_enough{bool_type, int32_type, int64_type, float_type, double_type};
    if (std::ranges::find(wide_enough, ins->type()) == wide_enough.end())
        return std::nullopt;
    try {
        element_list result = evaluate_op(ins, inputs, limits);
        for (fraction& x : result)
            fit_to(ins->type(), x);
        return result;
    } catch (const error&) {
        return std::nullopt;
    }
}

} // namespace ingot::onnx
