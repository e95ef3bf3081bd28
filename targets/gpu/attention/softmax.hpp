#pragma once

#include "targets/gpu/attention/problem.hpp"
#include "targets/gpu/tile/epilogue.hpp"
#include "targets/gpu/tile/loop_state.hpp"

namespace ingot::gpu {

/// The softmax of a lane's rows as the keys go by. Weights are relative to a running maximum.
class online_softmax {
public:
    /// If `is_lazy`, that maximum follows a row's scores only once they exceed it by far. Most steps then need not
    /// rescale what they have summed. `row_scales` are those of `query_rows`.
    online_softmax(const block& here, const attention_problem& problem, const tile_layout& scores, bool is_lazy = false,
                   const kernel::value& row_scales = {});

    loop_state state() { return {maximum_, total_, is_unsettled_}; }
    /// Gives the weights of the next keys.
    tile update(const tile& scores);
    /// What was summed with earlier weights, made relative to the same maximum as the last ones.
    tile rescale(tile output) const;

    /// Both of those, with the weights `narrowed` to words of the operands' type.
    void advance(const tile& scores, tile& weights, tile& output);
    /// The same after a first `update`. It bets that the maximum can stay, and so need not find it. Where the weights'
    /// sums show otherwise, the warp does the step again.
    void speculate(const tile& scores, tile& weights, tile& output);
    tile narrowed(const tile& weights) const;

    /// What the present weights are relative to, and the factor that brings there what was summed under an earlier one.
    const kernel::value& reference() const { return maximum_; }
    kernel::value correction_since(const kernel::value& earlier) const;

    /// The values of `op::attention`, with an element for each of the lane's rows.
    kernel::value maximum() const;
    kernel::value total() const;
    /// Defines the cores from an output that stays in its lanes.
    epilogue::definer definer() const;

private:
    /// A score of `update`, times the scale of its row if that was left out.
    kernel::value scaled(const kernel::value& x) const { return row_scales_.defined() ? x * row_scales_ : x; }
    kernel::value level() const;
    /// With a `late_scale`, a weight is `2^(score * factor - shift_for(maximum, factor))`.
    kernel::value factor() const;
    kernel::value shift_for(const kernel::value& maximum, const kernel::value& factor) const;
    tile powers_of_two(const tile& scores, const kernel::value& factor, const kernel::value& maximum) const;

    const block* here_;
    const attention_problem* problem_;
    tile_layout layout_;
    bool is_lazy_;
    kernel::value row_scales_;
    kernel::value maximum_;
    /// This lane's share.
    kernel::value total_;
    kernel::value correction_;
    kernel::value has_moved_;
    /// True if one of the lane's maxima is no good bet: it has just leapt, or is huge, or there is none yet.
    kernel::value is_unsettled_;
};

} // namespace ingot::gpu
