#pragma once

#include <ingot/operation.hpp>

namespace ingot::op {

/// The float32 product of FP8 operands [..., M, K] and [..., K, N] whose scales change along K. The third input has a
/// float scale for each row and `depth_block` of K, and the fourth for each `depth_block` of K and `column_block` of N.
/// The last blocks may be cut short.
struct scaled_dot {
    static constexpr std::string_view name = "scaled_dot";
    static constexpr int depth_block = 128;
    static constexpr std::size_t left_scales = 2;
    static constexpr std::size_t right_scales = 3;

    std::int64_t column_block = 1;

    static auto reflect(auto& self) { return fields(field("column_block", self.column_block)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;

    /// The blocks of operand 0 or 1, as `dequantizelinear` takes them.
    std::vector<std::int64_t> block_of(std::size_t operand) const;
};

} // namespace ingot::op
