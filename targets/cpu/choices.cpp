#include "targets/codegen/masks.hpp"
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

} // namespace ingot::cpu
