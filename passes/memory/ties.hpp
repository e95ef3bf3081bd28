#pragma once

#include <ingot/executable.hpp>
#include <ingot/module.hpp>
#include <ingot/pass.hpp>

/// Outputs that reuse the buffers of inputs; see `compile_options::tie`.
namespace ingot::passes {

using tie_globs = std::map<std::string, std::string>;

/// The pairs that the globs name, none of them in place yet. An error says which glob or pair makes no sense.
std::vector<tie_info> resolve_ties(const module& m, const tie_globs& globs);

/// Keeps a tied output that writes rows into its input from decomposing, if nothing else reads that input.
struct keep_tied_updates {
    tie_globs tie;

    static std::string name() { return "keep_tied_updates"; }
    static pass_traits traits() { return {.sees_control_flow = true}; }
    void apply(module& m) const;
};

/// Has kernels store the new rows of tied caches straight into those. It runs last before fusion.
struct store_in_tied_caches {
    tie_globs tie;

    static std::string name() { return "store_in_tied_caches"; }
    static pass_traits traits() { return {.sees_control_flow = true}; }
    void apply(module& m) const;
};

} // namespace ingot::passes
