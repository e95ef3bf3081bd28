// Ingot's ops on elements that are expressions.

#include "src/onnx/known_values.hpp"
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
    if (condition.is_constant())
        return proved(condition) ? x : y;
    return reduced(select(condition, x.numerator * y.denominator, y.numerator * x.denominator),
                   times(x.denominator, y.denominator));
}

element_list evaluate_pointwise(instruction_ref ins, const std::vector<element_list>& inputs) {
    const pointwise_kind kind = ins->as<op::pointwise>().kind;
    element_list result;
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
        if (kind == pointwise_kind::where)
            result.push_back(chosen(inputs[0][i].numerator, inputs[1][i], inputs[2][i]));
        else if (inputs.size() == 2)
            result.push_back(binary(kind, inputs[0][i], inputs[1][i], is_float(ins->type())));
        else
            result.push_back(unary(kind, inputs[0][i]));
    }
    return result;
}

element_list evaluate_convert(element_type type, element_list elements) {
    for (fraction& x : elements) {
        if (type == bool_type)
            x = {negate(equal(x.numerator, 0))};
        else if (is_integer(type))
            x = {truncated_quotient(x.numerator, x.denominator)};
    }
    return elements;
}

element_list evaluate_reduce(instruction_ref ins, const element_list& input) {
    if (input.empty() || ins->get_shape().elements() != 1)
        give_up();
    constexpr std::array steps{pointwise_kind::add, pointwise_kind::mul, pointwise_kind::max, pointwise_kind::min};
    const pointwise_kind step = steps.at(static_cast<std::size_t>(ins->as<op::reduce>().kind));
    return {std::accumulate(input.begin() + 1, input.end(), input.front(),
                            [&](const fraction& x, const fraction& y) { return binary(step, x, y, false); })};
}

element_list evaluate_view(instruction_ref ins, const std::vector<element_list>& inputs) {
    const std::vector<shape> shapes = ins->input_shapes();
    const auto element = [&](std::size_t input, const tensor_index& index) {
        return inputs[input].at(static_cast<std::size_t>(linearize(index, shapes[input].dims()).constant()));
    };
    const auto lookup = [&](std::size_t input, const tensor_index& index, const expr& extent) {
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
    });
    return result;
}

element_list evaluate_op(instruction_ref ins, const std::vector<element_list>& inputs) {
    if (const auto* sizes = ins->get_operator().get_if<op::sizes>()) {
        element_list result;
        for (const expr& size : sizes->values)
            result.push_back({size});
        return result;
    }
    if (ins->is<op::pointwise>())
        return evaluate_pointwise(ins, inputs);
    if (ins->is<op::convert>())
        return evaluate_convert(ins->type(), inputs[0]);
    if (ins->is<op::reduce>())
        return evaluate_reduce(ins, inputs[0]);
    if (ins->get_operator().is_view())
        return evaluate_view(ins, inputs);
    if (ins->name() == "squeeze" || ins->name() == "unsqueeze" || ins->name() == "flatten")
        return inputs[0];
    give_up();
}

} // namespace

std::optional<element_list> evaluate_symbolically(instruction_ref ins, const std::vector<element_list>& inputs) {
    // A narrower type would wrap or round at sizes that models really have.
    constexpr std::array wide_enough{bool_type, int32_type, int64_type, float_type, double_type};
    if (std::ranges::find(wide_enough, ins->type()) == wide_enough.end())
        return std::nullopt;
    try {
        return evaluate_op(ins, inputs);
    } catch (const error&) {
        return std::nullopt;
    }
}

} // namespace ingot::onnx
