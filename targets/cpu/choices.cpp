#include "targets/codegen/masks.hpp"
#include "targets/codegen/suppression.hpp"
#include "targets/cpu/ordering.hpp"
#include "targets/cpu/sweep.hpp"

namespace ingot::cpu {

using kernel::value;
using kernel::values;

expr generate_true_positions(codegen::emitter& e) {
    kernel::function& f = e.code();
    instruction_ref core = e.source().domain().cores().front();
    const expr& count = core->dims()[0];
    const vector_line list{core->input(0)->dims()[0], native_lanes(f.target())};
    const expr lane = codegen::index_values::lane(list.lanes);
    const auto write = [&](const value& slot, const value& places) {
        const expr element = e.indices().bind(slot, count + 1) + lane;
        const codegen::position at{{element}, less(element, count)};
        e.define(core, at, splat(places, list.lanes));
        e.store(0, at);
    };
    // A step writes a whole vector, and the next one overwrites the lanes that had no position.
    const auto append = [&](const vector_step& step, const values& filled) {
        const value hits =
            splat(e.compute(core->input(0), {{step.element}, step.valid}) & e.indices().test(step.valid), list.lanes);
        f.when(codegen::any_lane(hits),
               [&] { write(filled[0], codegen::true_lanes(hits) + e.indices().evaluate(step.number * list.lanes)); });
        return values{kernel::min(filled[0] + codegen::count_lanes(hits), e.indices().size(count))};
    };
    const value found = loop_steps(e, list, list.all(), {f.zero(int64_type)}, append)[0];
    f.loop(found, e.indices().size(count), list.lanes,
           [&](const value& slot) { write(slot, e.indices().size(list.length)); });
    return 1;
}

/// A vector of candidates is tested against all boxes that are kept, and then its survivors are kept one after another.
expr generate_suppression(codegen::emitter& e) {
    kernel::function& f = e.code();
    const int lanes = native_lanes(f.target());
    const expr lane = codegen::index_values::lane(lanes);
    const expr segments = codegen::box_segment::count(e.source());
    constexpr std::int64_t box_cost = 256;
    const expr cost = e.source().domain().dims()[0] * box_cost / max(segments, 1);
    return share_out(e, scalar_sweep({segments}, 1), cost, [&](const codegen::position& at) {
        const codegen::box_segment boxes{e, at.index[0]};
        const auto take_vector = [&](const values& now) {
            const value& first = now[0];
            const auto [box, exists] = boxes.candidate(first, lane);
            const values next = f.loop_while(
                {exists & !boxes.is_suppressed(now[1], box), now[1]},
                [&](const values& left) { return codegen::any_lane(left[0]) & (left[1] < boxes.full()); },
                [&](const values& left) {
                    const value best = extract(codegen::true_lanes(left[0]), 0);
                    boxes.write(left[1], first + best);
                    const value is_dropped = (e.indices().evaluate(lane) == best) | boxes.suppresses(first + best, box);
                    return values{left[0] & !is_dropped, left[1] + 1};
                });
            return values{first + lanes, next[1]};
        };
        const values last = f.loop_while(
            {boxes.begin(), boxes.begin()},
            [&](const values& now) { return (now[0] < boxes.end()) & (now[1] < boxes.full()); }, take_vector);
        f.loop(last[1], boxes.end(), 1, [&](const value& slot) { boxes.write(slot, f.integer(int64_type, -1)); });
    });
}

} // namespace ingot::cpu
