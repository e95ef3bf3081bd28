#pragma once

#include "src/ops/attention/fused_attention.hpp"
#include "targets/codegen/emitter.hpp"

namespace ingot::codegen {

/// The core of an attention kernel, as its generators see it.
///
/// The query heads that share their keys are packed into one matrix: row `s * group + i` is token s of head i of the
/// group. So the keys and values are read once for all of them.
struct attention {
    explicit attention(const fused_kernel& source);

    instruction_ref input(op::attention::input which) const { return core->input(which); }
    instruction_ref queries() const { return products->input(0); }
    instruction_ref keys() const { return products->input(1); }
    instruction_ref values() const { return input(op::attention::values); }
    /// True if the operands are FP8, and so each row of products has a scale.
    bool is_quantized() const { return products->inputs().size() > 2; }

    /// The index of a packed row, without its last dimension, in the matrix `entry` of `batch`.
    tensor_index row_index(const tensor_index& entry, const expr& row, const expr& last) const;
    /// The index of element `column` of a key, in `keys()`, or of its value.
    tensor_index key_index(const tensor_index& entry, const expr& key, const expr& column) const;
    tensor_index value_index(const tensor_index& entry, const expr& key, const expr& column) const;

    /// True if nothing is known to hide a key from any row.
    bool sees_all_keys() const;
    /// False if all rows begin at the first key.
    bool has_begin() const { return uniform_value(input(op::attention::begin)) != 0; }
    /// False if `op::attention::unseen` is false for all keys.
    bool has_unseen_keys() const { return uniform_value(input(op::attention::unseen)) != 0; }
    /// That input, as a bool. It is not read, and false, unless `wanted`.
    kernel::value is_unseen(emitter& body, const tensor_index& entry, const expr& key, const expr& wanted = 1) const;
    bool has_block_list() const { return core->inputs().size() > op::attention::block_list; }
    /// Element `number` of `block_list` or `blocks_so_far`, for the block of a packed row. It is 0 with no keys.
    kernel::value listed(emitter& body, op::attention::input list, const tensor_index& entry, const expr& row,
                         const expr& number) const;
    /// True if an input that is a bound has one value for all packed rows of a matrix.
    bool is_uniform(op::attention::input bound) const;

    /// Gives the cores their values at `at`, a position of the domain, so that the outputs can be computed there.
    void define_results(emitter& body, const position& at, const kernel::value& sums, const kernel::value& maximum,
                        const kernel::value& total) const;

    instruction_ref core;
    /// The first product.
    instruction_ref products;
    /// Of the operands.
    element_type type;
    /// The batch dimensions, of which the last counts groups.
    std::vector<expr> batch;
    std::int64_t group;
    expr rows;
    expr key_count;
    /// The sizes of a query and of a value.
    int depth;
    int width;
    expr parts;
    /// If the scores are just the products times a positive number, that number.
    std::optional<double> scale;
};

} // namespace ingot::codegen
