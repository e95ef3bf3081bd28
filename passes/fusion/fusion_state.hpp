#pragma once

#include "passes/analysis/kernel_domain.hpp"
#include "passes/passes.hpp"

/// What the walks of fusion (see fusion_plan.cpp) have decided so far.
namespace ingot::fusion {

struct node {
    std::size_t position = 0;
    /// The newest kernel with a core that it depends on.
    std::optional<std::size_t> newest;
    /// The kernel that it is placed in, or stored by.
    std::optional<std::size_t> home;
    bool placed = false;
    /// It must be in memory: it is an output, an input of an existing kernel, or a part of a concat that is written in
    /// place.
    bool pinned = false;
    /// It is a concat that is written in place.
    bool in_place = false;
    /// It lies between an attention's two ops, and only that kernel computes it.
    bool is_score = false;
};

struct kernel {
    /// Only kernels with a core have one.
    std::optional<kernel_domain> domain;
    std::vector<expr> dims;
    /// A kernel reads only from kernels of lower rank.
    std::pair<std::optional<std::size_t>, std::size_t> rank;
    std::size_t operands = 0;
    std::vector<instruction_ref> results;
    /// See `planned_kernel::existing`.
    instruction_ref existing = nullptr;
};

struct state {
    /// All instructions but the return.
    std::vector<instruction_ref> order;
    std::unordered_map<instruction_ref, node> nodes;
    std::vector<kernel> kernels;
    passes::fuse target;

    node& at(instruction_ref ins) { return nodes.at(ins); }
    bool placed_together(instruction_ref a, instruction_ref b);
    /// True if a placed instruction has a user that is not placed in its kernel.
    bool is_used_elsewhere(instruction_ref ins);
};

/// The most arithmetic that is worth doing again to save a store and a load.
inline constexpr int cheap_ops = 16;
/// Keeps a kernel's code and its list of parameters small.
inline constexpr std::size_t most_operands = 200;

/// How much of `most_operands` a kernel spends on `ins`, beyond a read of its result.
std::size_t operands_of(instruction_ref ins);
/// The arithmetic for one element of `ins`, in units of an addition.
int ops_of(instruction_ref ins);
bool is_source(instruction_ref ins);
bool is_simple_view(instruction_ref ins);
/// True for a conversion to a larger type, whose input is the better one to store.
bool widens(instruction_ref ins);

/// The first two walks: gives each product and reduction a kernel, and decides what is placed in it.
state place_around_cores(const module& m, const passes::fuse& target);

} // namespace ingot::fusion
