#include "src/compile/targets.hpp"

#include "src/runtime/device/cpu/features.hpp"
#include "src/runtime/runtime.hpp"
#include "targets/cpu/backend.hpp"
#include "targets/cpu/levels.hpp"
#include "targets/cuda/chips.hpp"
#include "targets/gpu/backend.hpp"
#include "targets/hip/chips.hpp"
#include "targets/sim/chips.hpp"

#include <ingot/warning.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>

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

std::optional<int> as_index(std::string_view text) {
    int index = 0;
    const auto [end, problem] = std::from_chars(text.begin(), text.end(), index);
    return problem == std::errc{} && end == text.end() && index >= 0 ? std::optional{index} : std::nullopt;
}

/// The search for a GPU that Ingot compiles for.
struct gpu_search {
    /// Such as `cuda:sm_90a`; empty if there is none.
    std::string found;
    /// Why each family has none.
    std::string absent;
    std::string unknown;

    /// Among all families, unless one is `named`.
    gpu_search(const gpu_family* named, int index) {
        for (const gpu_family& vendor : vendors)
            if (found.empty() && vendor.is_hardware && (named == nullptr || named == &vendor))
                probe(vendor, index);
    }

private:
    void probe(const gpu_family& vendor, int index) {
        const runtime::gpu_probe gpu = runtime::probe_gpu(vendor.family, index);
        if (gpu.chip.empty()) {
            absent += (absent.empty() ? "" : "; ") + gpu.description;
            return;
        }
        try {
            found = to_text(vendor.family, ':', vendor.describe_chip(gpu.chip).name);
        } catch (const error&) {
            unknown += to_text(unknown.empty() ? "" : ", and ", "Ingot does not compile for ", vendor.family, ':',
                               index, " (", gpu.description, ", ", gpu.chip, ")");
        }
    }
};

target default_target() {
    const gpu_search search(nullptr, 0);
    if (!search.found.empty())
        return make_target(search.found);
    static std::atomic_flag has_warned;
    if (!search.unknown.empty() && !has_warned.test_and_set())
        warn("the default target is cpu, because " + search.unknown);
    return make_target("cpu");
}

} // namespace

target make_target(std::string_view name) {
    if (name.empty())
        return default_target();
    if (name == "ref" || name == "cpu")
        return {std::string(name), {}};
    if (constexpr std::string_view level = "cpu:"; name.starts_with(level) && name != level)
        return {"cpu", cpu::describe_level(name.substr(level.size())).processor};

    const std::size_t colon = name.find(':');
    const std::string_view family = name.substr(0, colon);
    const gpu_family* vendor = find_family(family);
    const std::optional<int> index = colon == std::string_view::npos ? 0 : as_index(name.substr(colon + 1));
    // A chip's siblings and successors get its code, and so its name.
    if (vendor != nullptr && !index)
        return {std::string(family), vendor->describe_chip(name.substr(colon + 1)).name};
    if (!index || (vendor != nullptr ? !vendor->is_hardware : family != "gpu"))
        fail("there is no target named '", name, "'; the targets are ", target_names());

    const gpu_search search(vendor, *index);
    if (!search.found.empty())
        return make_target(search.found).on_device(*index);
    if (!search.unknown.empty())
        fail("the target '", name, "' cannot be used, because ", search.unknown,
             "; use the target cpu, and see ingot targets for the chips that it knows");
    fail("the target '", name, "' needs a GPU, and there is none (", search.absent,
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

std::unique_ptr<codegen::backend> backend_for(const target& t, const compile_options& options) {
    if (const gpu_family* vendor = find_family(t.family()))
        return gpu::make_backend(vendor->describe_chip(t.chip()), options, t.device_index());
    return cpu::make_backend(cpu::describe_level(t.chip()));
}

std::vector<std::string> host_features_of(const target& t) {
    if (t.family() != "cpu" && t.family() != "sim")
        return {};
    return runtime::host_features_for(cpu::describe_level(t.family() == "cpu" ? t.chip() : "").features);
}

} // namespace ingot
