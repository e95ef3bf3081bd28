#include "targets/cuda/chips.hpp"

#include "targets/cuda/hopper_primitives.hpp"
#include "targets/cuda/primitives.hpp"

#include <ingot/error.hpp>

#include <array>
#include <charconv>

namespace ingot::cuda {
namespace {

struct generation {
    std::string_view name;
    int capability;
    /// The lowest that has the chip and our instructions, since a driver refuses PTX that is newer than itself.
    int ptx_version;
    int multiprocessors;
    /// For one block, and for all on a multiprocessor.
    int shared_kibibytes;
    int all_shared_kibibytes;
    /// On each of its four schedulers.
    int most_warps;
    int cluster_blocks = 1;
    /// Later chips that have no description take this one.
    bool has_successors = true;
};

constexpr std::array generations = {
    generation{"sm_61", 61, 65, 20, 48, 96, 16},                // GTX 1080
    generation{"sm_70", 70, 65, 80, 96, 96, 16},                // V100
    generation{"sm_75", 75, 65, 40, 64, 64, 8},                 // T4
    generation{"sm_80", 80, 75, 108, 163, 164, 16},             // A100
    generation{"sm_86", 86, 75, 72, 99, 100, 12},               // A10
    generation{"sm_87", 87, 75, 16, 163, 164, 12, 1, false},    // Jetson AGX Orin
    generation{"sm_89", 89, 78, 58, 99, 100, 12},               // L4
    generation{"sm_90a", 90, 81, 132, 227, 228, 16, 16, false}, // H100
    generation{"sm_100", 100, 86, 148, 227, 228, 16, 16},       // B200
    generation{"sm_120", 120, 87, 170, 99, 100, 12, 8},         // RTX 5090
};

/// 86 for `sm_86`, 90 for `sm_90a`, and 0 for what is no chip's name.
int capability_of(std::string_view name) {
    if (!name.starts_with("sm_"))
        return 0;
    name.remove_prefix(3);
    if (name.ends_with('a') || name.ends_with('f'))
        name.remove_suffix(1);
    int capability = 0;
    return std::from_chars(name.begin(), name.end(), capability).ptr == name.end() ? capability : 0;
}

/// The newest generation whose code runs on a chip.
const generation& generation_of(std::string_view name) {
    const int capability = capability_of(name);
    const generation* found = nullptr;
    for (const generation& known : generations)
        if (known.capability == capability || (known.capability < capability && known.has_successors))
            found = &known;
    if (found == nullptr)
        fail("there is no NVIDIA chip '", name, "' that Ingot compiles for; use one of ", chip_names(),
             ", or a later one");
    return *found;
}

/// `mma.sync.m16n8kK` or `m8n8kK`. Four lanes hold 16 bytes of a row, and further registers the next 8 rows, and then
/// the next 16 bytes.
gpu::matrix_instruction mma(element_type operand, int m, int depth_bytes) {
    const int per_word = 4 / static_cast<int>(size_of(operand));
    gpu::layout b = {{{0, per_word}, {0, 2 * per_word}, {1, 0}, {2, 0}, {4, 0}}, {}};
    for (int step = 1; step < per_word; step *= 2)
        b.element.push_back({0, step});
    gpu::layout a = b;
    gpu::layout c = {{{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}}, {{0, 1}}};
    if (m == 16)
        for (gpu::layout* each : {&a, &c})
            each->element.push_back({8, 0});
    if (depth_bytes == 32)
        for (gpu::layout* each : {&a, &b})
            each->element.push_back({0, 4 * per_word});
    // The rate is Hopper's, to which the tilings of all these chips are fitted.
    return {operand, m, 8, depth_bytes / 4 * per_word, a, b, c, 1000.0 * per_word, operand == float_type};
}

/// Volta's `mma.sync.m8n8k4` is four products, one for each setting of bits 2 and 3 of a lane's number. Here they are
/// the quarters of one.
gpu::matrix_instruction volta_mma() {
    const gpu::layout a = {{{1, 0}, {2, 0}, {8, 0}, {0, 0}, {4, 0}}, {{0, 1}, {0, 2}}};
    const gpu::layout b = {{{1, 0}, {2, 0}, {0, 0}, {8, 0}, {4, 0}}, a.element};
    return {half_type, 16, 16, 4, a, b, {{{1, 0}, {0, 2}, {8, 0}, {0, 8}, {4, 0}}, {{0, 1}, {2, 0}, {0, 4}}}, 512};
}

std::vector<gpu::matrix_instruction> matrix_instructions_of(int capability) {
    if (capability < 70)
        return {};
    if (capability < 75)
        return {volta_mma()};
    if (capability < 80)
        return {mma(half_type, 16, 16), mma(int8_type, 8, 16), mma(uint8_type, 8, 16)};
    std::vector<element_type> types = {half_type, bf16_type, float_type, int8_type, uint8_type};
    if (capability >= 89)
        types.insert(types.end(), {fp8e4m3fn_type, fp8e5m2_type});
    std::vector<gpu::matrix_instruction> all;
    for (const element_type type : types)
        all.push_back(mma(type, 16, 32));
    // There ptxas makes two products of half out of each of FP8.
    if (capability >= 100 && capability < 120)
        for (gpu::matrix_instruction& fp8 : std::span{all}.last(2))
            fp8.rate = all.front().rate;
    return all;
}

} // namespace

std::vector<std::string> chip_names() {
    std::vector<std::string> names;
    for (const generation& known : generations)
        names.emplace_back(known.name);
    return names;
}

gpu::chip describe_chip(std::string_view name) {
    const generation& found = generation_of(name);
    const bool from_ampere = found.capability >= 80;
    return {
        .name = std::string(found.name),
        .machine = {kernel::architecture::nvptx, std::string(found.name), to_text("+ptx", found.ptx_version)},
        .warp_size = 32,
        .nominal_multiprocessors = found.multiprocessors,
        .each = {.most_warps = found.most_warps, .shared_bytes = found.all_shared_kibibytes * 1024},
        .shared_bytes = found.shared_kibibytes * 1024,
        .registers = 255,
        .cluster_blocks = found.cluster_blocks,
        .async_copy = from_ampere,
        .matrix_loads = found.capability >= 75,
        .matrix_instructions = matrix_instructions_of(found.capability),
        .has_fast_tf32 = from_ampere && found.capability <= 100 && found.capability % 10 == 0,
        .dot_types = found.capability < 75 ? std::vector{int8_type, uint8_type} : std::vector<element_type>{},
        .hardware = make_primitives(found.capability),
        .tma = found.capability >= 90 ? make_tma(found.capability >= 120) : nullptr,
        .wgmma = found.capability == 90 ? make_wgmma() : nullptr,
    };
}

} // namespace ingot::cuda
