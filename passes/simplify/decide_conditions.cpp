#include "passes/simplify/decide_conditions.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <cmath>
#include <unordered_map>

namespace ingot::passes {
namespace {

/// Every element lies between these.
struct bounds {
    expr low;
    expr high;
};

/// Far from where a sum would overflow, and small enough for a double to hold.
constexpr std::int64_t largest = std::int64_t{1} << 50;

std::optional<bounds> decided(const bounds& a, const bounds& b) {
    if (proved(less(a.high, b.low)))
        return bounds{1, 1};
    return proved(less_equal(b.high, a.low)) ? std::optional{bounds{0, 0}} : std::nullopt;
}

std::optional<bounds> bounds_of_source(instruction_ref ins) {
    if (ins->is<op::iota>())
        return bounds{0, ins->dims().at(0) - 1};
    if (ins->is<op::sizes>() && ins->as<op::sizes>().values.size() == 1)
        return bounds{ins->as<op::sizes>().values[0], ins->as<op::sizes>().values[0]};
    const std::optional<double> value = uniform_value(ins);
    if (!value || std::abs(*value) > static_cast<double>(largest))
        return std::nullopt;
    return bounds{static_cast<std::int64_t>(*value), static_cast<std::int64_t>(*value)};
}

std::optional<bounds> bounds_of(instruction_ref ins, const std::vector<bounds>& inputs) {
    if (inputs.empty())
        return bounds_of_source(ins);
    const bounds& a = inputs.front();
    const bounds& b = inputs.back();
    if (is_rearrangement(ins) || ins->is<op::multibroadcast>() || ins->is<op::slice>())
        return a;
    if (ins->name() == "less" || ins->name() == "greater")
        return ins->name() == "less" ? decided(a, b) : decided(b, a);
    if (ins->name() == "not" && ins->input(0)->type() == bool_type)
        return bounds{1 - a.high, 1 - a.low};
    if (ins->type() == int64_type && ins->name() == "add")
        return bounds{a.low + b.low, a.high + b.high};
    if (ins->type() == int64_type && ins->name() == "sub")
        return bounds{a.low - b.high, a.high - b.low};
    return std::nullopt;
}

} // namespace

void decide_conditions::apply(module& m) {
    m.ensure_return();
    std::unordered_map<instruction_ref, bounds> known;
    std::vector<instruction_ref> conditions;
    for (instruction_ref ins : m.instructions()) {
        if (ins->is_return() || (ins->type() != int64_type && ins->type() != bool_type))
            continue;
        std::vector<bounds> inputs;
        for (instruction_ref input : ins->inputs())
            if (const auto found = known.find(input); found != known.end())
                inputs.push_back(found->second);
        const std::optional<bounds> own = inputs.size() == ins->inputs().size() ? bounds_of(ins, inputs) : std::nullopt;
        if (!own || own->low.range().low < -largest || own->high.range().high > largest)
            continue;
        known.emplace(ins, *own);
        if (ins->type() == bool_type && !uniform_value(ins))
            conditions.push_back(ins);
    }
    for (instruction_ref ins : conditions) {
        builder b{m, ins};
        m.replace_instruction(ins, b.scalar_like(ins, static_cast<double>(known.at(ins).low.constant())));
    }
}

} // namespace ingot::passes
