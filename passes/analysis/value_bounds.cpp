#include "passes/analysis/graph_facts.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/analysis/sizes.hpp>

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

/// Far from where a sum would overflow, and small enough for a double to hold.
constexpr std::int64_t largest = std::int64_t{1} << 50;

std::optional<value_bounds> decided(const value_bounds& a, const value_bounds& b) {
    if (proved(less(a.high, b.low)))
        return value_bounds{1, 1};
    return proved(less_equal(b.high, a.low)) ? std::optional{value_bounds{0, 0}} : std::nullopt;
}

std::optional<value_bounds> bounds_of_source(instruction_ref ins) {
    if (ins->is<op::iota>())
        return value_bounds{0, ins->dims().at(0) - 1};
    if (ins->is<op::sizes>() && ins->as<op::sizes>().values.size() == 1)
        return value_bounds{ins->as<op::sizes>().values[0], ins->as<op::sizes>().values[0]};
    const std::optional<double> value = uniform_value(ins);
    if (!value || std::abs(*value) > static_cast<double>(largest))
        return std::nullopt;
    return value_bounds{static_cast<std::int64_t>(*value), static_cast<std::int64_t>(*value)};
}

std::optional<value_bounds> bounds_of(instruction_ref ins, const std::vector<value_bounds>& inputs) {
    if (inputs.empty())
        return bounds_of_source(ins);
    const value_bounds& a = inputs.front();
    const value_bounds& b = inputs.back();
    if (is_rearrangement(ins) || ins->is<op::multibroadcast>() || ins->is<op::slice>())
        return a;
    if (ins->name() == "less" || ins->name() == "greater")
        return ins->name() == "less" ? decided(a, b) : decided(b, a);
    if (ins->name() == "equal" && a.low == a.high && b.low == b.high && a.low == b.low)
        return value_bounds{1, 1};
    if (ins->name() == "not" && ins->input(0)->type() == bool_type)
        return value_bounds{1 - a.high, 1 - a.low};
    if (ins->type() == int64_type && ins->name() == "add")
        return value_bounds{a.low + b.low, a.high + b.high};
    if (ins->type() == int64_type && ins->name() == "sub")
        return value_bounds{a.low - b.high, a.high - b.low};
    return std::nullopt;
}

/// For a short running sum of constants, such as the numbers of packed sequences, and for a constant lookup in a tensor
/// that has one value.
std::optional<value_bounds> evaluated(instruction_ref ins,
                                      const std::unordered_map<instruction_ref, value_bounds>& known) {
    const auto data = ins->name() == "gathernd" ? known.find(ins->input(0)) : known.end();
    const bool is_wanted = ins->is<op::scan>() || (data != known.end() && data->second.low == data->second.high);
    const auto values = is_wanted ? evaluate_short(ins) : std::nullopt;
    if (!values)
        return std::nullopt;
    const auto [low, high] = std::ranges::minmax(*values);
    return value_bounds{low, high};
}

} // namespace

std::unordered_map<instruction_ref, value_bounds> compute_value_bounds(const module& m) {
    std::unordered_map<instruction_ref, value_bounds> known;
    for (instruction_ref ins : m.instructions()) {
        if (ins->is_return() || (ins->type() != int64_type && ins->type() != bool_type))
            continue;
        std::vector<value_bounds> inputs;
        for (instruction_ref input : ins->inputs())
            if (const auto found = known.find(input); found != known.end())
                inputs.push_back(found->second);
        auto own = inputs.size() == ins->inputs().size() ? bounds_of(ins, inputs) : std::nullopt;
        if (!own)
            own = evaluated(ins, known);
        if (own && own->low.range().low >= -largest && own->high.range().high <= largest)
            known.emplace(ins, *own);
    }
    return known;
}

} // namespace ingot
