#pragma once

#include "src/ops/primitives.hpp"
#include "targets/codegen/backend.hpp"
#include "targets/gpu/arch/chip.hpp"

/// One generator for each family. The plans refer to `target`, which must outlive them.
namespace ingot::gpu {

std::vector<codegen::kernel_plan> plan_map(const chip& target, const codegen::fused_kernel& source, bool general);
/// For a map that only decodes a matrix of integer weights, and stores it with its depth contiguous.
std::optional<codegen::kernel_plan> plan_decode_weights(const chip& target, const codegen::fused_kernel& source);
std::vector<codegen::kernel_plan> plan_reduce(const chip& target, const codegen::fused_kernel& source, bool general);
/// For reductions over windows that overlap, else none. They go ahead of the plans for rows.
std::vector<codegen::kernel_plan> plan_window_reduce(const chip& target, const codegen::fused_kernel& source,
                                                     bool general);
std::vector<codegen::kernel_plan> plan_gemm(const chip& target, const codegen::fused_kernel& source, bool general);
/// For a product of few rows with many weights; these go ahead of the GEMM's.
std::vector<codegen::kernel_plan> plan_gemv(const chip& target, const codegen::fused_kernel& source,
                                            bool has_mixed_gemm);
/// For a product of many rows and few columns; it goes ahead of the GEMM's.
std::optional<codegen::kernel_plan> plan_thin_gemm(const chip& target, const codegen::fused_kernel& source);
/// For 4-bit weights, in the place of the GEMM's. None unless the chip has wgmma, and TMA can bring both operands.
std::vector<codegen::kernel_plan> plan_mixed_gemm(const chip& target, const codegen::fused_kernel& source);
/// The same by `mma.sync`, for some rows more than GEMV takes; these go ahead of the GEMM's.
std::vector<codegen::kernel_plan> plan_mixed_mma_gemm(const chip& target, const codegen::fused_kernel& source);
/// And by MFMA or WMMA, for weights of 2 bits too.
std::vector<codegen::kernel_plan> plan_mixed_direct_gemm(const chip& target, const codegen::fused_kernel& source);
/// `has_tf32` if the chip could take float32 operands, with that option.
std::vector<slow_path> slow_paths_of_product(const chip& target, const codegen::fused_kernel& source, bool has_tf32);
/// For a convolution of which `has_stem_kernel` is true.
std::optional<codegen::kernel_plan> plan_stem(const chip& target, const codegen::fused_kernel& source);
/// Puts a plan that stages a convolution's pixels once for all taps ahead of the GEMM's `plans`, where it is expected
/// to be faster. For fixed sizes, the candidates of both are tuned together.
std::vector<codegen::kernel_plan> with_halo_plan(const chip& target, const codegen::fused_kernel& source,
                                                 std::vector<codegen::kernel_plan> plans);
/// True if an image has so few channels, and so small a window, that a kernel can convolve it where it lies.
bool has_stem_kernel(const chip& target, element_type type, std::int64_t channels, const op::unfold& windows);
std::vector<codegen::kernel_plan> plan_attention(const chip& target, const codegen::fused_kernel& source);
/// False where a query of `depth` elements and a value of `width` are too large for the chip.
bool has_attention_kernel(const chip& target, element_type type, std::int64_t depth, std::int64_t width,
                          std::int64_t queries);
/// True where such an attention is faster in e4m3.
bool has_fp8_attention_kernel(const chip& target, std::int64_t depth, std::int64_t width);

/// True for an `fft` whose rows fit a block's shared memory.
bool has_fft_kernel(const chip& target, instruction_ref ins);
expr generate_fft(const chip& target, codegen::emitter& body);

/// Adds blocks after those of `generate`, which fill the holes of the kernel's pads.
expr generate_with_holes(const chip& target, codegen::emitter& body,
                         const std::function<expr(codegen::emitter&)>& generate);

void generate_strided_copy(const chip& target, kernel::function& f);

} // namespace ingot::gpu
