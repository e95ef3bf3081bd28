#pragma once

#include "targets/gpu/block.hpp"

namespace ingot::gpu {

/// One instruction's access to shared memory: where each lane is, as a line and a place along it.
struct shared_access {
    std::vector<cell> lane;
    int bytes = widest_access;
    /// Of all banks together. The first lanes that move so many bytes go together.
    int bank_bytes = 128;

    /// A warp's access on this chip, cut down to the lanes of one phase.
    static shared_access on(const chip& target, std::span<const cell> lanes, int bytes, bool writes = false);
};

/// How a matrix lies in shared memory, with no padding. Its *lines* run along memory, and are cut into *panels*, a
/// power of two wide. Within a line of a panel, aligned pieces, mostly of 16 bytes, change places.
struct shared_layout {
    /// As TMA writes a box and wgmma reads an operand, panel by panel. Those have 32, 64 or 128 bytes.
    static shared_layout for_tma(element_type type, int lines, int length);
    /// In panels of 16 bytes with no swizzle, which wgmma can read from any line on.
    static shared_layout unswizzled_panels(element_type type, int lines, int length);
    /// Line by line, with the swizzle under which these accesses have the fewest bank conflicts.
    static shared_layout for_accesses(element_type type, int lines, int length,
                                      std::span<const shared_access> accesses);

    /// The same by a longer search, in which a line moves its pieces by any distance. Phases that are not made of
    /// neighbouring lanes need that, and so does a tile that is written across its lines. No access may be longer
    /// than the pieces.
    shared_layout refined(std::span<const shared_access> accesses, int piece_bytes = widest_access) const;

    element_type type = half_type;
    int lines = 0;
    int length = 0;
    int panel = 0;
    /// From the offset within a panel to the line and the place along it.
    layout swizzle;
    bool is_by_panels = false;
    /// In every other eight lines, each even one changes places with the next. Lines of half the banks that are eight
    /// apart would otherwise all lie in one half. Not with `is_by_panels`, nor for `piece_at`.
    bool swaps_lines = false;

    int elements() const { return lines * length; }
    int bytes() const { return bytes_of(type, elements()); }
    /// TMA's swizzle follows the address, so a matrix begins at a multiple of this many bytes.
    int alignment() const { return std::clamp(bytes_of(type, 8 * panel), 128, 1024); }

    /// How many times as long an access takes as one without conflicts.
    int bank_conflicts(const shared_access& access) const;
    int offset(const cell& at) const;
    kernel::value offset(codegen::index_values& indices, const expr& line, const expr& along) const;
    /// Where an element would be with no swizzle. That holds for the start of every eighth line of `for_tma`.
    expr plain_offset(const expr& line, const expr& along) const;
    /// The line and the place of the piece of `lanes` elements that begins at an offset, unless `is_by_panels`.
    coordinates piece_at(codegen::index_values& indices, const expr& offset, int lanes) const;
};

/// A matrix in shared memory, or a part of one. Its rows are its layout's lines, unless it is transposed.
class shared_tile {
public:
    shared_tile(const kernel::buffer& data, shared_layout layout)
        : data_(data), layout_(std::move(layout)), size_{layout_.lines, layout_.length} {}

    const kernel::buffer& data() const { return data_; }
    const shared_layout& layout() const { return layout_; }
    const cell& size() const { return size_; }
    bool is_transposed() const { return is_transposed_; }

    shared_tile transposed() const;
    shared_tile slice(const coordinates& first, const cell& size) const;

    /// As a line and a place along it.
    coordinates in_memory(const coordinates& at) const { return first_ + (is_transposed_ ? at.transposed() : at); }
    kernel::buffer at(const block& here, const coordinates& at) const;
    /// Neighbours in memory, from a multiple of `lanes` on.
    kernel::value load(const block& here, const coordinates& first, int lanes) const;
    void store(const block& here, const coordinates& first, const kernel::value& x) const;

private:
    kernel::buffer data_;
    shared_layout layout_;
    cell size_;
    coordinates first_;
    bool is_transposed_ = false;
};

} // namespace ingot::gpu
