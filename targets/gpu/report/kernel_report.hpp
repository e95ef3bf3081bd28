#pragma once

#include "src/runtime/program/host_program.hpp"
#include "targets/gpu/arch/chip.hpp"
#include "targets/kernel/compile.hpp"

#include <ingot/machine_code.hpp>

namespace ingot::gpu {

/// `forms` has the kernel's LLVM IR and assembly.
kernel_report report_on(const chip& target, const runtime::kernel_binary& binary, const kernel::compiled_kernel& forms);

} // namespace ingot::gpu
