#include "src/ir/builtin_ops.hpp"

#include <ingot/module.hpp>

#include <algorithm>
#include <utility>

namespace ingot {

instruction_ref& instruction_ref::operator++() {
    if (ins_ == nullptr || *this == ins_->owner_->end())
        fail("there is no instruction after the end of a module");
    return *this = ins_->owner_->at(std::next(ins_->position_));
}

instruction_ref& instruction_ref::operator--() {
    if (ins_ == nullptr || *this == ins_->owner_->begin())
        fail("there is no instruction before the first of a module");
    return *this = &*std::prev(ins_->position_);
}

instruction_ref instruction_ref::operator++(int) { return std::exchange(*this, std::next(*this)); }
instruction_ref instruction_ref::operator--(int) { return std::exchange(*this, std::prev(*this)); }

std::vector<shape> to_shapes(const std::vector<instruction_ref>& instructions) {
    std::vector<shape> shapes;
    shapes.reserve(instructions.size());
    for (instruction_ref ins : instructions)
        shapes.push_back(ins->get_shape());
    return shapes;
}

std::vector<shape> instruction::input_shapes() const { return to_shapes(inputs_); }

bool instruction::is_parameter() const { return is<builtin::parameter>(); }
bool instruction::is_literal() const { return is<builtin::constant>(); }
bool instruction::is_return() const { return is<builtin::returns>(); }
const std::string& instruction::parameter_name() const { return as<builtin::parameter>().parameter_name; }

const literal& instruction::get_literal() const {
    if (!is_literal())
        fail(describe(), " is not a literal");
    return literal_;
}

std::string instruction::describe() const {
    if (is_parameter())
        return to_text("input '", parameter_name(), "'");
    return origin_.empty() ? std::string(name()) : to_text("node '", origin_, "' (", name(), ")");
}

void instruction::replace(const operation& op) { owner_->replace_instruction(this, op, inputs_, modules_); }

void instruction::replace_argument(instruction_ref ins, instruction_ref input, instruction_ref replacement) {
    std::vector<instruction_ref> inputs = ins->inputs_;
    std::ranges::replace(inputs, input, replacement);
    if (ins->is_return())
        ins->owner_->replace_return(std::move(inputs));
    else if (inputs != ins->inputs_)
        ins->owner_->replace_instruction(ins, ins->op_, std::move(inputs), ins->modules_);
}

} // namespace ingot
