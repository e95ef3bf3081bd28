#pragma once

#include "targets/gpu/chip.hpp"
#include "targets/gpu/coded_weights.hpp"

namespace ingot::gpu {

/// Numbers the steps of a layout that move along one direction, from the bits of a lane's or an element's number.
template <class Number>
Number number_along(const std::vector<cell>& steps, int cell::* direction, const Number& bits) {
    Number number = 0;
    int weight = 1;
    for (std::size_t bit = 0; bit < steps.size(); ++bit) {
        if (steps[bit].*direction != 0) {
            number = number + bits / (1 << bit) % 2 * weight;
            weight *= 2;
        }
    }
    return number;
}

int count_along(const std::vector<cell>& steps, int cell::* direction);

/// How the threads of a matrix-vector kernel share the weights.
struct matrix_vector_schedule {
    /// Null for plain multiply-adds.
    const matrix_instruction* unit = nullptr;
    /// For the product and its twin, if their weights are such.
    std::vector<std::optional<coded_weights>> codes;
    /// Which columns (`cell::row`) and which part of the depth each lane of a warp takes.
    std::vector<cell> lane_steps;
    /// The sums that a warp has for each output. With an instruction, this many of its rows hold different parts of the
    /// depth of one column, and as many of its columns the same parts of one row; only the sums where the parts agree
    /// are kept. That gives longer reads, and more blocks.
    int parts = 1;
    int rows = 1;
    /// A lane's tile of the weights.
    int columns = 1;
    int depth = 1;
    /// The tiles that a lane loads before it multiplies any.
    int together = 1;
    /// A block has teams, which take different columns. The warps of a team split the depth.
    int teams = 1;
    int warps = 1;

    int team_columns() const { return columns * count_along(lane_steps, &cell::row); }
    int block_columns() const { return teams * team_columns(); }
    int warp_depth() const { return depth * count_along(lane_steps, &cell::column); }
};

/// From the fewest rows on; none if the product is not one for this kind of kernel.
std::vector<matrix_vector_schedule> schedule_matrix_vector(const chip& target, const contraction& product);

} // namespace ingot::gpu
