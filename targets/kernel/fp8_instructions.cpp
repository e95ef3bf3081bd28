#include "targets/kernel/fp8_instructions.hpp"

#include "targets/kernel/math_support.hpp"
#include "targets/kernel/state.hpp"

#include <ingot/error.hpp>

namespace ingot::kernel {
namespace {

bool is_nvidia(const value& x) { return x.owner().target().arch == architecture::nvptx; }

/// How the vendor's intrinsics spell the type.
std::string_view spelling(const value& x, element_type type) {
    const bool is_e4m3 = format_of(type).exponent_bits == 4;
    if (is_nvidia(x))
        return is_e4m3 ? "e4m3x2" : "e5m2x2";
    return is_e4m3 ? "fp8" : "bf8";
}

/// Converts `group` lanes at a time. The last group is filled with zeros.
value in_groups(const value& x, int group, const std::function<value(const value&)>& convert_group) {
    const int missing = (group - x.lanes() % group) % group;
    const value whole = missing == 0 ? x : concat({x, x.owner().zero(x.type(), missing)});
    values parts;
    for (int first = 0; first < x.lanes(); first += group)
        parts.push_back(convert_group(slice(whole, first, group)));
    return slice(concat(parts), 0, x.lanes());
}

value decode_nvidia_pair(const value& pair) {
    const std::string name = to_text("llvm.nvvm.", spelling(pair, pair.type()), ".to.f16x2.rn");
    return cast(pair.owner().intrinsic(name, {{half_type, 2}}, {bitcast(pair, int16_type)}).front(), float_type);
}

value encode_nvidia_pair(const value& pair, element_type type) {
    // The first operand goes to the upper byte.
    const std::string name = to_text("llvm.nvvm.ff.to.", spelling(pair, type), ".rn");
    return bitcast(pair.owner().intrinsic(name, {{int16_type}}, {extract(pair, 1), extract(pair, 0)}).front(), type);
}

// AMD's instructions read or write the lower or the upper half of a register.

value decode_amd_word(const value& four) {
    function& f = four.owner();
    const std::string name = to_text("llvm.amdgcn.cvt.pk.f32.", spelling(four, four.type()));
    values pairs;
    for (const int half : {0, 1})
        pairs.push_back(
            f.intrinsic(name, {{float_type, 2}}, {bitcast(four, int32_type), f.integer(bool_type, half)}).front());
    return concat(pairs);
}

value encode_amd_word(const value& four, element_type type) {
    function& f = four.owner();
    const std::string name = to_text("llvm.amdgcn.cvt.pk.", spelling(four, type), ".f32");
    value word = f.zero(int32_type);
    for (const int half : {0, 1})
        word = f.intrinsic(name, {{int32_type}},
                           {extract(four, 2 * half), extract(four, 2 * half + 1), word, f.integer(bool_type, half)})
                   .front();
    return bitcast(word, type);
}

} // namespace

bool has_fp8_instructions(const machine& target, element_type type) {
    const std::string& chip = target.processor;
    if (type == fp8e4m3fnuz_type || type == fp8e5m2fnuz_type)
        return chip == "gfx942";
    if (type != fp8e4m3fn_type && type != fp8e5m2_type)
        return false;
    if (target.arch == architecture::nvptx)
        return compute_capability(target) >= 89;
    return chip == "gfx950" || chip.starts_with("gfx12");
}

value decode_fp8(const value& x) {
    return is_nvidia(x) ? in_groups(x, 2, decode_nvidia_pair) : in_groups(x, 4, decode_amd_word);
}

value encode_fp8(const value& x, element_type type) {
    if (is_nvidia(x))
        return in_groups(x, 2, [&](const value& pair) { return encode_nvidia_pair(pair, type); });
    // These do not saturate.
    const double largest = format_of(type).largest;
    return in_groups(at_most(at_least(x, -largest), largest), 4,
                     [&](const value& four) { return encode_amd_word(four, type); });
}

} // namespace ingot::kernel
