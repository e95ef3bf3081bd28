#pragma once

#include <string>

namespace ingot::kernel {

/// Works around a fault of NVIDIA's PTX compiler (seen in CUDA 13.0, for sm_90a): when it joins two integer minima or
/// maxima into one three-way instruction, it drops a negation of their operands. Each `neg.s16` and `neg.s32` becomes a
/// subtraction from the block's third coordinate, which is 0 in every grid of ours, though that compiler cannot know
/// it.
std::string hide_negations(std::string ptx);

/// Raises the version to 8.4 if the kernel has `mma.sync` for FP8, so that other kernels still load on older drivers.
std::string admit_fp8_products(std::string ptx);

} // namespace ingot::kernel
