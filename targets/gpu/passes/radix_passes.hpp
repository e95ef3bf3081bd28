#pragma once

#include "src/ops/term.hpp"

namespace ingot::passes {

/// What replaces a `topk_indices`, which may be that instruction itself. Rows that are too long for a block take the
/// passes of a radix sort, over only those bits in which the keys can differ.
instruction_ref sort_in_steps(builder& b, instruction_ref top);

/// Unsigned integers that ascend as the numbers do, in a uint32 or for 8 bytes a uint64, and the bits that they have.
/// The negative zero comes before the other, and NaN is left anywhere.
struct unsigned_keys {
    op::term keys;
    int bits = 0;
};
unsigned_keys to_unsigned_keys(builder& b, const op::term& numbers);
op::term from_unsigned_keys(builder& b, const op::term& keys, element_type type);
/// The unsigned integer of `like`'s type whose lowest `count` bits are set.
op::term low_bits(builder& b, const op::term& like, int count);

} // namespace ingot::passes
