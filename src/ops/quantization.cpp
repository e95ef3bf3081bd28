// Quantisation with a scale for each block of a tensor. The attribute `block` has the blocks' lengths along the last
// dimensions, with 0 for a whole dimension; along earlier ones their length is 1. The last blocks may be cut short.

#include "src/ops/quantization.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>

namespace ingot::op {
namespace {

using enum pointwise_kind;

/// A tensor's dimensions, cut into blocks.
///
/// In its *split* form, a dimension with blocks of a given length is two: the block and the place in it. A scale that
/// is reduced from that form and broadcast straight back to it is computed by the kernel that uses it.
class blocks {
public:
    blocks(std::vector<expr> dims, const integer_list& block) : dims_(std::move(dims)) {
        if (block.size() > dims_.size() || std::ranges::any_of(block, [](std::int64_t n) { return n < 0; }))
            fail("'block' is ", block, " but must be at most ", dims_.size(), " lengths, with 0 for a whole dimension");
        lengths_ = join(integer_list(dims_.size() - block.size(), 1), block);
        for (std::size_t d = 0; d < dims_.size(); ++d) {
            const std::int64_t length = lengths_[d];
            grid_.push_back(length == 0 ? 1 : ceil_div(dims_[d], length));
            padded_.push_back(length == 0 ? dims_[d] : grid_[d] * length);
            if (length != 0) {
                split_.push_back(grid_[d]);
                split_grid_.push_back(grid_[d]);
            }
            if (length != 1) {
                inner_axes_.push_back(std::ssize(split_));
                split_.push_back(length == 0 ? dims_[d] : length);
                split_grid_.emplace_back(1);
            }
        }
    }

    /// The number of blocks along each dimension.
    const std::vector<expr>& grid() const { return grid_; }

    /// Calls `visit` with the row-major offset of each element, and that of its block in the grid.
    template <class Visit>
    void for_each_element(const Visit& visit) const {
        const integer_list strides = row_major_strides(extents_of({float_type, grid_}));
        std::int64_t next = 0;
        for_each_index(extents_of({float_type, dims_}), [&](const integer_list& index) {
            std::int64_t block = 0;
            for (std::size_t d = 0; d < index.size(); ++d)
                block += lengths_[d] == 0 ? 0 : index[d] / lengths_[d] * strides[d];
            visit(next++, block);
        });
    }

    /// The value for each block, of a tensor that broadcasts to the grid.
    std::vector<double> values_of(const argument& x) const {
        return multibroadcast{}.evaluate(x.get_shape().with_dims(grid_), {x}).reals();
    }

    instruction_ref split(builder& b, instruction_ref x) const { return b.reshape(pad_to(b, x, padded_), split_); }
    instruction_ref unsplit(builder& b, instruction_ref x) const { return crop_to(b, b.reshape(x, padded_), dims_); }

    /// The largest element of each block of a split tensor, with the rank of that.
    instruction_ref largest(builder& b, instruction_ref x) const {
        return inner_axes_.empty() ? x : b.add(reduce{reduce_kind::max, inner_axes_}, x);
    }

    /// Takes a tensor that broadcasts to the grid to the split form.
    instruction_ref spread(builder& b, instruction_ref x) const {
        return b.broadcast(b.reshape(b.broadcast(x, grid_), split_grid_), split_);
    }

private:
    std::vector<expr> dims_;
    integer_list lengths_;
    std::vector<expr> grid_;
    std::vector<expr> padded_;
    std::vector<expr> split_;
    std::vector<expr> split_grid_;
    integer_list inner_axes_;
};

bool is_code(element_type type) {
    return is_integer(type) ? size_of(type) <= 2 : is_float(type) && size_of(type) == 1 && is_signed(type);
}

/// Checks the inputs (x, scale, optional zero point).
void check_scales(const input_shapes& inputs, const integer_list& block) {
    inputs.expect_count(2, 3);
    input_of(inputs, 1, type_class::floats);
    const blocks cut{input_of(inputs, 0).dims(), block};
    for (std::size_t i = 1; i < inputs.size(); ++i)
        require_broadcast(inputs, input_of(inputs, i).dims(), cut.grid());
}

/// Calls `visit` with the offset of each element of x, the element, its scale and its zero point, which is -0 if
/// there is none.
template <class Visit>
void for_each_scaled(const input_values& inputs, const integer_list& block, const Visit& visit) {
    const blocks cut{inputs[0].get_shape().dims(), block};
    const std::vector<double> scales = cut.values_of(inputs[1]);
    const std::vector<double> zeros = inputs.size() == 3 ? cut.values_of(inputs[2]) : std::vector(scales.size(), -0.0);
    const elements<double> x{inputs[0]};
    cut.for_each_element([&](std::int64_t i, std::size_t at) { visit(i, x[i], scales[at], zeros[at]); });
}

/// (x, scale, optional zero point) is x / scale + zero point, rounded to nearest even.
struct quantizelinear {
    static constexpr std::string_view name = "quantizelinear";
    /// Needed only if there is no zero point, which has the result's type.
    element_type out_type = uint8_type;
    integer_list block;
    /// Matters only to the FP8 types.
    bool saturate = true;

    static auto reflect(auto& self) {
        return fields(field("out_type", self.out_type), field("block", self.block), field("saturate", self.saturate));
    }

    /// The quotient is rounded to this type first.
    static element_type quotient_type(element_type x, element_type scale) {
        return x == double_type ? x : compute_type(scale);
    }

    shape compute_shape(const input_shapes& inputs) const {
        check_scales(inputs, block);
        const element_type type = inputs.size() == 3 ? inputs[2].type() : out_type;
        if (out_type != type && out_type != uint8_type)
            fail("'out_type' is ", out_type, " but the zero point is ", inputs[2]);
        if (!is_code(type))
            fail("cannot quantise to ", type, "; use a float of up to 8 bits, or an integer of up to 16");
        return input_of(inputs, 0, type_class::floats).with_type(type);
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const element_type wide = quotient_type(inputs[0].get_shape().type(), inputs[1].get_shape().type());
        const argument exact{output.with_type(wide)};
        for_each_scaled(inputs, block, [&](std::int64_t i, double x, double scale, double zero) {
            const double quotient = round_to(wide, x / scale);
            elements<double>{exact}.set(i, (is_float(output.type()) ? quotient : std::nearbyint(quotient)) + zero);
        });
        return convert{output.type(), saturate}.evaluate(output, {exact});
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const blocks cut{inputs[0]->dims(), block};
        const element_type wide = quotient_type(inputs[0]->type(), inputs[1]->type());
        const element_type type = inputs.size() == 3 ? inputs[2]->type() : out_type;
        instruction_ref x = cut.split(b, b.convert(inputs[0], wide));
        x = apply(b, div, x, cut.spread(b, b.convert(inputs[1], wide)));
        if (is_integer(type))
            x = apply(b, nearbyint, x);
        if (inputs.size() == 3)
            x = apply(b, add, x, cut.spread(b, b.convert(inputs[2], wide)));
        return cut.unsplit(b, b.add(convert{type, saturate}, x));
    }
};

/// (x, scale, optional zero point) is (x - zero point) * scale, in the scale's type.
struct dequantizelinear {
    static constexpr std::string_view name = "dequantizelinear";
    integer_list block;

    static auto reflect(auto& self) { return fields(field("block", self.block)); }

    shape compute_shape(const input_shapes& inputs) const {
        check_scales(inputs, block);
        if (!is_code(inputs[0].type()) && inputs[0].type() != int32_type)
            fail("cannot dequantise ", inputs[0],
                 "; it must be a float of up to 8 bits, an integer of up to 16, or int32");
        if (inputs.size() == 3)
            expect_same_type(inputs, 0, 2);
        return inputs[0].with_type(inputs[1].type());
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        argument result{output};
        for_each_scaled(inputs, block, [&](std::int64_t i, double x, double scale, double zero) {
            elements<double>{result}.set(i, (zero == 0 ? x : x - zero) * scale);
        });
        return result;
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const blocks cut{inputs[0]->dims(), block};
        instruction_ref scale = cut.spread(b, widen(b, inputs[1]));
        // float32 would round an int32 ahead of the subtraction.
        const element_type exact = inputs[0]->type() == int32_type && inputs.size() == 3 ? int64_type : scale->type();
        instruction_ref x = cut.split(b, b.convert(inputs[0], exact));
        if (inputs.size() == 3)
            x = apply(b, sub, x, cut.spread(b, b.convert(inputs[2], exact)));
        return cut.unsplit(b, b.convert(apply(b, mul, b.convert(x, scale->type()), scale), inputs[1]->type()));
    }
};

/// For each block, the scale that takes its largest magnitude to the largest value of `out_type`. With no `block`, the
/// tensor is one block. The result is float32, or double for double.
struct quantization_scale {
    static constexpr std::string_view name = "quantization_scale";
    /// No scale is smaller, so that a block of zeros is not divided by zero.
    static constexpr double smallest = std::numeric_limits<float>::min();

    element_type out_type = fp8e4m3fn_type;
    integer_list block;

    static auto reflect(auto& self) { return fields(field("out_type", self.out_type), field("block", self.block)); }

    blocks blocks_of(const shape& x) const { return {x.dims(), block.empty() ? integer_list(x.ndim(), 0) : block}; }
    double largest_code() const { return round_to(out_type, HUGE_VAL); }

    shape compute_shape(const input_shapes& inputs) const {
        const shape& x = only_input(inputs, type_class::floats);
        if (!is_code(out_type) || !is_signed(out_type))
            fail("'out_type' is ", out_type, " but must be a float of up to 8 bits, or a signed integer of up to 16");
        return {compute_type(x.type()), blocks_of(x).grid()};
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        std::vector<double> scales(output.elements(), smallest);
        const elements<double> x{inputs[0]};
        const double limit = largest_code();
        blocks_of(inputs[0].get_shape()).for_each_element([&](std::int64_t i, std::size_t at) {
            scales[at] = larger(scales[at], std::fabs(x[i]) / limit);
        });
        return argument::from_reals(output, scales);
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const blocks cut = blocks_of(inputs[0]->get_shape());
        instruction_ref scale = cut.largest(b, apply(b, abs, cut.split(b, widen(b, inputs[0]))));
        scale = apply(b, div, scale, b.scalar_like(scale, largest_code()));
        return b.reshape(apply(b, max, scale, b.scalar_like(scale, smallest)), cut.grid());
    }
};

const op_registration registered{quantizelinear{}, dequantizelinear{}, quantization_scale{}};

} // namespace

instruction_ref spread_blocks(builder& b, instruction_ref values, const std::vector<expr>& dims,
                              const integer_list& block) {
    const blocks cut{dims, block};
    return cut.unsplit(b, cut.spread(b, values));
}

} // namespace ingot::op
