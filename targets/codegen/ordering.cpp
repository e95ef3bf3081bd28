#include "targets/codegen/ordering.hpp"

#include "passes/analysis/attribute_of.hpp"
#include "targets/codegen/arithmetic.hpp"
#include <ingot/kernel_math.hpp>

#include <ingot/generate.hpp>

#include <algorithm>
#include <limits>

namespace ingot::codegen {
namespace {

using kernel::value;
using kernel::values;

instruction_ref core_of(const emitter& e) { return e.source().domain().cores().front(); }

int lanes_at(emitter& e, const position& at) { return e.indices().pattern_of(at.index.back()).lanes; }

value log_add_exp(const value& a, const value& b) {
    const value most = kernel::max(a, b);
    const value rest = kernel::exp(kernel::min(a, b) - most);
    // The second term makes up for what the sum with 1 rounds away.
    const value sum = rest + 1;
    const value total = most + (kernel::log(sum) + (rest - (sum - 1)) / sum);
    return select(kernel::abs(most) < std::numeric_limits<double>::infinity(), total, most);
}

/// Keys are rounded to their type, since it is the rounded ones that may be equal.
value key_at(emitter& e, instruction_ref ins, const position& at) {
    const value key = widen(e.compute_stored(ins, at));
    return key.type() == bool_type ? cast(key, uint8_type) : key;
}

value is_less(const value& a, const value& b) {
    // NOLINTNEXTLINE(misc-redundant-expression): these test for NaN.
    return is_float(a.type()) ? (a < b) | ((b != b) & (a == a)) : a < b;
}

value searched(emitter& e, instruction_ref core, std::size_t axis, const position& at) {
    index_values& indices = e.indices();
    const expr length = core->input(0)->dims()[axis];
    const value wanted = key_at(e, core->input(1), at);
    return first_false(indices.evaluate(0), indices.evaluate(length), [&](const value& i) {
        return is_less(key_at(e, core->input(0), with_index(at, axis, indices.bind(i, length))), wanted);
    });
}

/// A GPU's thread would wait for each load of a loop in turn, so it starts this many together.
int loads_together(const emitter& e) { return e.code().target().arch == kernel::architecture::host ? 1 : 8; }

value reduced_segment(emitter& e, instruction_ref core, std::size_t axis, const position& at) {
    instruction_ref starts = core->input(2);
    const expr count = core->input(1)->dims()[axis];
    position place{at.index};
    for (std::size_t d = 0; d < place.index.size(); ++d)
        place.index[d] = starts->dims()[d] == 1 ? 0 : place.index[d];
    const value begin = clamped(e, starts, place, count);
    const value end = clamped(e, starts, with_index(place, axis, at.index[axis] + 1), count);
    const value first = splat(e.compute(core->input(0), at), lanes_at(e, at));
    const int together = loads_together(e);
    return e.code().loop(begin, end, together, {first}, [&](const value& i, const values& before) {
        values updates;
        e.with_late_faults([&] {
            for (int j = 0; j < together; ++j) {
                const expr own = e.indices().bind(j == 0 ? i : kernel::min(i + j, end - 1), count);
                updates.push_back(e.compute(core->input(1), with_index(at, axis, own)));
            }
        });
        value total = before[0];
        for (int j = 0; j < together; ++j) {
            const value next = scan_combine(core->as<op::reduce_segments>().kind(), total, updates[j]);
            total = j == 0 ? next : select(i + j < end, next, total);
        }
        return values{total};
    })[0];
}

} // namespace

std::size_t ordering_axis(instruction_ref core) {
    return normalize_axis(attribute_of<std::int64_t>(core, "axis"), core->dims().size());
}

position with_index(position at, std::size_t axis, const expr& index) {
    at.index.at(axis) = index;
    return at;
}

value clamped(emitter& e, instruction_ref ins, const position& at, const expr& most) {
    return cast(kernel::min(kernel::max(cast(e.compute(ins, at), int64_type), 0), e.indices().size(most)),
                e.indices().type());
}

value first_false(const value& low, const value& high, const std::function<value(const value&)>& holds) {
    return low.owner().loop_while(
        {low, high}, [](const values& range) { return range[0] < range[1]; },
        [&](const values& range) {
            const value middle = range[0] + ((range[1] - range[0]) >> 1);
            const value is_early = holds(middle);
            return values{select(is_early, middle + 1, range[0]), select(is_early, range[1], middle)};
        })[0];
}

value scan_identity(kernel::function& f, instruction_ref scan) {
    return scalar_constant(f, fill_argument(shape{compute_type(scan->type())}, scan->as<op::scan>().identity()));
}

value scan_combine(op::scan_kind kind, const value& earlier, const value& later) {
    switch (kind) {
    case op::scan_kind::sum:
        return earlier + later;
    case op::scan_kind::prod:
        return earlier * later;
    case op::scan_kind::max:
        return kernel::max(earlier, later);
    case op::scan_kind::min:
        return kernel::min(earlier, later);
    case op::scan_kind::log_sum_exp:
        return log_add_exp(earlier, later);
    }
    __builtin_unreachable();
}

position scan_position(instruction_ref scan, const position& at, const expr& step) {
    const std::size_t axis = ordering_axis(scan);
    return with_index(at, axis, scan->as<op::scan>().reverse ? scan->dims()[axis] - 1 - step : step);
}

void scan_row(emitter& e, const position& at) {
    instruction_ref core = core_of(e);
    const auto& how = core->as<op::scan>();
    const value first = splat(scan_identity(e.code(), core), lanes_at(e, at));
    const expr length = core->dims()[ordering_axis(core)];
    const int together = loads_together(e);
    e.indices().loop(ceil_div(length, together), {first}, [&](const expr& turn, const values& before) {
        std::vector<position> places;
        values totals = before;
        for (int i = 0; i < together; ++i) {
            position& here = places.emplace_back(scan_position(core, at, turn * together + i));
            here.valid = both(here.valid, less(turn * together + i, length));
            totals.push_back(scan_combine(how.kind, totals.back(), e.compute(core->input(0), here)));
        }
        for (std::size_t i = 0; i < places.size(); ++i) {
            e.define(core, places[i], totals[how.exclusive ? i : i + 1]);
            e.store_positions(places[i]);
        }
        return values{totals.back()};
    });
}

sorted_row::sorted_row(emitter& e, position at)
    : emitter_(&e), core_(core_of(e)), axis_(ordering_axis(core_)), at_(std::move(at)),
      descending_(core_->as<op::topk_indices>().largest) {}

element_type sorted_row::key_type() const {
    const element_type type = core_->input(0)->type();
    return type == bool_type ? uint8_type : compute_type(type);
}

value sorted_row::key(const expr& place, const expr& valid) const {
    return key_at(*emitter_, core_->input(0), {with_index(at_, axis_, place).index, both(at_.valid, valid)});
}

sort_item sorted_row::item(const value& place) const { return {key(emitter_->indices().bind(place, length())), place}; }

value item_order::comes_before(const sort_item& a, const sort_item& b) const {
    const value& low = descending ? b.key : a.key;
    const value& high = descending ? a.key : b.key;
    return is_less(low, high) | ((a.place < b.place) & !is_less(high, low));
}

value sorted_row::offset_of(const value& slot) const {
    index_values& indices = emitter_->indices();
    const position at = with_index(at_, axis_, indices.bind(slot, core_->dims()[axis_]));
    return indices.evaluate(emitter_->source().output_offset(0, at.index));
}

value sorted_row::read(const value& slot) const {
    return cast(emitter_->output_buffer(0).load(offset_of(slot)), emitter_->indices().type());
}

void sorted_row::write(const value& slot, const value& place) const {
    emitter_->output_buffer(0).store(offset_of(slot), cast(place, int64_type));
}

sort_memory sorted_row::in_result() const {
    return {[this](const value& slot) { return item(read(slot)); },
            [this](const value& slot, const sort_item& each) { write(slot, each.place); }};
}

sort_memory in_buffers(const kernel::buffer& keys, const kernel::buffer& places, int lanes) {
    return {
        [=](const value& slot) { return sort_item{keys.load(slot * lanes, lanes), places.load(slot * lanes, lanes)}; },
        [=](const value& slot, const sort_item& item) {
            keys.store(slot * lanes, item.key);
            places.store(slot * lanes, item.place);
        }};
}

void store_searched(emitter& e, const position& at) {
    instruction_ref core = core_of(e);
    const std::size_t axis = ordering_axis(core);
    if (core->is<op::reduce_segments>())
        e.define(core, at, reduced_segment(e, core, axis, at));
    else
        e.define(core, at, cast(searched(e, core, axis, at), int64_type));
    e.store_positions(at);
}

std::optional<std::size_t> lanes_axis(instruction_ref core) {
    const std::size_t last = core->dims().size() - 1;
    const bool shares = core->is<op::scan>() || (core->is<op::reduce_segments>() && core->input(2)->dims()[last] == 1);
    return shares && last != ordering_axis(core) && core->dims()[last] != 1 ? std::optional{last} : std::nullopt;
}

} // namespace ingot::codegen
