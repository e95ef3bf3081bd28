#include "targets/codegen/reduction.hpp"
#include "targets/cpu/cost.hpp"
#include "targets/cpu/generators.hpp"
#include "targets/cpu/sweep.hpp"

namespace ingot::cpu {

expr generate_map(codegen::emitter& e) {
    const codegen::fused_kernel& source = e.source();
    const codegen::row_layout layout(source);
    const auto in_domain = [&](const tensor_index& row) { return layout.index(row, tensor_index{}); };
    const int lanes = native_lanes(e.code().target());
    const sweep walk = cheapest_sweep(layout.row_dims(),
                                      {lanes, lanes, arithmetic_cost(source.body()),
                                       [&](const tensor_index& row) { return accesses_of(source, in_domain(row)); }});
    return share_out(e, walk, walk.step_cost,
                     [&](const codegen::position& row) { e.store_positions({in_domain(row.index), row.valid}); });
}

} // namespace ingot::cpu
