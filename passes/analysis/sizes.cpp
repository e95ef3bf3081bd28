#include "src/ir/symbols.hpp"
#include "src/ops/control_flow.hpp"

#include <ingot/analysis/sizes.hpp>

#include <algorithm>

namespace ingot {
namespace {

void add_checks(const module& m, std::unordered_set<expr>& seen, std::vector<size_check>& checks) {
    if (op::has_control(m))
        return;
    for (instruction_ref ins : m.instructions())
        for (const size_check& check : ins->checks())
            if (seen.insert(check.condition).second)
                checks.push_back({check.condition, ins->describe() + ": " + check.message});
    for (module_ref body : m.get_sub_modules())
        add_checks(*body, seen, checks);
}

} // namespace

std::map<std::string, interval> size_ranges(const module& m) {
    std::map<std::string, interval> ranges;
    for (instruction_ref ins : m.instructions())
        for_each_symbol(ins, [&](const expr& symbol) { ranges.emplace(symbol.name(), symbol.range()); });
    return ranges;
}

std::vector<size_check> size_checks(const module& m) {
    std::unordered_set<expr> seen;
    std::vector<size_check> checks;
    add_checks(m, seen, checks);
    return checks;
}

std::int64_t typical_value(const expr& e) {
    constexpr std::int64_t middling = 24;
    symbol_values values;
    for (const expr& symbol : e.symbols())
        values[symbol.name()] = std::clamp(middling, symbol.range().low, symbol.range().high);
    return e.evaluate(values);
}

} // namespace ingot
