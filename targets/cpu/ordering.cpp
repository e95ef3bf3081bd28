// Each row of a scan belongs to one block, and each element of a search has a loop of its own.
#include "targets/cpu/ordering.hpp"

#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/selection/choices.hpp"
#include "targets/codegen/ordering.hpp"
#include "targets/cpu/sweep.hpp"

#include <utility>

namespace ingot::cpu {
namespace {

/// In vector instructions.
constexpr std::int64_t search_cost = 60;
constexpr std::int64_t most_unrolled = 64;
constexpr int most_vectors = 8;

expr generate_scan_or_search(codegen::emitter& e) {
    instruction_ref core = e.source().domain().cores().front();
    const bool scans = core->is<op::scan>();
    std::vector<expr> dims = core->dims();
    const expr steps = scans ? std::exchange(dims[codegen::ordering_axis(core)], 1) : search_cost;
    sweep walk = scalar_sweep(dims, 1);
    const std::int64_t cost = arithmetic_cost(e.source().body());
    int vectors = 1;
    if (codegen::lanes_axis(core)) {
        const int lanes = native_lanes(e.code().target());
        // Each step of a scan leaps to another part of memory, so it should take several cache lines there.
        while (scans && vectors < most_vectors && cost * vectors < most_unrolled &&
               proved(less_equal(4 * vectors * lanes, dims.back())))
            vectors *= 2;
        walk.lanes = vectors * lanes;
    }
    return share_out(e, walk, steps * (cost + 1) * vectors + 1, [&](const codegen::position& at) {
        (scans ? codegen::scan_row : codegen::store_searched)(e, at);
    });
}

} // namespace

std::vector<codegen::kernel_plan> plan_ordering(const codegen::fused_kernel& source) {
    instruction_ref core = source.domain().cores().front();
    if (core->get_shape().element_count() == 0)
        return {{1, [](codegen::emitter&) { return expr{0}; }}};
    if (core->is<op::suppress_boxes>() || core->is<op::suppress_by_key>())
        return {{1, generate_suppression}};
    if (core->get_operator().can_decompose())
        fail("no kernel can be generated for ", core->describe(), "; it needs the pass decompose first");
    if (core->is<op::topk_indices>())
        return plan_sort(source);
    if (core->is<op::scatter_along>())
        return {{1, generate_scatter}};
    if (core->is<op::true_positions>())
        return {{1, generate_true_positions}};
    return {{1, generate_scan_or_search}};
}

} // namespace ingot::cpu
