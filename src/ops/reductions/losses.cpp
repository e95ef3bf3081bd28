#include "src/ir/op_registry.hpp"
#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>

namespace ingot::op {
namespace {

using enum pointwise_kind;

/// `cross_entropy` of logits and `nll_loss` of log-probabilities, for
/// (scores [batch, classes, ...], targets [batch, ...], optional weights [classes]).
struct class_loss {
    bool from_logits = true;
    /// `none`, `sum`, or `mean`, which divides by the sum of the targets' weights.
    std::string reduction = "mean";
    /// The targets that have no loss and no weight.
    std::vector<std::int64_t> ignore_index;

    std::string_view name() const { return from_logits ? "cross_entropy" : "nll_loss"; }
    static auto reflect(auto& self) {
        return fields(field("reduction", self.reduction), field("ignore_index", self.ignore_index));
    }

    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(2, 3);
        const shape& scores = input_of(inputs, 0, type_class::floats);
        const shape& targets = input_of(inputs, 1, type_class::integers);
        if (reduction != "none" && reduction != "sum" && reduction != "mean")
            fail("'reduction' is '", reduction, "' but must be 'none', 'sum' or 'mean'");
        if (scores.ndim() < 2)
            fail("the scores ", scores, " must have a batch and classes");
        expect_rank(inputs, 1, scores.ndim() - 1);
        inputs.require(ingot::less(0, scores.dims()[1]), "the scores ", scores, " must have a class");
        for (std::size_t d = 0; d < targets.ndim(); ++d)
            inputs.require(ingot::equal(targets.dims()[d], scores.dims()[d == 0 ? 0 : d + 1]), "the targets ", targets,
                           " must have the dimensions of the scores ", scores, " without the classes");
        if (inputs.size() == 3) {
            expect_same_type(inputs, 0, 2);
            expect_rank(inputs, 2, 1);
            inputs.require(ingot::equal(inputs[2].dims()[0], scores.dims()[1]), "the weights ", inputs[2],
                           " must have one value for each class of ", scores);
        }
        return scores.with_dims(reduction == "none" ? targets.dims() : std::vector<expr>{});
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const shape& scores = inputs[0].get_shape();
        const argument logarithms =
            from_logits ? make_op("logsoftmax").evaluate(scores.with_type(double_type), {inputs[0]}) : inputs[0];
        const axis_split split{scores, 1};
        std::vector<double> losses(static_cast<std::size_t>(split.rows()));
        double total = 0;
        double total_weight = 0;
        for (std::int64_t row = 0; row < split.rows(); ++row) {
            if (std::ranges::count(ignore_index, elements<std::int64_t>{inputs[1]}[row]) != 0)
                continue;
            const std::int64_t target = position_at(inputs[1], row, split.length);
            const double weight = inputs.size() == 3 ? elements<double>{inputs[2]}[target] : 1;
            const double loss = -weight * elements<double>{logarithms}[split.at(row, target)];
            losses[static_cast<std::size_t>(row)] = loss;
            total += loss;
            total_weight += weight;
        }
        if (reduction != "none")
            losses = {reduction == "sum" ? total : total / total_weight};
        return argument::from_reals(output, losses);
    }

    /// The target's score is gathered for each row, so that nothing of the scores' size is a result of the kernel.
    instruction_ref row_losses(builder& b, instruction_ref scores, instruction_ref targets) const {
        instruction_ref chosen = widen(b, b.add(make_op("gather_elements", {{"axis", 1}}), scores, targets));
        if (!from_logits)
            return apply(b, neg, chosen);
        instruction_ref x = widen(b, scores);
        instruction_ref largest = b.add(reduce{reduce_kind::max, {1}}, x);
        instruction_ref terms = apply(b, exp, apply(b, sub, x, b.broadcast(largest, x->dims())));
        instruction_ref logarithm = apply(b, log, b.add(reduce{reduce_kind::sum, {1}}, terms));
        return apply(b, add, apply(b, sub, largest, chosen), logarithm);
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        std::vector<expr> rows = inputs[0]->dims();
        rows[1] = 1;
        instruction_ref given = b.reshape(inputs[1], rows);
        const auto zero_if_ignored = [&](instruction_ref x) {
            instruction_ref wide = b.convert(given, int64_type);
            for (const std::int64_t index : ignore_index)
                x = apply(b, where, apply(b, equal, wide, size_like(b, wide, index)), b.scalar_like(x, 0), x);
            return x;
        };
        instruction_ref targets = zero_if_ignored(given);
        instruction_ref losses = row_losses(b, inputs[0], targets);
        instruction_ref weights =
            inputs.size() == 3 ? widen(b, b.add(gather{0}, inputs[2], targets)) : b.scalar_like(losses, 1);
        losses = zero_if_ignored(apply(b, mul, losses, weights));
        if (reduction == "none")
            return b.reshape(b.convert(losses, inputs[0]->type()), inputs[1]->dims());
        instruction_ref total = b.add(reduce{reduce_kind::sum, {}}, losses);
        if (reduction == "mean")
            total = apply(b, div, total, b.add(reduce{reduce_kind::sum, {}}, zero_if_ignored(weights)));
        return b.reshape(b.convert(total, inputs[0]->type()), {});
    }
};

const op_registration registered{class_loss{.from_logits = true}, class_loss{.from_logits = false}};

} // namespace
} // namespace ingot::op
