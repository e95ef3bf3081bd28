#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

/// What the stand-ins for both drivers share. It does all work at once, counts it, and refuses what a GPU would.
/// The host cannot touch its memory, and its kernels cannot touch the host's. Statuses are 0 for success.
namespace fake_gpu {

inline constexpr int devices = 2;
inline constexpr int invalid_value = 1;

struct card {
    /// What it is to CUDA, such as 90, and to HIP.
    int capability;
    const char* architecture;
    int multiprocessors;
    unsigned cluster_blocks;
};

/// The runtime reads a device's chip once, when it first opens that.
struct machine {
    std::array<card, devices> cards = {{{90, "gfx942:sramecc+:xnack-", 132, 16}, {90, "gfx942", 78, 8}}};
    int hip_version = 60'342'134;
    /// Chooses among the orders that a graph's edges allow. With 0, the latest node that may run does.
    unsigned order_seed = 0;
};
machine& played();

struct counters {
    int allocations = 0;
    int modules = 0;
    int instantiations = 0;
    int updates = 0;
    int replays = 0;
    int direct_launches = 0;
    /// Nodes that ran ahead of one that was added before them.
    int overtakes = 0;
    /// Launches and edges of graphs that let a kernel start before the last has ended.
    int early_starts = 0;
    /// Functions that were allowed clusters of more than 8 blocks.
    int large_clusters = 0;
    /// Of callers' streams that were made to wait for an event on another stream, which follows all kernels so far.
    int waits_across_streams = 0;
    /// Calls that make the host wait for the GPU.
    int host_waits = 0;
    /// Calls that a driver does not allow: in a callback or a user object's destructor, or on HIP with an event whose
    /// stream is gone.
    int forbidden_calls = 0;
    int live_modules = 0;
    /// Allocations that have not been freed.
    int live_allocations = 0;
    /// Graphs, their instances, events and streams that have not been destroyed.
    int live_handles = 0;
};
counters& counts();
/// For when another thread may be freeing.
int live_allocations();

/// The calling thread's device, or -1.
int& current_device();
int exchange_capture_mode(int* mode);

struct launch_record {
    void* function = nullptr;
    unsigned blocks = 0;
    std::vector<std::uint64_t> arguments;
    /// In a graph: the nodes that it follows.
    std::vector<std::size_t> after;
    bool starts_early = false;
    /// In the place of a kernel: a copy, or a function of the host.
    std::function<void()> other_work;
};

/// A graph that a caller has captured, or an instance of it.
struct captured_graph {
    std::vector<launch_record> launches;
    std::vector<std::shared_ptr<void>> user_objects;

    int replay() const;
};

/// A stream. While it is capturing, launches go into `captured` and do not run.
struct stream {
    unsigned long long capture = 0;
    captured_graph captured;
    /// The runtime made it, and it has waited for this many kernels.
    bool is_relay = false;
    int kernels_awaited = 0;

    ~stream();
    /// Ends the capture, instantiates the graph and destroys it, as PyTorch does.
    captured_graph end_capture();
};

int allocate(void** memory, std::size_t bytes, bool mapped);
int release(void* memory);
int copy(void* to, const void* from, std::size_t bytes, void* queue);
/// The function may not call the driver.
int call_on_host(void* queue, void (*function)(void*), void* data);
int fill(void* to, unsigned char byte, std::size_t bytes);

/// An image is the name of a kernel in kernels.hpp. Real PTX or an ELF file stands for the kernel of its name there.
int load_module(void** loaded, const void* image);
int unload_module();
int get_function(void** function, void* loaded, const std::string& name);

struct launch_call {
    void* function;
    unsigned blocks;
    unsigned threads;
    unsigned shared_bytes;
    void** parameters;
};
int launch(const launch_call& call, void* queue);

int create_graph(void** graph);
int add_node(void** node, void* graph, const void* const* dependencies, std::size_t count, const launch_call& call);
int add_early_edge(void* graph, const void* from, const void* to);
int instantiate(void** instance, void* graph);
int update_node(void* instance, void* node, const launch_call& call);
int replay(void* instance, void* queue);
int destroy_graph(void* graph_or_instance);

int get_capture(void* queue, int* state, unsigned long long* id);
int get_capture(void* queue, int* state, unsigned long long* id, void** graph);
/// It takes one reference, and both take the flag 1 alone.
int create_user_object(void** object, void* pointer, void (*destroy)(void*), unsigned references, unsigned flags);
int retain_in_graph(void* graph, void* object, unsigned references, unsigned flags);
int release_user_object(void* object);

int create_stream(void** queue, unsigned flags);
int destroy_stream(void* queue);
int wait_on_host();
/// HIP follows an event to its stream, which must exist and not be capturing.
int touch_stream_of(void* event);
int create_event(void** event);
int destroy_event(void* event);
int record_event(void* event, void* queue);
int hold_stream(void* queue, void* event);
/// Each kernel takes a microsecond.
int elapsed(float* milliseconds, void* start, void* stop);

/// Takes the address of any of the vendors' handles.
template <class Handle>
void** out(Handle* result) {
    return reinterpret_cast<void**>(result);
}

} // namespace fake_gpu
