#include "passes/analysis/index_limits.hpp"
#include "passes/control/stages.hpp"
#include "passes/memory/ties.hpp"
#include "passes/passes.hpp"
#include "passes/quantize/quantization.hpp"
#include "passes/simplify/expose_products.hpp"
#include "src/base/stack.hpp"
#include "src/compile/compile_at_call.hpp"
#include "src/compile/recompile.hpp"
#include "src/compile/targets.hpp"
#include "src/ir/symbols.hpp"
#include "src/ops/control_flow.hpp"
#include "src/runtime/program/executable_impl.hpp"
#include "src/runtime/runtime.hpp"
#include "targets/kernel/fp8_instructions.hpp"
#include "targets/ref/ref.hpp"

#include <ingot/precision.hpp>
#include <ingot/program.hpp>

#include <algorithm>
#include <unordered_set>

namespace ingot {
namespace {

/// The conditions on sizes that a module's ops could not prove.
class check_list {
public:
    void add_from(const module& m) {
        // Each stage has its own, which hold only where it runs.
        if (op::has_control(m))
            return;
        for (instruction_ref ins : m.instructions())
            for (const size_check& check : ins->checks())
                if (seen_.insert(check.condition).second)
                    steps.emplace_back(runtime::check_step{check.condition, ins->describe() + ": " + check.message});
        for (module_ref body : m.get_sub_modules())
            add_from(*body);
    }

    std::vector<runtime::host_step> steps;

private:
    std::unordered_set<expr> seen_;
};

/// The types of FP8 that the target's matrix instructions take, if need be after `use_fnuz`.
std::vector<element_type> fp8_types_of(const target& t) {
    std::vector<element_type> types;
    for (const element_type type : {fp8e4m3fn_type, fp8e5m2_type, fp8e4m3fnuz_type, fp8e5m2fnuz_type})
        if (kernel::has_fp8_instructions(backend_for(t)->machine(), type))
            types.push_back(type);
    if (std::ranges::count(types, fp8e4m3fnuz_type) != 0)
        types.push_back(fp8e4m3fn_type);
    return types;
}

/// What puts quantised operands into the form in which the target reads them.
std::vector<pass> code_passes(const target& t) {
    const passes::expand_block_scales expand{fp8_types_of(t)};
    if (std::ranges::count(expand.kept, fp8e4m3fnuz_type) != 0)
        return {expand, passes::use_fnuz{}, passes::pack_codes{}};
    return {expand, passes::pack_codes{}};
}

std::vector<pass> straight_passes(const target& t, const compile_options& options) {
    std::vector<pass> all = options.extra_passes;
    all.emplace_back(passes::expose_products{});
    if (t.family() != "ref")
        all.emplace_back(passes::multiply_codes{fp8_types_of(t)});
    if (options.precision == half_type || options.precision == bf16_type)
        all.emplace_back(passes::lower_precision{options.precision, options.keep_fp32});
    else if (options.precision != float_type)
        fail("the precision must be float, half or bf16, not ", options.precision);
    if (t.family() == "ref")
        return all;
    const std::unique_ptr<codegen::backend> backend = backend_for(t, options);
    for (const std::vector<pass>& more :
         {backend->early_passes(), passes::simplification(), code_passes(t), backend->own_passes(),
          std::vector<pass>{passes::fuse{backend->takes_groups(), backend->dual_rule()}, passes::choose_layouts{}}})
        all.insert(all.end(), more.begin(), more.end());
    if (backend->merges_maps())
        all.emplace_back(passes::merge_maps{});
    return all;
}

executable compile_program(const program& p, const target& t, const compile_options& options) {
    if (std::optional<executable> deferred = compile_at_call(p, t, options))
        return *deferred;
    const module& m = *p.get_main_module();
    if (m.get_returns().empty())
        fail("the program has no outputs");
    for (instruction_ref result : m.get_returns())
        if (result->type() == tuple_type)
            fail("an output must be one tensor, but ", result->describe(), " has several results");
    expect_bound_symbols(m);
    const std::vector<tie_info> ties = passes::resolve_ties(m, options.tie);
    program work = quantize(p, options);
    work.get_main_module()->remove_dead_code();

    // A pass may remove an op whose check still decides which calls are valid.
    check_list checks;
    checks.add_from(*work.get_main_module());
    run_passes(work, get_passes(t, options));
    if (t.family() == "ref")
        return ref::make_executable(*work.get_main_module(), p.metadata, ties);
    checks.add_from(*work.get_main_module());

    runtime::host_program host = codegen::lower(*work.get_main_module(), *backend_for(t, options), options);
    host.family = t.family();
    host.chip = t.chip();
    host.metadata = p.metadata;
    host.host_features = host_features_of(t);
    host.use_cache = options.use_cache;
    host.index_limits = index_limits_of(p);
    host.steps.insert(host.steps.begin(), checks.steps.begin(), checks.steps.end());
    return runtime::make_executable(std::move(host));
}

} // namespace

std::vector<pass> get_passes(const target& t, const compile_options& options) {
    std::vector<pass> all = straight_passes(t, options);
    std::ranges::transform(all, all.begin(), passes::in_stages);
    if (!options.tie.empty() && t.family() != "ref") {
        all.insert(std::ranges::find(all, passes::decompose::name(), &pass::name),
                   passes::keep_tied_updates{options.tie});
        all.insert(std::ranges::find(all, passes::fuse::name(), &pass::name),
                   passes::store_in_tied_caches{options.tie});
    }
    return all;
}

program program::optimize(const target& t, const compile_options& options) const {
    program result = quantize(*this, options);
    run_passes(result, get_passes(t, options));
    return result;
}

executable program::compile(const target& t, const compile_options& options) const {
    const executable made = with_large_stack([&] { return compile_program(*this, t, options); });
    attach_recompiler(made, *this, t, options);
    return executable(made.impl().shared_from_this(), source_files).on_device(t.device_index());
}

} // namespace ingot
