#pragma once

#include "src/ops/building.hpp"

/// The primitives of quantised programs, and the steps that build such programs.
namespace ingot::op {

/// Elementwise: the same bits as another type of that width. Neither type is bool.
struct bit_cast {
    static constexpr std::string_view name = "bit_cast";
    element_type target_type = uint8_type;

    static auto reflect(auto& self) { return fields(field("target_type", self.target_type)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// Elementwise on uint8 (bytes, places): the field of `bits` bits at that place, counted from the lowest and around.
struct extract_bits {
    static constexpr std::string_view name = "extract_bits";
    /// 1, 2 or 4.
    std::int64_t bits = 4;

    static auto reflect(auto& self) { return fields(field("bits", self.bits)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// As `dot`, but int8 or uint8 operands give int32, which wraps, and FP8 operands give float32.
struct quant_dot {
    static constexpr std::string_view name = "quant_dot";

    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// uint8 bytes as codes of 2 or 4 bits. Each gives its neighbours along the last dimension, the lowest bits first.
struct unpack {
    static constexpr std::string_view name = "unpack";
    element_type target_type = uint4_type;

    static auto reflect(auto& self) { return fields(field("target_type", self.target_type)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    instruction_ref decompose(builder& b, const input_refs& inputs) const;
};

/// The bytes that `unpack` takes to `codes`, with zeros to fill the last byte of each row.
argument packed(const argument& codes);

/// True for the four signed FP8 types.
bool is_fp8(element_type type);
/// The type of the sums in a product of 8-bit operands. Any other operand is an error.
element_type quantized_sum_type(element_type operand);

/// A tensor of `dims` in which each element is its block's entry of `values`, with `block` as in `dequantizelinear`.
instruction_ref spread_blocks(builder& b, instruction_ref values, const std::vector<expr>& dims,
                              const std::vector<std::int64_t>& block);

/// int8 or uint8 codes, which stand for their differences from a zero point of the same type. That may be null, for 0.
struct offset_codes {
    instruction_ref codes = nullptr;
    instruction_ref zero = nullptr;
};

/// The int32 `dot` of two such tensors. Their zero points broadcast to [..., M, 1] and [..., 1, N].
instruction_ref offset_dot(builder& b, const offset_codes& left, const offset_codes& right);
/// The int32 result of a `convolution` op. The zero point of `x` is a scalar; the weights' may be one for each filter.
instruction_ref offset_convolution(builder& b, const operation& convolution, const offset_codes& x,
                                   const offset_codes& weights);
/// The `quant_convolution` with the attributes of a `convolution`.
operation quantized_convolution(const operation& convolution);

/// The value of all elements, if `x` is a literal of equal elements, however it is rearranged, cut or repeated.
std::optional<double> only_value(instruction_ref x);

} // namespace ingot::op
