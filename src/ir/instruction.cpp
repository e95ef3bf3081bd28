#include "src/ir/builtin_ops.hpp"

#include <ingot/instruction.hpp>

namespace ingot {

std::vector<shape> instruction::input_shapes() const {
    std::vector<shape> shapes;
    shapes.reserve(inputs_.size());
    for (instruction_ref input : inputs_)
        shapes.push_back(input->get_shape());
    return shapes;
}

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

} // namespace ingot
