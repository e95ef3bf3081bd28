#pragma once

#include "targets/codegen/fused_kernel.hpp"

/// A seam is where a concat, a pad or an extend goes over to another source. Between two, loads are plain vectors.
namespace ingot::cpu {

bool has_seams(const codegen::fused_kernel& source);

struct seams {
    /// One of the map's `row_dims`. It and all that follow it are fixed.
    std::size_t dim = 0;
    /// In order, and without the dimension's two ends.
    std::vector<std::int64_t> places;
};

/// Those along the innermost dimension of a map that has any.
seams find_seams(const codegen::fused_kernel& source);

/// True for the views that join pieces.
bool makes_seams(instruction_ref ins);

} // namespace ingot::cpu
