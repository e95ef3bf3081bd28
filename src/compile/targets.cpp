#include "src/compile/targets.hpp"

#include "src/runtime/cpu/features.hpp"
#include "src/runtime/runtime.hpp"
#include "targets/cpu/backend.hpp"
#include "targets/cpu/levels.hpp"
#include "targets/cuda/chips.hpp"
#include "targets/gpu/backend.hpp"
#include "targets/hip/chips.hpp"
#include "targets/sim/chips.hpp"

#include <algorithm>
#include <array>

namespace ingot {
namespace {

struct gpu_family {
    std::string_view family;
    std::vector<std::string> (*chip_names)();
    gpu::chip (*describe_chip)(std::string_view);
    /// True if a card can be present, so that the family's name alone is a target.
    bool is_hardware;
};

constexpr std::array<gpu_family, 3> vendors{{
    {"cuda", cuda::chip_names, cuda::describe_chip, true},
    {"hip", hip::chip_names, hip::describe_chip, true},
    {"sim", sim::chip_names, sim::describe_chip, false},
}};

const gpu_family* find_family(std::string_view family) {
    const auto* found = std::ranges::find(vendors, family, &gpu_family::family);
    return found == vendors.end() ? nullptr : found;
}

} // namespace

target make_target(std::string_view name) {
    if (name == "ref" || name == "cpu")
        return {std::string(name), {}};
    if (constexpr std::string_view level = "cpu:"; name.starts_with(level) && name != level)
        return {"cpu", cpu::describe_level(name.substr(level.size())).processor};

    if (const std::size_t colon = name.find(':'); colon != std::string_view::npos) {
        if (const gpu_family* vendor = find_family(name.substr(0, colon))) {
            vendor->describe_chip(name.substr(colon + 1));
            return {std::string(vendor->family), std::string(name.substr(colon + 1))};
        }
    }
    const bool any_gpu = name.empty() || name == "gpu";
    if (const gpu_family* named = find_family(name); !any_gpu && (named == nullptr || !named->is_hardware))
        fail("there is no target named '", name, "'; the targets are ", target_names());

    std::string reasons;
    for (const gpu_family& vendor : vendors) {
        if (any_gpu ? !vendor.is_hardware : vendor.family != name)
            continue;
        const runtime::gpu_probe found = runtime::probe_gpu(vendor.family);
        if (!found.chip.empty())
            return make_target(to_text(vendor.family, ':', found.chip));
        reasons += (reasons.empty() ? "" : "; ") + found.description;
    }
    if (name.empty())
        return make_target("cpu");
    fail("the target '", name, "' needs a GPU, and there is none (", reasons,
         "); use the target cpu, or name a chip, as in cuda:sm_90a, to compile without running");
}

std::vector<std::string> target_names() {
    std::vector<std::string> names{"ref", "cpu", "gpu"};
    for (const std::string& level : cpu::level_names())
        names.push_back("cpu:" + level);
    for (const gpu_family& vendor : vendors) {
        if (vendor.is_hardware)
            names.emplace_back(vendor.family);
        for (const std::string& chip : vendor.chip_names())
            names.push_back(to_text(vendor.family, ':', chip));
    }
    return names;
}

std::unique_ptr<fused::backend> backend_for(const target& t, const compile_options& options) {
    if (const gpu_family* vendor = find_family(t.family()))
        return gpu::make_backend(vendor->describe_chip(t.chip()), options);
    return cpu::make_backend(cpu::describe_level(t.chip()));
}

std::vector<std::string> host_features_of(const target& t) {
    if (t.family() != "cpu" && t.family() != "sim")
        return {};
    return runtime::host_features_for(cpu::describe_level(t.family() == "cpu" ? t.chip() : "").features);
}

} // namespace ingot
