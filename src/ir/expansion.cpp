#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot {

instruction_ref module::expand(instruction_ref before, const operation& op, const std::vector<instruction_ref>& inputs,
                               const std::vector<module_ref>& modules) {
    if (!op.can_expand() || std::ranges::count(inputs, instruction_ref{nullptr}) > 0)
        return nullptr;
    builder b = before == nullptr ? builder{*this} : builder{*this, before};
    // The parts of an expansion, or of one that fails, must not become the implicit output.
    instruction_ref last = last_added_;
    try {
        instruction_ref result = op.expand(b, inputs, modules);
        last_added_ = last;
        return result;
    } catch (const error& cause) {
        last_added_ = last;
        std::vector<shape> shapes;
        for (instruction_ref input : inputs)
            shapes.push_back(input->get_shape());
        fail(op, " of ", shape{shapes}, ": ", cause.what());
    }
}

} // namespace ingot
