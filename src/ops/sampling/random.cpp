#include "src/ops/expansion.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/sampling/random_source.hpp"

namespace ingot::op {
namespace {

/// A scalar that differs from call to call.
struct random_seed {
    static constexpr std::string_view name = "random_seed";
    element_type dtype = uint64_type;

    static auto reflect(auto& self) { return fields(field("dtype", self.dtype)); }
    static void check(const input_shapes& inputs) { inputs.expect_count(0); }

    instruction_ref build(builder& b, const input_refs& /*inputs*/) const {
        return random_source{b, random_source::fresh_seed(b)}.bits({}, 32).to(dtype).get();
    }
};

/// (seed, like) has the shape of `like`. Floats lie in [0, 1). Integers of one byte take any value, and wider ones any
/// that is not negative.
struct random_uniform {
    static constexpr std::string_view name = "random_uniform";

    static void check(const input_shapes& inputs) {
        inputs.expect_count(2);
        input_of(inputs, 1, type_class::numbers);
    }

    static instruction_ref decompose(builder& b, const input_refs& inputs) {
        const term seeds = term{b, inputs[0]}.reshaped({inputs[0]->get_shape().element_count()});
        const random_source source{b, seeds.slice(0, 0, 1).reshaped({}).to(uint64_type)};
        const element_type type = inputs[1]->type();
        const int count = bit_width_of(type) - (is_signed(type) && size_of(type) > 1 ? 1 : 0);
        return (is_float(type) ? source.uniform(inputs[1]->dims(), type) : source.bits(inputs[1]->dims(), count))
            .to(type)
            .get();
    }
};

/// (running sums of weights [batch, classes], draws in [0, 1) [batch, samples]) gives for each draw the first class
/// whose sum is above that share of the total.
struct multinomial {
    static constexpr std::string_view name = "multinomial";
    element_type dtype = int32_type;

    static auto reflect(auto& self) { return fields(field("dtype", self.dtype)); }

    void check(const input_shapes& inputs) const {
        inputs.expect_count(2);
        expect_rank(inputs, 0, 2);
        expect_rank(inputs, 1, 2);
        inputs.require(less(0, inputs[0].dims()[1]), "there must be a class");
        if (dtype == bool_type)
            fail("'dtype' must be a number type");
    }

    /// A search counts the sums below a value, so those above it are counted among the negated ones.
    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const expr classes = inputs[0]->dims()[1];
        const term negated = -term{b, inputs[0]}.to(double_type).then(make_op("reverse", {{"axes", 1}}));
        const term draws = term{b, inputs[1]}.to(double_type) * negated.slice(1, 0, 1).reshaped({negated.dims()[0], 1});
        return (classes - term{b, b.add(search_sorted{1}, negated.get(), draws.get())}).to(dtype).get();
    }
};

const op_registration registered{expanding<random_seed>{}, composite<random_uniform>{}, composite<multinomial>{}};

} // namespace
} // namespace ingot::op
