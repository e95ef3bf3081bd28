// Several threads share a row, and each reduction of the body is one pass over it. Where the passes are unrolled, what
// they load stays in registers, so the row is read once. Lanes and neighbouring threads follow memory: along the row
// for a softmax, across rows for a column sum or a pooling.
#include "targets/fused/reduction.hpp"
#include "targets/gpu/block.hpp"
#include "targets/gpu/generators.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

using kernel::value;

struct reduce_schedule {
    /// Threads for one row; a power of two.
    int parts = 1;
    /// The vectors that each of them takes, if the passes are unrolled; else 0.
    int steps = 0;
};

/// How a domain is cut into vectors.
struct vector_layout {
    explicit vector_layout(const fused::fused_kernel& source) : rows_and_columns(source) {
        const std::vector<expr>& dims = along() ? rows_and_columns.column_dims() : rows_and_columns.row_dims();
        lanes = dims.empty() ? 1 : lanes_dividing(dims.back(), preferred_lanes(source));
    }

    bool along() const { return rows_and_columns.rows_are_contiguous(); }
    expr rows() const { return rows_and_columns.rows() / (along() ? 1 : lanes); }
    expr columns() const { return rows_and_columns.columns() / (along() ? lanes : 1); }

    tensor_index index(const expr& row, const expr& column) const {
        const expr lane = fused::index_values::lane(lanes);
        return along() ? rows_and_columns.index(row, column * lanes + lane)
                       : rows_and_columns.index(row * lanes + lane, column);
    }

    fused::row_layout rows_and_columns;
    int lanes = 1;
};

value shuffle_xor(const primitives& hardware, const value& x, int mask) {
    if (size_of(x.type()) < 4)
        return cast(hardware.shuffle_xor(cast(x, int32_type), mask), x.type());
    const value words = bitcast(x, int32_type);
    kernel::values exchanged;
    for (int i = 0; i < words.lanes(); ++i)
        exchanged.push_back(hardware.shuffle_xor(words.lanes() == 1 ? words : extract(words, i), mask));
    return bitcast(concat(exchanged), x.type());
}

class reduce_generator {
public:
    reduce_generator(const chip& target, fused::emitter& body, const reduce_schedule& schedule)
        : layout_(body.source()), schedule_(schedule),
          rows_per_block_(std::max(layout_.along() || schedule.parts == 1 ? 128 : 256, schedule.parts) /
                          schedule.parts),
          blocks_(ceil_div(layout_.rows(), rows_per_block_)),
          here_(target, body, rows_per_block_ * schedule.parts, blocks_),
          part_(layout_.along() ? here_.thread % schedule.parts : here_.thread / rows_per_block_),
          own_row_(layout_.along() ? here_.thread / schedule.parts : here_.thread % rows_per_block_) {}

    expr run() {
        fused::emitter& body = *here_.body;
        const expr wanted = here_.number * rows_per_block_ + own_row_;
        row_ = here_.clamp(wanted, layout_.rows());
        const fused::position whole_row{layout_.index(row_, 0)};
        for (instruction_ref core : body.source().domain().cores())
            body.define(core, whole_row, across_threads(core, own_share(core)));

        here_.when(less(wanted, layout_.rows()), [&] {
            over_row({}, [&](const fused::position& at, const value& nothing) {
                body.store_positions(at);
                return nothing;
            });
            here_.when(equal(part_, 0), [&] { body.store_rows(whole_row); });
        });
        return blocks_;
    }

private:
    /// Visits this thread's vectors of the row, carrying a value along if `first` is defined.
    value over_row(const value& first, const std::function<value(const fused::position&, const value&)>& visit) const {
        const auto at_step = [&](const expr& step) {
            const expr column = step * schedule_.parts + part_;
            return fused::position{layout_.index(row_, column), less(column, layout_.columns())};
        };
        if (schedule_.steps > 0) {
            value carried = first;
            for (int step = 0; step < schedule_.steps; ++step)
                carried = visit(at_step(step), carried);
            return carried;
        }
        const expr steps = ceil_div(layout_.columns(), schedule_.parts);
        if (!first.defined()) {
            here_.indices().loop(steps, [&](const expr& step) { visit(at_step(step), first); });
            return first;
        }
        return here_.indices().loop(steps, {first}, [&](const expr& step, const kernel::values& carried) {
            return kernel::values{visit(at_step(step), carried[0])};
        })[0];
    }

    value own_share(instruction_ref core) const {
        const value identity = splat(fused::reduction_identity(here_.code(), core), layout_.lanes);
        const value total = over_row(identity, [&](const fused::position& at, const value& so_far) {
            const value next =
                fused::reduction_combine(core, so_far, here_.body->compute_in_domain(core->input(0), at));
            return proved(at.valid) ? next : select(here_.indices().test(at.valid), next, so_far);
        });
        return layout_.along() ? fused::reduction_fold(core, total) : total;
    }

    /// Gives every thread of a row the row's result, combined in the same order.
    value across_threads(instruction_ref core, value x) {
        const int in_warp = layout_.along() ? std::min(schedule_.parts, here_.target->warp_size) : 1;
        for (int mask = in_warp / 2; mask > 0; mask /= 2)
            x = fused::reduction_combine(core, x, shuffle_xor(here_.hardware(), x, mask));
        const int shares = schedule_.parts / in_warp;
        if (shares == 1)
            return x;

        if (exchange_)
            here_.barrier();
        else
            exchange_ = here_.code().shared(int64_type, std::int64_t{shares} * rows_per_block_ * x.lanes());
        const kernel::buffer memory = exchange_->as(x.type());
        const kernel::access aligned{std::min(x.lanes() * static_cast<int>(size_of(x.type())), widest_access)};
        const auto slot = [&](const expr& share) {
            return here_.indices().evaluate((share * rows_per_block_ + own_row_) * x.lanes());
        };
        here_.when(equal(part_ % in_warp, 0), [&] { memory.store(slot(part_ / in_warp), x, aligned); });
        here_.barrier();
        value total = memory.load(slot(0), x.lanes(), aligned);
        for (int share = 1; share < shares; ++share)
            total = fused::reduction_combine(core, total, memory.load(slot(share), x.lanes(), aligned));
        return total;
    }

    vector_layout layout_;
    reduce_schedule schedule_;
    int rows_per_block_;
    expr blocks_;
    block here_;
    expr part_;
    /// Within the block.
    expr own_row_;
    expr row_;
    std::optional<kernel::buffer> exchange_;
};

int power_of_two_from(std::int64_t x, int most) {
    return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(x, 1, most))));
}

/// For rows of at most `columns` vectors.
reduce_schedule schedule_for(const chip& target, const vector_layout& layout, std::int64_t columns) {
    constexpr std::int64_t usual_steps = 4;
    reduce_schedule schedule;
    if (layout.along()) {
        // A short row still gets enough neighbouring threads to read whole cache lines.
        schedule.parts = power_of_two_from(
            std::max((columns + usual_steps - 1) / usual_steps, std::min<std::int64_t>(columns, 8)), 512);
    } else if (columns > 16 && layout.rows().range().low < std::int64_t{1024} * target.multiprocessors) {
        schedule.parts = power_of_two_from(columns / 8, 32);
    }
    const std::int64_t steps = (columns - 1) / schedule.parts + 1;
    schedule.steps = steps <= 12 && steps * layout.lanes <= 72 ? static_cast<int>(steps) : 0;
    return schedule;
}

} // namespace

std::vector<fused::kernel_plan> plan_reduce(const chip& target, const fused::fused_kernel& source, bool general) {
    const vector_layout layout{source};
    const auto plan = [&](const expr& guard, const reduce_schedule& schedule) {
        return fused::kernel_plan{guard, [&target, schedule](fused::emitter& body) {
                                      return reduce_generator{target, body, schedule}.run();
                                  }};
    };
    // The general kernel often has scalars where the fast one has vectors, so its short rows have more of them.
    const std::int64_t short_row = general ? 256 : 128;
    const interval range = layout.columns().range();
    std::vector<fused::kernel_plan> plans;
    if (range.low <= short_row && range.high > short_row)
        plans.push_back(plan(less_equal(layout.columns(), short_row), schedule_for(target, layout, short_row)));
    reduce_schedule longest = schedule_for(target, layout, std::min(range.high, expr::largest_size));
    if (longest.steps == 0 && !layout.columns().is_constant())
        longest.parts = std::min(longest.parts, 128);
    plans.push_back(plan(1, longest));
    return plans;
}

} // namespace ingot::gpu
