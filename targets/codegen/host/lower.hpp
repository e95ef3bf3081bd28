#pragma once

#include "targets/codegen/host/kernel_store.hpp"

#include <unordered_map>

/// The parts of `lower`.
namespace ingot::codegen {

inline expr bytes_of(const shape& s) { return s.element_count() * size_of(s.type()); }

/// A host program under construction.
class program_writer {
public:
    program_writer(const backend& target, const compile_options& options, kernel_store& kernels)
        : target(&target), options(&options), kernels(&kernels) {}

    /// Equal literals are one weight, in whichever branches they are.
    runtime::buffer_ref weight_for(const literal& values);

    const backend* target;
    const compile_options* options;
    kernel_store* kernels;
    runtime::host_program program;

private:
    std::unordered_multimap<std::size_t, std::size_t> weights_by_hash_;
};

/// Adds the steps of a module in which each instruction is one kernel. Its parameters and results are these buffers.
/// Gives the checks of sizes that must come before those steps.
std::vector<runtime::check_step> lower_kernels(program_writer& out, const module& m,
                                               const std::vector<runtime::buffer_ref>& inputs,
                                               const std::vector<runtime::buffer_ref>& outputs);

/// Adds the control steps, and the steps of the stages, of a main module that `split_stages` has cut.
void lower_control(program_writer& out, const module& m);

/// How each tied output of a fused module gets into its input's buffer.
std::vector<runtime::tied_buffer> plan_ties(const module& m, const compile_options& options);

} // namespace ingot::codegen
