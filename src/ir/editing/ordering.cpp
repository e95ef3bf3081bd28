#include "src/ir/symbols.hpp"

#include <ingot/rewrite/iterator_for.hpp>

#include <algorithm>

namespace ingot {
namespace {

using instruction_set = std::unordered_set<instruction_ref>;

/// Appends `root` after all that it depends on, inputs from left to right. It leaves out and adds to `placed`.
void append_in_order(instruction_ref root, instruction_set& placed, std::vector<instruction_ref>& order) {
    std::vector<std::pair<instruction_ref, std::size_t>> path;
    if (placed.insert(root).second)
        path.emplace_back(root, 0);
    while (!path.empty()) {
        auto& [ins, next] = path.back();
        if (next == ins->inputs().size()) {
            order.push_back(ins);
            path.pop_back();
        } else if (instruction_ref input = ins->input(next++); placed.insert(input).second) {
            path.emplace_back(input, 0);
        }
    }
}

} // namespace

instruction_ref module::move_instruction(instruction_ref ins, instruction_ref before) {
    if (!has_instruction(ins))
        fail("the instruction to move is not in the module '", name_, "'");
    expect_place(before);
    if (!ins->is_parameter())
        instructions_.splice(before->is_parameter() ? after_parameters() : before->position_, instructions_,
                             ins->position_);
    return ins;
}

instruction_ref module::move_instructions(instruction_ref ins, instruction_ref before) {
    expect_place(ins);
    expect_place(before);
    if (ins != before && reaches(before, ins))
        fail(ins->describe(), " cannot move ahead of ", before->describe(), ", on which it depends");
    const instruction_range ahead{begin(), before};
    instruction_set placed(ahead.begin(), ahead.end());
    placed.erase(ins);
    std::vector<instruction_ref> order;
    append_in_order(ins, placed, order);
    if (before->is_parameter())
        before = at(after_parameters());
    for (instruction_ref each : order) {
        if (each == before)
            ++before;
        else
            move_instruction(each, before);
    }
    return ins;
}

void module::move_output_instructions_after(instruction_ref ins, instruction_ref place) {
    if (!has_instruction(ins) || !has_instruction(place))
        fail("an instruction and the place for its users must both be in the module '", name_, "'");
    instruction_set dependent{ins};
    std::vector<instruction_ref> moved;
    for (instruction_ref each : instruction_range{begin(), place}) {
        if (std::ranges::any_of(each->inputs(), [&](instruction_ref input) { return dependent.contains(input); })) {
            dependent.insert(each);
            moved.push_back(each);
        }
    }
    instruction_ref before = std::next(place);
    for (instruction_ref each : moved)
        move_instruction(each, before);
}

module& module::sort() {
    const std::vector<instruction_ref> all = instructions();
    instruction_set placed(parameters_.begin(), parameters_.end());
    std::vector<instruction_ref> order;
    // No edge leads from a size's definition to its uses, so the definitions keep their order, and come first.
    for (instruction_ref ins : all)
        if (!symbols_defined_by(ins).empty())
            append_in_order(ins, placed, order);
    for (instruction_ref ins : get_returns())
        append_in_order(ins, placed, order);
    for (instruction_ref ins : all)
        append_in_order(ins, placed, order);
    for (const bool literals : {true, false})
        for (instruction_ref ins : order)
            if (ins->is_literal() == literals)
                move_instruction(ins, end());
    if (return_ != nullptr)
        move_instruction(return_, end());
    return *this;
}

std::vector<instruction_ref> reverse_iterator_for(const module& m) {
    std::vector<instruction_ref> all = m.instructions();
    std::ranges::reverse(all);
    return all;
}

} // namespace ingot
