#pragma once

#include "targets/fused/attention.hpp"
#include "targets/gpu/block.hpp"

/// How blocks share out the rows and the keys of an attention.
namespace ingot::gpu {

/// The part of an attention that a block takes: some packed rows of one matrix, against one part of the keys.
struct attention_work {
    tensor_index entry;
    expr first_row;
    expr part;
};

/// The number of blocks, if each takes `rows` rows.
expr count_blocks(const fused::attention& problem, int rows);
/// The work of block `number`.
attention_work find_work(const block& here, const fused::attention& problem, int rows, const expr& number);

/// The int32 keys from `begin` up to `end`.
struct key_span {
    kernel::value begin;
    kernel::value end;
};

/// The keys that a packed row may see. A row past the last repeats it.
key_span visible_keys(const block& here, const fused::attention& problem, const tensor_index& entry, const expr& row);

/// The same for the bounds `begin` and the one after it, at an index from `row_index`.
key_span bounds_at(const block& here, const fused::attention& problem, const tensor_index& index,
                   op::attention::input begin);

/// The stages of keys that a block walks: its part of those in which any of its rows sees a key.
class key_steps {
public:
    /// A stage has `keys` keys. `find_hull` gives those that any row sees, and is called only if that is needed.
    key_steps(const block& here, const fused::attention& problem, int keys, const expr& part,
              const std::function<key_span()>& find_hull);

    const expr& count() const { return count_; }
    expr first_key(const expr& step) const;
    /// For a key of a step, counted from the step's first: whether it is in the hull. The step may be one of the
    /// `beyond` that follow the last.
    std::function<expr(const expr&)> seen_in(const expr& step, int beyond) const;

private:
    kernel::value stage_number(const expr& step) const;

    fused::index_values* indices_;
    int keys_;
    expr stages_;
    /// Undefined for 0.
    kernel::value first_stage_;
    expr count_;
    expr begin_ = 0;
    expr end_;
};

} // namespace ingot::gpu
