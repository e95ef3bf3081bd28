#pragma once

#include "targets/codegen/ordering.hpp"

namespace ingot::cpu {

/// Items of one row on the stack. A vector may be stored at any slot.
class stack_sorter {
public:
    /// The most slots that a kernel should ask for.
    static constexpr std::int64_t most_slots = 32768;

    stack_sorter(kernel::function& f, const codegen::item_order& order, std::int64_t slots);

    const kernel::buffer& keys() const { return keys_; }
    const kernel::buffer& places() const { return places_; }

    /// Orders the first `count` slots so far that those from `first` up to `last` have their final items, and no item
    /// lies on the wrong side of them. It partitions only what overlaps those, so choosing a few takes linear time.
    void order(const kernel::value& count, const kernel::value& first, const kernel::value& last) const;

private:
    kernel::value partition(const kernel::value& begin, const kernel::value& end) const;
    void sort_leaf(const kernel::value& begin, const kernel::value& count) const;

    codegen::item_order order_;
    kernel::buffer keys_;
    kernel::buffer places_;
    /// Has the items that go to the right while a range is partitioned.
    kernel::buffer spare_keys_;
    kernel::buffer spare_places_;
};

/// Sorts any number of slots. They are partitioned where they lie until a range fits on the stack.
void quicksort(const codegen::sorted_row& row, const codegen::sort_memory& slots, const kernel::value& count);

} // namespace ingot::cpu
