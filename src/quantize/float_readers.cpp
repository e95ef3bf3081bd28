#include "src/quantize/float_readers.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/quantize/quantization.hpp"

#include <algorithm>
#include <unordered_map>

namespace ingot::quantizing {
namespace {

/// For each value that follows from quantised convolutions element for element, the number of the last, from 1.
std::unordered_map<instruction_ref, std::size_t> number_epilogues(const module& m, const std::vector<readers>& groups) {
    std::unordered_map<instruction_ref, std::size_t> numbers;
    for (const readers& group : groups)
        for (const layer& it : group.layers)
            numbers[it.ins] = it.is_dot() ? 0 : 1;
    std::size_t count = 0;
    for (instruction_ref ins : m.instructions()) {
        std::size_t number = numbers[ins] != 0 ? ++count : 0;
        if (is_pointwise(ins))
            for (instruction_ref input : ins->inputs())
                number = std::max(number, numbers[input]);
        numbers[ins] = number;
    }
    return numbers;
}

/// Which input of `ins` it could read as codes: a sum's older term, or a depthwise convolution's image.
std::optional<std::size_t> coded_operand(instruction_ref ins,
                                         const std::unordered_map<instruction_ref, std::size_t>& epilogues) {
    // So few are summed as windows, with no matrix instruction.
    constexpr std::int64_t few_channels = 4;
    if (has_groups_of_at_most(ins, few_channels))
        return 0;
    if (ins->name() != "add" || epilogues.at(ins->input(0)) == epilogues.at(ins->input(1)))
        return std::nullopt;
    return epilogues.at(ins->input(0)) < epilogues.at(ins->input(1)) ? 0 : 1;
}

} // namespace

void add_float_readers(const module& m, std::vector<readers>& groups, const std::vector<std::string>& kept) {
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
        const std::optional<std::size_t> operand = coded_operand(ins, epilogues);
        if (!operand || passes::is_named(ins, kept))
            continue;
        instruction_ref x = ins->input(*operand);
        // An input of the model lies in memory anyway.
        if (x->is_parameter() || passes::is_named(x, kept))
            continue;
        if (const auto found = group_of_codes.find(x); found != group_of_codes.end())
            groups[found->second].float_readers.push_back(ins);
        else if (epilogues.at(x) != 0 && is_used_once(x))
            groups.push_back({.float_readers = {ins}, .operand = *operand});
    }
}

} // namespace ingot::quantizing
