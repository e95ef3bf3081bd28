// One pass of a radix sort. A block takes a tile, each of its warps a stretch of that, and each of its threads the
// counts of one digit. Lanes find those that have their own digit by ballots, so the order among equals is kept.
#include "src/ops/ordering/digits.hpp"
#include "targets/codegen/ordering.hpp"
#include "targets/gpu/sort/ordering.hpp"
#include "targets/gpu/sort/thread_scan.hpp"

namespace ingot::gpu {
namespace {

using codegen::position;
using kernel::value;
using kernel::values;
using op::digit_values;

value count_bits(const value& x) {
    const std::string name = to_text("llvm.ctpop.i", 8 * size_of(x.type()));
    return cast(x.owner().intrinsic(name, {{x.type()}}, {x}).front(), int32_type);
}

/// Loads a tile, and ranks its items. Slots past the row's end have the last digit, and so stay behind all others.
struct ranked_tile {
    ranked_tile(const chip& target, codegen::emitter& e, const op::digit_pass& pass)
        : core(core_of(e.source())), shift(pass.shift), size(static_cast<int>(pass.tile)),
          length(core->input(0)->dims()[1]), tiles(ceil_div(length, size)), blocks(core->dims()[0] * tiles),
          here(target, e, digit_values, blocks), row(e.indices().bind(here.number / tiles, core->dims()[0])),
          tile(e.indices().bind(here.number % tiles, tiles)), warps(digit_values / target.warp_size),
          counters(e.code().shared(int32_type, std::int64_t{warps} * digit_values)) {
        for (int i = 0; i < size / digit_values; ++i) {
            const expr place = tile * size + here.warp() * (size / warps) + i * target.warp_size + here.lane();
            const value item = e.compute(core->input(0), {{row, here.clamp(place, length)}});
            items.push_back(select(e.indices().test(less(place, length)), item, e.code().integer(item.type(), -1)));
        }
        for (int warp = 0; warp < warps; ++warp)
            counters.store(counter_of(warp), e.code().zero(int32_type));
        here.barrier();
        std::ranges::transform(items, std::back_inserter(ranks), [&](const value& item) { return rank(item); });
        here.barrier();
    }

    value digit_of(const value& item) const { return cast(item >> shift, int32_type) & (digit_values - 1); }
    /// This thread's digit in a warp's counters, and an item's in those of this warp.
    value counter_of(int warp) const { return here.indices().word(warp * digit_values + here.thread); }
    value counter_of(const value& item) const {
        return here.indices().word(here.warp() * digit_values) + digit_of(item);
    }

    /// How many earlier items of the warp have this digit.
    value rank(const value& item) const {
        const value digit = digit_of(item);
        value equals;
        for (int bit = 0; bit < op::digit_bits; ++bit) {
            const value is_set = (digit & (1 << bit)) != 0;
            const value votes = here.hardware().ballot(is_set);
            const value same = votes ^ select(is_set, 0, here.code().integer(votes.type(), -1));
            equals = equals.defined() ? equals & same : same;
        }
        const value own_bit = here.code().integer(equals.type(), 1)
                              << cast(here.indices().word(here.lane()), equals.type());
        const value before = count_bits(equals & (own_bit - 1));
        const value so_far = counters.load(counter_of(item));
        here.sync_warp();
        here.code().when(before == 0, [&] { counters.store(counter_of(item), so_far + count_bits(equals)); });
        here.sync_warp();
        return so_far + before;
    }

    /// For this thread's digit: how many items come before each warp's, and last how many the tile has.
    values sums_over_warps() const {
        values sums{here.code().zero(int32_type)};
        for (int warp = 0; warp < warps; ++warp)
            sums.push_back(sums.back() + counters.load(counter_of(warp)));
        return sums;
    }

    instruction_ref core;
    std::int64_t shift;
    int size;
    expr length;
    expr tiles;
    expr blocks;
    block here;
    expr row;
    expr tile;
    int warps;
    kernel::buffer counters;
    values items;
    values ranks;
};

/// Of this thread's digit in the row: the items in the earlier tiles, and in all.
scanned count_in_row(const ranked_tile& own) {
    codegen::emitter& e = *own.here.body;
    const auto count = [&](const expr& tile) {
        return cast(e.compute(own.core->input(1), {{own.row, tile, own.here.thread}}), e.indices().type());
    };
    if (own.core->as<op::sort_by_digit>().summed)
        return {select(e.indices().test(less(0, own.tile)), count(max(own.tile - 1, 0)), 0), count(own.tiles - 1)};
    if (!own.tiles.is_constant())
        fail("the counts of ", own.core->describe(), " must be summed, since the length is symbolic");
    scanned sums{e.indices().evaluate(0), e.indices().evaluate(0)};
    for (std::int64_t tile = 0; tile < own.tiles.constant(); ++tile)
        sums = {select(e.indices().test(equal(own.tile, tile)), sums.all, sums.before), sums.all + count(tile)};
    return sums;
}

} // namespace

expr generate_digit_count(const chip& target, codegen::emitter& e) {
    const ranked_tile own{target, e, core_of(e.source())->as<op::count_digits>()};
    const expr spare = equal(own.here.thread, digit_values - 1) * max((own.tile + 1) * own.size - own.length, 0);
    const position at{{own.row, own.tile, own.here.thread}};
    e.define(own.core, at, cast(own.sums_over_warps().back() - e.indices().word(spare), own.core->type()));
    e.store_positions(at);
    return own.blocks;
}

/// The tile is sorted in shared memory first, so that neighbouring threads write neighbours.
expr generate_digit_sort(const chip& target, codegen::emitter& e) {
    const ranked_tile own{target, e, core_of(e.source())->as<op::sort_by_digit>()};
    const block& here = own.here;
    const auto of_lower_digits = [&](const value& x) {
        return scan_threads(here, digit_values, op::scan_kind::sum, x, e.code().zero(x.type())).before;
    };
    const scanned in_row = count_in_row(own);
    const values in_tile = own.sums_over_warps();
    const value first_slot = of_lower_digits(in_tile.back());
    const kernel::buffer distances = e.code().shared(e.indices().type(), digit_values);
    distances.store(e.indices().word(here.thread),
                    of_lower_digits(in_row.all) + in_row.before - cast(first_slot, e.indices().type()));
    for (int warp = 0; warp < own.warps; ++warp)
        own.counters.store(own.counter_of(warp), first_slot + in_tile[warp]);
    here.barrier();

    const kernel::buffer sorted = e.code().shared(own.core->type(), own.size);
    for (std::size_t i = 0; i < own.items.size(); ++i)
        sorted.store(own.counters.load(own.counter_of(own.items[i])) + own.ranks[i], own.items[i]);
    here.barrier();
    e.indices().loop(own.size / digit_values, [&](const expr& turn) {
        const expr slot = turn * digit_values + here.thread;
        const value item = sorted.load(e.indices().word(slot));
        const value place = distances.load(own.digit_of(item)) + e.indices().evaluate(slot);
        // Whatever the counts say, nothing is written outside the row.
        const value safe = kernel::min(kernel::max(place, 0), e.indices().evaluate(own.length - 1));
        const position at{{own.row, e.indices().bind(safe, own.length)}, less(own.tile * own.size + slot, own.length)};
        e.define(own.core, at, item);
        e.store_positions(at);
    });
    return own.blocks;
}

} // namespace ingot::gpu
