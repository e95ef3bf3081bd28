#include "cut.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot::driver {
namespace {

std::vector<expr> symbols_of(const shape& s) {
    std::vector<expr> symbols;
    for (const expr& dim : s.dims())
        std::ranges::copy(dim.symbols(), std::back_inserter(symbols));
    return symbols;
}

instruction_ref stand_in(module& m, instruction_ref ins, std::string name) {
    const std::vector<std::string> taken = m.get_parameter_names();
    while (std::ranges::count(taken, name) != 0)
        name += '_';
    instruction_ref parameter = m.add_parameter(name, ins->get_shape());
    m.replace_instruction(ins, parameter);
    return parameter;
}

} // namespace

bool can_end_part(instruction_ref ins) {
    return !ins->is_parameter() && !ins->is_literal() && !ins->is_return() && ins->type() != tuple_type;
}

part cut(program p, std::size_t first, std::size_t last) {
    module& m = *p.get_main_module();
    m.ensure_return();
    const std::vector<instruction_ref> all = m.instructions();
    std::unordered_set<expr> given_sizes;
    for (instruction_ref parameter : m.get_parameters())
        for (const expr& symbol : symbols_of(parameter->get_shape()))
            given_sizes.insert(symbol);
    const auto is_given = [&](const expr& symbol) { return given_sizes.contains(symbol); };

    m.remove_instruction(all.back());
    m.add_return({all.at(last)});
    std::map<std::string, std::size_t> sources;
    std::unordered_set<instruction_ref> needed{all[last]};
    for (std::size_t i = last + 1; i-- > 0;) {
        if (!needed.contains(all[i]))
            continue;
        if (i < first && can_end_part(all[i]) && std::ranges::all_of(symbols_of(all[i]->get_shape()), is_given))
            sources.emplace(stand_in(m, all[i], to_text("value_", i))->parameter_name(), i);
        else
            needed.insert(all[i]->inputs().begin(), all[i]->inputs().end());
    }
    m.remove_dead_code();
    return {std::move(p), std::move(sources)};
}

program trim(program p, std::size_t count, std::size_t size) {
    p.get_main_module()->ensure_return();
    const std::vector<instruction_ref> all = p.get_main_module()->instructions();
    const auto is_computed = [](instruction_ref ins) { return !ins->is_parameter() && !ins->is_literal(); };
    const auto computed = static_cast<std::size_t>(std::ranges::count_if(all, is_computed)) - 1;
    if (count > computed)
        fail("--trim ", count, " leaves nothing to compute; it can be at most ", computed);
    const std::size_t last = all.size() - 1 - count;
    if (!can_end_part(all[last]))
        fail("--trim ", count, " ends at ", all[last]->describe(), ", which does not compute one tensor");
    return cut(std::move(p), size == 0 || size > last ? 0 : last + 1 - size, last).code;
}

void replace_literals(program& p) {
    module& m = *p.get_main_module();
    m.ensure_return();
    std::size_t count = 0;
    for (instruction_ref ins : m.instructions())
        if (ins->is_literal() && is_float(ins->type()) && ins->get_shape().elements() > 1)
            stand_in(m, ins, to_text("literal_", count++));
    m.remove_dead_code();
}

} // namespace ingot::driver
