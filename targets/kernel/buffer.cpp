#include "targets/kernel/state.hpp"

#include <bit>
#include <utility>

namespace ingot::kernel {
namespace {

void check_offsets(const value& offsets) {
    if (offsets.type() != int32_type && offsets.type() != int64_type)
        fail("an offset must be int32 or int64, not ", offsets.type());
}

void check_mask(const value& mask, int lanes) {
    if (mask.defined() && (mask.type() != bool_type || (mask.lanes() != 1 && mask.lanes() != lanes)))
        fail("an access of ", lanes, " lanes cannot have a mask of ", type_of(mask));
}

void check_stored(const buffer& to, const value& x) {
    if (x.type() != to.type())
        fail("a kernel cannot store ", type_of(x), " in a buffer of ", to.type());
}

int alignment_of(const access& how, element_type type) {
    if (how.alignment == 0)
        return static_cast<int>(size_of(type));
    if (how.alignment < 0 || !std::has_single_bit(static_cast<unsigned>(how.alignment)))
        fail("an alignment must be a power of two, not ", how.alignment);
    return how.alignment;
}

bool is_scalar(const value& mask) { return mask.defined() && mask.lanes() == 1; }

value mask_of_lanes(const value& mask, const value& offsets) {
    check_mask(mask, offsets.lanes());
    return mask.defined() ? splat(mask, offsets.lanes())
                          : value_of(true, offsets.owner(), {bool_type, offsets.lanes()});
}

/// A bool is a byte in memory.
element_type stored_type(element_type type) { return type == bool_type ? uint8_type : type; }

} // namespace

buffer buffer::at(const operand& offset) const {
    builder& ir = builder_of(*this);
    const value elements =
        value_of(offset, owner(), {std::in_range<std::int32_t>(offset.integer) ? int32_type : int64_type});
    check_offsets(elements);
    if (elements.lanes() != 1)
        fail("an offset must be a scalar, not ", type_of(elements), "; use gather or scatter");
    return ir.offset(*this, elements);
}

value buffer::load(const operand& offset, int lanes, const access& how) const {
    if (lanes < 1)
        fail("a load needs at least one lane");
    check_mask(how.mask, lanes);
    const buffer from = at(offset).as(stored_type(type_));
    const int alignment = alignment_of(how, type_);
    builder& ir = builder_of(from);
    if (!is_scalar(how.mask))
        return cast(ir.load(from, lanes, alignment, how.mask), type_);
    const values loaded = owner().branch(
        how.mask, [&] { return values{ir.load(from, lanes, alignment, {})}; },
        [&] { return values{owner().zero(from.type(), lanes)}; });
    return cast(loaded.front(), type_);
}

void buffer::store(const operand& offset, const value& x, const access& how) const {
    check_stored(*this, x);
    check_mask(how.mask, x.lanes());
    const buffer to = at(offset);
    const value stored = cast(x, stored_type(type_));
    const int alignment = alignment_of(how, type_);
    builder& ir = builder_of(to);
    if (is_scalar(how.mask))
        owner().when(how.mask, [&] { ir.store(to, stored, alignment, {}); });
    else
        ir.store(to, stored, alignment, how.mask);
}

value buffer::gather(const value& offsets, const value& mask) const {
    if (offsets.lanes() == 1)
        return load(offsets, 1, {.mask = mask});
    check_offsets(offsets);
    return cast(builder_of(*this).gather(as(stored_type(type_)), offsets, mask_of_lanes(mask, offsets)), type_);
}

void buffer::scatter(const value& offsets, const value& x, const value& mask) const {
    const value all = splat(x, offsets.lanes());
    if (offsets.lanes() == 1) {
        store(offsets, all, {.mask = mask});
        return;
    }
    check_stored(*this, x);
    check_offsets(offsets);
    builder_of(*this).scatter(*this, offsets, cast(all, stored_type(type_)), mask_of_lanes(mask, offsets));
}

void buffer::prefetch(const operand& offset) const {
    const buffer address = at(offset);
    function& f = owner();
    if (f.target().arch == architecture::nvptx && !f.target().simulated)
        f.assembly("prefetch.global.L2 [$0];", "l", {}, {address});
    if (f.target().arch != architecture::host)
        return;
    // For reading, into every level of the data cache.
    f.intrinsic("llvm.prefetch", {},
                {address, f.integer(int32_type, 0), f.integer(int32_type, 3), f.integer(int32_type, 1)});
}

} // namespace ingot::kernel
