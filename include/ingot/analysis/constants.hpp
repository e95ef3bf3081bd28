#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// Evaluates what depends on literals alone, as `ref` would. `instruction::can_eval` and `eval` each start afresh; this
/// remembers its answers, so a pass can ask about every instruction in linear time. It must not outlive a change to
/// an instruction that it has seen.
class constant_evaluator {
public:
    /// False for what depends on a parameter, a symbol or a submodule, and for an op with no reference evaluation.
    bool can_eval(instruction_ref ins);
    /// An empty argument if there is no constant result. It may share the memory of a literal.
    argument eval(instruction_ref ins);

private:
    std::unordered_map<instruction_ref, bool> is_constant_;
    std::unordered_map<instruction_ref, argument> values_;
};

} // namespace ingot
