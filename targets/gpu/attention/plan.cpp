// Chooses the kernels of an attention: one for prefill, and one for decoding.
#include "targets/gpu/attention/mma_tiling.hpp"
#include "targets/gpu/attention/problem.hpp"
#include "targets/gpu/generators.hpp"

namespace ingot::gpu {

bool has_attention_kernel(const chip& target, element_type type, std::int64_t depth, std::int64_t width,
                          std::int64_t queries) {
    if (std::max(depth, width) > op::attention::largest_head)
        return false;
    const auto tiling_for = [&](std::int64_t rows) {
        return choose_attention_tiling(target, type, static_cast<int>(depth), slice_width(width), rows, 1);
    };
    if (!tiling_for(1))
        return false;
    const matrix_unit unit = attention_unit(target, type, true);
    if (std::max(depth, width) <= widest_slice || queries <= unit.m)
        return true;
    // Beside so long a head the scores are small, so a prompt gains nothing from a kernel that cannot fill the units.
    const std::optional<attention_tiling> prefill = tiling_for(4 * unit.m);
    return unit.instruction != nullptr && !unit.instruction->is_split && prefill &&
           prefill->warps() >= multiprocessor::simds;
}

bool has_fp8_attention_kernel(const chip& target, std::int64_t depth, std::int64_t width) {
    const matrix_instruction* unit = find_matrix_instruction(target, fp8e4m3fn_type);
    // Beside wgmma, a small head's time is that of its exponentials.
    constexpr std::int64_t small_head = 64;
    if (target.wgmma && std::max(depth, width) <= small_head)
        return false;
    // The order of the values is that of these chips' fragments.
    return target.matrix_loads && unit != nullptr && unit->rate > find_matrix_instruction(target, half_type)->rate &&
           std::max(depth, width) <= widest_slice;
}

std::vector<codegen::kernel_plan> plan_attention(const chip& target, const codegen::fused_kernel& source) {
    const attention_problem problem{source};
    const expr matrices = product(problem.batch) * problem.parts * problem.slices();
    const int unit_rows = attention_unit(target, problem.type, true).m;
    // `ldmatrix` reads one tile in both directions. Each slice must lie within it.
    const bool shares_tile = target.matrix_loads && problem.type != float_type && problem.has_values_in_keys() &&
                             problem.slices() * slice_width(problem.width) <= problem.depth;
    std::vector<codegen::kernel_plan> plans;
    const auto add_for_rows = [&](const expr& guard, std::int64_t rows) {
        const std::optional<attention_tiling> tiling =
            choose_attention_tiling(target, problem.type, problem.depth, slice_width(problem.width),
                                    std::min(rows, problem.rows.range().high), typical_value(matrices), shares_tile);
        offer(plans, {guard, [&target, tiling](codegen::emitter& body) {
                          return generate_mma_attention(target, body, tiling.value());
                      }});
    };
    if (const std::vector<codegen::kernel_plan> prefill = plan_wgmma_attention(target, problem, source);
        !prefill.empty()) {
        for (const codegen::kernel_plan& each : prefill)
            offer(plans, {both(each.guard, less(unit_rows, problem.rows)), each.generate});
        add_for_rows(1, unit_rows);
        return plans;
    }
    // A sequence that attends to itself has few keys whenever it has few queries.
    if (problem.rows.is_constant() || problem.rows != problem.key_count * problem.group)
        add_for_rows(less_equal(problem.rows, unit_rows), unit_rows);
    add_for_rows(1, problem.rows.is_constant() ? problem.rows.constant() : 4 * unit_rows);
    return plans;
}

} // namespace ingot::gpu
