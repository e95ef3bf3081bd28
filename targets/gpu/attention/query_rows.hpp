#pragma once

#include "targets/gpu/attention/lane_tile.hpp"
#include "targets/gpu/attention/work.hpp"

namespace ingot::gpu {

/// The rows of scores that one lane has a part of: what happens to them, and their softmax as the keys go by.
class query_rows {
public:
    /// The warp's `tile` of scores begins at the packed row `first_row`.
    query_rows(const block& here, const fused::attention& problem, const lane_tile& tile, tensor_index entry,
               const expr& first_row);

    /// The keys that any of this lane's rows sees.
    key_span hull() const;

    /// The scores, from the rows of products with the `count` keys from `first_key` on. Hidden ones are -inf.
    kernel::values scores(const kernel::values& products, const expr& first_key, int count) const;

    /// What a loop carries: for each row its largest score so far, then for each this lane's share of its total.
    kernel::values start() const;
    struct step {
        kernel::values state;
        /// Relative to the new maximum.
        kernel::values weights;
        /// For each row, the factor by which earlier sums shrink.
        kernel::values corrections;
    };
    step advance(const kernel::values& state, const kernel::values& scores) const;
    /// The values of `op::attention` for one row.
    kernel::value maximum(const kernel::values& state, std::size_t row) const;
    kernel::value total(const kernel::values& state, std::size_t row) const;

private:
    kernel::values apply_body(instruction_ref result, const kernel::values& products, const expr& first_key,
                              bool may_pass_end) const;
    kernel::values hide_outside(kernel::values scores, const kernel::value& first_key) const;

    const block* here_;
    const fused::attention* problem_;
    const lane_tile* tile_;
    tensor_index entry_;
    std::vector<expr> rows_;
    std::vector<key_span> visible_;
    /// The keys at which all rows have their plain scores.
    key_span plain_;
    /// True if each row has its plain score at every key that it sees.
    kernel::value sees_only_plain_;
    /// If set, `scores` leaves this factor out, and it joins the exponential's own.
    std::optional<double> late_scale_;
};

} // namespace ingot::gpu
