#pragma once

#include "src/runtime/device/gpu/gpu_device.hpp"

namespace ingot::runtime {

/// Null for a driver before CUDA 12.4.
std::unique_ptr<graph_patcher> make_cuda_patcher(gpu_device& gpu);

} // namespace ingot::runtime
