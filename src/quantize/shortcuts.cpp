#include "src/quantize/shortcuts.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/quantize/quantization.hpp"

#include <algorithm>
#include <unordered_map>

namespace ingot::quantizing {
namespace {

bool is_in_epilogue(instruction_ref ins) {
    const std::string_view name = ins->name();
    return is_elementwise(ins) || name == "relu" || name == "leaky_relu" || name == "clip" || name == "sigmoid";
}

/// For each value that follows from quantised convolutions element for element, the number of the last, from 1.
std::unordered_map<instruction_ref, std::size_t> number_epilogues(const module& m, const std::vector<readers>& groups) {
    std::unordered_map<instruction_ref, std::size_t> numbers;
    for (const readers& group : groups)
        for (const layer& it : group.layers)
            numbers[it.ins] = it.is_dot() ? 0 : 1;
    std::size_t count = 0;
    for (instruction_ref ins : m.instructions()) {
        std::size_t number = numbers[ins] != 0 ? ++count : 0;
        if (is_in_epilogue(ins))
            for (instruction_ref input : ins->inputs())
                number = std::max(number, numbers[input]);
        numbers[ins] = number;
    }
    return numbers;
}

} // namespace

void add_shortcuts(const module& m, std::vector<readers>& groups, const std::vector<std::string>& kept) {
    const auto epilogues = number_epilogues(m, groups);
    std::unordered_map<instruction_ref, std::size_t> group_of_layer;
    for (std::size_t i = 0; i < groups.size(); ++i)
        if (!groups[i].first().is_dot())
            group_of_layer.emplace(groups[i].first().ins, i);

    // The activations whose first convolution has been passed.
    std::unordered_map<instruction_ref, std::size_t> group_of_codes;
    for (instruction_ref ins : m.instructions()) {
        if (const auto found = group_of_layer.find(ins); found != group_of_layer.end())
            group_of_codes.emplace(ins->input(0), found->second);
        if (ins->name() != "add" || passes::is_named(ins, kept) ||
            epilogues.at(ins->input(0)) == epilogues.at(ins->input(1)))
            continue;
        const std::size_t older = epilogues.at(ins->input(0)) < epilogues.at(ins->input(1)) ? 0 : 1;
        instruction_ref shortcut = ins->input(older);
        // An input of the model lies in memory anyway.
        if (shortcut->is_parameter() || passes::is_named(shortcut, kept))
            continue;
        if (const auto found = group_of_codes.find(shortcut); found != group_of_codes.end())
            groups[found->second].sums.push_back(ins);
        else if (epilogues.at(shortcut) != 0 && is_used_once(shortcut))
            groups.push_back({.sums = {ins}, .operand = older});
    }
}

} // namespace ingot::quantizing
