#include "targets/hip/chips.hpp"

#include "targets/hip/primitives.hpp"

#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::hip {
namespace {

constexpr int kibibyte = 1024;

/// A square product. The low bits of a lane's number give the row of `a` and `b`, and the column of `c`. The
/// other bits of the lane's number, and the bits of the element's, step along k in the operands and m in the sums.
struct matrix_core {
    int k;
    std::vector<int> operand_lanes;
    std::vector<int> operand_elements;
    std::vector<int> sum_lanes;
    std::vector<int> sum_elements;
    int side = 16;

    gpu::matrix_instruction operator()(element_type type, double rate) const {
        const gpu::layout operand = layout(operand_lanes, operand_elements);
        return {type, side, side, k, operand, operand, layout(sum_lanes, sum_elements).transposed(), rate};
    }

private:
    gpu::layout layout(const std::vector<int>& lanes, const std::vector<int>& elements) const {
        gpu::layout result;
        for (int step = 1; step < side; step *= 2)
            result.lane.push_back({step, 0});
        for (const int step : lanes)
            result.lane.push_back({0, step});
        for (const int step : elements)
            result.element.push_back({0, step});
        return result;
    }
};

/// A quarter of the wave has each quarter of the depth.
gpu::matrix_instruction mfma(element_type type, int k, double rate) {
    matrix_core core{k, {k / 4, k / 2}, {}, {4, 8}, {1, 2}};
    for (int step = 1; step < k / 4; step *= 2)
        core.operand_elements.push_back(step);
    if (type == double_type)
        std::swap(core.sum_lanes, core.sum_elements);
    return core(type, rate);
}

/// Each MFMA for 8 or 16 bits has a 32x32 form. A lane gives it as many operands, so half a wave has half the depth.
std::vector<gpu::matrix_instruction> with_32x32(std::vector<gpu::matrix_instruction> all) {
    for (const gpu::matrix_instruction& small : std::vector{all}) {
        if (size_of(small.operand) > 2)
            continue;
        matrix_core core{small.k / 2, {small.k / 4}, {}, {4}, {1, 2, 8, 16}, 32};
        for (const gpu::cell& step : small.a.element)
            core.operand_elements.push_back(step.column);
        all.push_back(core(small.operand, small.rate));
    }
    return all;
}

// The rates are AMD's peak figures, divided by the multiprocessors and the clock.

gpu::chip vega() {
    return {.warp_size = 64,
            .each = {.registers = 256,
                     .register_granule = 4,
                     .most_warps = 10,
                     .shared_bytes = 64 * kibibyte,
                     .banks = {.wide_read_phase = {1, 2, 20}},
                     .multiply_adds = 64,
                     .cached_bytes = 16},
            .shared_bytes = 64 * kibibyte,
            .registers = 256,
            .wanted_warps = 2,
            .buffer_loads = true};
}

gpu::chip with_dots(gpu::chip chip) {
    chip.dot_types = {half_type, int8_type, uint8_type};
    return chip;
}

gpu::chip vega20() { return with_dots(vega()); }

gpu::chip cdna1() {
    gpu::chip chip = vega20();
    chip.each.has_accumulator_file = true;
    chip.each.cached_bytes = 32;
    chip.each.matrix_issue_cycles = 8;
    chip.matrix_instructions = with_32x32(
        {mfma(half_type, 16, 512), mfma(bf16_type, 8, 256), mfma(int8_type, 16, 512), mfma(float_type, 4, 128)});
    return chip;
}

gpu::chip cdna2() {
    gpu::chip chip = vega20();
    chip.each.registers = 512;
    chip.each.register_granule = 8;
    chip.each.most_warps = 8;
    chip.each.multiply_adds = 128;
    chip.each.cached_bytes = 40;
    chip.each.matrix_issue_cycles = 4;
    chip.lds_load_bytes = 4;
    chip.bare_barriers = true;
    chip.matrix_instructions = with_32x32({mfma(half_type, 16, 512), mfma(bf16_type, 16, 512), mfma(int8_type, 16, 512),
                                           mfma(float_type, 4, 128), mfma(double_type, 4, 128)});
    return chip;
}

gpu::chip cdna3() {
    gpu::chip chip = cdna2();
    chip.each.cached_bytes = 54;
    chip.chiplets = 8;
    gpu::matrix_instruction tf32 = mfma(float_type, 8, 512);
    tf32.is_tf32 = true;
    chip.matrix_instructions =
        with_32x32({mfma(half_type, 16, 1024), mfma(bf16_type, 16, 1024), mfma(int8_type, 32, 2048),
                    mfma(fp8e4m3fnuz_type, 32, 2048), mfma(fp8e5m2fnuz_type, 32, 2048), tf32, mfma(float_type, 4, 128),
                    mfma(double_type, 4, 128)});
    return chip;
}

gpu::chip cdna4() {
    gpu::chip chip = cdna3();
    chip.shared_bytes = chip.each.shared_bytes = 160 * kibibyte;
    chip.each.banks = {256, {1, 2, 12, 20}};
    chip.each.cached_bytes = 64;
    chip.each.shared_bytes_per_cycle = 256;
    chip.each.matrix_issue_cycles = 8;
    chip.lds_load_bytes = 16;
    chip.transposing_reads = true;
    chip.matrix_instructions =
        with_32x32({mfma(half_type, 32, 2048), mfma(bf16_type, 32, 2048), mfma(int8_type, 64, 4096),
                    mfma(fp8e4m3fn_type, 32, 2048), mfma(fp8e5m2_type, 32, 2048), mfma(float_type, 4, 128),
                    mfma(double_type, 4, 64)});
    return chip;
}

/// A block's waves spread over a workgroup processor, which is two compute units, and that is what HIP counts.
gpu::chip rdna1() {
    gpu::chip chip = vega();
    chip.warp_size = 32;
    chip.each.registers = 1024;
    chip.each.register_granule = 8;
    chip.each.most_warps = 20;
    chip.each.shared_bytes = 128 * kibibyte;
    chip.each.multiply_adds = 128;
    chip.each.cached_bytes = 51;
    chip.each.shared_bytes_per_cycle = 256;
    chip.wanted_warps = 4;
    return chip;
}

gpu::chip rdna1_with_dots() { return with_dots(rdna1()); }

gpu::chip rdna2() {
    gpu::chip chip = rdna1_with_dots();
    chip.each.register_granule = 16;
    chip.each.most_warps = 16;
    return chip;
}

gpu::chip small_rdna3() {
    const matrix_core wmma = {16, {0}, {1, 2, 4, 8}, {1}, {2, 4, 8}};
    gpu::chip chip = rdna2();
    chip.each.multiply_adds = 256;
    chip.each.cached_bytes = 64;
    // WMMA takes all of those types.
    chip.dot_types.clear();
    chip.matrix_instructions = {wmma(half_type, 512), wmma(bf16_type, 512), wmma(int8_type, 512),
                                wmma(uint8_type, 512)};
    return chip;
}

gpu::chip rdna3() {
    gpu::chip chip = small_rdna3();
    chip.each.registers = 1536;
    chip.each.register_granule = 24;
    return chip;
}

gpu::chip rdna4() {
    // The hardware numbers k in another order, but alike in both operands, so the sum is the same. In this order a
    // lane's elements are neighbours.
    const matrix_core wmma = {16, {8}, {1, 2, 4}, {8}, {1, 2, 4}};
    gpu::chip chip = rdna3();
    chip.each.banks = {};
    chip.matrix_instructions = {wmma(half_type, 1024),  wmma(bf16_type, 1024),      wmma(int8_type, 2048),
                                wmma(uint8_type, 2048), wmma(fp8e4m3fn_type, 2048), wmma(fp8e5m2_type, 2048)};
    return chip;
}

struct known_chip {
    std::string_view name;
    /// The first chip with each stands for its siblings.
    gpu::chip (*describe)();
    /// Of the card in the comment.
    int multiprocessors;
};

constexpr known_chip known_chips[] = {
    {"gfx900", vega, 64},             // RX Vega 64
    {"gfx90c", vega, 8},              // Ryzen 5700G
    {"gfx906", vega20, 60},           // Radeon VII
    {"gfx908", cdna1, 120},           // MI100
    {"gfx90a", cdna2, 104},           // MI210
    {"gfx942", cdna3, 304},           // MI300X
    {"gfx950", cdna4, 256},           // MI355X
    {"gfx1010", rdna1, 20},           // RX 5700 XT
    {"gfx1011", rdna1_with_dots, 18}, // Pro V520
    {"gfx1012", rdna1_with_dots, 11}, // RX 5500 XT
    {"gfx1030", rdna2, 40},           // RX 6900 XT
    {"gfx1031", rdna2, 20},           // RX 6700 XT
    {"gfx1032", rdna2, 16},           // RX 6600 XT
    {"gfx1033", rdna2, 4},            // Steam Deck
    {"gfx1034", rdna2, 8},            // RX 6500 XT
    {"gfx1035", rdna2, 6},            // 680M
    {"gfx1036", rdna2, 1},            // Ryzen 7950X
    {"gfx1100", rdna3, 48},           // RX 7900 XTX
    {"gfx1101", rdna3, 30},           // RX 7800 XT
    {"gfx1151", rdna3, 20},           // 8060S
    {"gfx1102", small_rdna3, 16},     // RX 7600
    {"gfx1103", small_rdna3, 6},      // 780M
    {"gfx1150", small_rdna3, 8},      // 890M
    {"gfx1152", small_rdna3, 4},      // 860M
    {"gfx1153", small_rdna3, 1},      // 820M
    {"gfx1201", rdna4, 32},           // RX 9070 XT
    {"gfx1200", rdna4, 16},           // RX 9060 XT
};

/// A target id may say whether a feature is on, as in `gfx942:sramecc+:xnack-`. Our code runs either way.
void check_features(const known_chip& chip, std::string_view id) {
    std::vector<std::string> unused;
    if (chip.name.starts_with("gfx9") && chip.describe != vega)
        unused.emplace_back("sramecc");
    if (chip.name.starts_with("gfx9") || chip.name.starts_with("gfx101"))
        unused.emplace_back("xnack");
    const std::string advice =
        unused.empty() ? " has no features" : to_text(" takes each of ", unused, " at most once, followed by + or -");
    for (std::string_view rest = id.substr(chip.name.size()); !rest.empty();) {
        const std::string_view setting = rest.substr(1, rest.find(':', 1) - 1);
        rest.remove_prefix(setting.size() + 1);
        const bool has_sign = setting.ends_with('+') || setting.ends_with('-');
        if (!has_sign || std::erase(unused, setting.substr(0, setting.size() - 1)) == 0)
            fail("the target id '", id, "' cannot have '", setting, "': ", chip.name, advice);
    }
}

} // namespace

std::vector<std::string> chip_names() {
    std::vector<std::string> names;
    for (const known_chip& known : known_chips)
        if (std::ranges::find(known_chips, known.describe, &known_chip::describe) == &known)
            names.emplace_back(known.name);
    return names;
}

gpu::chip describe_chip(std::string_view name) {
    const auto* found = std::ranges::find(known_chips, name.substr(0, name.find(':')), &known_chip::name);
    if (found == std::end(known_chips))
        fail("there is no AMD chip '", name, "' that Ingot compiles for; use one of ", chip_names(),
             ", or a sibling such as gfx1101");
    check_features(*found, name);
    gpu::chip chip = found->describe();
    chip.name = found->name;
    chip.machine = {kernel::architecture::amdgpu, chip.name, to_text("+wavefrontsize", chip.warp_size)};
    chip.nominal_multiprocessors = found->multiprocessors;
    chip.hardware = make_primitives(chip);
    return chip;
}

} // namespace ingot::hip
