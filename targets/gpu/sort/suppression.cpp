// A block takes a segment's boxes a tile at a time, one for each thread. The threads test theirs against all that are
// kept, and then the tile's survivors are kept one after another.
#include "targets/codegen/suppression.hpp"

#include "targets/gpu/block.hpp"
#include "targets/gpu/sort/ordering.hpp"

namespace ingot::gpu {

using kernel::value;
using kernel::values;

expr generate_suppression(const chip& target, codegen::emitter& e) {
    constexpr int threads = 128;
    kernel::function& f = e.code();
    expr segments = codegen::box_segment::count(e.source());
    const block own{target, e, threads, segments};
    const codegen::box_segment boxes{e, own.number};
    const value thread = e.indices().evaluate(own.thread);
    const kernel::buffer survives = f.shared(int32_type, threads);

    const auto take_tile = [&](const values& now) {
        const value& first = now[0];
        const auto [box, exists] = boxes.candidate(first, own.thread);
        survives.store(thread, cast(exists & !boxes.is_suppressed(now[1], box), int32_type));
        own.barrier();
        const auto keep = [&](const value& i, const value& slot) {
            f.when(thread == 0, [&] { boxes.write(slot, first + i); });
            f.when((thread > i) & boxes.suppresses(first + i, box),
                   [&] { survives.store(thread, f.zero(int32_type)); });
        };
        // Only flags after a kept one change, and no thread reads those before the barrier.
        const values next = f.loop_while(
            {f.zero(thread.type()), now[1]},
            [&](const values& at) { return (at[0] < threads) & (at[1] < boxes.full()); },
            [&](const values& at) {
                const value is_kept = survives.load(at[0]) != 0;
                f.when(is_kept, [&] {
                    keep(at[0], at[1]);
                    own.barrier();
                });
                return values{at[0] + 1, at[1] + cast(is_kept, thread.type())};
            });
        own.barrier();
        return values{first + threads, next[1]};
    };
    const values last = f.loop_while(
        {boxes.begin(), boxes.begin()},
        [&](const values& now) { return (now[0] < boxes.end()) & (now[1] < boxes.full()); }, take_tile);
    f.loop(last[1] + thread, boxes.end(), threads,
           [&](const value& slot) { boxes.write(slot, f.integer(int64_type, -1)); });
    return segments;
}

} // namespace ingot::gpu
