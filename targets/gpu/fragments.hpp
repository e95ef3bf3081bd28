#pragma once

#include "targets/gpu/block.hpp"

/// The registers of a warp's small matrix products: where they come from, and the product where a chip has no
/// instruction for it.
namespace ingot::gpu {

/// How far a step in a matrix moves in memory.
using cell_placer = std::function<expr(const cell&)>;

/// The sum of the steps whose bits are set in `number`.
cell cell_of(std::span<const cell> steps, int number);
/// The same for a number that differs between threads, as an offset in memory.
expr offset_of(std::span<const cell> steps, const expr& number, const cell_placer& place);
/// How many of a lane's first elements are neighbours in memory, up to `most`.
int run_length(const fragment_layout& layout, int most, const cell_placer& place);

/// A product of multiply-adds in which each lane has 4x4 sums. It is described by fragment layouts as an instruction
/// is, and so shares all the code around it. An operand is depth-major if its memory runs along k.
matrix_instruction plain_unit(const chip& target, element_type operand, bool left_depth_major, bool right_depth_major);
/// The operands are in the type of the sums.
kernel::value multiply_plainly(const matrix_instruction& unit, const kernel::value& a, const kernel::value& b,
                               const kernel::value& c);

/// An operand in shared memory, as rows by depth.
struct shared_operand {
    kernel::buffer data;
    cell_placer place;
    bool depth_major = true;
    /// It feeds an instruction whose operands the chip's `load_matrices` can load.
    bool by_matrices = false;
    /// If set, where an offset really lies. It keeps aligned pieces of 16 bytes together.
    std::function<kernel::value(const kernel::value&)> swizzle;
};

/// Loads a power of two of fragments, each `rows` further on than the last, of which the first is at `origin`.
kernel::values load_fragments(const block& here, const shared_operand& from, const fragment_layout& layout, int rows,
                              int count, const expr& origin);

} // namespace ingot::gpu
