#include "targets/kernel/pairs.hpp"

#include "targets/kernel/state.hpp"
#include <ingot/kernel_math.hpp>

namespace ingot::kernel {
namespace {

/// With a factor of 1 or a term of -0, LLVM makes this a sum or a product on the chips that have those.
value fma_pairs(element_type type, const value& a, const value& b, const value& c) {
    function& f = a.owner();
    const values x{bitcast(a, type), bitcast(b, type), bitcast(c, type)};
    if (!f.target().simulated)
        return bitcast(f.intrinsic("llvm.fma", {{type, 2}}, {x[0], x[1], x[2]}).front(), uint32_type);
    const value exact = convert(x[0], float_type) * convert(x[1], float_type) + convert(x[2], float_type);
    return bitcast(convert(exact, type), uint32_type);
}

value pair_of(function& f, element_type type, double x) { return bitcast(splat(f.real(type, x), 2), uint32_type); }

} // namespace

bool has_pair_arithmetic(const machine& target, element_type type) {
    if (type == bf16_type)
        return compute_capability(target) >= 80;
    // sm_61 has the instructions, at a 64th of the rate of float32.
    return type == half_type && target.arch != architecture::host && compute_capability(target) != 61;
}

value add_pairs(element_type type, const value& a, const value& b) {
    return fma_pairs(type, a, pair_of(a.owner(), type, 1), b);
}

value multiply_pairs(element_type type, const value& a, const value& b) {
    return fma_pairs(type, a, b, pair_of(a.owner(), type, -0.0));
}

value mask_and_flip(const value& x, std::uint32_t mask, std::uint32_t flips) {
    function& f = x.owner();
    if (f.target().arch != architecture::nvptx || f.target().simulated)
        return (x & mask) ^ flips;
    // Left to itself, NVIDIA's compiler spends an instruction on each of the two constants.
    return f
        .assembly("lop3.b32 $0, $1, $2, $3, 0x6a;", "=r,r,r,r", {{uint32_type}},
                  {x, f.integer(uint32_type, mask), f.integer(uint32_type, flips)})
        .front();
}

value permute_bytes(const value& low, const value& high, const value& picks) {
    function& f = low.owner();
    if (f.target().arch == architecture::nvptx && !f.target().simulated)
        return f.assembly("prmt.b32 $0, $1, $2, $3;", "=r,r,r,r", {{uint32_type}}, {low, high, picks}).front();
    const value both = bitcast(concat({low, high}), uint64_type);
    values bytes;
    for (int i = 0; i < 4; ++i)
        bytes.push_back(cast(both >> cast((picks >> 4 * i & 7) * 8, uint64_type), uint8_type));
    return bitcast(concat(bytes), uint32_type);
}

} // namespace ingot::kernel
