// Three ways to find the first k of a row's n elements: many short rows side by side, one row by a selection on the
// stack, and in the result's own buffer where k is too large for that.
#include "targets/codegen/masks.hpp"
#include "targets/cpu/ordering.hpp"
#include "targets/cpu/quicksort.hpp"
#include "targets/cpu/sweep.hpp"

#include <algorithm>

namespace ingot::cpu {
namespace {

using codegen::position;
using codegen::sort_item;
using codegen::sort_memory;
using codegen::sorted_row;
using kernel::value;
using kernel::values;

/// Of an element's way through a sort, in vector instructions.
constexpr std::int64_t sort_cost = 60;
/// The most that rows side by side keep, and the longest of them that is worth a gather for each element.
constexpr std::int64_t most_inserted = 64;
constexpr std::int64_t longest_gathered = 96;
/// No machine has more lanes.
constexpr std::int64_t widest = 16;

struct sort_problem {
    explicit sort_problem(const codegen::fused_kernel& source)
        : core(source.domain().cores().front()), axis(codegen::ordering_axis(core)),
          length(core->input(0)->dims()[axis]), k(core->dims()[axis]), rows(core->dims()) {
        rows[axis] = 1;
    }

    /// How many parts of a row name their best element, so that the k-th best of those is a bound for the others.
    expr parts() const { return ceil_div(2 * k, widest) * widest; }
    expr most_candidates() const { return min(length, 2 * parts()); }

    /// The last dimension along which there are several rows.
    std::size_t across() const {
        std::size_t d = rows.size() - 1;
        while (d > 0 && rows[d] == 1)
            --d;
        return d;
    }

    instruction_ref core;
    std::size_t axis;
    expr length;
    expr k;
    std::vector<expr> rows;
};

sort_item choose(const value& condition, const sort_item& a, const sort_item& b) {
    return {select(condition, a.key, b.key), select(condition, a.place, b.place)};
}

/// An insertion sort with a row in each lane.
expr generate_side_by_side(codegen::emitter& e) {
    kernel::function& f = e.code();
    const sort_problem problem{e.source()};
    const auto cut = problem.rows.begin() + static_cast<std::ptrdiff_t>(problem.across());
    const sweep walk{{problem.rows.begin(), cut}, {cut, problem.rows.end()}, native_lanes(f.target())};
    const value k = e.indices().size(problem.k);
    return share_out(e, walk, problem.length * (problem.k + widest) * 4, [&](const position& at) {
        const sorted_row row{e, at};
        const kernel::buffer keys = f.local(row.key_type(), most_inserted * walk.lanes);
        const kernel::buffer places = f.local(int32_type, most_inserted * walk.lanes);
        const sort_memory best = codegen::in_buffers(keys, places, walk.lanes);
        // Gives the item that is left over.
        const auto insert = [&](const sort_item& item, const value& filled) {
            const values rest = f.loop(0, filled, 1, {item.key, item.place}, [&](const value& slot, const values& now) {
                const sort_item moving{now[0], now[1]};
                const sort_item held = best.read(slot);
                const value displaces = row.comes_before(moving, held);
                best.write(slot, choose(displaces, moving, held));
                const sort_item next = choose(displaces, held, moving);
                return values{next.key, next.place};
            });
            return sort_item{rest[0], rest[1]};
        };
        const auto item_at = [&](const expr& i) {
            return sort_item{splat(row.key(i), walk.lanes), splat(e.indices().word(i), walk.lanes)};
        };
        loop(e, {0, problem.k}, problem.k, [&](const expr& i) {
            const value slot = e.indices().evaluate(i);
            best.write(slot, insert(item_at(i), slot));
        });
        loop(e, {problem.k, problem.length}, problem.length, [&](const expr& i) {
            const sort_item item = item_at(i);
            f.when(codegen::any_lane(row.comes_before(item, best.read(k - 1))), [&] { insert(item, k); });
        });
        loop(e, {0, problem.k}, problem.k, [&](const expr& i) {
            const position to = codegen::with_index(at, problem.axis, i);
            e.define(problem.core, to, cast(best.read(e.indices().evaluate(i)).place, int64_type));
            e.store(0, to);
        });
    });
}

/// One pass over the row finds a bound that at least k elements reach, and a second collects those. If they are too
/// many, the first k stay and give a tighter bound.
class selection {
public:
    selection(codegen::emitter& e, const sort_problem& problem, const position& at)
        : e_(&e), problem_(&problem), row_(e, at), lanes_(native_lanes(e.code().target())),
          k_(e.indices().size(problem.k)), sorter_(e.code(), row_.order(), capacity()), keys_(sorter_.keys()),
          places_(sorter_.places()) {}

    void run() const {
        kernel::function& f = e_->code();
        const expr is_long = less(2 * problem_->parts(), problem_->length);
        const value length = e_->indices().size(problem_->length);
        const auto take_all = [&] {
            f.loop(0, length, 1, [&](const value& i) { places_.store(i, i); });
            return values{length};
        };
        const auto take_some = [&] { return values{collect()}; };
        const values count = refuted(is_long)  ? take_all()
                             : proved(is_long) ? take_some()
                                               : f.branch(e_->indices().test(is_long), take_some, take_all);
        order(count[0], f.zero(int64_type));
        f.loop(0, k_, 1, [&](const value& i) { row_.write(i, places_.load(i)); });
    }

private:
    std::int64_t capacity() const {
        return std::min(problem_->most_candidates().range().high, stack_sorter::most_slots) + 2 * widest;
    }

    void order(const value& count, const value& first) const {
        e_->code().loop(0, count, 1, [&](const value& i) { keys_.store(i, row_.item(places_.load(i)).key); });
        sorter_.order(count, first, k_);
    }

    /// The parts are interleaved, so that a row that is nearly sorted has its best elements in all of them.
    value first_bound() const {
        const expr parts = problem_->parts();
        const expr rounds = problem_->length / max(parts, 1);
        const expr lane = codegen::index_values::lane(lanes_);
        const value same = e_->code().zero(int64_type);
        loop(*e_, {0, parts / lanes_}, parts / lanes_, [&](const expr& vector) {
            const expr part = vector * lanes_ + lane;
            const auto improve = [&](const expr& round, const values& best) {
                const value key = row_.key(round * parts + part);
                return values{select(row_.comes_before({key, same}, {best[0], same}), key, best[0])};
            };
            const value slot = e_->indices().evaluate(vector * lanes_);
            keys_.store(slot, loop(*e_, {1, rounds}, rounds, {splat(row_.key(part), lanes_)}, improve)[0]);
            places_.store(slot, e_->indices().evaluate(part));
        });
        sorter_.order(e_->indices().size(parts), k_ - 1, k_);
        return keys_.load(k_ - 1);
    }

    /// Fills `places_`, and gives how many there are.
    value collect() const {
        kernel::function& f = e_->code();
        codegen::index_values& indices = e_->indices();
        const vector_line line{problem_->length, lanes_};
        const auto take = [&](const vector_step& step, const values& now) {
            const value& filled = now[0];
            const sort_item item{row_.key(step.element, step.valid), indices.evaluate(step.element)};
            const value hits = row_.comes_before(item, {now[1], now[2]}) & indices.test(step.valid);
            const auto append = [&] {
                places_.store(filled, codegen::true_lanes(hits) + indices.evaluate(step.number * lanes_));
                values next{filled + codegen::count_lanes(hits), now[1], now[2]};
                if (!proved(step.valid))
                    return next;
                const auto tighten = [&] {
                    order(next[0], k_ - 1);
                    return values{k_, keys_.load(k_ - 1), places_.load(k_ - 1)};
                };
                return f.branch(next[0] > indices.size(2 * problem_->parts()), tighten, [&] { return next; });
            };
            return f.branch(codegen::any_lane(hits), append, [&] { return now; });
        };
        const values start{f.zero(int64_type), first_bound(), indices.size(problem_->length)};
        return loop_steps(*e_, line, line.all(), start, take)[0];
    }

    codegen::emitter* e_;
    const sort_problem* problem_;
    sorted_row row_;
    int lanes_;
    value k_;
    stack_sorter sorter_;
    kernel::buffer keys_;
    kernel::buffer places_;
};

expr generate_selection(codegen::emitter& e) {
    const sort_problem problem{e.source()};
    std::vector<expr> rows = problem.rows;
    rows[problem.axis] = min(problem.k, 1);
    return share_out(e, scalar_sweep(rows, 1), problem.length + problem.most_candidates() * sort_cost,
                     [&](const position& at) { selection{e, problem, at}.run(); });
}

/// Puts `item` at the node `from` or below it, in a heap of `size` nodes whose root is the item that comes last.
void sink(const sorted_row& row, const sort_memory& heap, const sort_item& item, const value& from, const value& size) {
    const values end = from.owner().loop_while(
        {from, size}, [](const values& now) { return now[0] * 2 + 1 < now[1]; },
        [&](const values& now) {
            const value left = now[0] * 2 + 1;
            const value right = kernel::min(left + 1, size - 1);
            const sort_item a = heap.read(left);
            const sort_item b = heap.read(right);
            const value goes_right = row.comes_before(a, b);
            const sort_item child = choose(goes_right, b, a);
            const value sinks = row.comes_before(item, child);
            heap.write(now[0], child);
            return values{select(sinks, select(goes_right, right, left), now[0]), select(sinks, size, 0)};
        });
    heap.write(end[0], item);
}

/// If only some elements are kept, a heap chooses them first.
expr generate_in_result(codegen::emitter& e) {
    kernel::function& f = e.code();
    const sort_problem problem{e.source()};
    std::vector<expr> rows = problem.rows;
    rows[problem.axis] = min(problem.k, 1);
    return share_out(e, scalar_sweep(rows, 1), problem.length * sort_cost + 1, [&](const position& at) {
        const value count = e.indices().evaluate(problem.length);
        const value kept = e.indices().evaluate(problem.k);
        const value root = f.zero(int64_type);
        const sorted_row row{e, at};
        const sort_memory slots = row.in_result();
        f.loop(root, kept, 1, [&](const value& i) { row.write(i, i); });
        f.when(kept < count, [&] {
            f.loop(root, kept, 1,
                   [&](const value& i) { sink(row, slots, slots.read(kept - 1 - i), kept - 1 - i, kept); });
            f.loop(kept, count, 1, [&](const value& i) {
                const sort_item item = row.item(i);
                f.when(row.comes_before(item, slots.read(root)), [&] { sink(row, slots, item, root, kept); });
            });
        });
        quicksort(row, slots, kept);
    });
}

} // namespace

std::vector<codegen::kernel_plan> plan_sort(const codegen::fused_kernel& source) {
    const sort_problem problem{source};
    const std::int64_t longest =
        problem.across() > problem.axis ? std::numeric_limits<std::int32_t>::max() : longest_gathered;
    const expr side_by_side = both(both(less(0, problem.k), less_equal(problem.k, most_inserted)),
                                   both(less_equal(problem.length, longest), //
                                        less_equal(widest / 2, problem.rows[problem.across()])));
    std::vector<codegen::kernel_plan> plans;
    offer(plans, {side_by_side, generate_side_by_side});
    offer(plans, {less_equal(problem.most_candidates(), stack_sorter::most_slots), generate_selection});
    offer(plans, {1, generate_in_result});
    return plans;
}

} // namespace ingot::cpu
