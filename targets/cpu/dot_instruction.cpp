#include "targets/cpu/dot_instruction.hpp"

#include "src/ops/quantization.hpp"
#include "targets/kernel/state.hpp"
#include <ingot/kernel_math.hpp>

namespace ingot::cpu {
namespace {

using kernel::has_feature;
using kernel::value;
using enum dot_instruction::kind;

bool has_vpmaddwd(const kernel::machine& machine) {
    if (machine.vector_bytes == 16)
        return has_feature(machine, "sse2");
    return has_feature(machine, machine.vector_bytes == 32 ? "avx2" : "avx512bw");
}

std::string vpmaddwd_for(int bits) {
    if (bits == 512)
        return "llvm.x86.avx512.pmaddw.d.512";
    return bits == 256 ? "llvm.x86.avx2.pmadd.wd" : "llvm.x86.sse2.pmadd.wd";
}

/// The first or the second bf16 of each word, as float32.
value half_of(const value& words, bool second) {
    const value bits = bitcast(words, uint32_type);
    return bitcast(second ? bits & 0xffff0000U : bits << 16, float_type);
}

} // namespace

value dot_instruction::widen_right(const value& words) const {
    return what == vpdpbusd ? words : kernel::convert(words, left);
}

value dot_instruction::broadcast_left(const kernel::buffer& address, int lanes) const {
    if (depth == 1)
        return splat(address.load(0), lanes);
    return bitcast(splat(address.as(int32_type).load(0, 1, {.alignment = 1}), lanes), left);
}

value dot_instruction::add_products(const value& left_words, const value& right_words, const value& sums) const {
    const int bits = 32 * sums.lanes();
    const auto call = [&](const std::string& name, const std::vector<kernel::intrinsic_operand>& operands) {
        return sums.owner().intrinsic(name, {{sum, sums.lanes()}}, operands).front();
    };
    switch (what) {
    case kind::fma:
        return kernel::fma(left_words, right_words, sums);
    case vpdpbusd:
        return call(to_text("llvm.x86.avx512.vpdpbusd.", bits), {sums, left_words, right_words});
    case vpmaddwd:
        return sums + call(vpmaddwd_for(bits), {left_words, right_words});
    case vdpbf16ps:
        return call(to_text("llvm.x86.avx512bf16.dpbf16ps.", bits), {sums, left_words, right_words});
    case fma_of_pairs:
        return kernel::fma(half_of(left_words, false), half_of(right_words, false),
                           kernel::fma(half_of(left_words, true), half_of(right_words, true), sums));
    }
    __builtin_unreachable();
}

bool has_vnni(const kernel::machine& machine) {
    return (has_feature(machine, "avx512vnni") && has_feature(machine, "avx512vl")) ||
           (machine.vector_bytes <= 32 && has_feature(machine, "avxvnni"));
}

dot_instruction choose_instruction(const kernel::machine& machine, instruction_ref product) {
    const element_type left = product->input(0)->type();
    const element_type right = product->input(1)->type();
    if (product->is<op::quant_dot>() && is_integer(left)) {
        if (left == uint8_type && right == int8_type && has_vnni(machine))
            return {vpdpbusd, 4, left, right, int32_type};
        if (has_vpmaddwd(machine))
            return {vpmaddwd, 2, int16_type, right, int32_type};
    }
    if (left == bf16_type && product->input(0)->dims().back() % 2 == 0 && has_feature(machine, "avx512bf16"))
        return {vdpbf16ps, 2, left, right, float_type};
    const element_type type = product->type() == left ? compute_type(left) : float_type;
    return {dot_instruction::kind::fma, 1, type, type, type};
}

} // namespace ingot::cpu
