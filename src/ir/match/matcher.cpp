#include <ingot/matcher.hpp>
#include <ingot/rewrite/iterator_for.hpp>

namespace ingot::match {

result match_instruction(const module& m, instruction_ref ins, const pattern& wanted) {
    if (!m.has_instruction(ins))
        fail("the instruction to match is not in the module '", m.name(), "'");
    result found{.root = ins};
    return wanted.run(ins, found) != nullptr ? found : result{.result = m.end()};
}

bool instruction_matches(const module& m, instruction_ref ins, const pattern& wanted) {
    return match_instruction(m, ins, wanted).root != nullptr;
}

result find_match(const module& m, const pattern& wanted) {
    for (instruction_ref ins : iterator_for(m))
        if (result found = match_instruction(m, ins, wanted); found.root != nullptr)
            return found;
    return {.result = m.end()};
}

std::size_t apply_rewrites(module& m, const std::vector<rewrite>& rewrites) {
    m.ensure_return();
    std::size_t matches = 0;
    for (instruction_ref ins : m.instructions()) {
        if (ins->outputs().empty() && !ins->is_return())
            continue;
        for (const rewrite& each : rewrites) {
            result found{.root = ins};
            if (each.matcher.run(ins, found) != nullptr) {
                each.apply(m, found);
                ++matches;
                break;
            }
        }
    }
    return matches;
}

finder make_match_finder(pattern wanted, std::function<void(module&, const result&)> apply) {
    return {std::move(wanted), std::move(apply)};
}

} // namespace ingot::match
