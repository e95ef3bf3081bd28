#include "passes/attention/attention_sums.hpp"

#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/primitives.hpp"

namespace ingot {

attention_sums attention_sums::of(builder& b, const std::vector<instruction_ref>& inputs, const expr& parts,
                                  std::int64_t group) {
    const auto result = [&](std::string name) { return b.add(op::attention{std::move(name), parts, group}, inputs); };
    attention_sums all{result("values"), result("maximum"), result("total")};
    if (parts != 1)
        all.merge_parts(b);
    return all;
}

/// Three reductions of one shape, and so one kernel.
void attention_sums::merge_parts(builder& b) {
    const auto over_parts = [&](op::reduce_kind kind, instruction_ref x) { return b.add(op::reduce{kind, {0}}, x); };
    instruction_ref each = b.broadcast(maximum, values->dims());
    maximum = over_parts(op::reduce_kind::max, each);
    instruction_ref finite = b.elementwise("max", {maximum, b.scalar(float_type, -format_of(float_type).largest)});
    instruction_ref share = b.elementwise("exp", {b.elementwise("sub", {each, finite})});
    total = over_parts(op::reduce_kind::sum, b.elementwise("mul", {total, share}));
    values = over_parts(op::reduce_kind::sum, b.elementwise("mul", {values, share}));
}

} // namespace ingot
