// Each row of a scan or a sort belongs to one block. A sort keeps a heap of the elements chosen so far in its result,
// so choosing k of n takes n log k steps and no other memory.
#include "targets/cpu/ordering.hpp"

#include "passes/fusion/ordering_cores.hpp"
#include "targets/codegen/ordering.hpp"
#include "targets/cpu/sweep.hpp"
#include <utility>

namespace ingot::cpu {
namespace {

using codegen::sort_item;
using kernel::value;
using kernel::values;

/// Of a search, or of an element's way through a heap, in vector instructions.
constexpr std::int64_t search_cost = 60;

/// The slots of a row's result from `first` on. The root is the element that comes last.
struct heap {
    codegen::sorted_row row;
    value first;

    sort_item at(const value& node) const { return row.item(row.read(first + node)); }

    /// Puts `item` at the node `from` or below it, among the first `size` nodes.
    void sink(const sort_item& item, const value& from, const value& size) const {
        const values end = first.owner().loop_while(
            {from, size}, [](const values& now) { return now[0] * 2 + 1 < now[1]; },
            [&](const values& now) {
                const value left = now[0] * 2 + 1;
                const value right = kernel::min(left + 1, size - 1);
                const sort_item a = at(left);
                const sort_item b = at(right);
                const value goes_right = row.comes_before(a, b);
                const sort_item child{select(goes_right, b.key, a.key), select(goes_right, b.place, a.place)};
                const value sinks = row.comes_before(item, child);
                row.write(first + now[0], child.place);
                return values{select(sinks, select(goes_right, right, left), now[0]), select(sinks, size, 0)};
            });
        row.write(first + end[0], item.place);
    }

    /// Sorts the `kept` elements that come first among the `count` from `first` on.
    void choose(const value& count, const value& kept) const {
        kernel::function& f = first.owner();
        const value root = f.zero(first.type());
        f.loop(root, kept, 1, [&](const value& i) {
            const value node = kept - 1 - i;
            sink(row.item(first + node), node, kept);
        });
        f.loop(kept, count, 1, [&](const value& i) {
            const sort_item item = row.item(first + i);
            f.when(row.comes_before(item, at(root)), [&] { sink(item, root, kept); });
        });
        f.loop(1, kept, 1, [&](const value& i) {
            const value last = kept - i;
            const sort_item item = at(last);
            row.write(first + last, row.read(first));
            sink(item, root, last);
        });
    }
};

expr generate_sort(codegen::emitter& e, instruction_ref core) {
    const std::size_t axis = codegen::ordering_axis(core);
    const expr length = core->input(0)->dims()[axis];
    const bool in_runs = core->is<op::sort_runs>();
    const expr run = in_runs ? core->as<op::sort_runs>().run : length;
    std::vector<expr> dims = core->dims();
    dims[axis] = in_runs ? ceil_div(length, run) : min(dims[axis], 1);
    return share_out(e, scalar_sweep(dims, 1), run * search_cost + 1, [&](const codegen::position& at) {
        const expr first = in_runs ? at.index[axis] * run : 0;
        const value count = e.indices().evaluate(min(run, length - first));
        heap{{e, at}, e.indices().evaluate(first)}.choose(count,
                                                          in_runs ? count : e.indices().evaluate(core->dims()[axis]));
    });
}

} // namespace

expr generate_ordering(codegen::emitter& e) {
    instruction_ref core = e.source().domain().cores().front();
    if (sorts_in_place(core))
        return generate_sort(e, core);
    const bool scans = core->is<op::scan>();
    std::vector<expr> dims = core->dims();
    const expr steps = scans ? std::exchange(dims[codegen::ordering_axis(core)], 1) : search_cost;
    sweep walk = scalar_sweep(dims, 1);
    if (codegen::lanes_axis(core))
        walk.lanes = native_lanes(e.code().target());
    return share_out(e, walk, steps * arithmetic_cost(e.source().body()) + steps + 1, [&](const codegen::position& at) {
        (scans ? codegen::scan_row : codegen::store_searched)(e, at);
    });
}

} // namespace ingot::cpu
