#pragma once

#include "targets/gpu/tile/dequantizer.hpp"
#include "targets/gpu/tile/tma_matrix.hpp"

namespace ingot::gpu {

/// A batch of matrices that a kernel reads tile by tile: any instruction of its body, through any index map. A tile
/// keeps its rows, and walks along K.
struct tile_source {
    instruction_ref ins = nullptr;
    std::vector<expr> batch;
    expr rows;
    expr depth;
    std::function<tensor_index(const tensor_index& batch, const expr& row, const expr& k)> index;
    /// Rows past the last arrive as zeros. Otherwise they may repeat it, which needs no mask.
    bool pads_rows = false;

    // `examine` finds the rest.
    /// True if neighbours in memory are along K. A tile in shared memory lies the same way.
    bool k_major = true;
    /// How many such neighbours are one aligned piece of an input, which may be found through an index. It is 0 if
    /// elements have to be computed.
    int direct_lanes = 0;
    /// Where they have to, how many can be computed together.
    int computed_lanes = 1;
    std::optional<tma_matrix> tma;
    /// Set by the caller, for weights that it can decode.
    std::optional<dequantizer> codes;
    /// Set by the caller, from `find_gathered_input`. The threads that copy a line then share one lookup.
    std::optional<std::size_t> gathered_input;

    element_type type() const { return ins->type(); }
    /// Takes the direction with the longest pieces, unless one is given.
    void examine(const codegen::fused_kernel& source, std::optional<bool> given_k_major = {});
    /// The input in which the rows of each k are one line, in pieces of 16 bytes, if an index finds that: a key in a
    /// page.
    std::optional<std::size_t> find_gathered_input(const codegen::fused_kernel& source) const;
};

/// Emits only the loads that the element `at` of `ins` needs, so that nothing waits for them before the element is
/// asked for. `ins` is not placed. Loads behind a lookup are left out.
void start_loads(codegen::emitter& body, instruction_ref ins, const codegen::position& at);

} // namespace ingot::gpu
