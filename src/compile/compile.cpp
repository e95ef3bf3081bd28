#include "passes/index_limits.hpp"
#include "passes/passes.hpp"
#include "passes/quantization.hpp"
#include "src/compile/targets.hpp"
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

/// A call learns its sizes from its inputs' dimensions alone.
void expect_bound_symbols(const module& m) {
    std::map<std::string, expr> bound;
    for (instruction_ref parameter : m.get_parameters())
        for (const expr& dim : parameter->dims())
            if (dim.is_symbol())
                bound.emplace(dim.name(), dim);
    for (instruction_ref ins : m.instructions()) {
        const auto expect_bound = [&](const expr& e) {
            for (const expr& symbol : e.symbols()) {
                const auto found = bound.find(symbol.name());
                if (found == bound.end())
                    fail(ins->describe(), " uses the size ", symbol, ", which is not a dimension of any input");
                if (found->second != symbol)
                    fail(ins->describe(), " gives the size ", symbol, " another range than an input does");
            }
            return e;
        };
        std::ranges::for_each(ins->dims(), expect_bound);
        ins->get_operator().transform(expect_bound);
    }
}

/// What puts quantised operands into the form in which the target reads them.
std::vector<pass> code_passes(const target& t) {
    if (kernel::has_fp8_instructions(backend_for(t)->machine(), fp8e4m3fnuz_type))
        return {passes::use_fnuz{}, passes::pack_codes{}};
    return {passes::pack_codes{}};
}

} // namespace

std::vector<pass> get_passes(const target& t, const compile_options& options) {
    std::vector<pass> all = options.extra_passes;
    if (t.family() != "ref")
        all.emplace_back(passes::multiply_codes{});
    if (options.precision == half_type || options.precision == bf16_type)
        all.emplace_back(passes::lower_precision{options.precision, options.keep_fp32});
    else if (options.precision != float_type)
        fail("the precision must be float, half or bf16, not ", options.precision);
    if (t.family() == "ref")
        return all;
    for (const std::vector<pass>& more :
         {passes::simplification(), code_passes(t), backend_for(t)->own_passes(),
          std::vector<pass>{passes::fuse{backend_for(t)->takes_groups()}, passes::choose_layouts{}}})
        all.insert(all.end(), more.begin(), more.end());
    if (backend_for(t)->merges_maps())
        all.emplace_back(passes::merge_maps{});
    return all;
}

program program::optimize(const target& t, const compile_options& options) const {
    program result = quantize(*this, options);
    run_passes(result, get_passes(t, options));
    return result;
}

executable program::compile(const target& t, const compile_options& options) const {
    if (main_->get_returns().empty())
        fail("the program has no outputs");
    for (instruction_ref result : main_->get_returns())
        if (result->type() == tuple_type)
            fail("an output must be one tensor, but ", result->describe(), " has several results");
    expect_bound_symbols(*main_);
    program work = quantize(*this, options);
    work.main_->remove_dead_code();

    // A pass may remove an op whose check still decides which calls are valid.
    check_list checks;
    checks.add_from(*work.main_);
    run_passes(work, get_passes(t, options));
    if (t.family() == "ref")
        return ref::make_executable(*work.main_, metadata);
    checks.add_from(*work.main_);

    runtime::host_program host = fused::lower(*work.main_, *backend_for(t, options), options);
    host.family = t.family();
    host.chip = t.chip();
    host.metadata = metadata;
    host.host_features = host_features_of(t);
    host.use_cache = options.use_cache;
    host.index_limits = index_limits_of(*this);
    host.steps.insert(host.steps.begin(), checks.steps.begin(), checks.steps.end());
    return runtime::make_executable(std::move(host));
}

} // namespace ingot
