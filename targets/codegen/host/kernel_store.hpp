#pragma once

#include "targets/codegen/host/kernel_variants.hpp"

#include <mutex>
#include <unordered_map>

namespace ingot::codegen {

/// The kernels that earlier compiles have built, all for one target and with the same options.
class kernel_store {
public:
    /// As `build_variants`, which gets only the kernels that are new.
    std::vector<std::vector<built_variant>> variants_of(std::vector<fused_kernel> kernels,
                                                        const std::vector<std::string>& names, const backend& target,
                                                        const compile_options& options);

private:
    /// It is not held while kernels are built, since `compile_options::progress` may wait for a lock of the caller's.
    std::mutex mutex_;
    std::unordered_map<std::string, std::vector<built_variant>> built_;
};

/// `lower`, with the kernels that the store has. It gets the others.
runtime::host_program lower(const module& m, const backend& target, const compile_options& options,
                            kernel_store& kernels);

} // namespace ingot::codegen
