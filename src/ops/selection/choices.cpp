#include "src/ops/selection/choices.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

#include <algorithm>
#include <array>

namespace ingot::op {
namespace {

using box = std::array<float, 4>;

/// Each step rounds to float32, as in the kernels.
float overlap_ratio(const box& a, const box& b) {
    const auto shared_along = [&](std::size_t k) {
        return larger(smaller(a[k + 2], b[k + 2]) - larger(a[k], b[k]), 0.0F);
    };
    const auto area_of = [](const box& x) { return (x[2] - x[0]) * (x[3] - x[1]); };
    const float shared = shared_along(0) * shared_along(1);
    return shared > 0 ? shared / (area_of(a) + area_of(b) - shared) : 0;
}

void expect_tensor(const input_shapes& inputs, std::size_t i, element_type type, std::size_t rank) {
    if (input_of(inputs, i).type() != type)
        fail("input ", i, " is ", inputs[i], " but must have the type ", type);
    expect_rank(inputs, i, rank);
}

shape kept_shape(const input_shapes& inputs) {
    expect_tensor(inputs, 0, float_type, 2);
    expect_tensor(inputs, 1, int64_type, 1);
    expect_tensor(inputs, 2, float_type, 0);
    const expr& count = inputs[0].dims()[1];
    inputs.require(equal(inputs[0].dims()[0], 4), "the boxes ", inputs[0], " must have 4 rows");
    inputs.require(either(less(0, inputs[1].dims()[0]), equal(count, 0)), "the boxes must have a segment");
    return {int64_type, std::vector<expr>{count}};
}

const op_registration registered{true_positions{}, suppress_boxes{}, suppress_by_key{}};

} // namespace

shape true_positions::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(1);
    expect_tensor(inputs, 0, bool_type, 1);
    inputs.require(less_equal(0, count), "'count' must not be negative");
    return {int64_type, std::vector<expr>{count}};
}

argument true_positions::evaluate(const shape& output, const input_values& inputs) const {
    const elements<std::int64_t> mask{inputs[0]};
    std::int64_t next = 0;
    return tabulate(output, [&](std::int64_t) {
        while (next < mask.size() && mask[next] == 0)
            ++next;
        return std::min(next++, mask.size());
    });
}

shape suppress_boxes::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(3);
    return kept_shape(inputs);
}

argument suppress_boxes::evaluate(const shape& output, const input_values& inputs) const {
    const std::vector<float> ends = inputs[0].to_vector<float>();
    const elements<std::int64_t> starts{inputs[1]};
    const double limit = elements<double>{inputs[2]}[0];
    const std::size_t count = output.elements();
    const auto box_at = [&](std::size_t i) {
        return box{ends[i], ends[count + i], ends[2 * count + i], ends[3 * count + i]};
    };
    std::vector<std::int64_t> kept(count, -1);
    std::int64_t end = 0;
    for (std::int64_t segment = 1; segment <= starts.size(); ++segment) {
        const std::int64_t begin = end;
        end = segment == starts.size() ? std::ssize(kept) : std::clamp(starts[segment], begin, std::ssize(kept));
        const auto first = kept.begin() + begin;
        auto next = first;
        for (std::int64_t i = begin; i < end && next - first < most.constant(); ++i)
            if (std::none_of(first, next, [&](std::int64_t k) { return overlap_ratio(box_at(i), box_at(k)) > limit; }))
                *next++ = i;
    }
    return tabulate(output, [&](std::int64_t i) { return kept[static_cast<std::size_t>(i)]; });
}

shape suppress_by_key::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(4);
    shape kept = kept_shape(inputs);
    expect_tensor(inputs, 3, int64_type, 1);
    inputs.require(equal(inputs[3].dims()[0], kept.dims()[0]), "the keys ", inputs[3], " must be one for each box");
    return kept;
}

instruction_ref suppress_by_key::decompose(builder& b, const std::vector<instruction_ref>& inputs) const {
    const term order = term{b, inputs[3]}.then(make_op("argsort", {{"axis", 0}}));
    const term kept{b, b.add(suppress_boxes{most}, term{b, inputs[0]}.gather(1, order).get(), inputs[1], inputs[2])};
    return where(kept < 0, kept, order.gather(0, max(kept, 0))).get();
}

} // namespace ingot::op
