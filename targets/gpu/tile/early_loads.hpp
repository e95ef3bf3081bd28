#pragma once

#include "targets/codegen/emitter.hpp"

namespace ingot::gpu {

/// Emits only the loads that the element `at` of `ins` needs, so that nothing waits for them before the element is
/// asked for. `ins` is not placed. Loads behind a lookup are left out.
void start_loads(codegen::emitter& body, instruction_ref ins, const codegen::position& at);

} // namespace ingot::gpu
