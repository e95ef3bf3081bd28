#include "passes/analysis/graph_facts.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/ops/building.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace ingot::passes {
namespace {

using enum op::pointwise_kind;

/// Among such constants and 32-bit integers, nothing overflows or underflows.
bool is_moderate(double x) { return x == 0 || (std::abs(x) > 0x1p-40 && std::abs(x) < 0x1p40); }

bool is_moderate_constant(instruction_ref x) {
    instruction_ref source = before_broadcast(x);
    return source->is_literal() && std::ranges::all_of(source->get_literal().get_argument().reals(), is_moderate);
}

bool is_kind(instruction_ref ins, op::pointwise_kind kind) {
    return ins->is<op::pointwise>() && ins->as<op::pointwise>().kind == kind;
}

bool is_byte(element_type type) { return type == int8_type || type == uint8_type; }

/// The whole number that a zero point adds or subtracts.
std::optional<double> zero_point_of(instruction_ref ins, op::pointwise_kind kind) {
    const std::optional<double> zero = is_kind(ins, kind) ? uniform_value(ins->input(1)) : std::nullopt;
    return zero && std::abs(*zero) <= 255 && *zero == std::trunc(*zero) ? zero : std::nullopt;
}

/// True for an integer of up to 32 bits as a float, less any zero point.
bool is_converted_integer(instruction_ref x) {
    while (is_rearrangement(x) || zero_point_of(x, sub))
        x = x->input(0);
    return x->is<op::convert>() && (is_byte(x->input(0)->type()) || x->input(0)->type() == int32_type);
}

/// True if each term of `x` has a constant factor to take a positive scale in. Such a value is finite.
bool takes_scale(instruction_ref x, int depth = 0) {
    constexpr int deepest = 8;
    if (is_kind(x, mul))
        return is_converted_integer(x->input(0)) && is_moderate_constant(x->input(1));
    if (depth > 0 && is_moderate_constant(x))
        return true;
    return depth < deepest && is_used_once(x) &&
           (is_rearrangement(x) || is_kind(x, add) || is_kind(x, min) || is_kind(x, max)) &&
           std::ranges::all_of(x->inputs(), [&](instruction_ref input) { return takes_scale(input, depth + 1); });
}

instruction_ref divided(builder& b, instruction_ref x, double scale) {
    if (instruction_ref source = before_broadcast(x); source->is_literal()) {
        std::vector<double> values = source->get_literal().get_argument().reals();
        for (double& each : values)
            each /= scale;
        return b.broadcast(b.constant(literal{source->get_shape(), values}), x->dims());
    }
    std::vector<instruction_ref> inputs = x->inputs();
    for (instruction_ref& input : std::span{inputs}.subspan(is_kind(x, mul) ? 1 : 0))
        input = divided(b, input, scale);
    return b.add(x->get_operator(), inputs);
}

/// True if only 8-bit codes are made of it.
bool gives_codes(instruction_ref x) {
    return std::ranges::all_of(x->outputs(), [](instruction_ref user) {
        return user->is<op::convert>() ? is_byte(user->type())
                                       : (is_rearrangement(user) || zero_point_of(user, add)) && gives_codes(user);
    });
}

/// Rewrites `nearbyint(x / scale)`, or the same with the reciprocal as a factor, if `x` takes the scale.
bool move_scale(module& m, instruction_ref rounded) {
    instruction_ref quotient = rounded->input(0);
    if (!is_kind(quotient, div) && !is_kind(quotient, mul))
        return false;
    const double constant = uniform_value(quotient->input(1)).value_or(0);
    const double scale = is_kind(quotient, div) ? constant : 1 / constant;
    if (scale <= 0 || !is_moderate(scale) || !is_used_once(quotient) || !takes_scale(quotient->input(0)))
        return false;
    builder b{m, rounded};
    m.replace_instruction(rounded, op::pointwise{nearbyint}, divided(b, quotient->input(0), scale));
    return true;
}

/// The rounded value that `codes` are made of, and the zero point that is added to it.
std::pair<instruction_ref, double> source_of_codes(instruction_ref codes) {
    const std::optional<double> zero = zero_point_of(codes->input(0), add);
    return {zero ? codes->input(0)->input(0) : codes->input(0), zero.value_or(0)};
}

/// What each instruction waits for: the number of the last product or reduction that it depends on.
std::unordered_map<instruction_ref, std::size_t> number_cores(const module& m) {
    std::unordered_map<instruction_ref, std::size_t> newest;
    for (instruction_ref ins : m.instructions()) {
        std::size_t number = is_product(ins) || ins->is<op::reduce>() ? newest.size() + 1 : 0;
        for (instruction_ref input : ins->inputs())
            number = std::max(number, newest.at(input));
        newest.emplace(ins, number);
    }
    return newest;
}

/// Rewrites `float(codes) - zero` for codes that are dequantised and added to something in the kernel that makes them.
/// Any others are better stored in 8 bits.
void skip_codes(module& m, instruction_ref codes, const std::unordered_map<instruction_ref, std::size_t>& newest) {
    const auto only_user = [](instruction_ref ins) {
        return ins != nullptr && is_used_once(ins) ? ins->outputs().front() : nullptr;
    };
    const auto [rounded, zero] = source_of_codes(codes);
    instruction_ref widened = only_user(codes);
    instruction_ref centred = zero == 0 ? widened : only_user(widened);
    instruction_ref scaled = only_user(centred);
    instruction_ref sum = only_user(scaled);
    if (sum == nullptr || !widened->is<op::convert>() || widened->type() != float_type ||
        (zero != 0 && zero_point_of(centred, sub) != zero) || !is_kind(sum, add) || !is_kind(scaled, mul) ||
        newest.at(sum) != newest.at(codes))
        return;
    builder b{m, centred};
    const auto bound = [&](double side) { return b.scalar_like(centred, round_to(codes->type(), side) - zero); };
    // As comparisons, the bounds are one instruction each.
    const auto limit = [&](instruction_ref x, op::pointwise_kind inside, instruction_ref end) {
        return op::apply(b, where, op::apply(b, inside, x, end), x, end);
    };
    instruction_ref above = limit(rounded, greater, bound(-HUGE_VAL));
    m.replace_instruction(centred, limit(above, less, bound(HUGE_VAL)));
}

} // namespace

void fold_requantize::apply(module& m) {
    m.ensure_return();
    std::unordered_set<instruction_ref> finite;
    for (instruction_ref ins : m.instructions())
        if (ins->type() == float_type && is_kind(ins, nearbyint) && gives_codes(ins) && move_scale(m, ins))
            finite.insert(ins);
    if (finite.empty())
        return;
    m.remove_dead_code();
    const auto newest = number_cores(m);
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is<op::convert>() || !is_byte(ins->type()))
            continue;
        const auto [rounded, zero] = source_of_codes(ins);
        if (!finite.contains(rounded))
            continue;
        if (zero == 0)
            m.replace_instruction(ins, operation{ins->get_operator()}, rounded);
        skip_codes(m, ins, newest);
    }
}

} // namespace ingot::passes
