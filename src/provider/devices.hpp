#pragma once

#include "src/provider/ort.hpp"
#include "src/runtime/device/device.hpp"

#include <list>
#include <mutex>

namespace ingot::provider {

/// What a user chooses from `get_ep_devices()`.
struct offered_device {
    /// `cpu`, `cuda:0`, `sim:sm_90a`, ...: a name for `make_target`.
    std::string name;
    std::string description;
    /// A PCI vendor's number.
    std::uint32_t vendor = 0;
    runtime::device* device = nullptr;
    /// Null for the CPU, whose tensors are ONNX Runtime's own.
    Ort::MemoryInfo memory{nullptr};

    bool is_gpu() const { return memory != nullptr; }
    bool holds(const OrtMemoryDevice* place) const;
};

/// Each GPU whose chip Ingot knows, and then the CPU. With `simulated`, a twin of each vendor's is a GPU too.
std::vector<offered_device> find_devices(bool simulated);

/// ONNX Runtime asks for a GPU's tensors anew in each run, so the last ones that it freed are kept for the next.
class gpu_allocator : public OrtAllocator {
public:
    explicit gpu_allocator(const offered_device& gpu);

private:
    struct block {
        std::size_t bytes = 0;
        std::shared_ptr<char> memory;
    };

    void* allocate(std::size_t bytes);
    void free(void* address);

    const offered_device* gpu_;
    std::mutex mutex_;
    std::unordered_map<void*, block> in_use_;
    /// The newest first.
    std::list<block> spare_;
    std::size_t spare_bytes_ = 0;
};

/// Copies between the host and those GPUs, and within one. ONNX Runtime releases it.
OrtDataTransferImpl* make_data_transfer(const std::vector<offered_device>& devices);

} // namespace ingot::provider
