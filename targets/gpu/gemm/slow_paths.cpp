#include "targets/gpu/gemm/problem.hpp"
#include "targets/gpu/generators.hpp"

#include <algorithm>

namespace ingot::gpu {

std::vector<slow_path> slow_paths_of_product(const chip& target, const codegen::fused_kernel& source, bool has_tf32) {
    // Below these, the launch or the reading of the weights takes the time.
    constexpr double least_work = 1 << 25;
    constexpr std::int64_t few_rows = 16;
    instruction_ref core = source.domain().cores().at(0);
    auto work = static_cast<double>(typical_value(core->input(0)->dims().back()));
    for (const expr& dim : core->dims())
        work *= static_cast<double>(typical_value(dim));
    if (work < least_work || typical_value(core->dims().end()[-2]) <= few_rows || plan_stem(target, source) ||
        plan_thin_gemm(target, source))
        return {};

    const gemm_problem product{target, source};
    if (product.splits_floats)
        return {};
    if (product.instruction == nullptr && !target.matrix_instructions.empty())
        return {{{},
                 to_text("products of ", product.type, " do not run on the matrix units"),
                 product.type == float_type && has_tf32 ? "Use fp16 or tf32, where their precision is enough"
                                                        : "Use fp16, where its precision is enough"}};

    if (dequantizer::find_rounded(product.right().ins) && plan_mixed_gemm(target, source).empty())
        return {{{}, "a product decodes its weights to int8 one by one", "Leave int8-activations out"}};

    // A symbolic size gets a kernel for its multiples too.
    const auto is_narrow = [&](const tile_source& each) {
        const int lanes = each.direct_lanes > 0 ? each.direct_lanes : each.computed_lanes;
        return !each.codes && !(each.tma && target.tma) && (each.k_major ? each.depth : each.rows).is_constant() &&
               lanes * bytes_of(each.type()) < widest_access;
    };
    if (product.instruction != nullptr && std::ranges::any_of(product.operands, is_narrow))
        return {{{},
                 "a product loads an operand in pieces of less than 16 bytes",
                 to_text("Make its channels, or its innermost size, a multiple of ",
                         widest_access / bytes_of(product.type))}};
    return {};
}

} // namespace ingot::gpu
