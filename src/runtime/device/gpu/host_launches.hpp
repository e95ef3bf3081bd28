#pragma once

#include "src/runtime/device/gpu/gpu_device.hpp"
#include "src/runtime/device/host_function.hpp"

namespace ingot::runtime {

/// A host function in a GPU's stream: copies to pinned memory, a callback, and copies back. The caller waits for none
/// of them, and a graph that the caller captures takes all three.
class queued_host_function final : public loaded_kernel {
public:
    queued_host_function(gpu_device& gpu, std::shared_ptr<const host_function> function);

    void queue(const launch& work, void* stream) const;

private:
    struct pending;

    gpu_device& gpu_;
    std::shared_ptr<const host_function> function_;

    mutable std::mutex mutex_;
    /// Runs that are not captured share this memory, so each follows the last.
    mutable std::shared_ptr<char> pinned_;
    mutable std::size_t pinned_bytes_ = 0;
    std::unique_ptr<fence> last_run_;
    /// For captured graphs that the driver cannot attach them to.
    mutable std::vector<std::shared_ptr<pending>> captured_;
};

/// Replays the kernels between host functions as graphs, and queues the functions between those.
std::unique_ptr<graph> record_around_host_functions(gpu_device& gpu, std::span<const launch> nodes);

} // namespace ingot::runtime
