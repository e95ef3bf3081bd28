#pragma once

#include "src/runtime/program/call_plan.hpp"

namespace ingot::runtime {

/// Fills the plan's guarded buffers with NaN, and the rest of its scratch memory with a pattern.
void arm_guards(device& where, const call_plan& plan, char* scratch, void* stream);

/// Waits for the stream. An error names the first buffer whose guard was written to, and the kernel that fills it.
void check_guards(const loaded_program& loaded, const call_plan& plan, const char* scratch, void* stream);

} // namespace ingot::runtime
