#pragma once

#include "targets/codegen/backend.hpp"

namespace ingot::codegen {

/// One binary of a kernel, and how to launch it.
struct built_variant {
    /// The sizes of the calls that it is for, unless an earlier variant is.
    expr guard;
    runtime::kernel_binary binary;
    expr blocks;
    std::vector<kernel_parameter> parameters;
    /// For each fault that it can report, which of the body's views with a lookup, counted in order, met it.
    std::vector<std::size_t> fault_sites;
};

/// Generates and compiles the variants of each kernel, in parallel. `names` become their entry points.
std::vector<std::vector<built_variant>> build_variants(const std::vector<fused_kernel>& kernels,
                                                       const std::vector<std::string>& names, const backend& target,
                                                       const compile_options& options);

/// The views of a body that have several inputs, in order: all that can look a position up.
std::vector<instruction_ref> possible_fault_sites(const module& body);

} // namespace ingot::codegen
