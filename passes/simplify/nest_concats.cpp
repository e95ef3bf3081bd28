#include "passes/passes.hpp"
#include "src/ops/primitives.hpp"

#include <map>

namespace ingot::passes {

void nest_concats::apply(module& m) {
    // A wider one is nested in its own way.
    constexpr std::size_t widest = 64;
    m.ensure_return();
    std::map<std::pair<std::size_t, std::vector<instruction_ref>>, instruction_ref> earlier;
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is<op::concat>() || ins->inputs().size() > widest || ins->outputs().empty())
            continue;
        const std::size_t axis = normalize_axis(ins->as<op::concat>().axis, ins->dims().size());
        const std::vector<instruction_ref> parts = ins->inputs();
        for (auto end = parts.end() - 1; end - parts.begin() > 1; --end) {
            const auto found = earlier.find({axis, {parts.begin(), end}});
            if (found == earlier.end())
                continue;
            std::vector<instruction_ref> nested{found->second};
            nested.insert(nested.end(), end, parts.end());
            m.replace_instruction(ins, ins->get_operator(), nested);
            break;
        }
        earlier.try_emplace({axis, parts}, ins);
    }
}

} // namespace ingot::passes
