#include "targets/codegen/suppression.hpp"

#include "passes/analysis/attribute_of.hpp"
#include "targets/codegen/ordering.hpp"

namespace ingot::codegen {

using kernel::value;
using kernel::values;

box_segment::box_segment(emitter& e, const expr& number)
    : e_(&e), core_(e.source().domain().cores().front()), boxes_(core_->dims()[0]),
      limit_(e.compute(core_->input(2), {})) {
    index_values& indices = e.indices();
    const expr is_first = equal(number, 0);
    const expr has_next = less(number + 1, count(e.source()));
    begin_ = select(indices.test(is_first), 0, clamped(e, core_->input(1), {{number}}, boxes_));
    const value next = clamped(e, core_->input(1), {{number + 1}, has_next}, boxes_);
    end_ = select(indices.test(has_next), kernel::max(next, begin_), indices.evaluate(boxes_));
    const expr most = max(min(attribute_of<expr>(core_, "most"), boxes_), 0);
    full_ = begin_ + kernel::min(end_ - begin_, indices.evaluate(most));
}

expr box_segment::count(const fused_kernel& source) { return source.domain().cores().front()->input(1)->dims()[0]; }

box_segment::box box_segment::box_at(const expr& place, const expr& valid) const {
    box ends;
    for (std::size_t k = 0; k < ends.size(); ++k)
        ends[k] = e_->compute(core_->input(0), {{k, place}, valid});
    return ends;
}

std::pair<box_segment::box, value> box_segment::candidate(const value& place, const expr& ahead) const {
    index_values& indices = e_->indices();
    const expr exists = less(ahead, indices.bind(end_ - place, boxes_ + 1));
    return {box_at(indices.bind(place, boxes_) + ahead, exists), indices.test(exists)};
}

box_segment::box box_segment::at(const value& place) const { return box_at(e_->indices().bind(place, boxes_), 1); }

value box_segment::suppresses(const value& place, const box& other) const { return suppresses(at(place), other); }

value box_segment::suppresses(const box& own, const box& other) const {
    const auto shared_along = [&](std::size_t k) {
        return kernel::max(kernel::min(own[k + 2], other[k + 2]) - kernel::max(own[k], other[k]), 0);
    };
    const auto area_of = [](const box& x) { return (x[2] - x[0]) * (x[3] - x[1]); };
    const value shared = shared_along(0) * shared_along(1);
    const value joined = area_of(other) + area_of(own) - shared;
    const auto exceeds = [&] { return values{select(shared > 0, shared / joined, 0) > limit_}; };
    if (shared.lanes() > 1)
        return exceeds()[0];
    // Most pairs are so far below the limit that they need no division.
    const value is_far = (limit_ > 0) & (shared < limit_ * 0.5 * joined);
    return e_->code().branch(is_far, [&] { return values{e_->code().zero(bool_type)}; }, exceeds)[0];
}

box_segment::box box_segment::kept(const value& slot) const {
    // With starts that do not ascend, another segment may have written -1 here.
    return at(kernel::max(cast(e_->output_buffer(0).load(offset_of(slot)), slot.type()), 0));
}

value box_segment::is_suppressed(const value& next, const box& other) const {
    const value none = e_->code().zero(bool_type, other[0].lanes());
    return e_->code().loop(begin_, next, 1, {none}, [&](const value& slot, const values& so_far) {
        return values{so_far[0] | suppresses(kept(slot), other)};
    })[0];
}

value box_segment::offset_of(const value& slot) const {
    return e_->indices().evaluate(e_->source().output_offset(0, {e_->indices().bind(slot, boxes_)}));
}

void box_segment::write(const value& slot, const value& place) const {
    e_->output_buffer(0).store(offset_of(slot), cast(place, int64_type));
}

} // namespace ingot::codegen
