#include "targets/kernel/overlap.hpp"

#include "targets/kernel/state.hpp"
#include "targets/kernel/vendor_ops.hpp"

namespace ingot::kernel {

bool can_overlap(const machine& target) { return compute_capability(target) >= 90; }

void overlap_launches(function& f, std::vector<bool> is_constant) {
    if (!can_overlap(f.target()))
        fail("kernel ", f.name(), " cannot overlap another on ", f.target().processor);
    f.get_state().constant_parameters = std::move(is_constant);
}

void keep_loads_early(function& f) { f.get_state().keeps_loads_early = true; }

void await_earlier_kernel(function& f) {
    if (can_overlap(f.target()))
        vendor_op(f, "nvvm.griddepcontrol", {}, "kind = #nvvm<grid_dep_action wait>");
}

} // namespace ingot::kernel
