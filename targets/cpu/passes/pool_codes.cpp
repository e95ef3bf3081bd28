#include "targets/cpu/passes/pool_codes.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/ops/quantization.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::passes {
namespace {

bool keeps_order_of_codes(instruction_ref ins) {
    if (ins->name() != "dequantizelinear" ||
        (ins->input(0)->type() != int8_type && ins->input(0)->type() != uint8_type))
        return false;
    const double scale = op::only_value(ins->input(1)).value_or(0);
    return scale > 0 && std::isfinite(scale) &&
           std::ranges::all_of(std::span{ins->inputs()}.subspan(1),
                               [](instruction_ref each) { return each->get_shape().element_count() == 1; });
}

} // namespace

void pool_codes::apply(module& m) {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (ins->name() != "pooling" || !keeps_order_of_codes(ins->input(0)) || !is_max_of_full_windows(ins))
            continue;
        std::vector<instruction_ref> inputs = ins->input(0)->inputs();
        inputs[0] = builder{m, ins}.add(ins->get_operator(), inputs[0]);
        m.replace_instruction(ins, operation{ins->input(0)->get_operator()}, inputs);
    }
}

} // namespace ingot::passes
