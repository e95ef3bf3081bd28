#include "targets/sim/chips.hpp"

#include "targets/cuda/chips.hpp"
#include "targets/hip/chips.hpp"

#include <ingot/error.hpp>

namespace ingot::sim {

gpu::chip describe_chip(std::string_view name) {
    if (!name.starts_with("sm_") && !name.starts_with("gfx"))
        fail("there is no chip '", name, "' to simulate; use one of ", cuda::chip_names(), " or ", hip::chip_names());
    gpu::chip chip = name.starts_with("sm_") ? cuda::describe_chip(name) : hip::describe_chip(name);
    chip.machine.simulated = true;
    return chip;
}

} // namespace ingot::sim
