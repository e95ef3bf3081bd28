#pragma once

#include <ingot/kernel.hpp>
#include <ingot/module.hpp>

namespace ingot::cpu {

/// What adds products to a vector of sums. Each lane takes one *word* of either operand: a few neighbours along K.
struct dot_instruction {
    enum class kind : std::uint8_t {
        fma,
        /// VNNI: four uint8 by four int8.
        vpdpbusd,
        /// Two int16 by two int16, which are widened bytes. `vpmaddubsw` would take bytes, but it saturates.
        vpmaddwd,
        /// Two bf16 by two bf16. It takes subnormal operands and sums as zero.
        vdpbf16ps,
        /// The same words by two multiply-adds, which keep them.
        fma_of_pairs,
    };

    kind what = kind::fma;
    /// The elements in a word.
    int depth = 1;
    /// The operands' types on the stack.
    element_type left = float_type;
    element_type right = float_type;
    element_type sum = float_type;

    /// A vector of the right operand's words, from the type that it has in memory.
    kernel::value widen_right(const kernel::value& words) const;
    /// The word at `address` of the left operand, in each of `lanes` lanes.
    kernel::value broadcast_left(const kernel::buffer& address, int lanes) const;
    kernel::value add_products(const kernel::value& left_words, const kernel::value& right_words,
                               const kernel::value& sums) const;
};

/// True if the machine has `vpdpbusd` for its vectors.
bool has_vnni(const kernel::machine& machine);

dot_instruction choose_instruction(const kernel::machine& machine, instruction_ref product);

} // namespace ingot::cpu
