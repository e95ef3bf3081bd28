// Chooses the kernels of an attention: one for prefill, and one for decoding.
#include "targets/gpu/attention/mma_tiling.hpp"
#include "targets/gpu/attention/problem.hpp"
#include "targets/gpu/generators.hpp"

namespace ingot::gpu {

bool has_attention_kernel(const chip& target, element_type type, std::int64_t depth, std::int64_t width) {
    constexpr int largest_head = 256;
    return depth <= largest_head && width <= largest_head &&
           choose_attention_tiling(target, type, static_cast<int>(depth), static_cast<int>(width), 1, 1);
}

std::vector<codegen::kernel_plan> plan_attention(const chip& target, const codegen::fused_kernel& source) {
    const attention_problem problem{source};
    const expr matrices = product(problem.batch) * problem.parts;
    const int unit_rows = attention_unit(target, problem.type, true).m;
    std::vector<codegen::kernel_plan> plans;
    const auto add = [&](const expr& guard, const std::function<expr(codegen::emitter&)>& generate) {
        if (!refuted(guard) && (plans.empty() || !proved(plans.back().guard)))
            plans.push_back({guard, generate});
    };
    const auto add_for_rows = [&](const expr& guard, std::int64_t rows) {
        const std::optional<attention_tiling> tiling =
            choose_attention_tiling(target, problem.type, problem.depth, problem.width,
                                    std::min(rows, problem.rows.range().high), typical_value(matrices));
        add(guard,
            [&target, tiling](codegen::emitter& body) { return generate_mma_attention(target, body, tiling.value()); });
    };
    if (const std::vector<codegen::kernel_plan> prefill = plan_wgmma_attention(target, problem, source);
        !prefill.empty()) {
        for (const codegen::kernel_plan& each : prefill)
            add(both(each.guard, less(unit_rows, problem.rows)), each.generate);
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
