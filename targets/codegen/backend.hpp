#pragma once

#include "src/runtime/program/host_program.hpp"
#include "targets/codegen/emitter.hpp"

#include <ingot/target.hpp>

namespace ingot::codegen {

/// One way to build a kernel.
struct kernel_plan {
    /// The sizes that it is for. The last plan of a kernel is for all that fit a device's memory.
    expr guard = 1;
    /// Emits the code, and gives the number of blocks. It may run on any thread.
    std::function<expr(emitter&)> generate;

    struct candidate {
        std::string name;
        std::function<expr(emitter&)> generate;
    };
    /// All ways to build it that are worth timing, from the one that a cost model expects most of, and the sizes to
    /// time them at. None if there is no choice.
    std::vector<candidate> candidates;
    symbol_values typical_sizes;
};

/// True if some sizes are left that none of `plans` is for.
inline bool needs_more(const std::vector<kernel_plan>& plans) { return plans.empty() || !proved(plans.back().guard); }

/// True if a call could reach a plan with this guard after `plans`.
inline bool is_reachable(const std::vector<kernel_plan>& plans, const expr& guard) {
    return !refuted(guard) && needs_more(plans);
}

/// Appends a plan if a call could reach it.
inline void offer(std::vector<kernel_plan>& plans, kernel_plan plan) {
    if (is_reachable(plans, plan.guard))
        plans.push_back(std::move(plan));
}

/// Appends a plan for the best of `candidates`, or gives the guard to the last plan if that has the same best one. The
/// guard must hold wherever the last plan's does.
inline void offer_best(std::vector<kernel_plan>& plans, const expr& guard,
                       const std::vector<kernel_plan::candidate>& candidates, const symbol_values& typical_sizes) {
    if (plans.empty() || plans.back().candidates.front().name != candidates.front().name)
        plans.push_back({guard, candidates.front().generate, candidates, typical_sizes});
    plans.back().guard = guard;
}

/// What every GPU's thread blocks can do, which is all that a user's own kernel asks of one.
struct block_model {
    int warp_size = 0;
    std::int64_t shared_bytes = 0;
    std::function<kernel::value(kernel::function&)> thread_index;
    std::function<kernel::value(kernel::function&)> block_index;
    std::function<void(kernel::function&)> barrier;
    std::function<kernel::value(const kernel::value&, int mask)> shuffle_xor;
};

/// A target that generates kernels.
class backend {
public:
    virtual ~backend() = default;

    virtual const kernel::machine& machine() const = 0;
    /// None for the CPU. It must not outlive the back end.
    virtual std::optional<block_model> blocks() const { return std::nullopt; }

    /// Passes that need to see ops before they are decomposed.
    virtual std::vector<pass> early_passes() const { return {}; }
    /// Tells the ops that have a decomposition, and that this target's generators take as they are. The function may
    /// outlive the back end.
    virtual std::function<bool(instruction_ref)> whole_ops() const {
        return [](instruction_ref) { return false; };
    }
    /// Passes that fit a program to this target's kernels. They run last before fusion.
    virtual std::vector<pass> own_passes() const { return {}; }

    /// True if a launch costs enough to merge small map kernels, and the map generator takes the result.
    virtual bool merges_maps() const { return false; }

    /// See `passes::fuse::takes_groups`.
    virtual bool takes_groups() const { return false; }
    /// See `passes::fuse::takes_dual`. The function may outlive the back end.
    virtual std::function<bool(instruction_ref)> dual_rule() const { return {}; }

    /// If true, each kernel with symbolic sizes is built twice: for calls whose tensors are small enough for 32-bit
    /// indices and whose innermost sizes are multiples of 8, and as a `general` kernel for all other calls.
    /// Otherwise there is only the general kernel, and its indices have 64 bits.
    virtual bool specializes() const = 0;
    virtual std::vector<kernel_plan> plan(const fused_kernel& source, bool general) const = 0;

    /// Why a kernel with a product misses this target's fast paths, if it does. The caller fills in the nodes.
    virtual std::vector<slow_path> slow_paths(const fused_kernel&) const { return {}; }

    /// Emits a plan's code, and around it what fills the holes of the kernel's pads. Gives the number of blocks.
    virtual expr generate_with_holes(emitter& body, const kernel_plan& plan) const = 0;

    /// Emits `runtime::host_program::strided_copy`, or returns false if the target needs none.
    virtual bool generate_strided_copy(kernel::function&) const { return false; }
};

/// Builds the kernels and the host program of a module in which each instruction is one kernel.
runtime::host_program lower(const module& m, const backend& target, const compile_options& options);

} // namespace ingot::codegen
