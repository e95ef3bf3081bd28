#pragma once

#include "passes/memory/storage.hpp"

#include <unordered_set>

namespace ingot::codegen {

/// What kernels may read while the kernels before them still run.
///
/// Literals are always settled. Weights that are inputs, as PyTorch's are, may have been written by the work ahead of
/// the call. So one early kernel, the *gate*, waits for the end of all before it, and starts no other early.
class overlap_plan {
public:
    /// No kernel writes the `steady` parameters. There is a gate only if a product behind it reads one.
    overlap_plan(const module& m, std::unordered_set<instruction_ref> steady);

    bool is_gate(instruction_ref kernel) const { return kernel == gate_; }
    bool is_settled(instruction_ref kernel, instruction_ref input) const {
        return input->is_literal() || (behind_gate_.contains(kernel) && steady_.contains(input));
    }

private:
    std::unordered_set<instruction_ref> steady_;
    instruction_ref gate_ = nullptr;
    std::unordered_set<instruction_ref> behind_gate_;
};

} // namespace ingot::codegen
