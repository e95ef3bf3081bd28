// MIGraphX's reductions that are formulas of the others.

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

const op_registration registered{composite<reduce_truth<true>>{}, composite<reduce_truth<false>>{}, composite<lrn>{}};

} // namespace
} // namespace ingot::op
