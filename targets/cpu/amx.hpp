#pragma once

#include "targets/cpu/tile.hpp"

/// Intel's Advanced Matrix Extensions: eight registers of 16 rows of 64 bytes, and products of two such. A panel's rows
/// of words are what they take as the right operand. tiling.hpp explains the words.
namespace ingot::cpu {

inline constexpr int amx_rows = 16;

/// The words of K that one of AMX's products takes, or 0 if the machine or the product does not suit them.
int amx_words_for(const kernel::machine& machine, instruction_ref product);

/// A call of a kernel begins and ends with these.
void configure_amx(kernel::function& f, const product_tiling& tiling);
void release_amx(kernel::function& f);

/// As `multiply_strip`, for one or two times `amx_rows` rows on the stack.
void multiply_strip_by_amx(codegen::emitter& e, const product_tiling& tiling, const product_operands& operands,
                           const strip_work& strip, std::span<const kernel::buffer> rows);

} // namespace ingot::cpu
