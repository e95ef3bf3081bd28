#include "targets/sim/fp8_instructions.hpp"

#include "targets/sim/matrix_instructions.hpp"

#include <ingot/element_type.hpp>

#include <array>
#include <cmath>
#include <map>

namespace ingot::sim {
namespace {

using bytes = std::array<std::uint8_t, 4>;

intrinsic conversion(const std::function<void(const thread&)>& body) {
    return {"FP8 conversion", scope::thread, [body](block&, std::span<thread> one) { body(one.front()); }};
}

/// `cvt.rn.satfinite` puts its first operand in the upper byte, and has one NaN.
intrinsic nvidia_encode(element_type type) {
    return conversion([type](const thread& t) {
        for (const std::size_t i : {0, 1}) {
            const auto x = t.operand<float>(i * sizeof(float));
            std::uint8_t code = 0x7F;
            if (!std::isnan(x))
                write_real(type, &code, x, true);
            t.set_result(1 - i, code);
        }
    });
}

/// `cvt.rn.f16x2` gives a pair of half.
intrinsic nvidia_decode(element_type type) {
    return conversion([type](const thread& t) {
        for (const std::size_t i : {0, 1}) {
            const auto code = t.operand<std::uint8_t>(i);
            const double x = read_real(type, &code);
            std::uint16_t half = 0x7FFF;
            if (!std::isnan(x))
                write_real(half_type, &half, x);
            t.set_result(i, half);
        }
    });
}

/// The first byte of the half of a register that the flag at this offset selects.
std::size_t selected_half(const thread& t, std::size_t offset) {
    return (t.operand<std::uint8_t>(offset) & 1U) == 0 ? 0 : 2;
}

/// `v_cvt_pk_fp8_f32` takes two floats, a register, and the half of it to replace. It does not saturate.
intrinsic amd_encode(element_type type) {
    return conversion([type](const thread& t) {
        auto word = t.operand<bytes>(2 * sizeof(float));
        const std::size_t first = selected_half(t, 2 * sizeof(float) + sizeof(bytes));
        for (const std::size_t i : {0, 1})
            write_real(type, &word.at(first + i), t.operand<float>(i * sizeof(float)), false);
        t.set_result(0, word);
    });
}

/// `v_cvt_pk_f32_fp8` takes a register and the half of it to read.
intrinsic amd_decode(element_type type) {
    return conversion([type](const thread& t) {
        const auto word = t.operand<bytes>(0);
        for (const std::size_t i : {0, 1})
            t.set_result(i, static_cast<float>(read_real(type, &word.at(selected_half(t, sizeof(bytes)) + i))));
    });
}

std::map<std::string, intrinsic> instructions_for(element_type e4m3, element_type e5m2) {
    std::map<std::string, intrinsic> all = {
        {"llvm.nvvm.ff.to.e4m3x2.rn", nvidia_encode(e4m3)},    {"llvm.nvvm.ff.to.e5m2x2.rn", nvidia_encode(e5m2)},
        {"llvm.nvvm.e4m3x2.to.f16x2.rn", nvidia_decode(e4m3)}, {"llvm.nvvm.e5m2x2.to.f16x2.rn", nvidia_decode(e5m2)},
        {"llvm.amdgcn.cvt.pk.fp8.f32", amd_encode(e4m3)},      {"llvm.amdgcn.cvt.pk.bf8.f32", amd_encode(e5m2)},
        {"llvm.amdgcn.cvt.pk.f32.fp8", amd_decode(e4m3)},      {"llvm.amdgcn.cvt.pk.f32.bf8", amd_decode(e5m2)},
    };
    all.merge(fp8_matrix_instructions(e4m3, e5m2));
    return all;
}

} // namespace

const intrinsic* find_fp8_instruction(const std::string& name, std::string_view chip) {
    static const auto ocp = instructions_for(fp8e4m3fn_type, fp8e5m2_type);
    static const auto fnuz = instructions_for(fp8e4m3fnuz_type, fp8e5m2fnuz_type);
    const auto& all = chip == "gfx942" ? fnuz : ocp;
    const auto found = all.find(name);
    return found == all.end() ? nullptr : &found->second;
}

} // namespace ingot::sim
