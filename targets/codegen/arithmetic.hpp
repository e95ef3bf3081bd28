#pragma once

#include <ingot/kernel.hpp>

#include <ingot/instruction.hpp>

namespace ingot::codegen {

/// `x` in the type in which it is computed.
kernel::value widen(const kernel::value& x);

/// The one element of a literal, in its `compute_type`.
kernel::value scalar_constant(kernel::function& f, const argument& scalar);

/// Applies a pointwise op or a conversion. Inputs and result have their own type or its `compute_type`: what is only
/// moved keeps its bits, and what is computed is rounded no sooner than it has to be. With `quick`, `exp`
/// and `1 / x` are the hardware's approximations.
kernel::value apply_elementwise(instruction_ref ins, const kernel::values& inputs, bool quick);

/// `select`, between two values that may differ in how far they are widened.
kernel::value choose(const kernel::value& condition, const kernel::value& if_true, const kernel::value& if_false);

/// The `extract_bits` whose field `ins` converts to float32, as an unsigned or a two's-complement number; or null.
instruction_ref field_converted_by(instruction_ref ins);
/// The result of that conversion, from the inputs of the `extract_bits`.
/// It takes no more steps with a small whole number that is to be subtracted.
kernel::value convert_field(instruction_ref ins, const kernel::value& bytes, const kernel::value& places,
                            const kernel::value& less = {});
/// True for a `sub` of such a number, as of a zero point.
bool subtracts_small_integer(instruction_ref ins);
/// For a float32 `add`, the term that is codes or their sums times a scale, and has no other use. Otherwise null.
instruction_ref scaled_term_of(instruction_ref ins);

} // namespace ingot::codegen
