// Sorts rows in shared memory. Each thread sorts a few neighbours in its registers, and then runs merge in rounds: a
// thread searches the merge path for where its part of the result begins, and takes that many items. Every step is
// stable, so only keys are compared, and the slots past a row's end stay behind it.
#include "targets/codegen/ordering.hpp"
#include "targets/gpu/block.hpp"
#include "targets/gpu/passes/split_rows.hpp"
#include "targets/gpu/sort/ordering.hpp"

#include <bit>

namespace ingot::gpu {
namespace {

using codegen::position;
using kernel::value;
using kernel::values;

/// A thread's number of items is odd, so that neighbouring threads start in different banks.
constexpr int most_items = 9;
constexpr int least_block = 128;

/// An unsigned integer that ascends in the order of the sort.
value ordinal_of(const value& key, bool descending) {
    const element_type type = size_of(key.type()) == 8 ? uint64_type : uint32_type;
    const value all = key.owner().integer(type, -1);
    const value sign = all ^ (all >> 1);
    value ordinal;
    if (is_float(key.type())) {
        const value bits = bitcast(key, type);
        // NOLINTNEXTLINE(misc-redundant-expression): it tests for NaN.
        ordinal = select(key != key, all, select(key < 0, bits ^ all, bits | sign));
    } else {
        ordinal = is_signed(key.type()) ? cast(key, type) ^ sign : cast(key, type);
    }
    return descending ? ordinal ^ all : ordinal;
}

class merge_sort {
public:
    merge_sort(const chip& target, codegen::emitter& e, int longest)
        : core_(core_of(e.source())), axis_(codegen::ordering_axis(core_)), length_(core_->input(0)->dims()[axis_]),
          threads_(static_cast<int>(std::bit_ceil(static_cast<unsigned>((longest + most_items - 1) / most_items)))),
          items_((longest + threads_ - 1) / threads_ / 2 * 2 + 1), rows_in_block_(std::max(least_block / threads_, 1)),
          rows_(product(rows_of(core_))), blocks_(ceil_div(rows_, rows_in_block_) * min(core_->dims()[axis_], 1)),
          here_(target, e, threads_ * rows_in_block_, blocks_),
          keys_(e.code().shared(size_of(core_->input(0)->type()) == 8 ? uint64_type : uint32_type, slots())),
          places_(e.code().shared(uint16_type, slots())) {}

    expr run() const {
        load();
        sort_own_items();
        if (threads_ > 1)
            here_.code().loop_while(
                {here_.indices().word(1)},
                [&](const values& now) { return now[0] * items_ < here_.indices().word(length_); },
                [&](const values& now) {
                    merge(now[0]);
                    return values{now[0] * 2};
                });
        store();
        return blocks_;
    }

private:
    int slots() const { return here_.threads * items_; }
    value own_slot() const { return here_.indices().word(here_.thread * items_); }

    /// Goes over the first `count` slots of each of the block's rows, with neighbouring threads at neighbours in
    /// memory.
    void for_each_slot(int count, const expr& exists,
                       const std::function<void(const position&, const value&)>& body) const {
        const bool rows_are_neighbours = product(std::span{core_->dims()}.subspan(axis_ + 1)) != 1;
        for (int first = 0; first < count * rows_in_block_; first += here_.threads) {
            const expr i = first + here_.thread;
            const expr row = rows_are_neighbours ? i % rows_in_block_ : i / count;
            const expr place = rows_are_neighbours ? i / rows_in_block_ : i % count;
            const expr number = here_.number * rows_in_block_ + row;
            position at{delinearize(here_.clamp(number, rows_), rows_of(core_)),
                        both(less(i, count * rows_in_block_), both(less(number, rows_), less(place, exists)))};
            at.index[axis_] = place;
            body(at, here_.indices().word(min(row * threads_ * items_ + place, slots() - 1)));
        }
    }

    void load() const {
        std::vector<std::pair<value, value>> loaded;
        for_each_slot(threads_ * items_, length_, [&](const position& at, const value& slot) {
            const value key = ordinal_of(codegen::sorted_row{*here_.body, at}.key(at.index[axis_]),
                                         core_->as<op::topk_indices>().largest);
            loaded.emplace_back(slot,
                                select(here_.indices().test(at.valid), key, here_.code().integer(key.type(), -1)));
        });
        for (const auto& [slot, key] : loaded)
            keys_.store(slot, key);
        here_.barrier();
    }

    void write(const values& keys, const values& places) const {
        for (int i = 0; i < items_; ++i) {
            keys_.store(own_slot() + i, keys[i]);
            places_.store(own_slot() + i, cast(places[i], uint16_type));
        }
        here_.barrier();
    }

    /// Odd-even transposition, which swaps only neighbours.
    void sort_own_items() const {
        values keys;
        values places;
        for (int i = 0; i < items_; ++i) {
            keys.push_back(keys_.load(own_slot() + i));
            places.push_back(here_.indices().word(here_.thread % threads_ * items_ + i));
        }
        for (int round = 0; round < items_; ++round) {
            for (int i = round % 2; i + 1 < items_; i += 2) {
                const value swaps = keys[i + 1] < keys[i];
                for (values* all : {&keys, &places})
                    std::tie((*all)[i], (*all)[i + 1]) =
                        std::pair{select(swaps, (*all)[i + 1], (*all)[i]), select(swaps, (*all)[i], (*all)[i + 1])};
            }
        }
        write(keys, places);
    }

    /// Of pairs of runs that `threads` threads have written each.
    void merge(const value& threads) const {
        const value run = threads * items_;
        const value ahead = (here_.indices().word(here_.thread) & (threads * 2 - 1)) * items_;
        const value first = own_slot() - ahead;
        const value second = first + run;
        const value end = second + run;
        const value taken =
            codegen::first_false(kernel::max(ahead - run, 0), kernel::min(ahead, run), [&](const value& i) {
                return keys_.load(first + i) <= keys_.load(second + (ahead - 1 - i));
            });
        const auto key_at = [&](const value& slot) { return keys_.load(kernel::min(slot, end - 1)); };
        value a = first + taken;
        value b = second + (ahead - taken);
        value key_a = key_at(a);
        value key_b = key_at(b);
        values keys;
        values places;
        for (int i = 0; i < items_; ++i) {
            const value takes_b = (b < end) & ((a >= second) | (key_b < key_a));
            const value slot = select(takes_b, b, a);
            keys.push_back(select(takes_b, key_b, key_a));
            places.push_back(places_.load(slot));
            const value next = key_at(slot + 1);
            std::tie(a, b, key_a, key_b) = std::tuple{select(takes_b, a, slot + 1), select(takes_b, slot + 1, b),
                                                      select(takes_b, key_a, next), select(takes_b, next, key_b)};
        }
        here_.barrier();
        write(keys, places);
    }

    void store() const {
        const expr kept = core_->dims()[axis_];
        const auto most =
            static_cast<int>(std::clamp<std::int64_t>(kept.range().high, 1, std::int64_t{threads_} * items_));
        for_each_slot(most, kept, [&](const position& at, const value& slot) {
            here_.body->define(core_, at, cast(places_.load(slot), int64_type));
            here_.body->store_positions(at);
        });
    }

    instruction_ref core_;
    std::size_t axis_;
    expr length_;
    /// For each row.
    int threads_;
    int items_;
    int rows_in_block_;
    expr rows_;
    expr blocks_;
    block here_;
    kernel::buffer keys_;
    kernel::buffer places_;
};

} // namespace

std::vector<codegen::kernel_plan> plan_merge_sort(const chip& target, const codegen::fused_kernel& source) {
    instruction_ref core = core_of(source);
    const expr length = core->input(0)->dims()[codegen::ordering_axis(core)];
    const std::int64_t longest = std::max<std::int64_t>(length.range().high, 1);
    if (longest > passes::split_rows::sorted_in_block)
        fail("no GPU kernel can be generated for ", core->describe(), "; run the pass split_rows first");
    std::vector<codegen::kernel_plan> plans;
    const auto offer = [&](std::int64_t most) {
        plans.push_back({less_equal(length, most), [&target, most](codegen::emitter& e) {
                             return merge_sort{target, e, static_cast<int>(most)}.run();
                         }});
    };
    for (const std::int64_t threads : {8, 64})
        if (threads * most_items < longest && threads * most_items >= length.range().low)
            offer(threads * most_items);
    offer(longest);
    return plans;
}

} // namespace ingot::gpu
