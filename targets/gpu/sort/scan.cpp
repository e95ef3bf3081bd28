// A row is scanned a tile at a time: each thread takes a few neighbours, and the threads' totals meet by shuffles.
#include "targets/codegen/ordering.hpp"
#include "targets/gpu/sort/ordering.hpp"
#include "targets/gpu/sort/thread_scan.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

using codegen::position;
using codegen::scan_combine;
using kernel::value;
using kernel::values;

constexpr std::int64_t most_threads = 256;
constexpr int least_block = 128;

value from_other_lane(const block& here, const value& x, int mask) {
    if (size_of(x.type()) < 4)
        return cast(here.hardware().shuffle_xor(cast(x, int32_type), mask), x.type());
    const value words = bitcast(x, int32_type);
    values others;
    for (int i = 0; i < words.lanes(); ++i)
        others.push_back(here.hardware().shuffle_xor(extract(words, i), mask));
    return bitcast(kernel::concat(others), x.type());
}

} // namespace

scanned scan_threads(const block& here, int threads, op::scan_kind kind, const value& x, const value& identity) {
    const int warp_size = here.target->warp_size;
    const value thread = here.indices().word(here.thread);
    scanned own{identity, x};
    for (int mask = 1; mask < std::min(threads, warp_size); mask *= 2) {
        const value other = from_other_lane(here, own.all, mask);
        const value is_later = (thread & mask) != 0;
        own = {select(is_later, scan_combine(kind, other, own.before), own.before),
               scan_combine(kind, select(is_later, other, own.all), select(is_later, own.all, other))};
    }
    if (threads <= warp_size)
        return own;

    const int warps = threads / warp_size;
    const kernel::buffer totals = here.code().shared(x.type(), here.threads / warp_size);
    here.when(equal(here.lane(), 0), [&] { totals.store(here.indices().word(here.warp()), own.all); });
    here.barrier();
    scanned of_warps{identity, identity};
    for (int warp = 0; warp < warps; ++warp) {
        of_warps.before = select(here.indices().test(equal(here.warp() % warps, warp)), of_warps.all, of_warps.before);
        of_warps.all =
            scan_combine(kind, of_warps.all, totals.load(here.indices().word(here.warp() / warps * warps + warp)));
    }
    here.barrier();
    return {scan_combine(kind, of_warps.before, own.before), of_warps.all};
}

expr generate_row_scan(const chip& target, codegen::emitter& e) {
    instruction_ref core = core_of(e.source());
    const auto& how = core->as<op::scan>();
    const std::size_t axis = codegen::ordering_axis(core);
    const expr length = core->dims()[axis];
    const int items = length.range().high <= 4 * most_threads ? 4 : 8;
    const int lanes = how.reverse || axis + 1 != core->dims().size() ? 1 : lanes_dividing(length, 4);
    const auto wanted = std::clamp<std::int64_t>(ceil_div(length, items).range().high, 1, most_threads);
    const auto threads = static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(wanted)));
    const int rows_in_block = std::max(least_block / threads, 1);
    const expr rows = product(rows_of(core));
    const expr blocks = ceil_div(rows, rows_in_block);
    const block here{target, e, threads * rows_in_block, blocks};

    const expr number = here.number * rows_in_block + here.thread / threads;
    const position row{delinearize(here.clamp(number, rows), rows_of(core))};
    const value identity = codegen::scan_identity(e.code(), core);
    e.indices().loop(ceil_div(length, threads * items), {identity}, [&](const expr& tile, const values& carried) {
        std::vector<position> places;
        values totals{identity};
        for (int i = 0; i < items; i += lanes) {
            const expr step = (tile * threads + here.thread % threads) * items + i;
            position& at =
                places.emplace_back(codegen::scan_position(core, row, step + codegen::index_values::lane(lanes)));
            at.valid = both(less(number, rows), less(step, length));
            const value x = splat(select(e.indices().test(at.valid), e.compute(core->input(0), at), identity), lanes);
            for (int lane = 0; lane < lanes; ++lane)
                totals.push_back(i + lane == 0 ? extract(x, 0)
                                               : scan_combine(how.kind, totals.back(), extract(x, lane)));
        }
        const scanned others = scan_threads(here, threads, how.kind, totals.back(), identity);
        const value start = scan_combine(how.kind, carried[0], others.before);
        auto own = totals.begin() + (how.exclusive ? 0 : 1);
        for (const position& at : places) {
            e.define(core, at, scan_combine(how.kind, splat(start, lanes), kernel::concat({own, own + lanes})));
            e.store_positions(at);
            own += lanes;
        }
        return values{scan_combine(how.kind, carried[0], others.all)};
    });
    return blocks;
}

} // namespace ingot::gpu
