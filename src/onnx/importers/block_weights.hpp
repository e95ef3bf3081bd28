#pragma once

#include "src/onnx/term.hpp"

/// ONNX Runtime's packed codes of 2, 4 or 8 bits.
namespace ingot::onnx {

/// The type of codes of as many bits as the attribute says.
element_type code_type(node& n, std::string_view attribute = "bits", std::int64_t usual = 4);
/// An error unless `size` can be that of a block.
std::int64_t checked_block(std::int64_t size);
/// The codes of `dims`, from bytes in which each row is packed on its own.
term unpacked(node& n, const term& bytes, element_type type, const std::vector<expr>& dims);
/// The zero point where a node gives none.
term middle_code(node& n, element_type type);

/// Where a node has the inputs of one product with such weights.
struct nbits_inputs {
    std::size_t codes = 0;
    std::size_t scales = 0;
    std::size_t bias = 0;
    std::optional<std::size_t> zero_points = std::nullopt;
    /// `g_idx`, which names the block of each k.
    std::optional<std::size_t> blocks = std::nullopt;
    /// The codes' layout: 0 for rows, 1 for SM80's kernel, or 2 for SM90's.
    std::int64_t prepacked = 0;
};

/// MatMulNBits of `x`. The attribute `columns` gives its N.
term nbits_product(node& n, instruction_ref x, std::string_view columns, const nbits_inputs& at);

} // namespace ingot::onnx
