// No branch depends on a comparison of two items. Equal keys differ in their places, so no two items are equal.
#include "targets/cpu/quicksort.hpp"

#include "targets/codegen/masks.hpp"

#include <ingot/index_map.hpp>

namespace ingot::cpu {
namespace {

using codegen::count_lanes;
using codegen::sort_item;
using codegen::sort_memory;
using kernel::value;
using kernel::values;

/// A range of up to this many items is sorted as one vector.
constexpr int leaf = 16;
constexpr int partition_lanes = 8;
/// The longer side of a partition waits while the shorter is sorted, so few ranges wait at a time.
constexpr std::int64_t most_waiting = 64;

value first_lanes(int lanes, const value& count) {
    return count.owner().integers(int32_type, identity_permutation(lanes)) < cast(count, int32_type);
}

/// A hash picks it, so that no usual order of the input is a bad one.
value pivot_slot(const value& begin, const value& end) {
    constexpr std::int64_t odd_multiplier = 0x5851f42d4c957f2d;
    constexpr int bits = 16;
    const value hash = ((begin * odd_multiplier + end) * odd_multiplier >> 40) & ((1 << bits) - 1);
    return begin + (hash * (end - begin) >> bits);
}

struct quicksort_steps {
    /// Puts a pivot of the range from `begin` up to `end` in its final slot, and gives that.
    std::function<value(const value& begin, const value& end)> partition;
    std::int64_t longest_leaf = 1;
    std::function<void(const value& begin, const value& count)> sort_leaf;
};

void partition_until_sorted(const quicksort_steps& steps, const value& count, const value& first, const value& last) {
    kernel::function& f = count.owner();
    const kernel::buffer waiting = f.local(int64_type, 2 * most_waiting);
    const auto step = [&](const values& now) {
        const value& begin = now[0];
        const value& end = now[1];
        const value& depth = now[2];
        const value matters = (begin < last) & (end > first);
        const auto split = [&] {
            const value middle = steps.partition(begin, end);
            const value left_waits = middle - begin > end - middle;
            waiting.store(depth * 2, select(left_waits, begin, middle + 1));
            waiting.store(depth * 2 + 1, select(left_waits, middle, end));
            return values{select(left_waits, middle + 1, begin), select(left_waits, end, middle), depth + 1};
        };
        const auto finish = [&] {
            f.when(matters, [&] { steps.sort_leaf(begin, end - begin); });
            const value top = kernel::max(depth - 1, 0) * 2;
            return values{waiting.load(top), waiting.load(top + 1), depth - 1};
        };
        return f.branch(matters & (end - begin > steps.longest_leaf), split, finish);
    };
    const value zero = f.zero(int64_type);
    f.loop_while({zero, count, zero}, [](const values& now) { return now[2] >= 0; }, step);
}

} // namespace

stack_sorter::stack_sorter(kernel::function& f, const codegen::item_order& order, std::int64_t slots)
    : order_(order), keys_(f.local(order.key_type, slots + leaf)), places_(f.local(int64_type, slots + leaf)),
      spare_keys_(f.local(order.key_type, slots + leaf)), spare_places_(f.local(int64_type, slots + leaf)) {}

/// An item's slot is the number of items that come before it.
void stack_sorter::sort_leaf(const value& begin, const value& count) const {
    const sort_item all{keys_.load(begin, leaf), places_.load(begin, leaf)};
    spare_keys_.store(0, all.key);
    spare_places_.store(0, all.place);
    const value exists = first_lanes(leaf, count);
    begin.owner().loop(0, count, 1, [&](const value& i) {
        const sort_item item = codegen::in_buffers(spare_keys_, spare_places_).read(i);
        codegen::in_buffers(keys_, places_).write(begin + count_lanes(exists & order_.comes_before(all, item)), item);
    });
}

value stack_sorter::partition(const value& begin, const value& end) const {
    kernel::function& f = begin.owner();
    const sort_memory slots = codegen::in_buffers(keys_, places_);
    const sort_item pivot = slots.read(pivot_slot(begin, end));
    const auto separate = [&](const value& i, const values& sides) {
        const value exists = first_lanes(partition_lanes, end - i);
        const sort_item some{keys_.load(i, partition_lanes), places_.load(i, partition_lanes)};
        const value goes_left = exists & order_.comes_before(some, pivot);
        const value goes_right = exists & !goes_left & (some.place != pivot.place);
        keys_.store(sides[0], codegen::compress(some.key, goes_left), {.mask = exists});
        places_.store(sides[0], codegen::compress(some.place, goes_left), {.mask = exists});
        spare_keys_.store(sides[1], codegen::compress(some.key, goes_right));
        spare_places_.store(sides[1], codegen::compress(some.place, goes_right));
        return values{sides[0] + count_lanes(goes_left), sides[1] + count_lanes(goes_right)};
    };
    const values sides = f.loop(begin, end, partition_lanes, {begin, f.zero(int64_type)}, separate);
    slots.write(sides[0], pivot);
    f.loop(0, sides[1], partition_lanes, [&](const value& i) {
        const kernel::access inside{.mask = first_lanes(partition_lanes, sides[1] - i)};
        keys_.store(sides[0] + 1 + i, spare_keys_.load(i, partition_lanes), inside);
        places_.store(sides[0] + 1 + i, spare_places_.load(i, partition_lanes), inside);
    });
    return sides[0];
}

void stack_sorter::order(const value& count, const value& first, const value& last) const {
    partition_until_sorted(
        {std::bind_front(&stack_sorter::partition, this), leaf, std::bind_front(&stack_sorter::sort_leaf, this)}, count,
        first, last);
}

void quicksort(const codegen::sorted_row& row, const sort_memory& slots, const value& count) {
    kernel::function& f = count.owner();
    // Lomuto's partition.
    const auto partition = [&](const value& begin, const value& end) {
        const value chosen = pivot_slot(begin, end);
        const sort_item pivot = slots.read(chosen);
        slots.write(chosen, slots.read(end - 1));
        const value middle = f.loop(begin, end - 1, 1, {begin}, [&](const value& i, const values& boundary) {
            const sort_item item = slots.read(i);
            slots.write(i, slots.read(boundary[0]));
            slots.write(boundary[0], item);
            return values{boundary[0] + cast(row.comes_before(item, pivot), int64_type)};
        })[0];
        slots.write(end - 1, slots.read(middle));
        slots.write(middle, pivot);
        return middle;
    };
    const auto sort_on_stack = [&](const value& begin, const value& some) {
        const stack_sorter sorter{f, row.order(), stack_sorter::most_slots};
        const sort_memory copy = codegen::in_buffers(sorter.keys(), sorter.places());
        f.loop(0, some, 1, [&](const value& i) { copy.write(i, slots.read(begin + i)); });
        sorter.order(some, f.zero(int64_type), some);
        f.loop(0, some, 1, [&](const value& i) { slots.write(begin + i, copy.read(i)); });
    };
    partition_until_sorted({partition, stack_sorter::most_slots, sort_on_stack}, count, f.zero(int64_type), count);
}

} // namespace ingot::cpu
