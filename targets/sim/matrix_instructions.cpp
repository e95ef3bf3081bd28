#include "targets/sim/matrix_instructions.hpp"

#include <ingot/element_type.hpp>
#include <ingot/error.hpp>

#include <array>
#include <bit>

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
};

// PTX: a lane is thread `lane % 4` of group `lane / 4`. The fragments of m16n8k8 are the first halves of m16n8k16's.
position mma_a(int lane, int e) {
    return {(lane / 4) + (e % 4 < 2 ? 0 : 8), (lane % 4 * 2) + (e % 2) + (e < 4 ? 0 : 8)};
}
position mma_b(int lane, int e) { return {(lane % 4 * 2) + (e % 2) + (e < 2 ? 0 : 8), lane / 4}; }
position mma_c(int lane, int e) { return {(lane / 4) + (e < 2 ? 0 : 8), (lane % 4 * 2) + (e % 2)}; }

// AMD: each 16 lanes hold the next `Run` columns of A, or rows of B or C.
template <int Run>
position amd_a(int lane, int e) {
    return {lane % 16, (Run * (lane / 16)) + e};
}
template <int Run>
position amd_b_or_c(int lane, int e) {
    return {(Run * (lane / 16)) + e, lane % 16};
}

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

template <element_type Type>
float widen(std::uint16_t bits) {
    if constexpr (Type == bf16_type) {
        return std::bit_cast<float>(std::uint32_t{bits} << 16U);
    } else {
        // Moving the fields up gives the number times 2^-112, and the largest exponent stays infinity or NaN.
        const std::uint32_t fields = ((bits & 0x8000U) << 16U) | ((bits & 0x7FFFU) << 13U);
        return (bits & 0x7C00U) == 0x7C00U ? std::bit_cast<float>(fields | 0x7F800000U)
                                           : std::bit_cast<float>(fields) * 0x1p112F;
    }
}

template <const instruction_shape& Shape>
void check_repeated_operands(std::span<const thread> warp) {
    constexpr std::size_t bytes = 2 * (Shape.a.elements + Shape.b.elements);
    for (std::size_t lane = 0; lane < 16; ++lane)
        if (std::memcmp(warp[lane].operands, warp[lane + 16].operands, bytes) != 0)
            fail("threads ", warp[lane].index, " and ", warp[lane + 16].index,
                 " give a matrix instruction different operands, which this chip needs to be the same");
}

template <const instruction_shape& Shape, element_type Type>
void multiply(block&, std::span<thread> warp) {
    constexpr int rows = 16;
    constexpr int columns = Shape.lanes * Shape.c.elements / rows;
    constexpr std::size_t b_offset = 2 * Shape.a.elements;
    constexpr std::size_t c_offset = b_offset + (2 * Shape.b.elements);
    if (std::ssize(warp) != Shape.lanes)
        fail("a matrix instruction for ", Shape.lanes, " lanes runs in a warp of ", warp.size());
    if constexpr (Shape.repeats_operands)
        check_repeated_operands<Shape>(warp);

    std::array<std::array<float, Shape.depth>, rows> a{};
    std::array<std::array<float, columns>, Shape.depth> b{};
    std::array<std::array<float, columns>, rows> c{};
    const auto for_each = [&](auto& matrix, const fragment& held, auto visit) {
        for (int lane = 0; lane < Shape.lanes; ++lane) {
            for (int e = 0; e < held.elements; ++e) {
                const position at = held.at(lane, e);
                visit(matrix[at.row][at.column], warp[lane], static_cast<std::size_t>(e));
            }
        }
    };
    const auto read_from = [](std::size_t offset) {
        return [=](float& x, const thread& t, std::size_t e) {
            x = widen<Type>(t.operand<std::uint16_t>(offset + (2 * e)));
        };
    };
    for_each(a, Shape.a, read_from(0));
    for_each(b, Shape.b, read_from(b_offset));
    for_each(c, Shape.c, [](float& x, const thread& t, std::size_t e) { x = t.operand<float>(c_offset + (4 * e)); });

    for (int i = 0; i < rows; ++i)
        for (int k = 0; k < Shape.depth; ++k)
            for (int j = 0; j < columns; ++j)
                c[i][j] += a[i][k] * b[k][j];
    for_each(c, Shape.c, [](float x, const thread& t, std::size_t e) { t.set_result(e, x); });
}

template <const instruction_shape& Shape, element_type Type>
intrinsic emulate() {
    return {"matrix instruction", scope::warp, multiply<Shape, Type>};
}

} // namespace

std::map<std::string, intrinsic> matrix_instructions() {
    return {
        {"llvm.nvvm.mma.m16n8k8.row.col.f32.f32", emulate<mma_k8, half_type>()},
        {"llvm.nvvm.mma.m16n8k16.row.col.f32.f32", emulate<mma_k16, half_type>()},
        {"llvm.nvvm.mma.m16n8k16.row.col.bf16", emulate<mma_k16, bf16_type>()},
        {"llvm.amdgcn.mfma.f32.16x16x16f16", emulate<mfma_k16, half_type>()},
        {"llvm.amdgcn.mfma.f32.16x16x16bf16.1k", emulate<mfma_k16, bf16_type>()},
        {"llvm.amdgcn.mfma.f32.16x16x32.f16", emulate<mfma_k32, half_type>()},
        {"llvm.amdgcn.mfma.f32.16x16x32.bf16", emulate<mfma_k32, bf16_type>()},
        {"llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v16f16", emulate<rdna3_wmma, half_type>()},
        {"llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v16i16", emulate<rdna3_wmma, bf16_type>()},
        {"llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v8f16", emulate<rdna4_wmma, half_type>()},
        {"llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v8i16", emulate<rdna4_wmma, bf16_type>()},
    };
}

} // namespace ingot::sim
