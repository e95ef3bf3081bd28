// Non-maximum suppression often has its fill long before it has seen all boxes. So a segment is sorted lazily, in
// batches: a pass over its keys selects the next few on the stack, and each batch is longer than the one before.
#include "targets/codegen/suppression.hpp"

#include "src/ops/selection/choices.hpp"
#include "targets/codegen/masks.hpp"
#include "targets/cpu/ordering.hpp"
#include "targets/cpu/quicksort.hpp"
#include "targets/cpu/sweep.hpp"

#include <limits>

namespace ingot::cpu {
namespace {

using codegen::sort_item;
using kernel::value;
using kernel::values;

constexpr std::int64_t shortest_batch = 16;
constexpr std::int64_t longest_batch = stack_sorter::most_slots / 2;
constexpr std::int64_t batch_growth = 4;
constexpr std::int64_t box_cost = 256;

class lazy_suppression {
public:
    lazy_suppression(codegen::emitter& e, const expr& segment)
        : e_(&e), core_(e.source().domain().cores().front()), boxes_(e, segment),
          lanes_(native_lanes(e.code().target())), sorter_(e.code(), order_, 2 * longest_batch + lanes_),
          slots_(codegen::in_buffers(sorter_.keys(), sorter_.places())) {}

    void run() const {
        kernel::function& f = e_->code();
        const auto take_batch = [&](const values& now) {
            const value& left = now[0];
            const value count = kernel::min(kernel::min(now[2], longest_batch), left);
            select_batch({now[3], now[4]}, count);
            const sort_item last = slots_.read(count - 1);
            return values{left - count, keep_survivors(count, now[1]), count * batch_growth, last.key, last.place};
        };
        const values end = f.loop_while(
            {boxes_.end() - boxes_.begin(), boxes_.begin(), (boxes_.full() - boxes_.begin()) * 2 + shortest_batch,
             f.integer(int64_type, std::numeric_limits<std::int64_t>::min()), f.integer(int64_type, -1)},
            [&](const values& now) { return (now[0] > 0) & (now[1] < boxes_.full()); }, take_batch);
        f.loop(end[1], boxes_.end(), 1, [&](const value& slot) { boxes_.write(slot, f.integer(int64_type, -1)); });
    }

private:
    value lane_numbers() const { return e_->indices().evaluate(codegen::index_values::lane(lanes_)); }

    /// Those from the place `first` on. Without keys, the places alone give the order.
    sort_item items_from(const value& first, const expr& exists) const {
        const value places = first + lane_numbers();
        if (!core_->is<op::suppress_by_key>())
            return {places, places};
        const expr place = e_->indices().bind(first, core_->dims()[0]) + codegen::index_values::lane(lanes_);
        return {splat(e_->compute(core_->input(3), {{place}, exists}), lanes_), places};
    }

    /// Leaves the first `count` items that come after `last` in the sorter, in order. Whenever it holds twice as many,
    /// the later half goes, and the last that stays bounds the rest.
    void select_batch(const sort_item& last, const value& count) const {
        kernel::function& f = e_->code();
        const auto collect = [&](const value& first, const values& now) {
            const value& filled = now[0];
            const expr exists = less(codegen::index_values::lane(lanes_),
                                     e_->indices().bind(boxes_.end() - first, core_->dims()[0] + 1));
            const sort_item some = items_from(first, exists);
            const value hits = e_->indices().test(exists) & order_.comes_before(last, some) &
                               order_.comes_before(some, {now[1], now[2]});
            const auto append = [&] {
                slots_.write(filled, {codegen::compress(some.key, hits), codegen::compress(some.place, hits)});
                const value more = filled + codegen::count_lanes(hits);
                const auto tighten = [&] {
                    sorter_.order(more, count - 1, count);
                    const sort_item bound = slots_.read(count - 1);
                    return values{count, bound.key, bound.place};
                };
                return f.branch(more > count * 2, tighten, [&] { return values{more, now[1], now[2]}; });
            };
            return f.branch(codegen::any_lane(hits), append, [&] { return now; });
        };
        const value zero = f.zero(int64_type);
        const value highest = f.integer(int64_type, std::numeric_limits<std::int64_t>::max());
        sorter_.order(f.loop(boxes_.begin(), boxes_.end(), lanes_, {zero, highest, highest}, collect)[0], zero, count);
    }

    /// A vector of the batch is tested against all boxes that are kept, and then its survivors are kept one after
    /// another. The list of those ends at `next`, and the result is its new end.
    value keep_survivors(const value& count, const value& next) const {
        kernel::function& f = e_->code();
        const auto take_vector = [&](const values& now) {
            const value& first = now[0];
            const value exists = lane_numbers() < count - first;
            const auto box = boxes_.at(select(exists, sorter_.places().load(first, lanes_), boxes_.begin()));
            const values after = f.loop_while(
                {exists & !boxes_.is_suppressed(now[1], box), now[1]},
                [&](const values& left) { return codegen::any_lane(left[0]) & (left[1] < boxes_.full()); },
                [&](const values& left) {
                    const value best = extract(codegen::true_lanes(left[0]), 0);
                    const value place = sorter_.places().load(first + best);
                    boxes_.write(left[1], place);
                    return values{left[0] & (lane_numbers() != best) & !boxes_.suppresses(place, box), left[1] + 1};
                });
            return values{first + lanes_, after[1]};
        };
        return f.loop_while(
            {f.zero(int64_type), next}, [&](const values& now) { return (now[0] < count) & (now[1] < boxes_.full()); },
            take_vector)[1];
    }

    codegen::emitter* e_;
    instruction_ref core_;
    codegen::box_segment boxes_;
    int lanes_;
    codegen::item_order order_;
    stack_sorter sorter_;
    codegen::sort_memory slots_;
};

} // namespace

expr generate_suppression(codegen::emitter& e) {
    const expr segments = codegen::box_segment::count(e.source());
    const expr cost = e.source().domain().dims()[0] * box_cost / max(segments, 1);
    return share_out(e, scalar_sweep({segments}, 1), cost,
                     [&](const codegen::position& at) { lazy_suppression{e, at.index[0]}.run(); });
}

} // namespace ingot::cpu
