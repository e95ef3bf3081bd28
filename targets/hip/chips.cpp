#include "targets/hip/chips.hpp"

#include "targets/hip/primitives.hpp"

#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::hip {
namespace {

using steps = std::vector<gpu::cell>;

/// A 16x16 product. The low four bits of a lane's number give the row of `a` and `b`, and the column of `c`. The
/// other bits of the lane's number, and the bits of the element's, step along k in the operands and m in the sums.
struct matrix_core {
    int k;
    std::vector<int> operand_lanes;
    std::vector<int> operand_elements;
    std::vector<int> sum_lanes;
    std::vector<int> sum_elements;

    gpu::matrix_instruction instruction(element_type type) const {
        const gpu::layout operand = layout(operand_lanes, operand_elements);
        gpu::layout sums = layout(sum_lanes, sum_elements);
        for (steps* all : {&sums.lane, &sums.element})
            for (gpu::cell& step : *all)
                std::swap(step.row, step.column);
        return {type, 16, 16, k, operand, operand, sums};
    }

private:
    static gpu::layout layout(const std::vector<int>& lanes, const std::vector<int>& elements) {
        gpu::layout result = {.lane = {{1, 0}, {2, 0}, {4, 0}, {8, 0}}};
        for (const int step : lanes)
            result.lane.push_back({0, step});
        for (const int step : elements)
            result.element.push_back({0, step});
        return result;
    }
};

struct generation {
    /// The first has the description; the others are its siblings.
    std::vector<std::string_view> names;
    int wave_size;
    int compute_units;
    int shared_kibibytes;
    int lds_load_bytes;
    /// For half and bf16.
    matrix_core core;
    std::vector<std::pair<element_type, matrix_core>> other_cores;
};

const std::vector<generation>& generations() {
    static const matrix_core mfma_16 = {16, {4, 8}, {1, 2}, {4, 8}, {1, 2}};
    static const matrix_core mfma_32 = {32, {8, 16}, {1, 2, 4}, {4, 8}, {1, 2}};
    static const matrix_core rdna3_wmma = {16, {0}, {1, 2, 4, 8}, {1}, {2, 4, 8}};
    // The hardware numbers k in another order, but alike in both operands, so the sum is the same. In this order a
    // lane's elements are neighbours.
    static const matrix_core rdna4_wmma = {16, {8}, {1, 2, 4}, {8}, {1, 2, 4}};
    static const matrix_core mfma_8 = {8, {2, 4}, {1}, {4, 8}, {1, 2}};
    static const matrix_core mfma_64 = {64, {16, 32}, {1, 2, 4, 8}, {4, 8}, {1, 2}};
    // The typical cards are the MI210, MI300X, MI355X, RX 7900 XTX and RX 9070 XT.
    static const std::vector<generation> all = {
        {{"gfx90a"}, 64, 104, 64, 4, mfma_16, {{int8_type, mfma_16}}},
        {{"gfx942"},
         64,
         304,
         64,
         4,
         mfma_16,
         {{float_type, mfma_8}, {int8_type, mfma_32}, {fp8e4m3fnuz_type, mfma_32}, {fp8e5m2fnuz_type, mfma_32}}},
        {{"gfx950"},
         64,
         256,
         160,
         16,
         mfma_32,
         {{int8_type, mfma_64}, {fp8e4m3fn_type, mfma_32}, {fp8e5m2_type, mfma_32}}},
        {{"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"},
         32,
         96,
         64,
         0,
         rdna3_wmma,
         {{int8_type, rdna3_wmma}, {uint8_type, rdna3_wmma}}},
        {{"gfx1201", "gfx1200"},
         32,
         64,
         64,
         0,
         rdna4_wmma,
         {{int8_type, rdna4_wmma}, {uint8_type, rdna4_wmma}, {fp8e4m3fn_type, rdna4_wmma}, {fp8e5m2_type, rdna4_wmma}}},
    };
    return all;
}

} // namespace

std::vector<std::string> chip_names() {
    std::vector<std::string> names;
    for (const generation& known : generations())
        names.emplace_back(known.names.front());
    return names;
}

gpu::chip describe_chip(std::string_view name) {
    const auto found = std::ranges::find_if(
        generations(), [&](const generation& known) { return std::ranges::count(known.names, name) != 0; });
    if (found == generations().end())
        fail("there is no AMD chip '", name, "' that Ingot compiles for; use one of ", chip_names(),
             ", or a sibling such as gfx1101");
    std::vector instructions = {found->core.instruction(half_type), found->core.instruction(bf16_type)};
    for (const auto& [type, core] : found->other_cores)
        instructions.push_back(core.instruction(type));
    return {
        .name = std::string(name),
        .machine = {kernel::architecture::amdgpu, std::string(name), to_text("+wavefrontsize", found->wave_size)},
        .warp_size = found->wave_size,
        .nominal_multiprocessors = found->compute_units,
        .shared_bytes = found->shared_kibibytes * 1024,
        .registers = 256,
        .lds_load_bytes = found->lds_load_bytes,
        .matrix_instructions = std::move(instructions),
        .hardware = make_primitives(found->wave_size, found->lds_load_bytes),
    };
}

} // namespace ingot::hip
