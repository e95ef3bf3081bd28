// MIGraphX's reductions that are formulas of the others.

#include "src/ir/further_form.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/expansion.hpp"

namespace ingot::op {
namespace {

/// `reduce_all` and `reduce_any` give 1 or 0 in the input's type.
template <bool All>
struct reduce_truth {
    static constexpr std::string_view name = All ? "reduce_all" : "reduce_any";
    std::vector<std::int64_t> axes;

    static auto reflect(auto& self) { return fields(field("axes", self.axes)); }
    static value attributes() { return {{"reduce", true}}; }
    static void check(const input_shapes& inputs) { only_input(inputs); }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const term x{b, inputs[0]};
        return x.to(bool_type).then(reduce{All ? reduce_kind::min : reduce_kind::max, axes}).to(x.type()).get();
    }
};

/// Local response normalisation, over `size` neighbouring channels.
struct lrn {
    static constexpr std::string_view name = "lrn";
    double alpha = 1e-4;
    double beta = 0.75;
    double bias = 1;
    std::int64_t size = 1;

    static auto reflect(auto& self) {
        return fields(field("alpha", self.alpha), field("beta", self.beta), field("bias", self.bias),
                      field("size", self.size));
    }

    void check(const input_shapes& inputs) const {
        if (only_input(inputs, type_class::floats).ndim() < 2 || size < 1)
            fail("it needs a 'size' above 0 and channels, but has ", size, " and ", inputs[0]);
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const term x{b, widen(b, inputs[0])};
        const term squares = (x * x).reshaped({x.dims()[0], 1, x.dims()[1], product(sublist(x.dims(), 2))});
        const operation mean = make_op(
            "pooling",
            {{"lengths", {size, 1}}, {"padding", {(size - 1) / 2, 0, size / 2, 0}}, {"count_include_pad", true}});
        return (x * pow(bias + alpha * squares.then(mean).reshaped(x.dims()), -beta)).to(inputs[0]->type()).get();
    }
};

/// For each of `rank` dimensions, a size that is 1 if the call's `axes` name it, and else 0.
std::vector<expr> read_axis_mask(builder& b, instruction_ref axes, std::size_t rank) {
    // Not int64, in which the highest uint64 would be the axis -1.
    const term given = term{b, axes}.to(double_type).reshaped({product(axes->dims()), 1});
    const term counted_from_start = where(given < 0, given + static_cast<double>(rank), given);
    const term named = equal(counted_from_start, positions(b, rank).to(double_type));
    return read_fresh_sizes(b, named.then(reduce{reduce_kind::max, {0}}).reshaped({rank}).to(int64_type).get(), {0, 1});
}

/// (x, axes). Where the axes arrive with the call, each dimension is split in two, of which one has the length 1, and
/// the second of each pair is reduced.
instruction_ref reduce_by_input(builder& b, const operation& op, const input_refs& inputs) {
    if (inputs.size() != 2)
        return nullptr;
    if (!op.to_value()["axes"].empty())
        fail("it takes 'axes' as an attribute or as an input, not both");
    const std::vector<expr> dims = input_of(shapes_of(inputs), 0).dims();
    const expr count = input_of(shapes_of(inputs), 1, type_class::integers).element_count();
    const auto along = [&](const std::vector<std::int64_t>& axes) { return op.with_attributes({{"axes", axes}}); };
    // As an attribute, no axes would mean all.
    if (count == 0)
        return term{b, inputs[0]}.reshaped(join(dims, std::vector<expr>{1})).then(along({-1})).reshaped(dims).get();
    if (inputs[1]->can_eval())
        return b.add(along(inputs[1]->eval().integers()), inputs[0]);

    std::vector<expr> pairs;
    std::vector<expr> kept;
    std::vector<std::int64_t> seconds;
    expr found = 0;
    for (const expr& is_reduced : read_axis_mask(b, inputs[1], dims.size())) {
        const expr& length = dims[kept.size()];
        kept.push_back(select(is_reduced, 1, length));
        pairs.insert(pairs.end(), {kept.back(), select(is_reduced, length, 1)});
        seconds.push_back(std::ssize(pairs) - 1);
        found = found + is_reduced;
    }
    const term x{b, only_if(b, inputs[0], equal(found, count),
                            to_text("the axes must name different dimensions of ", inputs[0]->get_shape()))};
    return x.reshaped(pairs).then(along(seconds)).reshaped(kept).get();
}

const op_registration registered{composite<reduce_truth<true>>{}, composite<reduce_truth<false>>{}, composite<lrn>{}};

const further_form with_axes{
    {"reduce_sum", "reduce_prod", "reduce_max", "reduce_min", "reduce_mean", "reduce_all", "reduce_any"},
    reduce_by_input};

} // namespace
} // namespace ingot::op
