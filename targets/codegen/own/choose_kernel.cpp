#include "targets/codegen/own/choose_kernel.hpp"

#include "targets/kernel/toolchain/device_code.hpp"

#include <algorithm>

namespace ingot::codegen {
namespace {

using device_code = external_call::device_code;
using kernel::architecture;

external_call offers_of(instruction_ref ins) {
    external_call call{ins->input_shapes(), result_shapes_of(ins)};
    if (ins->get_operator().has_external_kernel())
        ins->get_operator().external_kernel(call);
    return call;
}

/// PTX also runs on all later chips, unless its target has a suffix.
bool runs_on(const std::string& compiled_for, const kernel::machine& machine) {
    if (machine.arch == architecture::amdgpu || std::isdigit(compiled_for.back()) == 0)
        return compiled_for == machine.processor;
    const auto capability = [](const std::string& chip) { return std::stoi(chip.substr(chip.find('_') + 1)); };
    return capability(compiled_for) <= capability(machine.processor);
}

const std::vector<device_code>& offers_for(const external_call& call, const kernel::machine& machine) {
    static const std::vector<device_code> none;
    if (machine.simulated || machine.arch == architecture::host)
        return none;
    return machine.arch == architecture::nvptx ? call.offered_ptx() : call.offered_code_objects();
}

const device_code* find_device_code(const external_call& call, const kernel::machine& machine) {
    for (const device_code& each : offers_for(call, machine))
        if (runs_on(kernel::describe_entry(machine.arch, each.code, each.entry).processor, machine))
            return &each;
    return nullptr;
}

bool is_host_function_native(const external_call& call, const kernel::machine& machine) {
    return machine.arch == architecture::host && call.offered_host_function();
}

[[noreturn]] void refuse(instruction_ref ins, const external_call& call, const kernel::machine& machine) {
    if (ins->get_operator().can_decompose())
        fail("it has no kernel for this target, so it needs the pass decompose");
    std::vector<std::string> chips;
    for (const device_code& each : offers_for(call, machine))
        chips.push_back(kernel::describe_entry(machine.arch, each.code, each.entry).processor);
    const bool is_host = machine.arch == architecture::host;
    const std::string where = is_host             ? "the CPU"
                              : machine.simulated ? "the simulator, which runs no device code from elsewhere"
                                                  : machine.processor;
    fail("it brings nothing for ", where, chips.empty() ? "" : to_text(", only code for ", chips),
         "; give it a generator, a decomposition or a host function");
}

own_launch build(instruction_ref ins, const std::string& entry, const backend& target, const compile_options& options) {
    const external_call call = offers_of(ins);
    if (const device_code* code = find_device_code(call, target.machine()))
        return launch_device_code(call, *code, target);
    if (ins->get_operator().can_generate() && !is_host_function_native(call, target.machine()))
        return generate_own_kernel(ins, entry, target, options);
    if (!call.offered_host_function())
        refuse(ins, call, target.machine());
    return launch_host_function(call, entry);
}

template <class Work>
auto in_name_of(instruction_ref ins, const Work& work) {
    try {
        return work();
    } catch (const error& cause) {
        fail(ins->describe(), ": ", cause.what());
    }
}

} // namespace

std::vector<shape> result_shapes_of(instruction_ref ins) {
    return ins->type() == tuple_type ? ins->get_shape().sub_shapes() : std::vector{ins->get_shape()};
}

bool prefers_own_kernel(const kernel::machine& machine, instruction_ref ins) {
    const operation& op = ins->get_operator();
    if (op.can_generate() || !op.has_external_kernel())
        return op.can_generate();
    return in_name_of(ins, [&] {
        const external_call call = offers_of(ins);
        return is_host_function_native(call, machine) || find_device_code(call, machine) != nullptr;
    });
}

own_launch build_own_kernel(instruction_ref ins, const std::string& entry, const backend& target,
                            const compile_options& options) {
    return in_name_of(ins, [&] { return build(ins, entry, target, options); });
}

} // namespace ingot::codegen
