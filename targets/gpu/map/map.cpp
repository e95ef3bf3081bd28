// A map walks its results in the order in which they lie in memory. Results of different dimensions or layouts, which
// come from merged kernels, each get a range of the blocks.
#include "passes/fusion/fusion_state.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/map/gathering_walk.hpp"
#include "targets/gpu/map/map_tiles.hpp"

#include <algorithm>
#include <utility>

namespace ingot::gpu {
namespace {

constexpr int block_threads = 128;

/// The numbers of outputs that are walked together.
using output_group = std::vector<std::size_t>;

/// A map with a core walks that, and all its results follow.
bool has_core(const codegen::fused_kernel& source) { return !source.domain().cores().empty(); }

std::vector<output_group> group_outputs(const codegen::fused_kernel& source) {
    std::vector<output_group> groups;
    for (std::size_t i = 0; i < source.outputs().size(); ++i) {
        const auto alike = std::ranges::find_if(groups, [&](const output_group& group) {
            return has_core(source) || (source.outputs()[group[0]]->dims() == source.outputs()[i]->dims() &&
                                        source.output_layout(group[0]) == source.output_layout(i));
        });
        (alike == groups.end() ? groups.emplace_back() : *alike).push_back(i);
    }
    return groups;
}

/// A small map with much arithmetic takes as long as one thread, so each gets less while the chip has room.
void spread_arithmetic(const chip& target, const codegen::fused_kernel& source, flat_walk& walk) {
    int arithmetic = 0;
    for (instruction_ref ins : source.body().instructions())
        arithmetic += is_elementwise(ins) ? fusion::ops_of(ins) : 0;
    const std::int64_t room = std::int64_t{2} * block_threads * target.nominal_multiprocessors;
    while (arithmetic > fusion::cheap_ops && walk.lanes * walk.repeats > 1 &&
           product(walk.dims).range().high / walk.lanes / walk.repeats < room)
        (walk.repeats > 1 ? walk.repeats : walk.lanes) /= 2;
}

flat_walk walk_for(const chip& target, codegen::emitter& body, const output_group& group, bool general) {
    const codegen::fused_kernel& source = body.source();
    const std::vector<expr>& dims = has_core(source) ? source.domain().dims() : source.outputs()[group[0]]->dims();
    const std::vector<std::int64_t>& layout = has_core(source) ? source.order() : source.output_layout(group[0]);
    const auto position = [axes = inverse_permutation(layout)](const tensor_index& index) {
        return codegen::position{permute(index, axes)};
    };
    // One access of the widest tensor sets the lanes, so that a warp's accesses to every tensor are contiguous.
    // Repeats make up for what the narrow ones lack, and once the chip is full they keep more bytes in flight.
    const auto [narrowest, widest] = source.element_sizes(product(dims));
    const int lanes = widest_access / widest;
    // The general kernel is for rare sizes, so it is kept short.
    const interval count = product(dims).range();
    const bool fills_chip =
        (general ? count.low : count.high) / lanes >= std::int64_t{8192} * target.nominal_multiprocessors;
    // Stores need no waiting, so a map that mostly writes is fastest with short threads.
    const bool widens =
        widest >= 4 * narrowest && std::ranges::all_of(source.body().get_parameters(), [&](instruction_ref input) {
            return std::cmp_less_equal(size_of(input->type()), narrowest);
        });
    flat_walk walk{.dims = permute(dims, layout),
                   .lanes = lanes,
                   .repeats = widens ? 2 : std::min(widest / narrowest, 4) * (fills_chip ? 2 : 1),
                   .compute =
                       [&body, group, position](const tensor_index& index) {
                           for (const std::size_t output : group)
                               body.compute_in_domain(body.source().outputs()[output], position(index));
                       },
                   .store =
                       [&body, group, position](const tensor_index& index) {
                           for (const std::size_t output : group)
                               body.store(output, position(index));
                       }};
    spread_arithmetic(target, source, walk);
    if (!has_core(source))
        suit_gathers(walk, [&](const tensor_index& index) {
            codegen::accesses reads;
            for (const std::size_t output : group)
                std::ranges::move(codegen::reads_for(source, source.outputs()[output], position(index).index),
                                  std::back_inserter(reads));
            return reads;
        });
    return walk;
}

expr generate_flat(const chip& target, codegen::emitter& body, bool general) {
    std::vector<flat_walk> walks;
    for (const output_group& group : group_outputs(body.source()))
        walks.push_back(walk_for(target, body, group, general));
    body.code().set_threads(block_threads);
    return generate_walks(target, body, 0, walks);
}

} // namespace

std::vector<codegen::kernel_plan> plan_map(const chip& target, const codegen::fused_kernel& source, bool general) {
    if (std::optional<codegen::kernel_plan> for_weights = plan_decode_weights(target, source))
        return {std::move(*for_weights)};
    std::vector<codegen::kernel_plan> plans;
    if (group_outputs(source).size() == 1 && !has_core(source))
        if (std::optional<codegen::kernel_plan> tiled = plan_tiled_map(target, source))
            plans.push_back(std::move(*tiled));
    if (plans.empty() || !proved(plans[0].guard))
        plans.push_back(
            {.generate = [&target, general](codegen::emitter& body) { return generate_flat(target, body, general); }});
    return plans;
}

} // namespace ingot::gpu
