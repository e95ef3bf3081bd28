#include "targets/cpu/levels.hpp"

#include "src/runtime/device/cpu/features.hpp"

#include <ingot/error.hpp>

namespace ingot::cpu {
namespace {

std::vector<kernel::machine> levels() {
#ifdef __x86_64__
    const std::string v2 = "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt";
    const std::string v3 = v2 + ",+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe";
    const std::string v4 = v3 + ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl";
    return {{.processor = "x86-64-v2", .features = v2},
            {.processor = "x86-64-v3", .features = v3, .vector_bytes = 32},
            {.processor = "x86-64-v4", .features = v4, .vector_bytes = 64, .vector_registers = 32}};
#else
    return {};
#endif
}

kernel::machine usable_host() {
    kernel::machine host = kernel::host_machine();
    for (std::size_t at = 0; (at = host.features.find("+amx-")) != std::string::npos && !runtime::may_use_amx();)
        host.features[at] = '-';
    return host;
}

} // namespace

std::vector<std::string> level_names() {
    std::vector<std::string> names;
    for (const kernel::machine& level : levels())
        names.push_back(level.processor);
    return names;
}

kernel::machine describe_level(std::string_view name) {
    if (name.empty())
        return usable_host();
    for (const kernel::machine& level : levels())
        if (level.processor == name)
            return level;
    fail("there is no level of processors named '", name, "'; the levels are ", level_names());
}

} // namespace ingot::cpu
