#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

/// What the stand-ins for both drivers share. It does all work at once, counts it, and refuses what a GPU would.
/// The host cannot touch its memory, and its kernels cannot touch the host's. Statuses are 0 for success.
namespace fake_gpu {

inline constexpr int devices = 2;
inline constexpr int invalid_value = 1;

struct card {
    int multiprocessors;
    unsigned cluster_blocks;
};
inline constexpr std::array<card, devices> cards = {{{132, 16}, {78, 8}}};

struct counters {
    int allocations = 0;
    int modules = 0;
    int instantiations = 0;
    int updates = 0;
    int replays = 0;
    int direct_launches = 0;
    /// Launches and edges of graphs that let a kernel start before the last has ended.
    int early_starts = 0;
    /// Functions that were allowed clusters of more than 8 blocks.
    int large_clusters = 0;
    /// Of streams that were made to wait for an event on another stream.
    int waits_across_streams = 0;
    /// Allocations that have not been freed.
    int live_allocations = 0;
    /// Graphs, their instances and events that have not been destroyed.
    int live_handles = 0;
};
counters& counts();

/// The calling thread's device, or -1.
int& current_device();
int exchange_capture_mode(int* mode);

struct launch_record {
    void* function = nullptr;
    unsigned blocks = 0;
    std::vector<std::uint64_t> arguments;
    /// In a graph: it depends on the node before it, or is the first.
    bool is_ordered = false;
};

/// A stream. While it is capturing, launches go into `captured` and do not run.
struct stream {
    unsigned long long capture = 0;
    std::vector<launch_record> captured;

    /// Ends the capture, and runs what it holds.
    int replay_captured();
};

int allocate(void** memory, std::size_t bytes, bool mapped);
int release(void* memory);
int copy(void* to, const void* from, std::size_t bytes);
int fill(void* to, unsigned char byte, std::size_t bytes);

/// An image is the name of a kernel in kernels.hpp.
int load_module(void** loaded, const void* image);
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
