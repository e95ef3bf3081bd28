#include "targets/cuda/chips.hpp"

#include "targets/cuda/group_primitives.hpp"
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
    int shared_kibibytes;
};

// The typical cards are the T4, A100, A10, L4 and H100.
constexpr std::array generations = {
    generation{"sm_75", 75, 65, 40, 64}, generation{"sm_80", 80, 70, 108, 163},  generation{"sm_86", 86, 71, 72, 99},
    generation{"sm_89", 89, 78, 58, 99}, generation{"sm_90a", 90, 81, 132, 227},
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

/// The newest generation whose PTX runs on a chip. That of a generation with a suffix runs on no later one.
const generation& generation_of(std::string_view name) {
    const int capability = capability_of(name);
    const generation* found = nullptr;
    for (const generation& known : generations)
        if (known.capability == capability || (known.capability < capability && !known.name.ends_with('a')))
            found = &known;
    if (found == nullptr)
        fail("there is no NVIDIA chip '", name, "' that Ingot compiles for; use one of ", chip_names(),
             ", or a later one");
    return *found;
}

/// `mma.sync.m16n8k8` or `m16n8k16`.
gpu::matrix_instruction mma(element_type operand, int k) {
    const std::vector<gpu::cell> lanes = {{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}};
    const gpu::fragment_layout sixteen_by_eight = {lanes, {{0, 1}, {8, 0}}};
    gpu::matrix_instruction instruction = {operand, 16, 8, k, sixteen_by_eight, {lanes, {{0, 1}}}, sixteen_by_eight};
    if (k == 16) {
        instruction.a.element_steps.push_back({0, 8});
        instruction.b.element_steps.push_back({0, 8});
    }
    return instruction;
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
        .multiprocessors = found.multiprocessors,
        .shared_bytes = found.shared_kibibytes * 1024,
        .registers = 255,
        .cluster_blocks = found.capability >= 90 ? 16 : 1,
        .async_copy = from_ampere,
        .matrix_loads = true,
        .matrix_instructions =
            from_ampere ? std::vector{mma(half_type, 16), mma(bf16_type, 16)} : std::vector{mma(half_type, 8)},
        .hardware = make_primitives(found.capability),
        .groups = found.capability == 90 ? make_group_primitives() : nullptr,
    };
}

} // namespace ingot::cuda
