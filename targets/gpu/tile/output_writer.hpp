#pragma once

#include "targets/gpu/block.hpp"

/// All that follows a kernel's cores, on vectors of a row, whatever made the accumulators.
namespace ingot::gpu {

struct output_row {
    /// In the kernel's domain, but for the column. Past the edge, it repeats the last row.
    tensor_index index;
    expr is_inside;
};

/// A batch of result matrices, seen from a tile's corner.
struct output_window {
    tensor_index batch;
    coordinates first;
    expr rows;
    expr columns;
    /// For results whose rows are not a dimension of the domain. It is given `first.row` plus a row of the tile.
    std::function<output_row(const expr& row)> locate;

    output_window from(const coordinates& corner) const { return {batch, first + corner, rows, columns, locate}; }
};

/// Neighbouring elements of a row.
struct output_vector {
    /// Past the edge, it repeats the last position.
    codegen::position at;
    expr is_inside;
    /// Within the window.
    coordinates in_tile;
    int lanes = 1;
};

/// The first rows and columns of a window, and the threads that finish them.
struct output_region {
    output_window window;
    cell size;
    expr thread;
    int threads = 0;
    int most_lanes = widest_access;
};

/// Gives the cores their values at a vector, by `emitter::define`.
using core_definer = std::function<void(const output_vector&)>;

output_vector vector_at(const block& here, const output_window& window, const coordinates& first, int lanes);
int lanes_for(const block& here, const output_region& region);
/// How many vectors each thread has, and `count` of them from number `first` on.
int count_vectors(const block& here, const output_region& region);
std::vector<output_vector> vectors_of(const block& here, const output_region& region, const expr& first, int count);

/// Emits only the loads that the vectors need beside the cores, so that they can begin long before.
void start_loads(const block& here, const std::vector<output_vector>& vectors);
/// Asks the L2 cache for what a region reads of tensors that are as large as the product, such as a residual.
void prefetch_streamed(const block& here, const output_region& region);
void define_cores(const std::vector<output_vector>& vectors, const core_definer& define);
/// Stores the outputs that have one element for each row, if the vector is its row's first.
void write_rows(const block& here, const output_vector& where);
/// Computes and stores all outputs.
void write(const block& here, const std::vector<output_vector>& vectors, const core_definer& define);
/// The same in a loop.
void write(const block& here, const output_region& region, const core_definer& define);

/// What that costs for each element of a product.
struct epilogue_work {
    explicit epilogue_work(const codegen::fused_kernel& source);

    /// In units of an addition.
    int arithmetic = 0;
    /// Of the tensors that are as large as the product, such as a residual, and of the smaller ones.
    int streamed_bytes = 0;
    int cached_bytes = 0;
};

} // namespace ingot::gpu
