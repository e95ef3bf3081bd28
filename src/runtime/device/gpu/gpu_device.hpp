#pragma once

#include "src/runtime/device/device.hpp"
#include "src/runtime/device/gpu/driver.hpp"
#include "src/runtime/saved/disk_cache.hpp"

#include <cstring>

namespace ingot::runtime {

/// A launch in the terms of both drivers.
struct driver_launch {
    handle function = nullptr;
    std::array<unsigned, 3> grid = {};
    unsigned threads = 0;
    unsigned shared_bytes = 0;
    void** parameters = nullptr;
    /// See `kernel_binary::overlaps`.
    bool overlaps = false;
};

/// The bytes of a vendor's own struct for a kernel node.
using node_description = std::array<std::uint64_t, 9>;

template <class Node>
node_description as_description(const Node& node) {
    static_assert(sizeof(Node) <= sizeof(node_description));
    node_description bytes = {};
    std::memcpy(bytes.data(), &node, sizeof(Node));
    return bytes;
}

/// All of a GPU that CUDA and HIP have in common. Each of them adds the functions that are pure here.
class gpu_device : public device {
public:
    /// The driver has been initialised. An error says so if it has no device of this index.
    gpu_device(driver_library library, int index);

    /// `sm_90a`, `gfx942`, ...
    virtual std::string chip() const = 0;
    std::string card_name() const;

    device_id id() const final { return {library_.vendor, index_}; }
    std::shared_ptr<char> allocate(std::size_t bytes) final;
    std::shared_ptr<std::uint32_t> allocate_shared_word() final;
    void copy(void* to, const void* from, std::size_t bytes, void* stream) final;
    void fill(void* to, std::uint8_t byte, std::size_t bytes, void* stream) final;
    std::unique_ptr<loaded_kernel> load(const host_program& program, const kernel_binary& binary) final;
    std::unique_ptr<loaded_kernel> load_host_function(std::shared_ptr<const host_function> function) final;
    void run(const launch& work, void* stream) final;
    std::unique_ptr<graph> record(std::span<const launch> nodes) final;
    std::unique_ptr<graph> record_branches(std::span<const launch> nodes, std::span<const node_edges> edges) final;
    double time(graph& work) final;
    std::unique_ptr<fence> make_fence() final;
    void wait(void* stream) final;
    std::optional<std::uint64_t> capture_on(void* stream) final;
    bool keep_with_capture(void* stream, const std::shared_ptr<const void>& kept) final;

    /// The host's memory, which kernels reach at the same address, and copies without a wait.
    std::shared_ptr<char> allocate_pinned(std::size_t bytes);
    /// The driver's own thread calls it when the stream gets there, and the stream goes on when it returns.
    void queue_callback(void (*callback)(void*), void* data, void* stream);

protected:
    const driver_library& library() const { return library_; }
    /// The driver's own number for this device.
    int ordinal() const { return ordinal_; }
    /// Takes the vendor's number for it.
    int attribute(int which) const;

private:
    class activation;
    class gpu_kernel;
    class gpu_graph;
    class gpu_fence;
    class relayed_fence;

    /// Makes this device the thread's current one. `leave` takes what it returns, and brings back the one before.
    virtual std::uintptr_t enter() = 0;
    virtual void leave(std::uintptr_t previous) noexcept = 0;

    virtual bool runs_code_for(const std::string& compiled_chip) const = 0;
    /// The image that the driver loads as a module.
    virtual std::string assemble(const kernel_binary& binary, const disk_cache& cache) = 0;
    /// Allows the function as much shared memory, and as large a cluster, as the binary needs.
    virtual void configure(handle function, const kernel_binary& binary) = 0;
    /// It is asked after `configure`.
    virtual bool has_room_for_cluster(handle /*function*/, const kernel_binary& /*binary*/) const { return true; }
    virtual std::array<std::int64_t, 3> largest_grid(unsigned threads) const = 0;

    virtual void copy_async(void* to, const void* from, std::size_t bytes, handle stream) = 0;
    virtual node_description describe_node(const driver_launch& work) const = 0;
    /// True if a graph's user objects stay until its last instance has gone too.
    virtual bool has_user_objects() const = 0;
    /// These are for a driver that can start a kernel while the one before it runs.
    virtual bool can_overlap() const { return false; }
    virtual void launch_early(const driver_launch& /*work*/, handle /*stream*/) {}
    virtual void add_early_edge(handle /*graph*/, handle /*from*/, handle /*to*/) {}

    /// The result is valid until this thread's next call, and while `work` is unchanged.
    driver_launch translate(const launch& work) const;
    /// Calls `release` when the last copy goes. By then the driver may have shut down, so failure is ignored.
    std::shared_ptr<void> own(handle resource, const driver_call<handle>& release);
    std::shared_ptr<void> make_event(unsigned flags);

    driver_library library_;
    driver_calls calls_{library_};
    int index_;
    int ordinal_ = 0;
};

std::unique_ptr<device> open_cuda_device(int index);
std::unique_ptr<device> open_hip_device(int index);

} // namespace ingot::runtime
