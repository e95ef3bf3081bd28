#pragma once

#include "src/ops/ordering/ordering.hpp"
#include "targets/codegen/emitter.hpp"

/// What the scan, sort and scatter generators of all targets share. Positions along an axis are in the index type.
namespace ingot::codegen {

/// The axis of one of the ops of `src/ops/ordering/ordering.hpp`.
std::size_t ordering_axis(instruction_ref core);

/// `at` with another index along one axis.
position with_index(position at, std::size_t axis, const expr& index);

/// The integer of `ins` at `at`, as an index from 0 to `most`.
kernel::value clamped(emitter& e, instruction_ref ins, const position& at, const expr& most);

/// The first number from `low` up to `high` for which `holds` is false, given that it is true before that one.
kernel::value first_false(const kernel::value& low, const kernel::value& high,
                          const std::function<kernel::value(const kernel::value&)>& holds);

kernel::value scan_identity(kernel::function& f, instruction_ref scan);
kernel::value scan_combine(op::scan_kind kind, const kernel::value& earlier, const kernel::value& later);
/// The position in the row of `at` that a scan reaches as its element number `step`.
position scan_position(instruction_ref scan, const position& at, const expr& step);
/// Scans the whole row of `at` in a loop, and stores the kernel's results for it.
void scan_row(emitter& e, const position& at);

/// An element as it is sorted: by its key, and among equal keys by its position.
struct sort_item {
    kernel::value key;
    kernel::value place;
};

/// How items compare. A NaN is the largest key.
struct item_order {
    element_type key_type = int64_type;
    bool descending = false;

    kernel::value comes_before(const sort_item& a, const sort_item& b) const;
};

/// Where items lie while they are sorted.
struct sort_memory {
    std::function<sort_item(const kernel::value& slot)> read;
    std::function<void(const kernel::value& slot, const sort_item&)> write;
};
/// A slot has an item for each of `lanes`.
sort_memory in_buffers(const kernel::buffer& keys, const kernel::buffer& places, int lanes = 1);

/// One row of the input of a `topk_indices`, and of the kernel's result.
class sorted_row {
public:
    /// The index of `at` along the axis is ignored.
    sorted_row(emitter& e, position at);

    const expr& length() const { return core_->input(0)->dims()[axis_]; }
    element_type key_type() const;
    kernel::value key(const expr& place, const expr& valid = 1) const;
    sort_item item(const kernel::value& place) const;
    item_order order() const { return {key_type(), descending_}; }
    kernel::value comes_before(const sort_item& a, const sort_item& b) const { return order().comes_before(a, b); }

    // The result's buffer, for the cores that sort in it.
    kernel::value read(const kernel::value& slot) const;
    void write(const kernel::value& slot, const kernel::value& place) const;
    /// Its slots, which hold only the places. This row must outlive them.
    sort_memory in_result() const;

private:
    kernel::value offset_of(const kernel::value& slot) const;

    emitter* emitter_;
    instruction_ref core_;
    std::size_t axis_;
    position at_;
    bool descending_;
};

/// For a `search_sorted` or `reduce_segments`, whose elements each take a loop of their own: computes
/// the one `at`, and stores the kernel's results for it. It may have lanes only along `lanes_axis`.
void store_searched(emitter& e, const position& at);

/// The last dimension of the core, if neighbours along it can share the loop of `scan_row` or `store_searched`.
std::optional<std::size_t> lanes_axis(instruction_ref core);

} // namespace ingot::codegen
