// A block takes a segment's boxes a tile at a time, one for each thread. The threads test theirs against all that are
// kept, which pass through shared memory, and then the tile's survivors are kept one after another.
#include "targets/codegen/suppression.hpp"

#include "src/ops/selection/choices.hpp"
#include "targets/gpu/block.hpp"
#include "targets/gpu/sort/ordering.hpp"

namespace ingot::gpu {

using kernel::value;
using kernel::values;

expr generate_suppression(const chip& target, codegen::emitter& e) {
    // A small tile wastes less where the list is soon full.
    const int threads = core_of(e.source())->as<op::suppress_boxes>().most.range().high <= 512 ? 128 : 512;
    kernel::function& f = e.code();
    expr segments = codegen::box_segment::count(e.source());
    const block own{target, e, threads, segments};
    const codegen::box_segment boxes{e, own.number};
    const value thread = e.indices().evaluate(own.thread);
    const kernel::buffer survives = f.shared(int32_type, threads);
    const kernel::buffer staged = f.shared(float_type, std::int64_t{4} * threads);
    const auto stage = [&](const auto& box) {
        staged.store(thread * 4, kernel::concat({box.begin(), box.end()}), {16});
    };
    const auto staged_box = [&](const value& i) {
        const value ends = staged.load(i * 4, 4, {16});
        return std::array{extract(ends, 0), extract(ends, 1), extract(ends, 2), extract(ends, 3)};
    };
    const auto is_suppressed = [&](const value& end, const auto& box) {
        return f.loop(boxes.begin(), end, threads, {f.zero(bool_type)}, [&](const value& first, const values& before) {
            f.when(first + thread < end, [&] { stage(boxes.kept(first + thread)); });
            own.barrier();
            values after =
                f.loop(0, kernel::min(end - first, threads), 1, before, [&](const value& i, const values& now) {
                    return values{now[0] | boxes.suppresses(staged_box(i), box)};
                });
            own.barrier();
            return after;
        })[0];
    };

    const auto take_tile = [&](const values& now) {
        const value& first = now[0];
        const auto [box, exists] = boxes.candidate(first, own.thread);
        survives.store(thread, cast(exists & !is_suppressed(now[1], box), int32_type));
        stage(box);
        own.barrier();
        const auto keep = [&](const value& i, const value& slot) {
            f.when(thread == 0, [&] { boxes.write(slot, first + i); });
            f.when((thread > i) & boxes.suppresses(staged_box(i), box),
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
