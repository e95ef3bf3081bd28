#include "targets/codegen/host/lower.hpp"

#include "passes/memory/plan_memory.hpp"
#include "src/base/expr_node.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/primitives.hpp"
#include "targets/codegen/host/describe_kernel.hpp"
#include "targets/codegen/host/generic_sizes.hpp"
#include "targets/codegen/host/kernel_cache.hpp"
#include "targets/codegen/host/kernel_variants.hpp"

#include <algorithm>

namespace ingot::codegen {
namespace {

using runtime::buffer_ref;

bool has_work(instruction_ref ins) {
    return ins->is<op::fused>() && std::ranges::any_of(ins->get_shape().sub_shapes(),
                                                       [](const shape& result) { return result.element_count() != 0; });
}

class lowering {
public:
    lowering(program_writer& out, const module& m)
        : out_(&out), module_(&m), target_(out.target), options_(out.options), owners_(m), slots_(plan_memory(m)),
          program_(out.program) {}

    void run(const std::vector<buffer_ref>& inputs, const std::vector<buffer_ref>& outputs) && {
        for (std::size_t i = 0; i < inputs.size(); ++i)
            buffers_.emplace(module_->get_parameters().at(i), inputs[i]);
        const std::vector<instruction_ref> results = module_->get_returns();
        for (std::size_t i = 0; i < results.size(); ++i)
            if (!results[i]->is_literal())
                buffers_.emplace(results[i], outputs.at(i));
        add_launches();
        // An output that is an input, a literal or an earlier output has no kernel to write it.
        for (std::size_t i = 0; i < results.size(); ++i)
            if (const buffer_ref from = buffer_of(results[i]); from != outputs[i])
                program_.steps.emplace_back(runtime::copy_step{from, outputs[i], bytes_of(results[i]->get_shape())});
    }

private:
    buffer_ref buffer_of(instruction_ref value) {
        value = owners_.owner_of(value);
        if (const auto found = buffers_.find(value); found != buffers_.end())
            return found->second;
        if (value->is_literal())
            return buffers_[value] = out_->weight_for(value->get_literal());
        program_.scratch.push_back({slots_.at(value), bytes_of(value->get_shape())});
        return buffers_[value] = {buffer_ref::space::scratch, program_.scratch.size() - 1};
    }

    runtime::launch_variant bind(instruction_ref kernel, const generic_sizes& sizes, const built_variant& built,
                                 std::size_t binary) {
        runtime::launch_variant launch{.guard = sizes.in_true_sizes(built.guard),
                                       .binary = binary,
                                       .grid = {sizes.in_true_sizes(built.blocks), 1, 1}};
        for (const kernel_parameter& parameter : built.parameters) {
            switch (parameter.what) {
            case kernel_parameter::kind::input:
                launch.arguments.emplace_back(buffer_of(kernel->input(parameter.index)));
                break;
            case kernel_parameter::kind::output:
                launch.arguments.emplace_back(buffer_of(results_of(kernel).at(parameter.index)));
                break;
            case kernel_parameter::kind::size:
                launch.arguments.emplace_back(sizes.in_true_sizes(parameter.size));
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
            generic_sizes sizes;
        };
        std::vector<launch> launches;
        std::vector<fused_kernel> sources;
        std::vector<std::string> names;
        std::unordered_map<std::string, std::size_t> source_numbers;
        for (instruction_ref ins : module_->instructions()) {
            if (!has_work(ins))
                continue;
            fused_kernel source{ins, owners_};
            generic_sizes sizes{ins, owners_};
            if (sizes.changes_anything())
                source = source.transform([&](const expr& symbol) { return sizes.in_generic_sizes(symbol); });
            kernel_info info = describe_kernel(ins);
            const auto [entry, is_new] = source_numbers.try_emplace(source.key(), sources.size());
            if (is_new) {
                names.push_back(to_text(info.name, '_', program_.binaries.size() + sources.size()));
                sources.push_back(std::move(source));
            }
            info.name = names[entry->second];
            launches.push_back({ins, std::move(info), entry->second, std::move(sizes)});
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
                step.variants.push_back(
                    bind(each.kernel, each.sizes, variant, first_binaries[each.source] + step.variants.size()));
            program_.steps.emplace_back(std::move(step));
        }
    }

    program_writer* out_;
    const module* module_;
    const backend* target_;
    const compile_options* options_;
    buffer_map owners_;
    std::unordered_map<instruction_ref, std::size_t> slots_;
    std::unordered_map<instruction_ref, buffer_ref> buffers_;
    runtime::host_program& program_;
};

void add_strided_copy(const backend& target, const compile_options& options, runtime::host_program& program) {
    kernel::function f{target.machine(), "strided_copy"};
    if (!target.generate_strided_copy(f))
        return;
    program.strided_copy = program.binaries.size();
    const auto threads = static_cast<std::uint32_t>(f.threads());
    const std::string code = kernel::compile(f, false, kernel_cache(options)).code;
    program.binaries.push_back({.entry = f.name(), .code = code, .threads = threads});
}

std::vector<buffer_ref> first_buffers(buffer_ref::space where, std::size_t count) {
    std::vector<buffer_ref> buffers;
    while (buffers.size() < count)
        buffers.push_back({where, buffers.size()});
    return buffers;
}

} // namespace

buffer_ref program_writer::weight_for(const literal& values) {
    // The first bytes tell weights apart without reading them all.
    const std::size_t bytes = values.get_shape().bytes();
    const std::string_view start(values.data(), std::min<std::size_t>(bytes, 256));
    const std::size_t hash = hash_combine(std::hash<std::string_view>{}(start), bytes);
    for (auto [it, end] = weights_by_hash_.equal_range(hash); it != end; ++it)
        if (program.weights[it->second] == values)
            return {buffer_ref::space::weight, it->second};
    weights_by_hash_.emplace(hash, program.weights.size());
    program.weights.push_back(values);
    return {buffer_ref::space::weight, program.weights.size() - 1};
}

void lower_kernels(program_writer& out, const module& m, const std::vector<buffer_ref>& inputs,
                   const std::vector<buffer_ref>& outputs) {
    lowering{out, m}.run(inputs, outputs);
}

runtime::host_program lower(const module& m, const backend& target, const compile_options& options) {
    program_writer out{target, options};
    runtime::host_program& program = out.program;
    program.guard_memory = options.guard_memory;
    for (instruction_ref parameter : m.get_parameters())
        program.inputs.push_back({parameter->parameter_name(), parameter->get_shape()});
    const std::vector<std::string> names = m.get_output_names();
    for (instruction_ref result : m.get_returns())
        program.outputs.push_back({names[program.outputs.size()], result->get_shape()});

    if (op::has_control(m))
        lower_control(out, m);
    else
        lower_kernels(out, m, first_buffers(buffer_ref::space::input, program.inputs.size()),
                      first_buffers(buffer_ref::space::output, program.outputs.size()));
    program.ties = plan_ties(m, options);
    add_strided_copy(target, options, program);
    return std::move(program);
}

} // namespace ingot::codegen
