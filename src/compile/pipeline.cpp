#include "src/compile/pipeline.hpp"

#include "passes/attention/quantize_attention.hpp"
#include "passes/control/stages.hpp"
#include "passes/fusion/complete_kernels.hpp"
#include "passes/memory/ties.hpp"
#include "passes/memory/update_in_place.hpp"
#include "passes/passes.hpp"
#include "passes/quantize/quantization.hpp"
#include "passes/simplify/expose_products.hpp"
#include "passes/simplify/factor_broadcasts.hpp"
#include "passes/simplify/route_experts.hpp"
#include "src/compile/recompile.hpp"
#include "src/compile/targets.hpp"
#include "src/quantize/quantize.hpp"
#include "targets/codegen/own/choose_kernel.hpp"
#include "targets/kernel/fp8_instructions.hpp"

#include <ingot/pipeline.hpp>

#include <algorithm>
#include <chrono>
#include <ranges>

namespace ingot {
namespace {

using progress_report = decltype(compile_options::progress);

/// One of Ingot's own passes, which keep all that they need.
struct built_in {
    pass inner;
    std::string target;

    const std::string& name() const { return inner.name(); }
    pass_traits traits() const { return {.sees_control_flow = true, .is_self_contained = true, .target = target}; }
    void apply(module& m) const { inner.apply(m); }
};

class pipeline_writer {
public:
    explicit pipeline_writer(const target& t) : target_(t.name()) {}

    void for_any_target(const std::vector<pass>& more) { add(more, {}); }
    void for_this_target(const std::vector<pass>& more) { add(more, target_); }

    std::vector<pass> list;

private:
    void add(const std::vector<pass>& more, const std::string& target) {
        for (const pass& each : more)
            list.emplace_back(built_in{passes::in_stages(each), target});
    }

    std::string target_;
};

/// The types of FP8 that the target's matrix instructions take, if need be after `use_fnuz`.
std::vector<element_type> fp8_types_of(const kernel::machine& machine) {
    std::vector<element_type> types;
    for (const element_type type : {fp8e4m3fn_type, fp8e5m2_type, fp8e4m3fnuz_type, fp8e5m2fnuz_type})
        if (kernel::has_fp8_instructions(machine, type))
            types.push_back(type);
    if (std::ranges::count(types, fp8e4m3fnuz_type) != 0)
        types.push_back(fp8e4m3fn_type);
    return types;
}

std::vector<pass> default_passes(const target& t, const compile_options& options,
                                 const progress_report& calibration_progress) {
    const std::unique_ptr<codegen::backend> backend = t.family() == "ref" ? nullptr : backend_for(t, options);
    const std::vector<element_type> fp8_types =
        backend ? fp8_types_of(backend->machine()) : std::vector<element_type>{};
    const bool is_tied = !options.tie.empty();
    pipeline_writer out{t};

    if (options.quantize != quantization::none)
        out.for_any_target({quantize_pass{options_for_later(options), t, calibration_progress}});
    if (options.int8_activations)
        out.for_any_target({passes::quantize_activations{options.keep_fp32}});
    std::ranges::transform(options.extra_passes, std::back_inserter(out.list), passes::in_stages);
    // The target's passes over control flow come before any that cuts the program into stages.
    std::vector<pass> early = backend ? backend->early_passes() : std::vector<pass>{};
    const auto sees_control_flow = [](const pass& each) { return each.traits().sees_control_flow; };
    for (const pass& each : early)
        if (sees_control_flow(each))
            out.for_this_target({each});
    std::erase_if(early, sees_control_flow);
    out.for_any_target({passes::expose_products{}});
    if (backend) {
        out.for_any_target({passes::factor_broadcasts{}});
        out.for_this_target({passes::hoist_quantize{}, passes::multiply_codes{fp8_types}});
    }
    if (options.precision != float_type)
        out.for_any_target({passes::lower_precision{options.precision, options.keep_fp32}});
    if (!backend)
        return out.list;

    out.for_this_target(early);
    out.for_this_target({passes::route_experts{backend->blocks().has_value()}});
    if (is_tied)
        out.for_any_target({passes::keep_tied_updates{options.tie}});
    out.for_this_target({passes::update_in_place{options.tie, backend->blocks().has_value()}});
    out.for_this_target(
        {passes::decompose{[machine = backend->machine(), is_whole = backend->whole_ops()](instruction_ref ins) {
            return is_whole(ins) || codegen::prefers_own_kernel(machine, ins);
        }}});
    out.for_any_target(passes::simplification());
    out.for_this_target({passes::expand_block_scales{fp8_types}});
    if (std::ranges::count(fp8_types, fp8e4m3fnuz_type) != 0)
        out.for_this_target({passes::use_fnuz{}});
    out.for_any_target({passes::pack_codes{}});
    out.for_this_target(backend->own_passes());
    if (is_tied)
        out.for_any_target({passes::store_in_tied_caches{options.tie}});
    std::vector<pass> group_passes = backend->own_passes();
    std::erase_if(group_passes,
                  [](const pass& each) { return each.name() != "find_attention" && each.name() != "split_rows"; });
    out.for_this_target({passes::fuse{
        .takes_groups = backend->takes_groups(), .takes_dual = backend->dual_rule(), .group_passes = group_passes}});
    out.for_any_target({passes::choose_layouts{}});
    if (backend->merges_maps())
        out.for_this_target({passes::merge_maps{}});
    return out.list;
}

bool has_pass(const std::vector<pass>& list, std::string_view name) {
    return std::ranges::find(list, name, &pass::name) != list.end();
}

/// An option that works through a pass must not be dropped in silence.
void check_given_passes(const std::vector<pass>& list, const target& t, const compile_options& options) {
    const auto expect = [&](const std::string& name, const char* option) {
        if (!has_pass(list, name))
            fail("the option ", option, " needs the pass ", name,
                 ", which the list of passes lacks; give get_passes the same options, or leave that one out");
    };
    if (options.precision != float_type)
        expect(passes::lower_precision::name(), "precision");
    if (options.quantize != quantization::none)
        expect(quantize_pass::name(), "for quantising");
    if (options.int8_activations)
        expect(passes::quantize_activations::name(), "int8-activations");
    if (options.fp8_attention && t.family() != "ref" &&
        has_pass(backend_for(t, options)->own_passes(), passes::quantize_attention::name()))
        expect(passes::quantize_attention::name(), "fp8-attention");
    for (const pass& each : options.extra_passes)
        expect(each.name(), "extra_passes");
    for (const pass& each : list)
        if (const std::string& suited = each.traits().target; !suited.empty() && suited != t.name())
            fail("the pass ", each.name(), " was made for ", suited, ", not ", t.name(),
                 "; take the list from get_passes for that target");
}

void expect_pass(const std::vector<pass>& list, std::string_view name) {
    if (has_pass(list, name))
        return;
    std::vector<std::string> names;
    for (const pass& each : list)
        if (std::ranges::count(names, each.name()) == 0)
            names.push_back(each.name());
    fail("the pipeline has no pass named '", name, "'; it has ", names);
}

struct observed_pass {
    pass inner;
    pass_observer observer;

    const std::string& name() const { return inner.name(); }
    pass_traits traits() const { return {.sees_control_flow = true, .target = inner.traits().target}; }
    void apply(module& m) const {
        const auto start = std::chrono::steady_clock::now();
        inner.apply(m);
        m.remove_dead_code();
        observer(name(), m, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
};

std::vector<pass> passes_for(const target& t, const compile_options& options,
                             const progress_report& calibration_progress) {
    if (options.precision != float_type && options.precision != half_type && options.precision != bf16_type)
        fail("the precision must be float, half or bf16, not ", options.precision);
    if (options.int8_activations && (options.quantize == quantization::int8 || options.quantize == quantization::fp8))
        fail("int8-activations is for 4-bit weights; int8 and FP8 quantise their activations already");
    if (!options.passes)
        return default_passes(t, options, calibration_progress);
    check_given_passes(*options.passes, t, options);
    std::vector<pass> list;
    std::ranges::transform(*options.passes, std::back_inserter(list), passes::in_stages);
    return list;
}

} // namespace

std::vector<pass> get_passes(const target& t, const compile_options& options) { return passes_for(t, options, {}); }

void run_pipeline(module& m, const target& t, const compile_options& options,
                  const progress_report& calibration_progress) {
    run_passes(m, passes_for(t, options, calibration_progress));
    if (t.family() != "ref")
        for (module_ref stage : passes::straight_modules(m))
            passes::complete_kernels(*stage);
}

void remove_pass(std::vector<pass>& passes, std::string_view name) {
    expect_pass(passes, name);
    // The name may be that of one of them.
    std::erase_if(passes, [wanted = std::string(name)](const pass& each) { return each.name() == wanted; });
}

void insert_pass_before(std::vector<pass>& passes, std::string_view name, pass added) {
    expect_pass(passes, name);
    passes.insert(std::ranges::find(passes, name, &pass::name), std::move(added));
}

void insert_pass_after(std::vector<pass>& passes, std::string_view name, pass added) {
    expect_pass(passes, name);
    passes.insert(std::ranges::find(passes.rbegin(), passes.rend(), name, &pass::name).base(), std::move(added));
}

std::vector<pass> observe_passes(const std::vector<pass>& passes, const pass_observer& observer) {
    std::vector<pass> observed;
    for (const pass& each : passes)
        observed.emplace_back(observed_pass{passes::in_stages(each), observer});
    return observed;
}

} // namespace ingot
