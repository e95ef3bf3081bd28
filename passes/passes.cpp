#include "passes/passes.hpp"

#include "passes/attention/find_attention.hpp"
#include "passes/control/stages.hpp"
#include "passes/fusion/groups.hpp"
#include "passes/quantize/quantization.hpp"
#include "passes/simplify/decide_conditions.hpp"
#include "passes/simplify/expose_products.hpp"
#include "passes/simplify/factor_broadcasts.hpp"
#include "passes/simplify/refine_log_sums.hpp"

#include <ingot/rewrite/dead_code_elimination.hpp>

namespace ingot {
namespace {

std::vector<pass> all_passes() {
    using namespace passes;
    return {choose_layouts{},
            dead_code_elimination{},
            decide_conditions{},
            decompose{},
            eliminate_common_subexpression{},
            expose_products{},
            factor_broadcasts{},
            find_attention{},
            flatten_dots{},
            fold_constants{},
            fold_requantize{},
            fuse{},
            hoist_elementwise{},
            hoist_quantize{},
            lower_precision{},
            merge_dots{},
            merge_maps{},
            multiply_codes{},
            nest_concats{},
            open_groups{},
            pack_codes{},
            quantize_activations{},
            refine_log_sums{},
            shrink_literals{},
            simplify_algebra{},
            simplify_views{},
            split_stages{},
            use_fnuz{},
            expand_block_scales{}};
}

} // namespace

std::vector<pass> passes::simplification() {
    return {shrink_literals{}, nest_concats{}, simplify_views{},
            // A view that two decompositions have in common must not look as if each had its own.
            eliminate_common_subexpression{}, hoist_elementwise{}, fold_constants{}, decide_conditions{},
            simplify_algebra{}, simplify_views{}, eliminate_common_subexpression{}, refine_log_sums{}, merge_dots{},
            flatten_dots{}, simplify_views{}, fold_constants{}, eliminate_common_subexpression{}};
}

pass make_pass(std::string_view name) {
    for (const pass& each : all_passes())
        if (each.name() == name)
            return passes::in_stages(each);
    fail("there is no pass named '", name, "'; the passes are ", pass_names());
}

std::vector<std::string> pass_names() {
    std::vector<std::string> names;
    for (const pass& each : all_passes())
        names.push_back(each.name());
    return names;
}

} // namespace ingot
