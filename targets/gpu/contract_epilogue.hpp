#pragma once

#include "targets/gpu/tile_schedule.hpp"

namespace ingot::gpu {

/// A part of a tile, and the threads that finish it.
struct output_region {
    tile_corner corner;
    int rows = 0;
    int columns = 0;
    expr thread;
    int threads = 0;
};

/// Neighbouring elements of a row of the product.
struct output_vector {
    /// Past the product's edge, it repeats the last position.
    fused::position at;
    expr is_inside;
    /// Within the region.
    expr row;
    expr column;
    int lanes = 1;
};

/// All that follows a product, on whole vectors of a row, whatever instruction made the sums.
class contract_epilogue {
public:
    /// Gives a vector's sums: those of the product, or with `part` 1 of its twin.
    using sum_reader = std::function<kernel::value(const output_vector& where, int part)>;

    contract_epilogue(const block& here, const contraction& product) : here_(&here), product_(&product) {}

    /// Computes and stores a region, in a loop.
    void write(const output_region& region, const sum_reader& read) const;

    // The same in steps, for a generator that begins the loads long before it has the sums.
    int lanes_for(const output_region& region) const;
    /// `count` of this thread's vectors, from number `first` on.
    std::vector<output_vector> vectors_of(const output_region& region, const expr& first, int count) const;
    void start_loads(const std::vector<output_vector>& vectors) const;
    void define(const output_vector& where, const sum_reader& read) const;
    void write(const std::vector<output_vector>& vectors, const sum_reader& read) const;

private:
    const block* here_;
    const contraction* product_;
};

/// What an epilogue costs for each element of the product.
struct epilogue_work {
    explicit epilogue_work(const fused::fused_kernel& source);

    /// In units of an addition.
    int arithmetic = 0;
    /// Of the tensors that are as large as the product, such as a residual, and of the smaller ones.
    int streamed_bytes = 0;
    int cached_bytes = 0;
    int written_bytes = 0;
};

} // namespace ingot::gpu
