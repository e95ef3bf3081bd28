// A block scans a row a tile at a time, and sorts a run with a bitonic network. Searches, merges and the scans of many
// or short rows give each thread a position of its own.
#include "targets/gpu/sort/ordering.hpp"

#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/selection/choices.hpp"
#include "targets/codegen/ordering.hpp"
#include "targets/gpu/arch/card.hpp"
#include "targets/gpu/block.hpp"
#include "targets/gpu/passes/split_rows.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

using codegen::position;
using codegen::sort_item;
using codegen::sort_memory;
using kernel::value;
using kernel::values;

constexpr int scan_items = 8;
constexpr int scan_threads = 256;
constexpr int sort_threads = 512;
/// One thread scans a row of up to this length.
constexpr std::int64_t short_row = 32;

instruction_ref core_of(const codegen::fused_kernel& source) { return source.domain().cores().front(); }

/// The power of two, from a warp up to `most`, that gives each of `count` items a thread if it can.
int threads_for(const chip& target, const expr& count, int most) {
    const auto wanted = static_cast<unsigned>(std::clamp<std::int64_t>(count.range().high, target.warp_size, most));
    return static_cast<int>(std::bit_ceil(wanted));
}

expr for_each_position(const chip& target, codegen::emitter& e, const std::vector<expr>& dims,
                       void (*body)(codegen::emitter&, const position&)) {
    constexpr int threads = 128;
    const expr count = product(dims);
    const expr blocks = ceil_div(count, threads);
    const block own{target, e, threads, blocks};
    const expr number = own.number * threads + own.thread;
    own.when(less(number, count),
             [&] { body(e, {delinearize(e.indices().bind(e.indices().evaluate(number), count), dims)}); });
    return blocks;
}

/// The domain with `count` in place of the core's axis.
std::vector<expr> rows_of(instruction_ref core, const expr& count = 1) {
    std::vector<expr> dims = core->dims();
    dims[codegen::ordering_axis(core)] = count;
    return dims;
}

/// Combines `x` over the threads before this one, and over all. `memory` has two elements for each thread.
std::pair<value, value> scan_threads_of(const block& own, const kernel::buffer& memory, instruction_ref core, value x) {
    const value thread = own.indices().evaluate(own.thread);
    const value identity = codegen::scan_identity(own.code(), core);
    int half = 0;
    const auto exchange = [&](int distance) {
        half = own.threads - half;
        memory.store(thread + half, x);
        own.barrier();
        return select(thread >= distance, memory.load(kernel::max(thread - distance, 0) + half), identity);
    };
    for (int distance = 1; distance < own.threads; distance *= 2)
        x = codegen::scan_combine(core->as<op::scan>().kind, exchange(distance), x);
    const value before = exchange(1);
    const value all = memory.load(half + own.threads - 1);
    own.barrier();
    return {before, all};
}

expr generate_block_scan(const chip& target, codegen::emitter& e) {
    instruction_ref core = core_of(e.source());
    const auto& how = core->as<op::scan>();
    const expr length = core->dims()[codegen::ordering_axis(core)];
    const expr rows = product(rows_of(core));
    const block own{target, e, threads_for(target, ceil_div(length, scan_items), scan_threads), rows};
    const position row{delinearize(own.number, rows_of(core))};
    const value identity = codegen::scan_identity(e.code(), core);
    const kernel::buffer memory = e.code().shared(identity.type(), std::int64_t{2} * own.threads);
    const expr tiles = ceil_div(length, own.threads * scan_items);
    e.indices().loop(tiles, {identity}, [&](const expr& tile, const values& carried) {
        std::vector<position> places;
        values totals{identity};
        for (int i = 0; i < scan_items; ++i) {
            const expr step = (tile * own.threads + own.thread) * scan_items + i;
            position& at = places.emplace_back(codegen::scan_position(core, row, step));
            at.valid = less(step, length);
            const value x = select(e.indices().test(at.valid), e.compute(core->input(0), at), identity);
            totals.push_back(i == 0 ? x : codegen::scan_combine(how.kind, totals.back(), x));
        }
        const auto [before, all] = scan_threads_of(own, memory, core, totals.back());
        const value start = codegen::scan_combine(how.kind, carried[0], before);
        for (std::size_t i = 0; i < places.size(); ++i) {
            e.define(core, places[i], codegen::scan_combine(how.kind, start, totals[how.exclusive ? i : i + 1]));
            e.store_positions(places[i]);
        }
        return values{codegen::scan_combine(how.kind, carried[0], all)};
    });
    return rows;
}

/// Every comparison puts the earlier item first, so slots past `count` can be left out as if they were sorted last.
void sort_in_block(const block& own, const codegen::sorted_row& row, const sort_memory& memory, const value& count) {
    kernel::function& f = own.code();
    const value thread = own.indices().evaluate(own.thread);
    const auto compare_all = [&](const value& stride, const value& partner) {
        const auto slot_of = [&](const value& pair) { return pair * 2 - (pair & (stride - 1)); };
        f.loop_while(
            {thread}, [&](const values& pair) { return slot_of(pair[0]) < count; },
            [&](const values& pair) {
                const value low = slot_of(pair[0]);
                const value high = low ^ partner;
                f.when(high < count, [&] {
                    const sort_item a = memory.read(low);
                    const sort_item b = memory.read(high);
                    f.when(row.comes_before(b, a), [&] {
                        memory.write(low, b);
                        memory.write(high, a);
                    });
                });
                return values{pair[0] + own.threads};
            });
        own.barrier();
    };
    // The sorted stretches double in length: first each pair of them is mirrored, and then the stride halves.
    const value one = f.integer(count.type(), 1);
    f.loop_while(
        {one, one}, [&](const values& now) { return now[0] < count; },
        [&](const values& now) {
            const value& sorted = now[0];
            const value& stride = now[1];
            compare_all(stride, select(stride == sorted, stride * 2 - 1, stride));
            return values{select(stride == 1, sorted * 2, sorted), select(stride == 1, sorted * 2, stride >> 1)};
        });
}

/// A run that is too long for shared memory is sorted in the result's buffer.
expr generate_sort(const chip& target, codegen::emitter& e, bool in_shared) {
    instruction_ref core = core_of(e.source());
    const std::size_t axis = codegen::ordering_axis(core);
    const expr run = core->as<op::sort_runs>().run;
    const std::vector<expr> runs = rows_of(core, ceil_div(core->dims()[axis], run));
    const block own{target, e, threads_for(target, ceil_div(run, 2), sort_threads), product(runs)};
    const position at{delinearize(own.number, runs)};
    const codegen::sorted_row row{e, at};
    const value first = e.indices().evaluate(at.index[axis] * run);
    const value count = e.indices().evaluate(min(run, row.length() - at.index[axis] * run));
    const auto for_each_slot = [&](const std::function<void(const value&)>& body) {
        e.code().loop(e.indices().evaluate(own.thread), count, own.threads, body);
    };

    sort_memory memory = row.in_result(first);
    if (in_shared) {
        const std::int64_t slots = std::min(run.range().high, passes::split_rows::sorted_in_block);
        const kernel::buffer keys = e.code().shared(row.key_type(), slots);
        memory = codegen::in_buffers(keys, e.code().shared(first.type(), slots));
    }
    for_each_slot([&](const value& slot) { memory.write(slot, row.item(first + slot)); });
    own.barrier();
    sort_in_block(own, row, memory, count);
    if (in_shared)
        for_each_slot([&](const value& slot) { row.write(first + slot, memory.read(slot).place); });
    return product(runs);
}

/// The first plan where `guard` holds and the second elsewhere.
std::vector<codegen::kernel_plan> either_plan(const expr& guard,
                                              const std::function<expr(codegen::emitter&, bool)>& generate) {
    std::vector<codegen::kernel_plan> plans;
    if (!refuted(guard))
        plans.push_back({guard, [generate](codegen::emitter& e) { return generate(e, true); }});
    if (!proved(guard))
        plans.push_back({1, [generate](codegen::emitter& e) { return generate(e, false); }});
    return plans;
}

} // namespace

std::vector<codegen::kernel_plan> plan_ordering(const chip& target, const codegen::fused_kernel& source) {
    instruction_ref core = core_of(source);
    if (core->is<op::suppress_boxes>())
        return {{1, [&target](codegen::emitter& e) { return generate_suppression(target, e); }}};
    if (core->is<op::topk_indices>() || core->is<op::scatter_along>() || core->is<op::true_positions>())
        fail("no GPU kernel can be generated for ", core->describe(), "; run the pass split_rows first");
    if (core->is<op::sort_runs>())
        return either_plan(less_equal(core->as<op::sort_runs>().run, passes::split_rows::sorted_in_block),
                           [&target](codegen::emitter& e, bool fits) { return generate_sort(target, e, fits); });
    if (!core->is<op::scan>())
        return {{1, [&target](codegen::emitter& e) {
                     return for_each_position(target, e, e.source().domain().dims(), codegen::store_searched);
                 }}};

    expr by_thread = less_equal(core->dims()[codegen::ordering_axis(core)], short_row);
    if (codegen::lanes_axis(core))
        by_thread = either(by_thread, at_least_per_multiprocessor(target, product(rows_of(core)), target.warp_size));
    return either_plan(by_thread, [&target](codegen::emitter& e, bool alone) {
        return alone ? for_each_position(target, e, rows_of(core_of(e.source())), codegen::scan_row)
                     : generate_block_scan(target, e);
    });
}

} // namespace ingot::gpu
