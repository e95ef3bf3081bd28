#include "targets/codegen/host/lower.hpp"

#include "passes/memory/plan_memory.hpp"
#include "src/base/expr_node.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/ordering/updates.hpp"
#include "src/ops/primitives.hpp"
#include "targets/codegen/host/clear_buffer.hpp"
#include "targets/codegen/host/describe_kernel.hpp"
#include "targets/codegen/host/generic_sizes.hpp"
#include "targets/codegen/host/kernel_cache.hpp"
#include "targets/codegen/host/kernel_variants.hpp"
#include "targets/codegen/host/overlap_plan.hpp"
#include "targets/codegen/host/slow_paths.hpp"
#include "targets/codegen/own/choose_kernel.hpp"
#include "targets/kernel/overlap.hpp"

#include <algorithm>

namespace ingot::codegen {
namespace {

using runtime::buffer_ref;

bool has_work(instruction_ref ins) {
    return is_kernel(ins) &&
           std::ranges::any_of(result_shapes_of(ins), [](const shape& result) { return result.element_count() != 0; });
}

/// An op's name may have any characters, and a kernel's only those of an identifier.
std::string entry_name(instruction_ref ins, std::size_t number) {
    std::string name = to_text(ins->name(), '_', number);
    std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    return std::isalpha(name.front()) != 0 ? name : "op" + name;
}

using own_key = std::pair<operation, std::vector<shape>>;
struct own_key_hash {
    std::size_t operator()(const own_key& key) const { return key.first.hash(); }
};

class lowering {
public:
    /// `steady` is as for `overlap_plan`.
    lowering(program_writer& out, const module& m, std::unordered_set<instruction_ref> steady = {})
        : out_(&out), module_(&m), target_(out.target), options_(out.options), owners_(m),
          slots_(plan_memory(m, target_->machine().arch == kernel::architecture::nvptx)),
          overlaps_(m, std::move(steady)), program_(out.program) {}

    std::vector<runtime::check_step> run(const std::vector<buffer_ref>& inputs,
                                         const std::vector<buffer_ref>& outputs) && {
        for (std::size_t i = 0; i < inputs.size(); ++i)
            buffers_.emplace(module_->get_parameters().at(i), inputs[i]);
        const std::vector<instruction_ref> results = module_->get_returns();
        for (std::size_t i = 0; i < results.size(); ++i)
            if (!results[i]->is_literal())
                buffers_.emplace(results[i], outputs.at(i));
        // The runtime skips this copy where the two turn out to be the same memory.
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            instruction_ref input = module_->get_parameters()[i];
            if (owners_.owner_of(input)->is<op::scatter_in_place>() && buffer_of(input) != inputs[i])
                program_.steps.emplace_back(
                    runtime::copy_step{inputs[i], buffer_of(input), bytes_of(input->get_shape())});
        }
        add_launches();
        // An output that is an input, a literal or an earlier output has no kernel to write it.
        for (std::size_t i = 0; i < results.size(); ++i)
            if (const buffer_ref from = buffer_of(results[i]); from != outputs[i])
                program_.steps.emplace_back(runtime::copy_step{from, outputs[i], bytes_of(results[i]->get_shape())});
        return std::move(checks_);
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

    std::vector<runtime::kernel_argument> arguments_for(instruction_ref kernel,
                                                        const std::vector<kernel_parameter>& parameters,
                                                        const std::function<expr(const expr&)>& in_true_sizes) {
        std::vector<runtime::kernel_argument> arguments;
        for (const kernel_parameter& parameter : parameters) {
            switch (parameter.what) {
            case kernel_parameter::kind::input:
                arguments.emplace_back(buffer_of(kernel->input(parameter.index)));
                break;
            case kernel_parameter::kind::output:
                arguments.emplace_back(buffer_of(results_of(kernel).at(parameter.index)));
                break;
            case kernel_parameter::kind::size:
                arguments.emplace_back(in_true_sizes(parameter.size));
                break;
            case kernel_parameter::kind::fault_word:
                arguments.emplace_back(runtime::fault_word{});
                break;
            case kernel_parameter::kind::first_fault:
                arguments.emplace_back(expr{program_.faults.size() + 1});
                break;
            }
        }
        return arguments;
    }

    std::vector<runtime::written_buffer> writes_of(instruction_ref kernel) {
        std::vector<runtime::written_buffer> writes;
        for (instruction_ref result : results_of(kernel)) {
            instruction_ref owner = owners_.owner_of(result);
            const bool is_part =
                owner->is<op::concat>() && std::ranges::any_of(result->outputs(), &instruction::is<op::concat>) &&
                std::ranges::none_of(kernel->inputs(),
                                     [&](instruction_ref it) { return owners_.owner_of(it) == owner; });
            writes.push_back({buffer_of(result), is_part});
        }
        return writes;
    }

    /// Equal ops on equal shapes share their binary.
    const std::pair<own_launch, std::size_t>& own_kernel_for(instruction_ref kernel) {
        const auto [entry, is_new] = own_kernels_.try_emplace({kernel->get_operator(), kernel->input_shapes()});
        if (is_new) {
            const std::size_t number = program_.binaries.size();
            entry->second = {build_own_kernel(kernel, entry_name(kernel, number), *target_, *options_), number};
            program_.binaries.push_back(entry->second.first.binary);
        }
        return entry->second;
    }

    /// The launch takes the tensors of `owner`. It runs alone, since it may need all its blocks on the GPU at once.
    void add_own_launch(instruction_ref kernel, instruction_ref owner) {
        const auto& [launch, binary] = own_kernel_for(kernel);
        for (const size_check& check : launch.checks)
            checks_.push_back({check.condition, kernel->describe() + ": " + check.message});
        kernel_info info = describe_own_kernel(kernel);
        info.name = launch.binary.entry;
        info.family = kernel->is<op::scatter_in_place>() ? "scatter" : launch.family;
        info.flops = launch.flops;
        const runtime::launch_variant only{.binary = binary,
                                           .grid = launch.grid,
                                           .arguments = arguments_for(owner, launch.parameters, std::identity{})};
        program_.steps.emplace_back(runtime::launch_step{std::move(info), {only}});
        for (const std::string& fault : launch.faults)
            program_.faults.push_back(kernel->describe() + ": " + fault);
    }

    void clear_for_atomics(instruction_ref kernel) {
        if (!kernel->module_inputs().at(0)->get_returns().front()->is<op::scatter_atomic>())
            return;
        instruction_ref result = results_of(kernel).front();
        if (owners_.owner_of(result) != result)
            fail("the result of a scatter_atomic cannot be a part of a concat; it needs the pass decompose first");
        module apart{"clear"};
        add_own_launch(apart.add_instruction(clear_buffer{result->type(), result->get_shape().element_count()}),
                       kernel);
    }

    runtime::launch_variant bind(instruction_ref kernel, const generic_sizes& sizes, const built_variant& built,
                                 std::size_t binary) {
        const auto in_true_sizes = [&](const expr& e) { return sizes.in_true_sizes(e); };
        runtime::launch_variant launch{.guard = in_true_sizes(built.guard),
                                       .binary = binary,
                                       .grid = {in_true_sizes(built.blocks), 1, 1},
                                       .arguments = arguments_for(kernel, built.parameters, in_true_sizes)};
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
            if (!has_work(ins) || is_own_kernel(ins))
                continue;
            fused_kernel source{ins, owners_, std::bind_front(&overlap_plan::is_settled, &overlaps_, ins),
                                !overlaps_.is_gate(ins)};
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

        std::vector<double> uses(sources.size());
        for (const launch& each : launches)
            ++uses[each.source];
        for (std::size_t i = 0; i < sources.size(); ++i)
            sources[i].set_share(uses[i] / static_cast<double>(launches.size()));

        std::vector<std::vector<built_variant>> built =
            out_->kernels->variants_of(std::move(sources), names, *target_, *options_);
        std::vector<std::size_t> first_binaries;
        for (std::vector<built_variant>& variants : built) {
            first_binaries.push_back(program_.binaries.size());
            for (built_variant& variant : variants)
                program_.binaries.push_back(std::move(variant.binary));
        }
        auto next = launches.begin();
        for (instruction_ref ins : module_->instructions()) {
            if (has_work(ins) && is_own_kernel(ins))
                add_own_launch(ins, ins);
            if (next == launches.end() || next->kernel != ins)
                continue;
            clear_for_atomics(ins);
            launch& each = *next++;
            runtime::launch_step step{.info = std::move(each.info)};
            for (const built_variant& variant : built[each.source])
                step.variants.push_back(
                    bind(each.kernel, each.sizes, variant, first_binaries[each.source] + step.variants.size()));
            step.writes = writes_of(ins);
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
    std::unordered_map<own_key, std::pair<own_launch, std::size_t>, own_key_hash> own_kernels_;
    std::vector<runtime::check_step> checks_;
    overlap_plan overlaps_;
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

std::unordered_set<instruction_ref> steady_inputs(const module& m, const std::vector<runtime::tied_buffer>& ties) {
    const buffer_map buffers{m};
    std::unordered_set<instruction_ref> steady(m.get_parameters().begin(), m.get_parameters().end());
    std::erase_if(steady, [&](instruction_ref input) { return buffers.owner_of(input) != input; });
    for (const runtime::tied_buffer& tie : ties)
        steady.erase(m.get_parameters()[tie.input]);
    return steady;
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

std::vector<runtime::check_step> lower_kernels(program_writer& out, const module& m,
                                               const std::vector<buffer_ref>& inputs,
                                               const std::vector<buffer_ref>& outputs) {
    return lowering{out, m}.run(inputs, outputs);
}

runtime::host_program lower(const module& m, const backend& target, const compile_options& options) {
    kernel_store kernels;
    return lower(m, target, options, kernels);
}

runtime::host_program lower(const module& m, const backend& target, const compile_options& options,
                            kernel_store& kernels) {
    program_writer out{target, options, kernels};
    runtime::host_program& program = out.program;
    program.guard_memory = options.guard_memory;
    for (instruction_ref parameter : m.get_parameters())
        program.inputs.push_back({parameter->parameter_name(), parameter->get_shape()});
    const std::vector<std::string> names = m.get_output_names();
    for (instruction_ref result : m.get_returns())
        program.outputs.push_back({names[program.outputs.size()], result->get_shape()});

    program.ties = plan_ties(m, options);
    if (op::has_control(m)) {
        lower_control(out, m);
    } else {
        std::vector<buffer_ref> inputs = first_buffers(buffer_ref::space::input, program.inputs.size());
        const std::vector<buffer_ref> outputs = first_buffers(buffer_ref::space::output, program.outputs.size());
        for (const runtime::tied_buffer& tie : program.ties)
            if (tie.how == runtime::tied_buffer::method::updated)
                inputs[tie.input] = outputs[tie.output];
        const auto checks = kernel::can_overlap(target.machine())
                                ? lowering{out, m, steady_inputs(m, program.ties)}.run(inputs, outputs)
                                : lower_kernels(out, m, inputs, outputs);
        program.steps.insert(program.steps.end(), checks.begin(), checks.end());
    }
    program.slow_paths = find_slow_paths(m, target, program, options);
    add_strided_copy(target, options, program);
    return std::move(program);
}

} // namespace ingot::codegen
