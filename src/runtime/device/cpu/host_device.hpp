#pragma once

#include "src/runtime/device/device.hpp"

namespace ingot::runtime {

/// A kernel that runs on the host's own threads.
class host_kernel : public loaded_kernel {
public:
    /// Returns when all blocks are done. What it throws reaches the caller of the session.
    virtual void run(const launch& work) const = 0;
};

/// A device whose memory is the host's, and which does all work at once, whatever the stream.
/// What derives from it adds only `load`, which must give a `host_kernel`.
class host_device : public device {
public:
    device_id id() const final { return {}; }

    std::shared_ptr<char> allocate(std::size_t bytes) final;
    std::shared_ptr<std::uint32_t> allocate_shared_word() final;
    void copy(void* to, const void* from, std::size_t bytes, void* stream) final;
    void fill(void* to, std::uint8_t byte, std::size_t bytes, void* stream) final;

    std::unique_ptr<loaded_kernel> load_host_function(std::shared_ptr<const host_function> function) final;
    void run(const launch& work, void* stream) final;
    std::unique_ptr<graph> record(std::span<const launch> nodes) final;
    double time(graph& work) final;

    std::unique_ptr<fence> make_fence() final;
    void wait(void* /*stream*/) final {}
    std::optional<std::uint64_t> capture_on(void* /*stream*/) final { return std::nullopt; }
};

/// Runs the shared objects of the `cpu` target.
std::unique_ptr<device> open_cpu_device(int index);

} // namespace ingot::runtime
