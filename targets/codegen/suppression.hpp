#pragma once

#include "targets/codegen/emitter.hpp"

#include <array>

namespace ingot::codegen {

/// One segment of a `suppress_boxes` or a `suppress_by_key`, for the generators of all targets. Its list of kept boxes
/// grows in the result. Places count all boxes, and are in the index type.
class box_segment {
public:
    using box = std::array<kernel::value, 4>;

    box_segment(emitter& e, const expr& number);

    /// How many segments the kernel has.
    static expr count(const fused_kernel& source);

    const kernel::value& begin() const { return begin_; }
    const kernel::value& end() const { return end_; }
    /// Where the list of kept boxes is full.
    const kernel::value& full() const { return full_; }

    /// The box that is `ahead` of a place, which may differ between lanes, and whether the segment has it.
    std::pair<box, kernel::value> candidate(const kernel::value& place, const expr& ahead) const;
    /// The box at a place, which may differ between lanes.
    box at(const kernel::value& place) const;
    /// Whether the box at a place suppresses `other`.
    kernel::value suppresses(const kernel::value& place, const box& other) const;
    /// The same for any box.
    kernel::value suppresses(const box& own, const box& other) const;
    /// The one at a slot of the list.
    box kept(const kernel::value& slot) const;
    /// Whether one of the kept boxes, whose list ends at `next`, suppresses `other`.
    kernel::value is_suppressed(const kernel::value& next, const box& other) const;
    /// Writes a place, or -1, to the list.
    void write(const kernel::value& slot, const kernel::value& place) const;

private:
    box box_at(const expr& place, const expr& valid) const;
    kernel::value offset_of(const kernel::value& slot) const;

    emitter* e_;
    instruction_ref core_;
    expr boxes_;
    kernel::value limit_;
    kernel::value begin_;
    kernel::value end_;
    kernel::value full_;
};

} // namespace ingot::codegen
