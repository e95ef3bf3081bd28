#pragma once

#include "src/onnx/term.hpp"

/// Codes that were rearranged ahead of time for the mixed-type GEMMs of ONNX Runtime's CUDA provider.
namespace ingot::onnx {

/// Matrices of `rows` outputs by `depth` inputs.
struct prepacked_codes {
    int bits = 4;
    std::int64_t rows = 0;
    std::int64_t depth = 0;
    /// The layout for SM80 has the rows take turns, 64 codes at a time. That for SM90 does not.
    bool interleaves_rows = true;

    /// False if no matrix of these sizes can be in this layout.
    bool is_possible() const;
    /// The same bytes' matrices as plain rows of codes, in the same shape. They must be a constant.
    term as_rows(node& n, instruction_ref bytes) const;
    /// Rounding to nearest gives each block an extreme code. True if the first matrix has that in every `block` codes
    /// of a row when read in this layout, and plainly lacks it when read as rows.
    bool is_likely(instruction_ref bytes, std::int64_t block) const;
};

} // namespace ingot::onnx
