#include "passes/analysis/index_limits.hpp"
#include "passes/memory/ties.hpp"
#include "src/base/stack.hpp"
#include "src/compile/compile_at_call.hpp"
#include "src/compile/pipeline.hpp"
#include "src/compile/recompile.hpp"
#include "src/compile/targets.hpp"
#include "src/ir/symbols.hpp"
#include "src/quantize/quantize.hpp"
#include "src/runtime/program/executable_impl.hpp"
#include "src/runtime/runtime.hpp"
#include "targets/codegen/host/kernel_store.hpp"
#include "targets/ref/ref.hpp"

#include <ingot/analysis/sizes.hpp>
#include <ingot/refit.hpp>

#include <unordered_set>

namespace ingot {
namespace {

/// The conditions on sizes that a module's ops could not prove.
class check_list {
public:
    void add_from(const module& m) {
        for (const size_check& check : size_checks(m))
            if (seen_.insert(check.condition).second)
                steps.emplace_back(runtime::check_step{check.condition, check.message});
    }

    std::vector<runtime::host_step> steps;

private:
    std::unordered_set<expr> seen_;
};

executable compile_program(const program& p, const target& t, const compile_options& options,
                           codegen::kernel_store& kernels, const refitter::progress_report& calibration_progress) {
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
    program work = p;
    check_conversion_options(*work.get_main_module(), options);
    work.get_main_module()->remove_dead_code();

    // A pass may remove an op whose check still decides which calls are valid.
    check_list checks;
    checks.add_from(*work.get_main_module());
    run_pipeline(*work.get_main_module(), t, options, calibration_progress);
    if (t.family() == "ref")
        return ref::make_executable(*work.get_main_module(), p.metadata, ties);
    checks.add_from(*work.get_main_module());

    runtime::host_program host = codegen::lower(*work.get_main_module(), *backend_for(t, options), options, kernels);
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

program program::optimize(const target& t, const compile_options& options) const {
    check_conversion_options(*main_, options);
    program result = *this;
    with_large_stack([&] { run_pipeline(*result.main_, t, options); });
    return result;
}

executable program::compile(const target& t, const compile_options& options) const {
    return refitter{t, options}.compile(*this, options.progress);
}

struct refitter::state {
    target machine;
    compile_options options;
    codegen::kernel_store kernels;

    state(target t, compile_options given) : machine(std::move(t)), options(std::move(given)) {}
};

refitter::refitter(target t, compile_options options)
    : state_(std::make_shared<state>(std::move(t), std::move(options))) {}

executable refitter::compile(const program& p, const progress_report& progress,
                             const progress_report& calibration_progress) const {
    const target& t = state_->machine;
    compile_options options = state_->options;
    options.progress = progress;
    const executable made =
        with_large_stack([&] { return compile_program(p, t, options, state_->kernels, calibration_progress); });
    attach_recompiler(made, p, t, options);
    return executable(made.impl().shared_from_this(), p.source_files).on_device(t.device_index());
}

} // namespace ingot
