#pragma once

#include "targets/fused/emitter.hpp"

namespace ingot::gpu {

/// Emits only the loads that the element `at` of `ins` needs, so that nothing waits for them before the element is
/// asked for. `ins` is not placed. Loads behind a lookup are left out.
void start_loads(fused::emitter& body, instruction_ref ins, const fused::position& at);

} // namespace ingot::gpu
