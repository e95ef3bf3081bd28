// Other spellings of a reshape or a broadcast.

#include "src/ir/op_registry.hpp"
#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::op {
namespace {

/// An op that keeps the row-major order of its input's elements, and so needs only a shape rule.
template <class Op>
struct same_elements : Op {
    argument evaluate(const shape& output, const input_values& inputs) const { return inputs[0].reshape(output); }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        return b.reshape(inputs[0], Op::compute_shape(input_shapes{{inputs[0]->get_shape()}}).dims());
    }
};

struct identity {
    static constexpr std::string_view name = "identity";

    /// Further inputs are ignored.
    static shape compute_shape(const input_shapes& inputs) { return input_of(inputs, 0); }
};

/// Does nothing, as a shape has no layout.
struct contiguous {
    static constexpr std::string_view name = "contiguous";

    static shape compute_shape(const input_shapes& inputs) { return only_input(inputs); }
};

struct squeeze {
    static constexpr std::string_view name = "squeeze";
    /// If empty, all dimensions that are the constant 1.
    std::vector<std::int64_t> axes;

    static auto reflect(auto& self) { return fields(field("axes", self.axes)); }

    shape compute_shape(const input_shapes& inputs) const {
        const shape& input = only_input(inputs);
        const std::vector<bool> named = axis_mask(axes, input.ndim());
        std::vector<expr> dims;
        for (std::size_t d = 0; d < input.ndim(); ++d) {
            const expr& dim = input.dims()[d];
            if (named[d])
                inputs.require(equal(dim, 1), "dimension ", d, " of ", input, " must be 1");
            else if (!axes.empty() || dim != 1)
                dims.push_back(dim);
            if (axes.empty() && dim != 1)
                inputs.require(negate(equal(dim, 1)), "with no axes given, the size ", dim,
                               " must not be 1, or the result would have another rank");
        }
        return input.with_dims(dims);
    }
};

struct unsqueeze {
    static constexpr std::string_view name = "unsqueeze";
    /// Positions in the result.
    std::vector<std::int64_t> axes;

    static auto reflect(auto& self) { return fields(field("axes", self.axes)); }

    shape compute_shape(const input_shapes& inputs) const {
        const shape& input = only_input(inputs);
        std::vector<expr> dims;
        auto next = input.dims().begin();
        for (const bool added : axis_mask(axes, input.ndim() + axes.size()))
            dims.push_back(added ? expr{1} : *next++);
        return input.with_dims(dims);
    }
};

/// Makes a matrix whose rows are the dimensions before `axis`, which may be the rank.
struct flatten {
    static constexpr std::string_view name = "flatten";
    std::int64_t axis = 1;

    static auto reflect(auto& self) { return fields(field("axis", self.axis)); }

    shape compute_shape(const input_shapes& inputs) const {
        const shape& input = only_input(inputs);
        const std::vector<expr>& dims = input.dims();
        const std::size_t split = axis == std::ssize(dims) ? dims.size() : normalize_axis(axis, dims.size());
        return input.with_dims({product(sublist(dims, 0, split)), product(sublist(dims, split))});
    }
};

/// Broadcasts to `out_lens`, in which the input's first dimension lies at `axis`.
struct broadcast {
    static constexpr std::string_view name = "broadcast";
    std::int64_t axis = 0;
    std::vector<expr> out_lens;

    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("out_lens", self.out_lens)); }

    /// A second input may give its dimensions, in place of `out_lens`.
    instruction_ref expand(builder& b, const input_refs& inputs, const std::vector<module_ref>& /*modules*/) const {
        if (inputs.size() != 2 || !out_lens.empty())
            return nullptr;
        return b.add(broadcast{axis, inputs[1]->dims()}, inputs[0]);
    }

    /// The input's dimensions, with as many 1s after them as NumPy's rule needs.
    std::vector<expr> aligned(const shape& input) const {
        const std::size_t end = normalize_axis(axis, out_lens.size()) + input.ndim();
        if (end > out_lens.size())
            fail(input, " does not fit in ", out_lens, " from axis ", axis, " on");
        return join(input.dims(), std::vector<expr>(out_lens.size() - end, 1));
    }

    shape compute_shape(const input_shapes& inputs) const {
        const shape& input = only_input(inputs);
        require_not_negative(inputs, out_lens);
        require_broadcast(inputs, aligned(input), out_lens);
        return input.with_dims(out_lens);
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const integer_list extents = extents_of(inputs[0].get_shape());
        const std::size_t first = normalize_axis(axis, output.ndim());
        region from{inputs[0]};
        integer_list strides(output.ndim(), 0);
        for (std::size_t d = 0; d < extents.size(); ++d)
            strides[first + d] = extents[d] == 1 ? 0 : from.strides[d];
        from.strides = strides;
        return copy_of(from, output);
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        return b.broadcast(b.reshape(inputs[0], aligned(inputs[0]->get_shape())), out_lens);
    }
};

const op_registration registered{same_elements<identity>{},  same_elements<contiguous>{}, same_elements<squeeze>{},
                                 same_elements<unsqueeze>{}, same_elements<flatten>{},    broadcast{}};

} // namespace
} // namespace ingot::op
