// MIGraphX's views, as slices, broadcasts and gathers.

#include "src/ops/expansion.hpp"
#include "src/ops/views/extend.hpp"

namespace ingot::op {
namespace {

struct one_input {
    static void check(const input_shapes& inputs) { only_input(inputs); }
};

struct reverse : one_input {
    static constexpr std::string_view name = "reverse";
    std::vector<std::int64_t> axes;

    static auto reflect(auto& self) { return fields(field("axes", self.axes)); }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const std::size_t count = axes.size();
        const slice backwards{axes, std::vector<expr>(count, -1), std::vector<expr>(count, INT64_MIN),
                              std::vector<std::int64_t>(count, -1)};
        return b.reshape(b.add(backwards, inputs), inputs[0]->dims());
    }
};

/// Takes every `steps[i]`th element along `axes[i]`, from the first on.
struct step {
    static constexpr std::string_view name = "step";
    std::vector<std::int64_t> axes;
    std::vector<std::int64_t> steps;

    static auto reflect(auto& self) { return fields(field("axes", self.axes), field("steps", self.steps)); }

    void check(const input_shapes& inputs) const {
        only_input(inputs);
        expect_positive("steps", steps, axes.size());
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        return b.add(slice{axes, std::vector<expr>(axes.size(), 0), std::vector<expr>(axes.size(), INT64_MAX), steps},
                     inputs);
    }
};

/// Broadcasts one element.
struct scalar : one_input {
    static constexpr std::string_view name = "scalar";
    std::vector<expr> dims;

    static auto reflect(auto& self) { return fields(field("scalar_bcst_dims", self.dims)); }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        return b.broadcast(b.reshape(inputs[0], {}), dims);
    }
};

/// Does nothing, as the compiler chooses layouts.
struct layout {
    static constexpr std::string_view name = "layout";
    std::vector<std::int64_t> permutation;

    static auto reflect(auto& self) { return fields(field("permutation", self.permutation)); }
    void check(const input_shapes& inputs) const { transpose{permutation}.compute_shape(inputs); }
    static instruction_ref decompose(builder& /*b*/, const input_refs& inputs) { return inputs[0]; }
};

struct reshape_lazy : one_input {
    static constexpr std::string_view name = "reshape_lazy";
    std::vector<expr> dims;

    static auto reflect(auto& self) { return fields(field("dims", self.dims)); }
    instruction_ref decompose(builder& b, const input_refs& inputs) const { return b.add(reshape{dims}, inputs); }
};

/// Broadcasts the leading dimensions of the first operand of a `dot` against those of the second.
struct broadcast_for_dot {
    static constexpr std::string_view name = "broadcast_for_dot";

    static void check(const input_shapes& inputs) {
        inputs.expect_count(2);
        if (input_of(inputs, 0).ndim() < 2 || input_of(inputs, 1).ndim() < 2)
            fail("both inputs must have at least 2 dimensions");
    }

    static instruction_ref decompose(builder& b, const input_refs& inputs) {
        const auto leading = [](instruction_ref x) { return sublist(x->dims(), 0, x->dims().size() - 2); };
        const std::vector<expr> matrix = sublist(inputs[0]->dims(), inputs[0]->dims().size() - 2);
        return b.broadcast(inputs[0], join(broadcast_dims(leading(inputs[0]), leading(inputs[1])), matrix));
    }
};

/// (x, position) is the slice of length 1 at that position, which counts from the end if `direction` is 1.
struct scan_slice {
    static constexpr std::string_view name = "scan_slice";
    std::int64_t axis = 0;
    std::int64_t direction = 0;

    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("direction", self.direction)); }

    void check(const input_shapes& inputs) const {
        inputs.expect_count(2);
        input_of(inputs, 1, type_class::integers);
        if (direction != 0 && direction != 1)
            fail("'direction' must be 0 or 1");
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const term x =
            direction == 1 ? term{b, inputs[0]}.then(composite<reverse>{{.axes = {axis}}}) : term{b, inputs[0]};
        const std::size_t along = normalize_axis(axis, x.dims().size());
        // A gather would count a negative position from the end, and must refuse it.
        const term position = term{b, inputs[1]}.reshaped({1}).to(int64_type);
        return x.gather(along, where(position < 0, x.dims()[along], position)).get();
    }
};

/// Adds zeros at the end of each symbolic dimension, up to the largest size in its range.
struct fixed_pad : one_input {
    static constexpr std::string_view name = "fixed_pad";

    static instruction_ref build(builder& b, const input_refs& inputs) {
        std::vector<expr> dims;
        for (const expr& dim : inputs[0]->dims()) {
            if (dim.range().high >= expr::largest_size)
                fail("the size ", dim, " needs an upper bound");
            dims.emplace_back(dim.range().high);
        }
        return pad_to(b, inputs[0], dims);
    }
};

/// A `pad` that takes its elements from the input.
struct pad_by_mode {
    static constexpr std::string_view name = "pad";
    pad amounts;
    std::string mode = "constant";

    static auto reflect(auto& self) {
        return std::tuple_cat(pad::reflect(self.amounts), fields(field("mode", self.mode)));
    }

    void check(const input_shapes& inputs) const {
        expect_choice("mode", mode, {"constant", "reflect", "edge"});
        amounts.compute_shape(inputs);
    }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        const boundary rule = mode == "edge" ? boundary::edge : boundary::reflect;
        const std::vector<expr> dims = amounts.compute_shape(shapes_of(inputs)).dims();
        term x{b, inputs[0]};
        for (std::size_t d = 0; d < dims.size(); ++d) {
            const expr& before = amounts.pads[d];
            if (before == 0 && dims[d] == x.dims()[d])
                continue;
            const std::optional<term> extended = try_extend(x, d, before, amounts.pads[dims.size() + d], rule);
            x = extended ? *extended : x.gather(d, fold_index(positions(b, dims[d]) - before, x.dims()[d], rule));
        }
        return x.get();
    }
};

/// An `unsqueeze` whose new dimensions have the lengths `steps`, which they take from the dimension that follows.
struct stepped_unsqueeze : one_input {
    static constexpr std::string_view name = "unsqueeze";
    std::vector<std::int64_t> axes;
    std::vector<std::int64_t> steps;

    static auto reflect(auto& self) { return fields(field("axes", self.axes), field("steps", self.steps)); }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        expect_positive("steps", steps, std::min(steps.size(), axes.size()));
        std::vector<expr> dims = make_op(name, {{"axes", axes}}).compute_shape(to_shapes(inputs)).dims();
        const std::vector<bool> is_new = axis_mask(axes, dims.size());
        for (std::size_t i = 0; i < steps.size(); ++i) {
            std::size_t d = normalize_axis(axes[i], dims.size());
            dims[d] = steps[i];
            while (d < dims.size() && is_new[d])
                ++d;
            if (d < dims.size())
                dims[d] = dims[d] / steps[i];
        }
        return b.reshape(inputs[0], dims);
    }
};

/// A broadcast with `out_dyn_dims`, which serve as `out_lens`. Further inputs give the dimensions in place of both.
template <bool AtAxis>
struct broadcast_to_symbols {
    static constexpr std::string_view name = AtAxis ? "broadcast" : "multibroadcast";
    std::int64_t axis = 0;
    std::vector<expr> out_lens;
    std::vector<expr> out_dyn_dims;

    static auto reflect(auto& self) {
        const auto sizes = fields(field("out_lens", self.out_lens), field("out_dyn_dims", self.out_dyn_dims));
        if constexpr (AtAxis)
            return std::tuple_cat(fields(field("axis", self.axis)), sizes);
        else
            return sizes;
    }

    static void check(const input_shapes& inputs) { input_of(inputs, 0); }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        const operation plain = make_op(name, {{"out_lens", inputs.size() == 1 ? out_dyn_dims : std::vector<expr>{}}});
        return b.add(AtAxis ? plain.with_attributes({{"axis", axis}}) : plain, inputs);
    }
};

const op_registration registered{composite<reverse>{},    composite<step>{},         composite<scalar>{},
                                 composite<layout>{},     composite<reshape_lazy>{}, composite<broadcast_for_dot>{},
                                 composite<scan_slice>{}, expanding<fixed_pad>{}};

const op_respelling respelled[] = {respell(expanding<pad_by_mode>{}, "mode"),
                                   respell(expanding<stepped_unsqueeze>{}, "steps"),
                                   respell(expanding<broadcast_to_symbols<true>>{}, "out_dyn_dims"),
                                   respell(expanding<broadcast_to_symbols<false>>{}, "out_dyn_dims")};

} // namespace
} // namespace ingot::op
