// A product by warp groups. The first group of a block is the producer, which fills a ring of stages; the others are
// consumers, which multiply them. Each stage has an mbarrier that says it is full, and one that says it is empty again.
// Blocks stay, and take tile after tile, so the producer is already at the next one during an epilogue.
#include "targets/gpu/block_scales.hpp"
#include "targets/gpu/card.hpp"
#include "targets/gpu/group_epilogue.hpp"
#include "targets/gpu/group_feed.hpp"
#include "targets/kernel/overlap.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace ingot::gpu {
namespace {

using kernel::buffer;
using kernel::value;
using kernel::values;

constexpr int warp_size = 32;
constexpr int group_warps = group_threads / warp_size;
constexpr int band_rows = 2048;

/// A stage, and the parity of the number of times that the ring has gone round.
struct ring_place {
    value stage;
    value parity;
};

expr count_clusters(const chip& target, const expr& tiles, const group_tiling& tile) {
    const auto resident = [&](const expr& multiprocessors) { return max(multiprocessors / tile.cluster(), 1); };
    return tile.splits > 1 ? tiles : persistent_grid(target, tiles, resident);
}

class group_generator {
public:
    group_generator(const chip& target, fused::emitter& body, const group_tiling& tile)
        : problem_(body.source()), tile_(tile), groups_(*target.groups), f_(body.code()), indices_(body.indices()),
          schedule_(problem_.product, tile.m, problem_.columns(tile), band_rows, tile.cluster_m, tile.cluster_n),
          clusters_(count_clusters(target, schedule_.count(), tile)),
          here_(target, body, (1 + tile.consumers()) * group_threads, clusters_ * tile.cluster()),
          rank_(here_.number % tile.cluster()), stage_elements_((tile.m + tile.n) * problem_.stage_depth()),
          ring_(f_.shared(problem_.type(), std::int64_t{tile.stages} * stage_elements_, swizzle_alignment)),
          epilogue_(here_, problem_, tile), full_(f_.shared(int64_type, 2 * tile.stages + tile.teams)),
          empty_(full_.at(tile.stages)), turns_(empty_.at(tile.stages)) {
        f_.set_cluster(tile.cluster());
        for (const group_problem::operand& each : problem_.operands)
            feeds_.emplace_back(here_, problem_, each, tile);
        const expr all = all_steps();
        const expr each = ceil_div(all, tile.splits);
        first_step_ = rank_ % tile.splits * each;
        steps_ = all % tile.splits == 0 ? each : max(min(all - first_step_, each), 0);
    }

    expr run() {
        here_.when(equal(here_.thread, 0), [&] { initialize(); });
        const value warp = groups_.uniform(here_.hardware().thread_index(f_) / warp_size);
        here_.barrier();
        if (tile_.cluster() > 1) {
            here_.hardware().cluster_arrive(f_);
            here_.hardware().cluster_wait(f_);
        }
        const bool trades_registers = problem_.trades_registers(tile_);
        f_.branch(
            warp < group_warps,
            [&] {
                if (trades_registers)
                    groups_.release_registers(f_, problem_.producer_registers(tile_));
                here_.when(problem_.gathers() ? 1 : equal(here_.thread, 0), [&] { produce(); });
                return values{};
            },
            [&] {
                if (trades_registers)
                    groups_.claim_registers(f_, problem_.consumer_registers(tile_));
                consume(indices_.bind(warp - group_warps, tile_.consumers() * group_warps));
                return values{};
            });
        return clusters_ * tile_.cluster();
    }

private:
    expr all_steps() const { return ceil_div(problem_.product.depth, problem_.stage_depth()); }
    int sharers() const { return tile_.cluster_m * tile_.cluster_n; }
    value word(const expr& e) const { return cast(indices_.evaluate(e), int32_type); }

    int boxed_bytes() const {
        int elements = 0;
        for (const group_feed& feed : feeds_)
            elements += feed.is_boxed() ? feed.elements() : 0;
        return elements * static_cast<int>(size_of(problem_.type()));
    }

    void initialize() const {
        const primitives& hardware = here_.hardware();
        for (const group_feed& feed : feeds_)
            feed.prefetch();
        for (int stage = 0; stage < tile_.stages; ++stage) {
            hardware.init_mbarrier(full_.at(stage),
                                   (boxed_bytes() > 0 ? 1 : 0) + (problem_.gathers() ? group_threads : 0));
            hardware.init_mbarrier(empty_.at(stage), tile_.groups * group_warps * sharers());
        }
        for (int team = 0; tile_.teams > 1 && team < tile_.teams; ++team)
            hardware.init_mbarrier(turns_.at(team), tile_.groups * group_warps);
        epilogue_.initialize();
        hardware.publish_mbarriers(f_);
        groups_.fence_for_engines(f_);
    }

    /// How many tiles this block takes.
    expr own_tiles() const {
        if (clusters_ == schedule_.count())
            return 1;
        return ceil_div(schedule_.count() - here_.number / tile_.cluster(), clusters_);
    }

    tile_corner corner_of(const expr& turn) const {
        const expr number = here_.number / tile_.cluster() + turn * clusters_;
        return schedule_.corner(indices_, indices_.bind(indices_.evaluate(number), schedule_.count()),
                                rank_ % sharers());
    }

    ring_place first_place(const expr& turn) const {
        // Only the remainder matters, and it cannot overflow.
        const expr count = turn % (2 * tile_.stages) * (steps_ % (2 * tile_.stages));
        return {word(count % tile_.stages), word(count / tile_.stages % 2)};
    }

    ring_place after(const ring_place& at) const {
        const value wraps = at.stage == tile_.stages - 1;
        return {select(wraps, 0, at.stage + 1), at.parity ^ cast(wraps, int32_type)};
    }

    /// Where an operand's tile lies in a stage.
    buffer tile_of(std::size_t feed, const value& stage) const {
        int offset = 0;
        for (std::size_t i = 0; i < feed; ++i)
            offset += feeds_[i].elements();
        return ring_.at(stage * stage_elements_ + offset);
    }

    expr own_step(const expr& step) const { return indices_.bind(indices_.evaluate(first_step_ + step), all_steps()); }

    /// Weights do not wait for the kernel before this one: they go round the ring once ahead of the other operand.
    void fill_early(const expr& thread) {
        for (std::size_t i = 0; i < feeds_.size(); ++i) {
            if (!feeds_[i].is_early())
                continue;
            feeds_[i].begin(corner_of(0), thread);
            indices_.loop(min(steps_, tile_.stages), [&](const expr& step) {
                feeds_[i].load_boxes(tile_of(i, word(step)), own_step(step), full_.at(word(step)), rank_);
            });
        }
    }

    /// `is_late` is false where `fill_early` has been at the stage.
    void fill(const ring_place& at, const expr& step, const expr& is_late, const std::vector<values>& computed) const {
        here_.hardware().wait_mbarrier(empty_.at(at.stage), at.parity ^ 1);
        const buffer full = full_.at(at.stage);
        if (boxed_bytes() > 0) {
            here_.when(problem_.gathers() ? equal(here_.thread, 0) : 1, [&] {
                here_.hardware().expect_bytes(full, boxed_bytes());
                for (std::size_t i = 0; i < feeds_.size(); ++i)
                    here_.when(feeds_[i].is_early() ? is_late : 1,
                               [&] { feeds_[i].load_boxes(tile_of(i, at.stage), step, full, rank_); });
            });
        }
        if (!problem_.gathers())
            return;
        for (std::size_t i = 0; i < feeds_.size(); ++i) {
            feeds_[i].gather(tile_of(i, at.stage), step);
            feeds_[i].store(tile_of(i, at.stage), computed[i]);
        }
        if (problem_.computes())
            groups_.arrive(full);
        else
            groups_.arrive_after_copies(full);
    }

    /// Takes and gives the place in the ring. The codes of weights are loaded a few steps ahead. The loop has those
    /// steps unrolled, since to move a register would be to wait for its load.
    values fill_tile(const expr& turn, values state) const {
        const int ahead = problem_.computes() ? lanes_dividing(steps_, 4) : 1;
        // For each of those steps and each operand, where its codes end in the state.
        std::vector<std::ptrdiff_t> ends{std::ssize(state)};
        const auto load_codes = [&](const expr& step, values& to) {
            for (const group_feed& feed : feeds_) {
                std::ranges::copy(feed.load_codes(first_step_ + step), std::back_inserter(to));
                ends.push_back(std::ssize(to));
            }
        };
        for (int i = 0; i < ahead; ++i)
            load_codes(i, state);
        state = indices_.loop(steps_ / ahead, state, [&](const expr& round, const values& now) {
            ring_place at{now[0], now[1]};
            values next(2);
            for (std::size_t i = 0, part = 0; std::cmp_less(i, ahead); ++i) {
                const expr step = round * ahead + i;
                const expr own = own_step(step);
                std::vector<values> computed;
                for (const group_feed& feed : feeds_) {
                    computed.push_back(feed.compute(own, {now.begin() + ends[part], now.begin() + ends[part + 1]}));
                    ++part;
                }
                load_codes(step + ahead, next);
                fill(at, own, less_equal(tile_.stages, turn * tile_.stages + step), computed);
                at = after(at);
            }
            next[0] = at.stage;
            next[1] = at.parity;
            return next;
        });
        return {state[0], state[1]};
    }

    void produce() {
        const expr thread = indices_.bind(indices_.evaluate(here_.thread), group_threads);
        const value zero = f_.zero(int32_type);
        here_.when(problem_.gathers() ? equal(here_.thread, 0) : 1, [&] { fill_early(thread); });
        kernel::await_earlier_kernel(f_);
        const values end = indices_.loop(own_tiles(), {zero, zero}, [&](const expr& turn, const values& start) {
            const tile_corner corner = corner_of(turn);
            for (group_feed& feed : feeds_)
                feed.begin(corner, thread);
            return fill_tile(turn, start);
        });
        if (problem_.gathers()) {
            here_.hardware().commit_copies(f_);
            here_.hardware().wait_copies(f_, 0);
        }
        // The block must stay until the other's consumers have arrived at its mbarriers.
        if (sharers() > 1)
            f_.loop(0, tile_.stages, 1, [&](const value& stage) {
                here_.hardware().wait_mbarrier(empty_.at(stage), end[1] ^ cast(stage >= end[0], int32_type));
            });
    }

    /// Tells every producer that writes to a stage that this warp has read it.
    void release(const value& stage, const expr& condition) const {
        const expr lane = here_.thread % warp_size;
        here_.when(both(condition, less(lane, sharers())), [&] {
            if (sharers() > 1)
                groups_.arrive_at_peer(empty_.at(stage), word(lane));
            else
                groups_.arrive(empty_.at(stage));
        });
    }

    void release_before(const value& stage, const expr& condition) const {
        release(select(stage == 0, tile_.stages - 1, stage - 1), condition);
    }

    values unit_of(const values& all, int unit) const {
        return {all.begin() + std::ptrdiff_t{unit} * tile_.n / 2, all.begin() + std::ptrdiff_t{unit + 1} * tile_.n / 2};
    }

    /// Starts the products of a stage, for as many units from `first_unit` on as there are sums.
    values start_products(const value& stage, const expr& first_unit, values sums, bool adds) const {
        group_operand right = feeds_[1].in_stage(tile_of(1, stage), 0);
        sums = groups_.begin_products(f_, sums);
        const int step = group_depth_bytes / static_cast<int>(size_of(problem_.type()));
        for (int depth = 0; depth < problem_.stage_depth(); depth += step) {
            values next;
            for (int unit = 0; unit < std::ssize(sums) / (tile_.n / 2); ++unit) {
                group_operand left = feeds_[0].in_stage(tile_of(0, stage), first_unit * group_rows);
                left.row = unit * group_rows;
                left.depth = right.depth = depth;
                const values own = groups_.multiply(left, right, unit_of(sums, unit),
                                                    f_.integer(bool_type, adds || depth > 0 ? 1 : 0));
                next.insert(next.end(), own.begin(), own.end());
            }
            sums = std::move(next);
        }
        groups_.commit_products(f_);
        return sums;
    }

    /// The scales of this thread's sums in a tile, if the product has any. A stage is one block of them.
    std::optional<block_scales> scales_of(const tile_corner& corner, const expr& first_unit) const {
        const int columns = problem_.columns(tile_);
        if (columns_per_scale(problem_.product, columns) == 0)
            return std::nullopt;
        const expr thread = here_.thread % group_threads;
        const expr top = first_unit * group_rows + thread / warp_size * warp_rows + thread % warp_size / 4;
        std::vector<block_scales::place> places;
        for (int sum = 0; sum < tile_.sums(); ++sum) {
            const int column = sum / 4 * 8 % tile_.n + sum % 2;
            places.push_back({problem_.product.part(column / columns).core,
                              top + sum / (tile_.n / 2) * group_rows + sum / 2 % 2 * 8,
                              column % columns + thread % 4 * 2});
        }
        return block_scales{here_, corner, columns, places};
    }

    /// `state` has the totals, and then one unit's sums of a single stage. `factors` are none, or one for each total.
    values add_stage(const value& stage, const expr& first_unit, values state, const values& factors) const {
        values part = unit_of(state, tile_.units());
        for (int unit = 0; unit < tile_.units(); ++unit) {
            part = groups_.wait_products(f_, 0, start_products(stage, first_unit + unit, part, false));
            release(stage, unit + 1 == tile_.units() ? 1 : 0);
            values totals = unit_of(state, unit);
            for (std::size_t i = 0; i < part.size(); ++i)
                totals[i] =
                    factors.empty() ? totals[i] + part[i] : fma(part[i], factors[unit * part.size() + i], totals[i]);
            // Otherwise LLVM moves the additions behind the next products, and copies their sums while in flight.
            if (unit + 1 < tile_.units())
                totals = groups_.begin_products(f_, totals);
            std::ranges::copy(totals, state.begin() + unit * std::ssize(part));
        }
        std::ranges::copy(part, state.end() - std::ssize(part));
        return state;
    }

    /// `pass_on` runs as soon as the last products have begun. There is at least one step.
    values multiply(const expr& turn, const expr& first_unit, const std::function<void()>& pass_on) const {
        const ring_place start = first_place(turn);
        values state(tile_.sums() + (problem_.promotes() ? tile_.n / 2 : 0), f_.zero(group_sum_type(problem_.type())));
        const auto sum_count = std::ssize(state);
        // Scales are loaded a step ahead.
        const std::optional<block_scales> scales = scales_of(corner_of(turn), first_unit);
        if (scales)
            std::ranges::copy(scales->load(first_step_), std::back_inserter(state));
        state.insert(state.end(), {start.stage, start.parity});
        state = indices_.loop(steps_, state, [&](const expr& step, const values& now) {
            const ring_place at{now[now.size() - 2], now.back()};
            const values factors = scales ? scales->factors({now.begin() + sum_count, now.end() - 2}) : values{};
            const values next_scales = scales ? scales->load(first_step_ + step + 1) : values{};
            here_.hardware().wait_mbarrier(full_.at(at.stage), at.parity);
            if (problem_.gathers())
                groups_.fence_for_engines(f_);
            values sums(now.begin(), now.begin() + sum_count);
            if (problem_.promotes()) {
                sums = add_stage(at.stage, first_unit, sums, factors);
            } else {
                // One stage's products stay in flight while the next one's begin.
                sums = start_products(at.stage, first_unit, sums, true);
                groups_.wait_products(f_, 1, {});
                release_before(at.stage, less(0, step));
            }
            const ring_place next = after(at);
            sums.insert(sums.end(), next_scales.begin(), next_scales.end());
            sums.insert(sums.end(), {next.stage, next.parity});
            return sums;
        });
        pass_on();
        values sums(state.begin(), state.begin() + tile_.sums());
        if (!problem_.promotes()) {
            sums = groups_.wait_products(f_, 0, sums);
            release_before(state[state.size() - 2], 1);
        }
        return sums;
    }

    /// NVIDIA's compiler serialises all products if zeros can reach their wait without passing one.
    std::vector<values> sums_of(const expr& turn, const expr& first_unit, const std::function<void()>& pass_on) const {
        const auto all = [&] { return multiply(turn, first_unit, pass_on); };
        const auto none = [&] {
            pass_on();
            return values(tile_.sums(), f_.zero(group_sum_type(problem_.type())));
        };
        const values sums = steps_.is_constant() ? all() : f_.branch(indices_.evaluate(steps_) > 0, all, none);
        std::vector<values> units;
        for (int unit = 0; unit < tile_.units(); ++unit)
            units.push_back(unit_of(sums, unit));
        return units;
    }

    void consume(const expr& warp) {
        const expr team = warp / group_warps / tile_.groups;
        const expr first_unit = warp / group_warps % tile_.groups * tile_.units();
        const bool alternates = tile_.teams > 1;
        indices_.loop(ceil_div(own_tiles() - team, tile_.teams), [&](const expr& round) {
            const expr turn = round * tile_.teams + team;
            epilogue_.begin(corner_of(turn), warp);
            // A team that began too early would take an earlier phase of a stage's mbarrier for its own.
            if (alternates)
                here_.hardware().wait_mbarrier(turns_.at(word(team)), word((round + team + 1) % 2));
            const auto pass_on = [&] {
                here_.when(alternates ? equal(here_.thread % warp_size, 0) : 0,
                           [&] { groups_.arrive(turns_.at(word(1 - team))); });
            };
            epilogue_.finish(sums_of(turn, first_unit, pass_on), round);
        });
        epilogue_.close();
    }

    group_problem problem_;
    group_tiling tile_;
    const group_primitives& groups_;
    kernel::function& f_;
    fused::index_values& indices_;
    tile_schedule schedule_;
    expr clusters_;
    block here_;
    expr rank_;
    int stage_elements_;
    buffer ring_;
    group_epilogue epilogue_;
    buffer full_;
    buffer empty_;
    /// For each team, an mbarrier that says the other has begun all products of its tile.
    buffer turns_;
    std::vector<group_feed> feeds_;
    /// This block's part of the depth.
    expr first_step_;
    expr steps_;
};

} // namespace

expr generate_group_contract(const chip& target, fused::emitter& body, const group_tiling& tile) {
    return group_generator{target, body, tile}.run();
}

} // namespace ingot::gpu
