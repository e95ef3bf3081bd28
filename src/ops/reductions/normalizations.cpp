// The ops that rescale each row by something reduced from it.

#include "src/ir/op_registry.hpp"
#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/reductions/precise_sum.hpp"
#include "src/ops/shape_rules.hpp"

#include <numeric>

namespace ingot::op {
namespace {

using enum pointwise_kind;

/// Applies `change` to each row of `input`, and returns all elements, not yet rounded.
template <class Change>
std::vector<double> change_rows(const argument& input, const axis_split& split, const Change& change) {
    std::vector<double> values = input.reals();
    std::vector<double> row(static_cast<std::size_t>(split.length));
    for (std::int64_t r = 0; r < split.rows(); ++r) {
        const auto element = [&](std::size_t i) -> double& {
            return values[static_cast<std::size_t>(split.at(r, static_cast<std::int64_t>(i)))];
        };
        for (std::size_t i = 0; i < row.size(); ++i)
            row[i] = element(i);
        change(row);
        for (std::size_t i = 0; i < row.size(); ++i)
            element(i) = row[i];
    }
    return values;
}

/// `softmax` and `logsoftmax`.
struct softmax {
    bool logarithm = false;
    std::int64_t axis = 1;

    std::string_view name() const { return logarithm ? "logsoftmax" : "softmax"; }
    static auto reflect(auto& self) { return fields(field("axis", self.axis)); }

    shape compute_shape(const input_shapes& inputs) const {
        const shape& input = only_input(inputs, type_class::floats);
        normalize_axis(axis, input.ndim());
        return input;
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const auto normalize = [&](std::vector<double>& row) {
            const double largest = std::accumulate(row.begin(), row.end(), -HUGE_VAL, larger<double>);
            // The sum less 1, in two parts so that small terms count.
            precise_sum ties;
            precise_sum rest;
            for (const double x : row)
                (x == largest ? ties : rest) += std::exp(x - largest);
            const double others = ties.total() - 1 + rest.total();
            for (double& x : row)
                x = logarithm ? x - largest - std::log1p(others) : std::exp(x - largest) / (others + 1);
        };
        const axis_split split{output, normalize_axis(axis, output.ndim())};
        return argument::from_reals(output, change_rows(inputs[0], split, normalize));
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref x = widen(b, inputs[0]);
        instruction_ref shifted = apply(b, sub, x, reduce_and_spread(b, reduce{reduce_kind::max, {axis}}, x));
        instruction_ref weights = apply(b, exp, shifted);
        instruction_ref total = b.add(reduce{reduce_kind::sum, {axis}}, weights);
        instruction_ref per_row = logarithm ? apply(b, log, total) : apply(b, div, b.scalar_like(total, 1), total);
        instruction_ref spread = b.broadcast(per_row, x->dims());
        return b.convert(logarithm ? apply(b, sub, shifted, spread) : apply(b, mul, weights, spread),
                         inputs[0]->type());
    }
};

/// `layer_norm` and `rms_norm` of (x[, scale[, bias]]) over the dimensions from `axis` on. The scale and the bias
/// broadcast to x. Only the layer norm subtracts the mean.
struct norm {
    bool centered = true;
    std::int64_t axis = -1;
    double epsilon = 1e-5;

    std::string_view name() const { return centered ? "layer_norm" : "rms_norm"; }
    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("epsilon", self.epsilon)); }

    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(1, 3);
        const shape& input = input_of(inputs, 0, type_class::floats);
        normalize_axis(axis, input.ndim());
        for (std::size_t i = 1; i < inputs.size(); ++i) {
            expect_same_type(inputs, 0, i);
            require_broadcast(inputs, inputs[i].dims(), input.dims());
        }
        return input;
    }

    void normalize(std::vector<double>& row) const {
        const auto count = static_cast<double>(row.size());
        precise_sum sum;
        for (const double x : row)
            sum += x;
        const double mean = centered ? sum.total() / count : 0;
        precise_sum squares;
        for (const double x : row)
            squares += (x - mean) * (x - mean);
        const double deviation = std::sqrt(squares.total() / count + epsilon);
        for (double& x : row)
            x = (x - mean) / deviation;
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const axis_split split{output, normalize_axis(axis, output.ndim()), output.ndim()};
        std::vector<double> values = change_rows(inputs[0], split, [&](std::vector<double>& row) { normalize(row); });
        for (std::size_t k = 1; k < inputs.size(); ++k) {
            const std::vector<double> operand = multibroadcast{}.evaluate(output, {inputs[k]}).reals();
            for (std::size_t i = 0; i < values.size(); ++i)
                values[i] = k == 1 ? values[i] * operand[i] : values[i] + operand[i];
        }
        return argument::from_reals(output, values);
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref x = widen(b, inputs[0]);
        const std::vector<expr> dims = x->dims();
        const operation mean =
            make_op("reduce_mean", {{"axes", axes_between(normalize_axis(axis, dims.size()), dims.size())}});
        if (centered)
            x = apply(b, sub, x, reduce_and_spread(b, mean, x));
        instruction_ref variance = b.add(mean, apply(b, mul, x, x));
        instruction_ref factor = apply(b, rsqrt, apply(b, add, variance, b.scalar_like(variance, epsilon)));
        x = apply(b, mul, x, b.broadcast(factor, dims));
        for (std::size_t k = 1; k < inputs.size(); ++k)
            x = apply(b, k == 1 ? mul : add, x, widen(b, b.broadcast(inputs[k], dims)));
        return b.convert(x, inputs[0]->type());
    }
};

const op_registration registered{softmax{.logarithm = false}, softmax{.logarithm = true}, norm{.centered = true},
                                 norm{.centered = false}};

} // namespace
} // namespace ingot::op
