#pragma once

#include "targets/gpu/attention/key_steps.hpp"
#include "targets/gpu/tile/tile.hpp"

namespace ingot::gpu {

/// The rows of scores that one lane has a part of, and what the kernel's body does to them.
class query_rows {
public:
    /// The warp's scores begin at the packed row `first_row`.
    query_rows(const block& here, const attention_problem& problem, const tile_layout& scores, tensor_index entry,
               const expr& first_row);

    /// From the products with a stage's keys from number `offset` on. Hidden ones are -inf.
    tile scores(const tile& products, const key_stage& stage, const expr& offset = 0) const;
    /// For FP8, the scale of each of the lane's rows of products. `scores` leaves it out along with a `late_scale`.
    const kernel::value& scales() const { return scales_; }

private:
    tile apply_body(instruction_ref result, const tile& products, const expr& first_key, bool may_pass_end) const;
    tile hide_outside(const tile& scores, const kernel::value& first_key) const;

    const block* here_;
    const attention_problem* problem_;
    tensor_index entry_;
    std::vector<expr> rows_;
    std::vector<key_span> visible_;
    /// The keys at which all rows have their plain scores.
    key_span plain_;
    /// True if each row has its plain score at every key that it sees.
    kernel::value sees_only_plain_;
    kernel::value scales_;
};

} // namespace ingot::gpu
