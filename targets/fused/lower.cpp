#include "passes/plan_memory.hpp"
#include "src/ops/primitives.hpp"
#include "targets/fused/describe_kernel.hpp"
#include "targets/fused/kernel_cache.hpp"
#include "targets/fused/kernel_variants.hpp"

#include <algorithm>

namespace ingot::fused {
namespace {

using runtime::buffer_ref;

expr bytes_of(const shape& s) { return s.element_count() * size_of(s.type()); }

bool has_work(instruction_ref ins) {
    return ins->is<op::fused>() && std::ranges::any_of(ins->get_shape().sub_shapes(),
                                                       [](const shape& result) { return result.element_count() != 0; });
}

class lowering {
public:
    lowering(const module& m, const backend& target, const compile_options& options)
        : module_(&m), target_(&target), options_(&options), owners_(m), slots_(plan_memory(m)) {}

    runtime::host_program run() && {
        program_.guard_memory = options_->guard_memory;
        declare_interface();
        add_launches();
        copy_remaining_outputs();
        add_strided_copy();
        return std::move(program_);
    }

private:
    void declare_interface() {
        for (instruction_ref parameter : module_->get_parameters()) {
            buffers_.emplace(parameter, buffer_ref{buffer_ref::space::input, program_.inputs.size()});
            program_.inputs.push_back({parameter->parameter_name(), parameter->get_shape()});
        }
        const std::vector<std::string> names = module_->get_output_names();
        for (instruction_ref result : module_->get_returns()) {
            if (!result->is_literal())
                buffers_.emplace(result, buffer_ref{buffer_ref::space::output, program_.outputs.size()});
            program_.outputs.push_back({names[program_.outputs.size()], result->get_shape()});
        }
    }

    buffer_ref buffer_of(instruction_ref value) {
        value = owners_.owner_of(value);
        if (const auto found = buffers_.find(value); found != buffers_.end())
            return found->second;
        if (value->is_literal()) {
            program_.weights.push_back(value->get_literal());
            return buffers_[value] = {buffer_ref::space::weight, program_.weights.size() - 1};
        }
        program_.scratch.push_back({slots_.at(value), bytes_of(value->get_shape())});
        return buffers_[value] = {buffer_ref::space::scratch, program_.scratch.size() - 1};
    }

    runtime::launch_variant bind(instruction_ref kernel, const built_variant& built, std::size_t binary) {
        runtime::launch_variant launch{.guard = built.guard, .binary = binary, .grid = {built.blocks, 1, 1}};
        for (const kernel_parameter& parameter : built.parameters) {
            switch (parameter.what) {
            case kernel_parameter::kind::input:
                launch.arguments.emplace_back(buffer_of(kernel->input(parameter.index)));
                break;
            case kernel_parameter::kind::output:
                launch.arguments.emplace_back(buffer_of(results_of(kernel).at(parameter.index)));
                break;
            case kernel_parameter::kind::size:
                launch.arguments.emplace_back(parameter.size);
                break;
            case kernel_parameter::kind::fault_word:
                launch.arguments.emplace_back(runtime::fault_word{});
                break;
            case kernel_parameter::kind::first_fault:
                launch.arguments.emplace_back(expr{program_.faults.size() + 1});
                break;
            }
        }
        for (const std::size_t site : built.fault_sites) {
            instruction_ref view = possible_fault_sites(*kernel->module_inputs().at(0)).at(site);
            program_.faults.push_back(
                to_text(view->describe(), ": an index is out of range for data of ", view->input(0)->get_shape()));
        }
        return launch;
    }

    void add_launches() {
        struct launch {
            instruction_ref kernel;
            kernel_info info;
            std::size_t source;
        };
        std::vector<launch> launches;
        std::vector<fused_kernel> sources;
        std::vector<std::string> names;
        std::unordered_map<std::string, std::size_t> source_numbers;
        for (instruction_ref ins : module_->instructions()) {
            if (!has_work(ins))
                continue;
            fused_kernel source{ins, owners_};
            kernel_info info = describe_kernel(ins);
            const auto [entry, is_new] = source_numbers.try_emplace(source.key(), sources.size());
            if (is_new) {
                names.push_back(to_text(info.name, '_', sources.size()));
                sources.push_back(std::move(source));
            }
            info.name = names[entry->second];
            launches.push_back({ins, std::move(info), entry->second});
        }

        std::vector<std::vector<built_variant>> built = build_variants(sources, names, *target_, *options_);
        std::vector<std::size_t> first_binaries;
        for (std::vector<built_variant>& variants : built) {
            first_binaries.push_back(program_.binaries.size());
            for (built_variant& variant : variants)
                program_.binaries.push_back(std::move(variant.binary));
        }
        for (launch& each : launches) {
            runtime::launch_step step{.info = std::move(each.info)};
            for (const built_variant& variant : built[each.source])
                step.variants.push_back(bind(each.kernel, variant, first_binaries[each.source] + step.variants.size()));
            program_.steps.emplace_back(std::move(step));
        }
    }

    /// An output that is an input, a literal or an earlier output has no kernel to write it.
    void copy_remaining_outputs() {
        const std::vector<instruction_ref> results = module_->get_returns();
        for (std::size_t i = 0; i < results.size(); ++i) {
            const buffer_ref to{buffer_ref::space::output, i};
            if (const buffer_ref from = buffer_of(results[i]); from != to)
                program_.steps.emplace_back(runtime::copy_step{from, to, bytes_of(results[i]->get_shape())});
        }
    }

    void add_strided_copy() {
        kernel::function f{target_->machine(), "strided_copy"};
        if (!target_->generate_strided_copy(f))
            return;
        program_.strided_copy = program_.binaries.size();
        const auto threads = static_cast<std::uint32_t>(f.threads());
        const std::string code = kernel::compile(f, false, kernel_cache(*options_)).code;
        program_.binaries.push_back({.entry = f.name(), .code = code, .threads = threads});
    }

    const module* module_;
    const backend* target_;
    const compile_options* options_;
    buffer_map owners_;
    std::unordered_map<instruction_ref, std::size_t> slots_;
    std::unordered_map<instruction_ref, buffer_ref> buffers_;
    runtime::host_program program_;
};

} // namespace

runtime::host_program lower(const module& m, const backend& target, const compile_options& options) {
    return lowering{m, target, options}.run();
}

} // namespace ingot::fused
