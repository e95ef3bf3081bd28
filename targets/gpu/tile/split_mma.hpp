#pragma once

#include "targets/gpu/tile/mma.hpp"

#include <array>

/// Products of float32 on the tensor cores, as 3xTF32: each operand is a high part, which TF32 holds, plus a low part,
/// and all products but that of the two low parts are taken. The tensor cores truncate their sums, so they take only
/// short ones, which are added in float32.
namespace ingot::gpu {

/// What `scaled_parts` multiplies by, so that the parts hold every bit of a subnormal.
inline constexpr double split_scale = 1 << 13;

/// The nearest TF32 to the scaled `x`, and the rest, which is NaN unless the scaled `x` is finite. So a sum of their
/// products that is not finite must be computed again in another way.
std::array<kernel::value, 2> scaled_parts(const kernel::value& x);

/// `c + a * b` for the `scaled_parts` of operands that are one instruction deep.
tile scaled_split_mma(const block& here, const matrix_unit& unit, const tile& a, const tile& b, const tile& c);

/// `c + a * b` for any operands, with the infinities and NaN of multiply-adds, in about twice the other instructions.
/// A term with a subnormal operand has only TF32's precision.
tile split_mma(const block& here, const matrix_unit& unit, const mma_operand& a, const mma_operand& b, const tile& c);

} // namespace ingot::gpu
