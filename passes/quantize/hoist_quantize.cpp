// A pooling or a concat of codes moves a half or a quarter of the bytes, and the kernels before it quantise for
// nothing.

#include "passes/analysis/attribute_of.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/views/extend.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::passes {
namespace {

/// The scale, and any zero point.
std::span<const instruction_ref> settings_of(instruction_ref quantize) {
    return std::span{quantize->inputs()}.subspan(1);
}

bool keeps_order(instruction_ref quantize) {
    const double scale = op::only_value(quantize->input(1)).value_or(0);
    return scale > 0 && std::isfinite(scale) &&
           (is_integer(quantize->type()) || attribute_of<bool>(quantize, "saturate")) &&
           std::ranges::all_of(settings_of(quantize),
                               [](instruction_ref each) { return each->get_shape().element_count() == 1; });
}

/// The codes of each input of `source`. Empty if the result of `quantize` is not `source`'s op on such codes.
std::vector<instruction_ref> quantize_inputs(builder& b, instruction_ref quantize, instruction_ref source) {
    if (source->name() == "pooling" || source->is<op::extend>()) {
        // A pooling's image would be stored a second time for another user. An extended one is no smaller.
        instruction_ref image = source->input(0);
        if (!keeps_order(quantize) || image->is_parameter() ||
            (source->name() == "pooling" && (!is_max_of_full_windows(source) || !is_used_once(image))))
            return {};
        std::vector<instruction_ref> inputs = quantize->inputs();
        inputs[0] = image;
        return {b.add(quantize->get_operator(), inputs)};
    }
    if (!source->is<op::concat>())
        return {};
    const std::size_t rank = source->dims().size();
    const std::int64_t axis = static_cast<std::int64_t>(normalize_axis(source->as<op::concat>().axis, rank) - rank);
    std::vector<instruction_ref> parts;
    expr start = 0;
    for (instruction_ref part : source->inputs()) {
        const expr end = start + part->dims().end()[axis];
        std::vector<instruction_ref> inputs{part};
        for (instruction_ref each : settings_of(quantize)) {
            const bool varies = std::ssize(each->dims()) >= -axis && each->dims().end()[axis] != 1;
            inputs.push_back(varies ? b.slice(each, axis, start, end) : each);
        }
        parts.push_back(b.add(quantize->get_operator(), inputs));
        start = end;
    }
    return parts;
}

} // namespace

bool is_max_of_full_windows(instruction_ref pooling) {
    const auto lengths = attribute_of<std::vector<std::int64_t>>(pooling, "lengths");
    const auto padding = attribute_of<std::vector<expr>>(pooling, "padding");
    const std::span<const expr> image = std::span{pooling->input(0)->dims()}.subspan(2);
    for (std::size_t i = 0; i < padding.size(); ++i)
        if (!proved(both(less(padding[i], lengths[i % image.size()]), less(0, image[i % image.size()]))))
            return false;
    return attribute_of<std::string>(pooling, "mode") == "max" &&
           (!attribute_of<bool>(pooling, "ceil_mode") || attribute_of<bool>(pooling, "start_inside")) &&
           std::ranges::all_of(attribute_of<std::vector<std::int64_t>>(pooling, "dilations"),
                               [](std::int64_t step) { return step == 1; });
}

std::vector<instruction_ref> hoist_quantize::hoist(module& m, instruction_ref quantize) {
    instruction_ref source = quantize->input(0);
    const element_type type = quantize->type();
    if ((type != int8_type && type != uint8_type && type != fp8e4m3fn_type) || !is_used_once(source) ||
        !attribute_of<std::vector<std::int64_t>>(quantize, "block").empty())
        return {quantize};
    builder b{m, quantize};
    const std::vector<instruction_ref> parts = quantize_inputs(b, quantize, source);
    if (parts.empty())
        return {quantize};
    m.replace_instruction(quantize, operation{source->get_operator()}, parts);
    m.remove_instruction(source);
    std::vector<instruction_ref> all;
    for (instruction_ref part : parts)
        std::ranges::copy(hoist(m, part), std::back_inserter(all));
    return all;
}

void hoist_quantize::apply(module& m) {
    m.ensure_return();
    std::vector<instruction_ref> found = m.instructions();
    std::erase_if(found, [](instruction_ref ins) { return ins->name() != "quantizelinear"; });
    for (instruction_ref ins : found)
        hoist(m, ins);
}

} // namespace ingot::passes
