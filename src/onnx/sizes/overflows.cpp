#include "src/onnx/sizes/overflows.hpp"

#include "src/base/expr_node.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <cmath>

namespace ingot::onnx {
namespace {

/// No address space holds more.
constexpr double most_elements = 0x1p47;

constexpr interval int32_range{std::numeric_limits<std::int32_t>::min(), std::numeric_limits<std::int32_t>::max()};
/// An end at the limit of int64 would stand for no limit.
constexpr interval int64_range{interval{}.low + 2, interval{}.high - 1};

double magnitude(std::int64_t x) { return std::abs(static_cast<double>(x)); }
double magnitude(interval range) { return std::max(magnitude(range.low), magnitude(range.high)); }

bool lies_in(const expr& e, interval range) { return e.range().low >= range.low && e.range().high <= range.high; }

/// Each side is compared only with its own limit, so that the difference cannot overflow.
expr is_within(const expr& e, interval range) {
    return both(less_equal(max(e, 0), range.high), less_equal(range.low, min(e, 0)));
}

bool has_power(const expr_term& term, std::size_t power) {
    for (std::size_t i = power - 1; i < term.factors.size(); ++i)
        if (compare(term.factors[i], term.factors[i + 1 - power]) == 0)
            return true;
    return false;
}

} // namespace

void overflows::add_tensor(const shape& s) {
    if (s.type() != tuple_type && s.dynamic())
        element_counts_.insert(s.element_count());
}

double overflows::coefficient_in_tensors(const expr_term& term) const {
    const auto precedes = [](const atom_ref& a, const atom_ref& b) { return compare(a, b) < 0; };
    double largest = 0;
    for (const expr& count : element_counts_)
        for (const expr_term& whole : count.terms())
            if (std::ranges::includes(whole.factors, term.factors, precedes))
                largest = std::max(largest, magnitude(whole.coefficient));
    return largest;
}

double overflows::largest_magnitude(const expr& e, int depth) const {
    if (magnitude(e.range()) <= most_elements)
        return magnitude(e.range());
    double total = magnitude(e.offset());
    for (const expr_term& term : e.terms()) {
        double factors = 1;
        for (const atom_ref& atom : term.factors) {
            // No quotient, remainder, extreme or choice is larger than all of its operands.
            double of_operands = atom->is_variable() || depth == 0 ? magnitude(atom->range) : 0;
            for (std::size_t i = 0; depth > 0 && i < atom->operands.size(); ++i)
                of_operands = std::max(of_operands, largest_magnitude(atom->operands[i], depth - 1));
            factors *= std::min(of_operands, magnitude(atom->range));
        }
        if (const double others = coefficient_in_tensors(term); others > 0)
            factors = std::min(factors, most_elements / others);
        total += factors * magnitude(term.coefficient);
    }
    return total;
}

bool overflows::fits_int64(const expr& e) const {
    constexpr int deepest = 3;
    return e.is_constant() || as_atom(e) != nullptr || lies_in(e, int64_range) ||
           largest_magnitude(e, deepest) < 0x1p62;
}

bool overflows::is_count(const expr& e, element_type type) const {
    constexpr double spare_factor = 16;
    const bool is_wide = type != int32_type;
    const double largest_factor = is_wide ? 0x1p20 : 0x1p8;
    return magnitude(e.offset()) <= (is_wide ? 0x1p40 : 0x1p24) &&
           std::ranges::all_of(e.terms(), [&](const expr_term& term) {
               return (magnitude(term.coefficient) <= largest_factor && !has_power(term, is_wide ? 3 : 2)) ||
                      magnitude(term.coefficient) <= spare_factor * coefficient_in_tensors(term);
           });
}

std::optional<fraction> overflows::taken_to_fit(fraction x, element_type type) const {
    if (type == int32_type ? lies_in(x.numerator, int32_range) : fits_int64(x.numerator))
        return x;
    if (!is_count(x.numerator, type))
        return std::nullopt;
    x.holds_if = both(x.holds_if, is_within(x.numerator, type == int32_type ? int32_range : int64_range));
    return x;
}

std::optional<fraction> overflows::wrapped(fraction x, element_type type) const {
    std::optional<fraction> result = taken_to_fit(std::move(x), int64_type);
    if (result && type == int32_type && !lies_in(result->numerator, int32_range))
        result->numerator = (result->numerator - int32_range.low) % (std::int64_t{1} << 32) + int32_range.low;
    return result;
}

std::optional<fraction> overflows::value_of(const fraction& x, element_type type) const {
    try {
        const std::optional<fraction> plain = taken_to_fit(x, type);
        return plain ? plain : wrapped(x, type);
    } catch (const error&) {
        // The constants of the condition or of the wrapping overflow.
        return std::nullopt;
    }
}

} // namespace ingot::onnx
