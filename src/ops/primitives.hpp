#pragma once

#include <ingot/operation.hpp>

/// The ops that decomposition leaves. Passes and kernel generators know these and no others; any further op with an
/// index map (`operation::is_view`) serves as well as the views that are named here.
///
/// Where an attribute may be negative or out of range as users write it, read it through the member function that
/// normalises it.
namespace ingot::op {

// ---- Elementwise. All inputs have the result's dimensions, and one type apart from a condition.

enum class pointwise_kind : std::uint8_t {
    // Any number. Integers wrap; their division truncates, and division or remainder by zero gives 0.
    add,
    sub,
    mul,
    div,
    /// The remainder with the divisor's sign.
    mod,
    /// The remainder with the dividend's sign.
    fmod,
    /// `min` and `max` give NaN if either input is NaN.
    min,
    max,
    neg,
    abs,
    // Floats.
    pow,
    sqrt,
    rsqrt,
    exp,
    log,
    sin,
    cos,
    tanh,
    erf,
    floor,
    ceil,
    nearbyint,
    // These give bool. `equal` also takes it.
    isnan,
    equal,
    less,
    greater,
    // bool.
    logical_and,
    logical_or,
    logical_xor,
    /// Named `not`.
    logical_not,
    // Integers.
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    /// A bool condition, the value where it is true, the value where it is false.
    where,
};

struct pointwise {
    pointwise_kind kind = pointwise_kind::add;

    std::string_view name() const;
    value attributes() const;
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// Rounds as `write_real` and `write_integer` do.
struct convert {
    static constexpr std::string_view name = "convert";
    element_type target_type = half_type;
    /// Matters only to the FP8 types.
    bool saturate = true;

    static auto reflect(auto& self) {
        return fields(field("target_type", self.target_type), field("saturate", self.saturate));
    }
    static value attributes() { return {{"pointwise", true}}; }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

// ---- Values that are computed from positions and sizes, and have no inputs.

/// int64 0, 1, ..., length - 1.
struct iota {
    static constexpr std::string_view name = "iota";
    expr length;

    static auto reflect(auto& self) { return fields(field("length", self.length)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// A list of int64, for sizes that a program uses as data.
struct sizes {
    static constexpr std::string_view name = "sizes";
    std::vector<expr> values;

    static auto reflect(auto& self) { return fields(field("values", self.values)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

// ---- Views.

/// One of `dims` may be the constant -1, for whatever is left. A constant 0 keeps the input's dimension at that
/// position, unless `allowzero` makes it mean zero. Passes read the result's shape, not these attributes.
struct reshape {
    static constexpr std::string_view name = "reshape";
    std::vector<expr> dims;
    bool allowzero = false;

    static auto reflect(auto& self) { return fields(field("dims", self.dims), field("allowzero", self.allowzero)); }
    /// A second input may give its dimensions, in place of `dims`.
    instruction_ref expand(builder& b, const std::vector<instruction_ref>& inputs,
                           const std::vector<module_ref>& modules) const;
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    index_map source_of(const index_query& query) const;
};

/// Dimension `i` of the result is dimension `permutation[i]` of the input. No entry is negative.
struct transpose {
    static constexpr std::string_view name = "transpose";
    std::vector<std::int64_t> permutation;

    static auto reflect(auto& self) { return fields(field("permutation", self.permutation)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    index_map source_of(const index_query& query) const;
};

/// As ONNX's Slice: negative bounds count from the end, bounds are clamped, and a step may be negative.
struct slice {
    static constexpr std::string_view name = "slice";
    std::vector<std::int64_t> axes;
    std::vector<expr> starts;
    std::vector<expr> ends;
    /// All 1 if empty.
    std::vector<std::int64_t> steps;

    static auto reflect(auto& self) {
        return fields(field("axes", self.axes), field("starts", self.starts), field("ends", self.ends),
                      field("steps", self.steps));
    }
    /// Further inputs may give the starts, the ends and the axes that are not attributes.
    instruction_ref expand(builder& b, const std::vector<instruction_ref>& inputs,
                           const std::vector<module_ref>& modules) const;
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    index_map source_of(const index_query& query) const;
};

/// Broadcasts by NumPy's rule. An input dimension that is not provably 1 or the result's may be either at a call.
struct multibroadcast {
    static constexpr std::string_view name = "multibroadcast";
    std::vector<expr> out_lens;

    static auto reflect(auto& self) { return fields(field("out_lens", self.out_lens)); }
    /// Further inputs may give the dimensions, in place of `out_lens`.
    instruction_ref expand(builder& b, const std::vector<instruction_ref>& inputs,
                           const std::vector<module_ref>& modules) const;
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    index_map source_of(const index_query& query) const;
};

/// `pads` has the amount before each dimension, then the amount after each. A negative amount crops.
struct pad {
    static constexpr std::string_view name = "pad";
    std::vector<expr> pads;
    double value = 0;

    static auto reflect(auto& self) { return fields(field("pads", self.pads), field("value", self.value)); }
    /// `value` within the range of `type`, unless it is infinite. It is then converted as `write_real` does, so that
    /// -inf is an integer type's lowest value.
    double fill_for(element_type type) const;
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    index_map source_of(const index_query& query) const;
};

struct concat {
    static constexpr std::string_view name = "concat";
    std::int64_t axis = 0;

    static auto reflect(auto& self) { return fields(field("axis", self.axis)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    index_map source_of(const index_query& query) const;
};

/// The sliding windows over the last `lengths.size()` dimensions: [..., H, W] gives [..., OH, OW, KH, KW], whose
/// element (y, x, i, j) is the input's (y * stride + i * dilation, ...). Convolution and pooling are built on it.
struct unfold {
    static constexpr std::string_view name = "unfold";
    std::vector<std::int64_t> lengths;
    std::vector<std::int64_t> stride;
    std::vector<std::int64_t> dilation;

    static auto reflect(auto& self) {
        return fields(field("lengths", self.lengths), field("stride", self.stride), field("dilation", self.dilation));
    }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    index_map source_of(const index_query& query) const;
};

/// As ONNX's Gather: (data, integer indices). `gather_elements` and `gathernd` are views of the same kind.
struct gather {
    static constexpr std::string_view name = "gather";
    std::int64_t axis = 0;

    static auto reflect(auto& self) { return fields(field("axis", self.axis)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    index_map source_of(const index_query& query) const;
};

// ---- The cores of the kernel families.

enum class reduce_kind : std::uint8_t { sum, prod, max, min };

/// `reduce_sum` and so on. Reduced dimensions stay, as 1. Over no elements the result is the identity: 0, 1, or the
/// type's lowest or highest value (infinite for floats). `max` and `min` also take bool, and propagate NaN.
struct reduce {
    reduce_kind kind = reduce_kind::sum;
    /// All axes if empty.
    std::vector<std::int64_t> axes;

    std::string_view name() const;
    static auto reflect(auto& self) { return fields(field("axes", self.axes)); }
    static value attributes() { return {{"reduce", true}}; }
    /// For each dimension of the input, whether it is reduced.
    std::vector<bool> reduced(std::size_t rank) const;
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// [..., M, K] by [..., K, N], with one type and the same leading dimensions.
struct dot {
    static constexpr std::string_view name = "dot";

    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

// ---- What fusion makes.

/// One kernel. Its one submodule is the body, whose parameters are the inputs in order. The result is a tuple.
struct fused {
    static constexpr std::string_view name = "fused";
    /// `map`, `reduce` or `contract`.
    std::string family = "map";
    /// The dimensions of the kernel's domain, from outermost to innermost as it walks them. In order if this is empty.
    std::vector<std::int64_t> order;
    /// For each result, its dimensions from outermost to innermost in memory. All are row-major if this is empty.
    std::vector<std::vector<std::int64_t>> layouts;

    static auto reflect(auto& self) {
        return fields(field("family", self.family), field("order", self.order), field("layouts", self.layouts));
    }
    shape compute_shape(const input_shapes& inputs) const;
};

struct get_tuple_elem {
    static constexpr std::string_view name = "get_tuple_elem";
    std::int64_t index = 0;

    static auto reflect(auto& self) { return fields(field("index", self.index)); }
    /// Of a `make_tuple`, it is that op's input.
    instruction_ref expand(builder& b, const std::vector<instruction_ref>& inputs,
                           const std::vector<module_ref>& modules) const;
    shape compute_shape(const input_shapes& inputs) const;
};

} // namespace ingot::op
