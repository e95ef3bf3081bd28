#pragma once

#include "src/runtime/device/gpu/gpu_device.hpp"

namespace ingot::runtime {

class gpu_kernel final : public loaded_kernel {
public:
    std::string name;
    /// HIP reads the image again when it first needs a function, so it outlives the module.
    std::string image;
    std::shared_ptr<void> loaded_module;
    handle function = nullptr;
    unsigned threads = 0;
    unsigned shared_bytes = 0;
    std::vector<tensor_map> tensor_maps;
    bool overlaps = false;

    /// The launch must be one for a GPU, and not of a host function.
    static const gpu_kernel& of(const launch& work) { return static_cast<const gpu_kernel&>(*work.kernel); }
};

} // namespace ingot::runtime
