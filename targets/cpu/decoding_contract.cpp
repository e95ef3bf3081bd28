// Each weight is used once or twice here, so it goes from its code to the sum without leaving the registers.
#include "src/ops/primitives.hpp"
#include "targets/cpu/cost.hpp"
#include "targets/cpu/generators.hpp"
#include "targets/cpu/loops.hpp"
#include "targets/cpu/tiling.hpp"

namespace ingot::cpu {
namespace {

/// Enough independent sums to hide the latency of an addition.
int lanes_for(const kernel::machine& machine) { return machine.vector_bytes; }

kernel::value sum_of_lanes(kernel::value x) {
    while (x.lanes() > 1)
        x = slice(x, 0, x.lanes() / 2) + slice(x, x.lanes() / 2, x.lanes() / 2);
    return x;
}

} // namespace

expr decoding_contract_guard(const codegen::fused_kernel& source, const kernel::machine& machine) {
    constexpr std::int64_t most_rows = 2;
    instruction_ref core = source.domain().cores().front();
    instruction_ref weights = core->input(1);
    const std::size_t rank = core->dims().size();
    const int lanes = lanes_for(machine);
    const expr& depth = weights->dims()[rank - 2];
    if (!core->is<op::dot>() || compute_type(core->type()) != float_type || !proved(less_equal(lanes, depth)))
        return 0;
    tensor_index index = index_symbols("@at", weights->dims());
    if (source.find_direct_read(weights, {index}))
        return 0;
    index[rank - 2] = expr::index("@step", depth / lanes) * lanes + codegen::index_values::lane(lanes);
    if (count_scattered(reads_for(source, weights, index), lanes) != 0)
        return 0;
    return less_equal(core->dims()[rank - 2], most_rows);
}

expr generate_decoding_contract(codegen::emitter& e) {
    instruction_ref core = e.source().domain().cores().front();
    const vector_line line{core->input(0)->dims().back(), lanes_for(e.code().target())};
    return share_out(e, core->dims(), line.length, [&](const tensor_index& outer, const index_range& columns) {
        const tensor_index batch(outer.begin(), outer.end() - 1);
        loop(e, columns, core->dims().back(), [&](const expr& column) {
            const auto add_products = [&](const vector_step& k, const kernel::values& sums) {
                const kernel::value x =
                    e.compute(core->input(0), {matrix_index(batch, outer.back(), k.element), k.valid});
                const kernel::value w = e.compute(core->input(1), {matrix_index(batch, k.element, column), k.valid});
                const kernel::value next = fma(x, w, sums[0]);
                return kernel::values{proved(k.valid) ? next : select(e.indices().test(k.valid), next, sums[0])};
            };
            const codegen::position at{matrix_index(batch, outer.back(), column)};
            const kernel::value zero = e.code().zero(float_type, line.lanes);
            e.define(core, at, sum_of_lanes(loop_steps(e, line, line.all(), {zero}, add_products)[0]));
            e.store_positions(at);
        });
    });
}

} // namespace ingot::cpu
