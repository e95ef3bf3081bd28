#include "src/ir/op_registry.hpp"
#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::op {
namespace {

/// (x [batch, channels, ...], scale [channels], bias [channels]) normalises each group of neighbouring channels.
struct group_norm {
    static constexpr std::string_view name = "group_norm";
    expr num_groups = 1;
    double epsilon = 1e-5;

    static auto reflect(auto& self) {
        return fields(field("num_groups", self.num_groups), field("epsilon", self.epsilon));
    }

    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(3);
        const shape& input = input_of(inputs, 0, type_class::floats);
        if (input.ndim() < 2)
            fail("input 0 is ", input, " but must have a batch and channels");
        const expr& channels = input.dims()[1];
        inputs.require(less(0, num_groups), "'num_groups' must be positive");
        inputs.require(equal(channels % num_groups, 0), "the channels of ", input, " do not make ", num_groups,
                       " equal groups");
        for (const std::size_t i : {1, 2}) {
            expect_same_type(inputs, 0, i);
            expect_rank(inputs, i, 1);
            inputs.require(equal(inputs[i].dims()[0], channels), "input ", i, " is ", inputs[i],
                           " but must have one value for each channel of ", input);
        }
        return input;
    }

    /// [batch, groups, channels of a group, pixels]
    std::vector<expr> grouped(const std::vector<expr>& dims) const {
        return {dims[0], num_groups, dims[1] == num_groups ? 1 : dims[1] / num_groups, product(sublist(dims, 2))};
    }
    operation norm_of_groups() const { return make_op("layer_norm", {{"axis", 2}, {"epsilon", epsilon}}); }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const shape groups = output.with_dims(grouped(output.dims()));
        const argument normalized =
            norm_of_groups().evaluate(groups.with_type(double_type), {inputs[0].reshape(groups)});
        const elements<double> x{normalized};
        const elements<double> scale{inputs[1]};
        const elements<double> bias{inputs[2]};
        const axis_split channels{output, 1};
        return tabulate(output, [&](std::int64_t i) {
            const std::int64_t channel = i / channels.inner % channels.length;
            return x[i] * scale[channel] + bias[channel];
        });
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const std::vector<expr> dims = grouped(inputs[0]->dims());
        const auto by_group = [&](instruction_ref x) { return b.reshape(x, {dims[1], dims[2], 1}); };
        instruction_ref groups = b.reshape(inputs[0], dims);
        return b.reshape(b.add(norm_of_groups(), {groups, by_group(inputs[1]), by_group(inputs[2])}),
                         inputs[0]->dims());
    }
};

const op_registration registered{group_norm{}};

} // namespace
} // namespace ingot::op
