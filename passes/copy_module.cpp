#include "passes/copy_module.hpp"

namespace ingot {

std::vector<instruction_ref> copy_module(builder& b, const module& source, const std::vector<instruction_ref>& inputs,
                                         const std::function<expr(const expr&)>& change) {
    std::unordered_map<instruction_ref, instruction_ref> copies;
    for (std::size_t i = 0; i < inputs.size(); ++i)
        copies.emplace(source.get_parameters().at(i), inputs[i]);
    const auto copies_of = [&](std::vector<instruction_ref> originals) {
        for (instruction_ref& each : originals)
            each = copies.at(each);
        return originals;
    };
    for (instruction_ref ins : source.instructions()) {
        if (ins->is_literal()) {
            copies[ins] = b.constant(ins->get_literal());
        } else if (!ins->is_parameter() && !ins->is_return()) {
            const operation& op = ins->get_operator();
            copies[ins] = b.add(change ? op.transform(change) : op, copies_of(ins->inputs()));
            copies[ins]->set_origin(ins->origin());
        }
    }
    return copies_of(source.get_returns());
}

} // namespace ingot
