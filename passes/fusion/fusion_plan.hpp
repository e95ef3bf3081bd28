#pragma once

#include "passes/analysis/kernel_domain.hpp"
#include "passes/passes.hpp"

namespace ingot {

/// One kernel, in terms of the unfused module.
struct planned_kernel {
    kernel_family family = kernel_family::map;
    /// What it writes to memory.
    std::vector<instruction_ref> results;
    /// What it computes, in the module's order. A view or a cheap op may be in several kernels.
    std::vector<instruction_ref> body;
    /// What it reads: parameters, literals of more than one element, and other kernels' results.
    std::vector<instruction_ref> inputs;
    /// It is only a concat, and needs no launch: the kernels of its parts write into it.
    bool in_place = false;
    /// If it was a kernel before: that instruction. It then has only `inputs`.
    instruction_ref existing = nullptr;
};

/// Divides a module of primitives into kernels, each after those whose results it reads.
std::vector<planned_kernel> plan_fusion(const module& m, const passes::fuse& target);

} // namespace ingot
