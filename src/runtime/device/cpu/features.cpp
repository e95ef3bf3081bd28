#include "src/runtime/device/cpu/features.hpp"

#include <ingot/error.hpp>

#include <algorithm>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

namespace ingot::runtime {
namespace {

#ifdef __x86_64__

constexpr std::string_view architecture = "x86-64";

enum cpuid_register : std::uint8_t { eax, ebx, ecx, edx };
/// The registers that the operating system has to preserve, as bits of XCR0.
constexpr unsigned avx_state = 0x6;
constexpr unsigned avx512_state = 0xe6;
constexpr unsigned amx_state = 0x60000;
constexpr unsigned apx_state = 0x80000;

/// AMX's registers make a signal's frame larger, so a process must ask for them.
bool is_amx_granted() {
    constexpr int request_permission = 0x1023;
    constexpr int tile_data = 18;
    return ::syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

struct feature {
    std::string_view name;
    unsigned leaf;
    unsigned subleaf;
    cpuid_register where;
    unsigned bit;
    unsigned state = 0;

    bool is_listed() const {
        std::array<unsigned, 4> r = {};
        return __get_cpuid_count(leaf, subleaf, &r[eax], &r[ebx], &r[ecx], &r[edx]) != 0 && (r[where] >> bit & 1U) != 0;
    }

    bool is_present() const {
        unsigned preserved = 0;
        if (feature{"osxsave", 1, 0, ecx, 27}.is_listed())
            asm volatile("xgetbv" : "=a"(preserved) : "c"(0) : "edx");
        return is_listed() && (preserved & state) == state && (state != amx_state || is_amx_granted());
    }
};

constexpr auto features = std::to_array<feature>({
    {"sse2", 1, 0, edx, 26},
    {"sse3", 1, 0, ecx, 0},
    {"ssse3", 1, 0, ecx, 9},
    {"fma", 1, 0, ecx, 12, avx_state},
    {"sse4.1", 1, 0, ecx, 19},
    {"sse4.2", 1, 0, ecx, 20},
    {"movbe", 1, 0, ecx, 22},
    {"popcnt", 1, 0, ecx, 23},
    {"avx", 1, 0, ecx, 28, avx_state},
    {"f16c", 1, 0, ecx, 29, avx_state},
    {"bmi", 7, 0, ebx, 3},
    {"avx2", 7, 0, ebx, 5, avx_state},
    {"bmi2", 7, 0, ebx, 8},
    {"avx512f", 7, 0, ebx, 16, avx512_state},
    {"avx512dq", 7, 0, ebx, 17, avx512_state},
    {"avx512ifma", 7, 0, ebx, 21, avx512_state},
    {"avx512cd", 7, 0, ebx, 28, avx512_state},
    {"avx512bw", 7, 0, ebx, 30, avx512_state},
    {"avx512vl", 7, 0, ebx, 31, avx512_state},
    {"avx512vbmi", 7, 0, ecx, 1, avx512_state},
    {"avx512vbmi2", 7, 0, ecx, 6, avx512_state},
    {"gfni", 7, 0, ecx, 8},
    {"avx512vnni", 7, 0, ecx, 11, avx512_state},
    {"avx512bitalg", 7, 0, ecx, 12, avx512_state},
    {"avx512vpopcntdq", 7, 0, ecx, 14, avx512_state},
    {"amx-bf16", 7, 0, edx, 22, amx_state},
    {"avx512fp16", 7, 0, edx, 23, avx512_state},
    {"amx-tile", 7, 0, edx, 24, amx_state},
    {"amx-int8", 7, 0, edx, 25, amx_state},
    {"avxvnni", 7, 1, eax, 4, avx_state},
    {"avx512bf16", 7, 1, eax, 5, avx512_state},
    {"avxifma", 7, 1, eax, 23, avx_state},
    {"avxvnniint8", 7, 1, edx, 4, avx_state},
    {"avxneconvert", 7, 1, edx, 5, avx_state},
    {"avxvnniint16", 7, 1, edx, 10, avx_state},
    {"avx10.1", 7, 1, edx, 19, avx512_state},
    {"egpr", 7, 1, edx, 21, apx_state},
    {"lzcnt", 0x80000001, 0, ecx, 5},
    {"sse4a", 0x80000001, 0, ecx, 6},
    {"xop", 0x80000001, 0, ecx, 11, avx_state},
    {"fma4", 0x80000001, 0, ecx, 16, avx_state},
    {"tbm", 0x80000001, 0, ecx, 21},
});

#else

constexpr std::string_view architecture = "aarch64";

struct feature {
    std::string_view name;
    unsigned long capabilities;
    unsigned bit;

    bool is_present() const { return (getauxval(capabilities) >> bit & 1U) != 0; }
};

constexpr auto features = std::to_array<feature>({
    {"neon", AT_HWCAP, 1},
    {"fullfp16", AT_HWCAP, 10},
    {"dotprod", AT_HWCAP, 20},
    {"sve", AT_HWCAP, 22},
    {"sve2", AT_HWCAP2, 1},
    {"i8mm", AT_HWCAP2, 13},
    {"bf16", AT_HWCAP2, 14},
});

#endif

/// Asked once, because a virtual machine takes long over each question.
const std::vector<std::string_view>& present_features() {
    static const std::vector<std::string_view> present = [] {
        std::vector<std::string_view> names{architecture};
        for (const feature& each : features)
            if (each.is_present())
                names.push_back(each.name);
        return names;
    }();
    return present;
}

} // namespace

std::vector<std::string> host_features_for(std::string_view llvm_features) {
    const std::string listed = to_text(llvm_features, ',');
    std::vector<std::string> needed{std::string(architecture)};
    for (const feature& each : features)
        if (listed.find(to_text('+', each.name, ',')) != std::string::npos)
            needed.emplace_back(each.name);
    return needed;
}

bool may_use_amx() { return std::ranges::count(present_features(), "amx-tile") != 0; }

void expect_host_features(const host_program& program) {
    std::vector<std::string> missing = program.host_features;
    std::erase_if(missing, [](const std::string& name) { return std::ranges::count(present_features(), name) != 0; });
    if (missing.empty())
        return;
    if (missing[0] == program.host_features[0])
        throw device_error(to_text("this executable is for ", missing[0], " processors, and this one is ", architecture,
                                   "; compile it on this machine"));
    throw device_error(to_text("this executable needs the processor features ", missing,
                               ", which this machine lacks; compile it here, or for an older level such as "
                               "cpu:x86-64-v2"));
}

} // namespace ingot::runtime
