#include "targets/sim/matrix_instructions.hpp"

#include "targets/sim/operand_values.hpp"

#include <ingot/error.hpp>

#include <array>
#include <cstring>

// The layouts here follow the vendors' own formulas, for D[i][j] = C[i][j] + sum over k of A[i][k] * B[k][j]. They
// must never be derived from the chips' descriptions, which they are there to check.
namespace ingot::sim {
namespace {

struct position {
    int row;
    int column;
};

/// Where element `e` of a lane's operand lies in its matrix.
struct fragment {
    int elements;
    position (*at)(int lane, int e);
};

struct instruction_shape {
    int lanes;
    int depth;
    fragment a;
    fragment b;
    fragment c;
    /// The upper half of the wave must hold the same `a` and `b` as the lower.
    bool repeats_operands = false;
    int rows = 16;
    /// The bits of a float32 sum that the instruction keeps.
    std::uint32_t kept_bits = ~0U;
};

// PTX: a lane is thread `lane % 4` of group `lane / 4`. The fragments of m16n8k8 are the first halves of m16n8k16's.
position mma_a(int lane, int e) {
    return {(lane / 4) + (e % 4 < 2 ? 0 : 8), (lane % 4 * 2) + (e % 2) + (e < 4 ? 0 : 8)};
}
position mma_b(int lane, int e) { return {(lane % 4 * 2) + (e % 2) + (e < 2 ? 0 : 8), lane / 4}; }
position mma_c(int lane, int e) { return {(lane / 4) + (e < 2 ? 0 : 8), (lane % 4 * 2) + (e % 2)}; }

// For 8 bits, those of m8n8k16 are the first registers of m16n8k32's.
position mma_a8(int lane, int e) {
    return {(lane / 4) + (e % 8 < 4 ? 0 : 8), (lane % 4 * 4) + (e % 4) + (e < 8 ? 0 : 16)};
}
position mma_b8(int lane, int e) { return {(lane % 4 * 4) + (e % 4) + (e < 4 ? 0 : 16), lane / 4}; }
position mma_a32(int lane, int e) { return {(lane / 4) + (e % 2 == 0 ? 0 : 8), (lane % 4) + (e < 2 ? 0 : 4)}; }
position mma_b32(int lane, int e) { return {(lane % 4) + (e == 0 ? 0 : 4), lane / 4}; }

// AMD: each 16 lanes hold the next `Run` columns of A, or rows of B or C.
template <int Run>
position amd_a(int lane, int e) {
    return {lane % 16, (Run * (lane / 16)) + e};
}
template <int Run>
position amd_b_or_c(int lane, int e) {
    return {(Run * (lane / 16)) + e, lane % 16};
}

// In a 32x32 MFMA it is each 32 lanes, and C has four such blocks of 8 rows.
template <int Run>
position mfma32_a(int lane, int e) {
    return {lane % 32, (Run * (lane / 32)) + e};
}
template <int Run>
position mfma32_b(int lane, int e) {
    return {(Run * (lane / 32)) + e, lane % 32};
}
position mfma32_c(int lane, int e) { return {(8 * (e / 4)) + (4 * (lane / 32)) + (e % 4), lane % 32}; }

position mfma_c64(int lane, int e) { return {(lane / 16) + (4 * e), lane % 16}; }

position rdna3_a(int lane, int e) { return {lane % 16, e}; }
position rdna3_b(int lane, int e) { return {e, lane % 16}; }
position rdna3_c(int lane, int e) { return {(2 * e) + (lane / 16), lane % 16}; }

position rdna4_a(int lane, int e) { return {lane % 16, (8 * (e / 4)) + (4 * (lane / 16)) + (e % 4)}; }
position rdna4_b(int lane, int e) { return {(8 * (e / 4)) + (4 * (lane / 16)) + (e % 4), lane % 16}; }

constexpr instruction_shape mma_k8 = {32, 8, {4, mma_a}, {2, mma_b}, {4, mma_c}};
constexpr instruction_shape mma_k16 = {32, 16, {8, mma_a}, {4, mma_b}, {4, mma_c}};
constexpr instruction_shape mfma_k16 = {64, 16, {4, amd_a<4>}, {4, amd_b_or_c<4>}, {4, amd_b_or_c<4>}};
constexpr instruction_shape mfma_k32 = {64, 32, {8, amd_a<8>}, {8, amd_b_or_c<8>}, {4, amd_b_or_c<4>}};
constexpr instruction_shape rdna3_wmma = {32, 16, {16, rdna3_a}, {16, rdna3_b}, {8, rdna3_c}, true};
constexpr instruction_shape rdna4_wmma = {32, 16, {8, rdna4_a}, {8, rdna4_b}, {8, amd_b_or_c<8>}};
constexpr instruction_shape mma_m8 = {32, 16, {4, mma_a8}, {4, mma_b8}, {2, mma_c}, false, 8};
constexpr instruction_shape mma_k32 = {32, 32, {16, mma_a8}, {8, mma_b8}, {4, mma_c}};
constexpr instruction_shape mma_fp8 = {32, 32, {16, mma_a8}, {8, mma_b8}, {4, mma_c}, false, 16, ~0U << 10U};
constexpr instruction_shape mma_tf32 = {32, 8, {4, mma_a32}, {2, mma_b32}, {4, mma_c}};
constexpr instruction_shape mfma_k8 = {64, 8, {2, amd_a<2>}, {2, amd_b_or_c<2>}, {4, amd_b_or_c<4>}};
constexpr instruction_shape mfma_k64 = {64, 64, {16, amd_a<16>}, {16, amd_b_or_c<16>}, {4, amd_b_or_c<4>}};
constexpr instruction_shape mfma_k4 = {64, 4, {1, amd_a<1>}, {1, amd_b_or_c<1>}, {4, amd_b_or_c<4>}};
constexpr instruction_shape mfma_f64 = {64, 4, {1, amd_a<1>}, {1, amd_b_or_c<1>}, {4, mfma_c64}};
constexpr instruction_shape rdna4_bytes = {32, 16, {8, amd_a<8>}, {8, amd_b_or_c<8>}, {8, amd_b_or_c<8>}};
template <int K>
constexpr instruction_shape mfma32 = {64,    K, {K / 2, mfma32_a<K / 2>}, {K / 2, mfma32_b<K / 2>}, {16, mfma32_c},
                                      false, 32};

/// `Flag` is the bytes of the bool that WMMA for integers has before each operand.
template <const instruction_shape& Shape, class Sum, std::size_t Flag, class Values>
void multiply(std::span<thread> warp, const Values& values) {
    using number = decltype(values(nullptr));
    constexpr int columns = Shape.lanes * Shape.c.elements / Shape.rows;
    const std::size_t size = values.bytes();
    const std::size_t b_offset = (size * Shape.a.elements) + (2 * Flag);
    const std::size_t c_offset = b_offset + (size * Shape.b.elements);
    if (std::ssize(warp) != Shape.lanes)
        fail("a matrix instruction for ", Shape.lanes, " lanes runs in a warp of ", warp.size());
    for (std::size_t lane = 0; Shape.repeats_operands && lane < 16; ++lane)
        if (std::memcmp(warp[lane].operands, warp[lane + 16].operands, c_offset) != 0)
            fail("threads ", warp[lane].index, " and ", warp[lane + 16].index,
                 " give a matrix instruction different operands, which this chip needs to be the same");

    std::array<std::array<number, Shape.depth>, Shape.rows> a{};
    std::array<std::array<number, columns>, Shape.depth> b{};
    std::array<std::array<Sum, columns>, Shape.rows> c{};
    const auto for_each = [&](auto& matrix, const fragment& held, auto visit) {
        for (int lane = 0; lane < Shape.lanes; ++lane) {
            for (int e = 0; e < held.elements; ++e) {
                const position at = held.at(lane, e);
                visit(matrix[at.row][at.column], warp[lane], static_cast<std::size_t>(e));
            }
        }
    };
    const auto read_from = [&](std::size_t offset) {
        return [&, offset](number& x, const thread& t, std::size_t e) { x = values(t.operands + offset + (size * e)); };
    };
    for_each(a, Shape.a, read_from(Flag));
    for_each(b, Shape.b, read_from(b_offset));
    for_each(c, Shape.c,
             [&](Sum& x, const thread& t, std::size_t e) { x = t.operand<Sum>(c_offset + (sizeof(Sum) * e)); });

    for (int i = 0; i < Shape.rows; ++i)
        for (int k = 0; k < Shape.depth; ++k)
            for (int j = 0; j < columns; ++j)
                add_product(c[i][j], a[i][k] * b[k][j]);
    for_each(c, Shape.c, [](Sum x, const thread& t, std::size_t e) {
        if constexpr (sizeof(Sum) == 4)
            t.set_result(e, std::bit_cast<std::uint32_t>(x) & Shape.kept_bits);
        else
            t.set_result(e, x);
    });
}

template <const instruction_shape& Shape>
intrinsic for_floats(element_type type) {
    return {"matrix instruction", scope::warp,
            [=](block&, std::span<thread> warp) { multiply<Shape, float, 0>(warp, operand_values::of(type)); }};
}

/// Operands that keep all their bits.
template <class T>
struct whole_values {
    static std::size_t bytes() { return sizeof(T); }
    T operator()(const void* element) const {
        T x;
        std::memcpy(&x, element, sizeof(T));
        return x;
    }
};

template <const instruction_shape& Shape, class T>
intrinsic for_wide_floats() {
    return {"matrix instruction", scope::warp,
            [](block&, std::span<thread> warp) { multiply<Shape, T, 0>(warp, whole_values<T>{}); }};
}

/// Volta's `m8n8k4`: lanes 4q to 4q + 3 and the four that are 16 further on do product q. In that order they hold the
/// rows of A and the columns of B.
void multiply_in_quad_pairs(block&, std::span<thread> warp) {
    const operand_values& values = operand_values::of(half_type);
    for (std::size_t lane = 0; lane < warp.size(); ++lane) {
        const auto holder = [&](std::size_t i) { return warp[(lane & 12U) + (i % 4) + (i / 4 * 16)].operands; };
        for (std::size_t e = 0; e < 8; ++e) {
            const char* row = holder((lane & 1U) + (e & 2U) + (lane < 16 ? 0 : 4));
            const char* column = holder((e & 4U) + (lane & 2U) + (e & 1U)) + 8;
            auto sum = warp[lane].operand<float>(16 + (4 * e));
            for (std::size_t k = 0; k < 4; ++k)
                add_product(sum, values(row + (2 * k)) * values(column + (2 * k)));
            warp[lane].set_result(e, sum);
        }
    }
}

/// One lane's sum of products of 4 bytes by 4 bytes, which the accumulator follows.
template <class Sum>
intrinsic dot_product(element_type type) {
    return for_one_thread("dot product", [type](block&, const thread& t) {
        const operand_values& values = operand_values::of(type);
        auto sum = t.operand<Sum>(8);
        for (std::size_t at = 0; at < 4; at += values.bytes())
            add_product(sum, values(t.operands + at) * values(t.operands + 4 + at));
        t.set_result(0, sum);
    });
}

template <const instruction_shape& Shape>
intrinsic for_integers(element_type type) {
    return {"matrix instruction", scope::warp,
            [=](block&, std::span<thread> warp) { multiply<Shape, std::uint32_t, 0>(warp, operand_values::of(type)); }};
}

template <const instruction_shape& Shape>
intrinsic for_flagged_integers() {
    return {"matrix instruction", scope::warp, [](block&, std::span<thread> warp) {
                const auto is_signed_at = [&](std::size_t at) { return (warp[0].operand<std::uint8_t>(at) & 1U) != 0; };
                if (is_signed_at(0) != is_signed_at(1 + Shape.a.elements))
                    fail("a matrix instruction has one signed operand, which the simulator does not model");
                multiply<Shape, std::uint32_t, 1>(warp, operand_values::of(is_signed_at(0) ? int8_type : uint8_type));
            }};
}

} // namespace

std::map<std::string, intrinsic> matrix_instructions() {
    return {
        {"llvm.nvvm.idp4a.s.s", dot_product<std::uint32_t>(int8_type)},
        {"llvm.nvvm.idp4a.u.u", dot_product<std::uint32_t>(uint8_type)},
        {"llvm.amdgcn.sdot4", dot_product<std::uint32_t>(int8_type)},
        {"llvm.amdgcn.udot4", dot_product<std::uint32_t>(uint8_type)},
        {"llvm.amdgcn.fdot2", dot_product<float>(half_type)},
        {"llvm.nvvm.mma.m8n8k4.row.col.f32.f32", {"matrix instruction", scope::warp, multiply_in_quad_pairs}},
        {"llvm.nvvm.mma.m16n8k8.row.col.f32.f32", for_floats<mma_k8>(half_type)},
        {"llvm.nvvm.mma.m16n8k16.row.col.f32.f32", for_floats<mma_k16>(half_type)},
        {"llvm.nvvm.mma.m16n8k16.row.col.bf16", for_floats<mma_k16>(bf16_type)},
        {"llvm.nvvm.mma.m16n8k8.row.col.tf32", for_floats<mma_tf32>(float_type)},
        {"llvm.nvvm.mma.m8n8k16.row.col.s8", for_integers<mma_m8>(int8_type)},
        {"llvm.nvvm.mma.m8n8k16.row.col.u8", for_integers<mma_m8>(uint8_type)},
        {"llvm.nvvm.mma.m16n8k32.row.col.s8", for_integers<mma_k32>(int8_type)},
        {"llvm.nvvm.mma.m16n8k32.row.col.u8", for_integers<mma_k32>(uint8_type)},
        {"llvm.amdgcn.mfma.f32.16x16x4f32", for_wide_floats<mfma_k4, float>()},
        {"llvm.amdgcn.mfma.f64.16x16x4f64", for_wide_floats<mfma_f64, double>()},
        {"llvm.amdgcn.mfma.f32.16x16x8bf16", for_floats<mfma_k8>(bf16_type)},
        {"llvm.amdgcn.mfma.f32.16x16x16f16", for_floats<mfma_k16>(half_type)},
        {"llvm.amdgcn.mfma.f32.16x16x16bf16.1k", for_floats<mfma_k16>(bf16_type)},
        {"llvm.amdgcn.mfma.f32.16x16x32.f16", for_floats<mfma_k32>(half_type)},
        {"llvm.amdgcn.mfma.f32.16x16x32.bf16", for_floats<mfma_k32>(bf16_type)},
        {"llvm.amdgcn.mfma.f32.16x16x8.xf32", for_floats<mfma_k8>(float_type)},
        {"llvm.amdgcn.mfma.i32.16x16x16i8", for_integers<mfma_k16>(int8_type)},
        {"llvm.amdgcn.mfma.i32.16x16x32.i8", for_integers<mfma_k32>(int8_type)},
        {"llvm.amdgcn.mfma.i32.16x16x64.i8", for_integers<mfma_k64>(int8_type)},
        {"llvm.amdgcn.mfma.f32.32x32x4bf16", for_floats<mfma32<4>>(bf16_type)},
        {"llvm.amdgcn.mfma.f32.32x32x8f16", for_floats<mfma32<8>>(half_type)},
        {"llvm.amdgcn.mfma.f32.32x32x8bf16.1k", for_floats<mfma32<8>>(bf16_type)},
        {"llvm.amdgcn.mfma.f32.32x32x16.f16", for_floats<mfma32<16>>(half_type)},
        {"llvm.amdgcn.mfma.f32.32x32x16.bf16", for_floats<mfma32<16>>(bf16_type)},
        {"llvm.amdgcn.mfma.i32.32x32x8i8", for_integers<mfma32<8>>(int8_type)},
        {"llvm.amdgcn.mfma.i32.32x32x16.i8", for_integers<mfma32<16>>(int8_type)},
        {"llvm.amdgcn.mfma.i32.32x32x32.i8", for_integers<mfma32<32>>(int8_type)},
        {"llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v16f16", for_floats<rdna3_wmma>(half_type)},
        {"llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v16i16", for_floats<rdna3_wmma>(bf16_type)},
        {"llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v8f16", for_floats<rdna4_wmma>(half_type)},
        {"llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v8i16", for_floats<rdna4_wmma>(bf16_type)},
        {"llvm.amdgcn.wmma.i32.16x16x16.iu8.v8i32.v4i32", for_flagged_integers<rdna3_wmma>()},
        {"llvm.amdgcn.wmma.i32.16x16x16.iu8.v8i32.v2i32", for_flagged_integers<rdna4_bytes>()},
    };
}

std::map<std::string, intrinsic> fp8_matrix_instructions(element_type e4m3, element_type e5m2) {
    return {
        {"mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32", for_floats<mma_fp8>(e4m3)},
        {"mma.sync.aligned.m16n8k32.row.col.f32.e5m2.e5m2.f32", for_floats<mma_fp8>(e5m2)},
        {"llvm.amdgcn.mfma.f32.16x16x32.fp8.fp8", for_floats<mfma_k32>(e4m3)},
        {"llvm.amdgcn.mfma.f32.16x16x32.bf8.bf8", for_floats<mfma_k32>(e5m2)},
        {"llvm.amdgcn.mfma.f32.32x32x16.fp8.fp8", for_floats<mfma32<16>>(e4m3)},
        {"llvm.amdgcn.mfma.f32.32x32x16.bf8.bf8", for_floats<mfma32<16>>(e5m2)},
        {"llvm.amdgcn.wmma.f32.16x16x16.fp8.fp8.v8f32.v2i32", for_floats<rdna4_bytes>(e4m3)},
        {"llvm.amdgcn.wmma.f32.16x16x16.bf8.bf8.v8f32.v2i32", for_floats<rdna4_bytes>(e5m2)},
    };
}

} // namespace ingot::sim
