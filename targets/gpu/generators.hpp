#pragma once

#include "src/ops/primitives.hpp"
#include "targets/codegen/backend.hpp"
#include "targets/gpu/arch/chip.hpp"

/// One generator for each family. The plans refer to `target`, which must outlive them.
namespace ingot::gpu {

std::vector<codegen::kernel_plan> plan_map(const chip& target, const codegen::fused_kernel& source, bool general);
std::vector<codegen::kernel_plan> plan_reduce(const chip& target, const codegen::fused_kernel& source, bool general);
/// For reductions over windows that overlap, else none. They go ahead of the plans for rows.
std::vector<codegen::kernel_plan> plan_window_reduce(const chip& target, const codegen::fused_kernel& source,
                                                     bool general);
std::vector<codegen::kernel_plan> plan_gemm(const chip& target, const codegen::fused_kernel& source, bool general);
/// For a product of few rows with many weights; these go ahead of the GEMM's.
std::vector<codegen::kernel_plan> plan_gemv(const chip& target, const codegen::fused_kernel& source);
/// `has_tf32` if the chip could take float32 operands, with that option.
std::vector<slow_path> slow_paths_of_product(const chip& target, const codegen::fused_kernel& source, bool has_tf32);
/// For a convolution of which `has_stem_kernel` is true.
std::optional<codegen::kernel_plan> plan_stem(const chip& target, const codegen::fused_kernel& source);
/// True if an image has so few channels, and so small a window, that a kernel can convolve it where it lies.
bool has_stem_kernel(const chip& target, element_type type, std::int64_t channels, const op::unfold& windows);
std::vector<codegen::kernel_plan> plan_attention(const chip& target, const codegen::fused_kernel& source);
/// False where a query of `depth` elements and a value of `width` are too large for the chip.
bool has_attention_kernel(const chip& target, element_type type, std::int64_t depth, std::int64_t width,
                          std::int64_t queries);

/// Adds blocks after those of `generate`, which fill the holes of the kernel's pads.
expr generate_with_holes(const chip& target, codegen::emitter& body,
                         const std::function<expr(codegen::emitter&)>& generate);

void generate_strided_copy(const chip& target, kernel::function& f);

} // namespace ingot::gpu
