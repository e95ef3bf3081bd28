#include "targets/sim/chips.hpp"

#include "targets/cuda/chips.hpp"
#include "targets/hip/chips.hpp"

#include <ingot/error.hpp>

namespace ingot::sim {

std::vector<std::string> chip_names() {
    std::vector<std::string> names = cuda::chip_names();
    for (std::string& name : hip::chip_names())
        names.push_back(std::move(name));
    return names;
}

gpu::chip describe_chip(std::string_view name) {
    if (!name.starts_with("sm_") && !name.starts_with("gfx"))
        fail("there is no chip '", name, "' to simulate; use one of ", chip_names());
    gpu::chip chip = name.starts_with("sm_") ? cuda::describe_chip(name) : hip::describe_chip(name);
    chip.machine.simulated = true;
    return chip;
}

} // namespace ingot::sim
