#pragma once

#include "src/runtime/device/device.hpp"

namespace ingot::runtime {

/// The twins of a program's kernels on one device; see `device::indirect_twin`. Few programs need them, and no call
/// should wait for the driver's compiler, so a thread of their own loads those that have been asked for.
class indirect_kernels {
public:
    indirect_kernels(const host_program& program, device& where);
    indirect_kernels(const indirect_kernels&) = delete;
    indirect_kernels& operator=(const indirect_kernels&) = delete;
    ~indirect_kernels();

    /// Null until it is loaded, and for a kernel that has no twin. With `set_threads(1)`, this call loads it.
    /// If that has failed, one call warns.
    const loaded_kernel* find(std::size_t binary) const;
    /// The same for the device's `line_writer`.
    const loaded_kernel* find_line_writer() const { return find(program_->binaries.size()); }

private:
    struct loader;

    const host_program* program_;
    std::shared_ptr<loader> loader_;
};

} // namespace ingot::runtime
