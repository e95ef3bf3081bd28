#pragma once

#include "targets/codegen/backend.hpp"

#include <ingot/own_kernel.hpp>

/// The launch of an op that brings its kernel.
namespace ingot::codegen {

struct own_launch {
    runtime::kernel_binary binary;
    std::array<expr, 3> grid = {1, 1, 1};
    std::vector<kernel_parameter> parameters;
    /// The messages of the faults that it can report, from `first_fault` on.
    std::vector<std::string> faults;
    /// What its arguments need of the sizes.
    std::vector<size_check> checks;
    /// For `kernel_info`.
    std::string family = "own";
    expr flops;
};

std::vector<shape> result_shapes_of(instruction_ref ins);

/// Runs the op's generator, and compiles what that writes.
own_launch generate_own_kernel(instruction_ref ins, const std::string& entry, const backend& target,
                               const compile_options& options);
/// An error if the arguments do not fit the kernel's parameters.
own_launch launch_device_code(const external_call& call, const external_call::device_code& code, const backend& target);
own_launch launch_host_function(const external_call& call, const std::string& name);

} // namespace ingot::codegen
