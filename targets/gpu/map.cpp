// A map walks its domain as one flat list. The first threads take whole vectors, and the rest one each of the
// elements that are left over.
#include "targets/fused/reduction.hpp"
#include "targets/gpu/block.hpp"
#include "targets/gpu/generators.hpp"

namespace ingot::gpu {
namespace {

constexpr int block_threads = 256;

expr generate_map(const chip& target, fused::emitter& body) {
    const fused::row_layout layout{body.source()};
    const expr total = layout.rows();
    const int lanes = preferred_lanes(body.source());
    // Once the chip is full, a second vector for each thread keeps more bytes in flight.
    const int repeats = total.range().low / lanes >= std::int64_t{8192} * target.multiprocessors ? 2 : 1;
    // This many neighbouring threads take neighbouring vectors at a time.
    const int team = repeats == 1 ? 1 : block_threads;

    const expr vector_threads = total / (lanes * repeats * team) * team;
    const expr left_over = total % (lanes * repeats * team);
    const expr blocks = ceil_div(vector_threads + left_over, block_threads);
    const block here{target, body, block_threads, blocks};
    const expr thread = here.number * block_threads + here.thread;

    here.when(less(thread, vector_threads), [&] {
        const expr own = here.indices().bind(here.indices().evaluate(thread), vector_threads);
        std::vector<fused::position> positions;
        for (int i = 0; i < repeats; ++i) {
            const expr vector = (own / team * repeats + i) * team + own % team;
            positions.push_back({layout.index(vector * lanes + fused::index_values::lane(lanes), 0)});
        }
        here.compute_outputs(positions);
        for (const fused::position& at : positions)
            body.store_positions(at);
    });
    if (left_over != 0) {
        const expr element = thread + (total - left_over - vector_threads);
        here.when(both(less_equal(vector_threads, thread), less(element, total)), [&] {
            body.store_positions({layout.index(here.indices().bind(here.indices().evaluate(element), total), 0)});
        });
    }
    return blocks;
}

} // namespace

std::vector<fused::kernel_plan> plan_map(const chip& target) {
    return {{.generate = [&target](fused::emitter& body) { return generate_map(target, body); }}};
}

} // namespace ingot::gpu
