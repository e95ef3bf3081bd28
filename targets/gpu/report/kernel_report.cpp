#include "targets/gpu/report/kernel_report.hpp"

#include "targets/gpu/report/amd_assembly.hpp"
#include "targets/gpu/report/ptx.hpp"
#include "targets/gpu/report/ptxas.hpp"
#include "targets/kernel/traced_accesses.hpp"

#include <algorithm>
#include <set>

namespace ingot::gpu {
namespace {

/// Each phase takes as many cycles as the most words that it wants of one bank.
double bank_conflicts(const chip& target, const std::vector<kernel::traced_access>& accesses) {
    int cycles = 0;
    int phases = 0;
    for (const auto& [bytes, writes, addresses] : accesses) {
        std::vector<std::size_t> together{0};
        for (const int step : target.each.banks.phase(target.warp_size, bytes, writes))
            for (const std::size_t lane : std::vector{together})
                together.push_back(lane ^ step);
        const int banks = target.each.banks.bytes(writes) / 4;
        std::set<std::size_t> served;
        for (std::size_t first = 0; first < addresses.size(); ++first) {
            if (served.contains(first))
                continue;
            std::vector<std::set<std::uint32_t>> words(banks);
            for (const std::size_t step : together) {
                const std::size_t lane = first ^ step;
                served.insert(lane);
                for (int at = 0; at < bytes && lane < addresses.size(); at += 4)
                    words[(addresses[lane] + at) / 4 % banks].insert((addresses[lane] + at) / 4);
            }
            cycles += static_cast<int>(std::ranges::max(words, {}, &std::set<std::uint32_t>::size).size());
            ++phases;
        }
    }
    return phases == 0 ? 1 : static_cast<double>(cycles) / phases;
}

int metadata_of(const std::string& assembly, std::string_view key) {
    return std::stoi(assembly.substr(assembly.rfind(key) + key.size()));
}

} // namespace

kernel_report report_on(const chip& target, const runtime::kernel_binary& binary,
                        const kernel::compiled_kernel& forms) {
    kernel_report report{binary.entry, static_cast<int>(binary.threads), static_cast<int>(binary.shared_bytes)};
    const bool is_amd = target.machine.arch == kernel::architecture::amdgpu;
    if (is_amd) {
        report.registers = metadata_of(forms.assembly, ".vgpr_count:");
        report.spilled_bytes = metadata_of(forms.assembly, ".private_segment_fixed_size:");
    } else if (const ptxas_report said = run_ptxas(forms.assembly, target.name); said.is_accepted) {
        report.registers = said.registers;
        report.spilled_bytes = said.spilled_bytes;
    }
    const int warps = (report.threads + target.warp_size - 1) / target.warp_size;
    const int blocks = target.each.resident_blocks(warps, report.registers.value_or(0), report.shared_bytes);
    report.warps_per_simd = static_cast<double>(blocks * warps) / multiprocessor::simds;

    const listing all = is_amd ? parse_amd_assembly(forms.assembly).instructions : parse_ptx(forms.assembly);
    const listing loop = find_main_loop(all);
    report.has_loop = !loop.empty();
    const listing& counted = report.has_loop ? loop : all;
    report.main_loop = is_amd ? count_amd_instructions(counted, report.has_loop) : count_ptx_instructions(counted);
    report.bank_conflicts = bank_conflicts(target, kernel::trace_shared_accesses(forms.llvm, target.warp_size));
    return report;
}

} // namespace ingot::gpu
