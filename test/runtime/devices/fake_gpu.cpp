#include "fake_gpu.hpp"

#include "kernels.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <span>
#include <utility>

#include <sys/mman.h>

namespace fake_gpu {
namespace {

constexpr int out_of_memory = 2;
constexpr int relaxed_mode = 2;
constexpr std::size_t capacity = std::size_t{1} << 30U;

struct function_entry {
    test_kernel* body;
    /// `p` for an address and `n` for a number.
    std::string parameters;
    /// Each parameter is the address of one of those, and three more are those of the grid.
    bool is_indirect = false;
};

struct block {
    std::size_t bytes;
    bool mapped;
};

struct event_state {
    bool recorded = false;
    void* queue = nullptr;
    int kernels_run = 0;
    bool stream_is_gone = false;
};

using graph_nodes = std::vector<launch_record>;

std::map<std::string, function_entry> functions = {{"add", {add, "pppn"}},
                                                   {"subtract", {subtract, "pppn"}},
                                                   {"poke", {poke, "pn"}},
                                                   {"look_up", {look_up, "pnppp"}},
                                                   {"write_lines", {write_lines, "p" + std::string(510, 'n')}},
                                                   {"strided_copy", {strided_copy, "pp" + std::string(18, 'n')}}};
auto indirect_functions = [] {
    auto twins = functions;
    for (auto& entry : twins)
        entry.second.is_indirect = true;
    return twins;
}();
std::mutex mutex;
std::map<char*, block> blocks;
int kernels_run = 0;
std::set<event_state*> events;
thread_local int capture_mode = 0;
thread_local bool is_in_callback = false;

/// Opens device memory for as long as it lives.
struct device_access {
    std::scoped_lock<std::mutex> lock{mutex};

    device_access() { protect(PROT_READ | PROT_WRITE); }
    ~device_access() { protect(PROT_NONE); }

    static void protect(int access) {
        for (const auto& [start, it] : blocks)
            if (!it.mapped)
                mprotect(start, it.bytes, access);
    }
};

bool is_device_address(std::uint64_t address) {
    const auto* pointer = reinterpret_cast<const char*>(address);
    return std::ranges::any_of(
        blocks, [&](const auto& it) { return pointer >= it.first && pointer <= it.first + it.second.bytes; });
}

bool is_capturing(void* queue) { return queue != nullptr && static_cast<stream*>(queue)->capture != 0; }

stream* as_relay(void* queue) {
    auto* it = static_cast<stream*>(queue);
    return it != nullptr && it->is_relay ? it : nullptr;
}

bool read_call(const launch_call& call, launch_record& record) {
    record.function = call.function;
    record.blocks = call.blocks;
    record.arguments.clear();
    const auto& function = *static_cast<function_entry*>(call.function);
    for (std::size_t i = 0; i < function.parameters.size() + (function.is_indirect ? 3 : 0); ++i)
        record.arguments.push_back(*static_cast<std::uint64_t*>(call.parameters[i]));
    const bool has_its_block =
        function.body == write_lines ? call.threads == 16 : call.threads == block_size && call.shared_bytes == 128;
    return current_device() >= 0 && call.blocks > 0 && has_its_block;
}

bool follow_addresses(launch_record& record) {
    if (!std::ranges::all_of(record.arguments, is_device_address))
        return false;
    for (std::uint64_t& argument : record.arguments)
        argument = *reinterpret_cast<const std::uint64_t*>(argument);
    const std::size_t grid = record.arguments.size() - 3;
    record.blocks = std::min<std::uint64_t>(record.blocks, record.arguments[grid]);
    record.arguments.resize(grid);
    return true;
}

int run(graph_nodes launches) {
    for (launch_record& record : launches) {
        if (record.other_work) {
            record.other_work();
            continue;
        }
        const device_access access;
        const auto& function = *static_cast<function_entry*>(record.function);
        if (function.is_indirect && !follow_addresses(record))
            return invalid_value;
        for (std::size_t i = 0; i < record.arguments.size(); ++i)
            if (function.parameters[i] == 'p' && !is_device_address(record.arguments[i]))
                return invalid_value;
        function.body(record.arguments.data(), 0, record.blocks);
        ++kernels_run;
    }
    return 0;
}

int run_in_any_order(const graph_nodes& nodes) {
    std::minstd_rand random(played().order_seed);
    std::vector<bool> has_run(nodes.size());
    for (std::size_t done = 0; done < nodes.size(); ++done) {
        std::vector<std::size_t> ready;
        for (std::size_t i = 0; i < nodes.size(); ++i)
            if (!has_run[i] && std::ranges::all_of(nodes[i].after, [&](std::size_t it) { return has_run[it]; }))
                ready.push_back(i);
        const std::size_t next = played().order_seed == 0 ? ready.back() : ready[random() % ready.size()];
        counts().overtakes += next != ready.front() ? 1 : 0;
        has_run[next] = true;
        if (const int status = run({nodes[next]}); status != 0)
            return status;
    }
    return 0;
}

int queue_other_work(void* queue, const std::function<void()>& work) {
    if (is_capturing(queue))
        static_cast<stream*>(queue)->captured.launches.push_back({.other_work = work});
    else
        work();
    return 0;
}

} // namespace

counters& counts() {
    static counters instance;
    return instance;
}

int live_allocations() {
    const std::scoped_lock lock(mutex);
    return counts().live_allocations;
}

machine& played() {
    static machine instance;
    return instance;
}

int& current_device() {
    thread_local int device = -1;
    return device;
}

int exchange_capture_mode(int* mode) {
    // The runtime does this around all its calls.
    if (is_in_callback)
        ++counts().forbidden_calls;
    std::swap(*mode, capture_mode);
    return 0;
}

int captured_graph::replay() const { return run(launches); }

stream::~stream() {
    const std::scoped_lock lock(mutex);
    for (event_state* event : events)
        event->stream_is_gone |= event->queue == this;
}

captured_graph stream::end_capture() {
    capture = 0;
    const captured_graph graph = std::exchange(captured, {});
    // An older HIP's instances do not share in their graph's user objects.
    return played().hip_version < 60'200'000 ? captured_graph{graph.launches} : graph;
}

// Any thread might be capturing, so an allocation in another mode than the relaxed one is always refused.
int allocate(void** memory, std::size_t bytes, bool mapped) {
    if (bytes == 0 || current_device() < 0 || capture_mode != relaxed_mode)
        return invalid_value;
    const device_access access;
    std::size_t used = 0;
    for (const auto& entry : blocks)
        used += entry.second.bytes;
    if (bytes > capacity - used)
        return out_of_memory;
    *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    blocks[static_cast<char*>(*memory)] = {bytes, mapped};
    ++counts().allocations;
    ++counts().live_allocations;
    return 0;
}

int release(void* memory) {
    const device_access access;
    munmap(memory, blocks.extract(static_cast<char*>(memory)).mapped().bytes);
    --counts().live_allocations;
    return 0;
}

int copy(void* to, const void* from, std::size_t bytes, void* queue) {
    return queue_other_work(queue, [=] {
        const device_access access;
        std::memcpy(to, from, bytes);
    });
}

int call_on_host(void* queue, void (*function)(void*), void* data) {
    return queue_other_work(queue, [=] {
        is_in_callback = true;
        function(data);
        is_in_callback = false;
    });
}

int fill(void* to, unsigned char byte, std::size_t bytes) {
    const device_access access;
    std::memset(to, byte, bytes);
    return 0;
}

int load_module(void** loaded, const void* image) {
    const std::scoped_lock lock(mutex);
    const std::string text = static_cast<const char*>(image);
    const bool is_real = text.starts_with("\177ELF") || text.find(".entry") != std::string::npos;
    const auto found = functions.find(text);
    if ((!is_real && found == functions.end()) || current_device() < 0)
        return invalid_value;
    void* all = text.find("call_grid_x") == std::string::npos ? &functions : &indirect_functions;
    *loaded = is_real ? all : &found->second;
    ++counts().modules;
    ++counts().live_modules;
    return 0;
}

int unload_module() {
    const std::scoped_lock lock(mutex);
    --counts().live_modules;
    return 0;
}

int get_function(void** function, void* loaded, const std::string& name) {
    auto& all = loaded == &indirect_functions ? indirect_functions : functions;
    const auto found = all.find(name);
    if (found == all.end() || (loaded != &all && loaded != &found->second))
        return invalid_value;
    *function = &found->second;
    return 0;
}

int launch(const launch_call& call, void* queue) {
    launch_record record;
    if (!read_call(call, record))
        return invalid_value;
    ++counts().direct_launches;
    if (!is_capturing(queue))
        return run({record});
    static_cast<stream*>(queue)->captured.launches.push_back(record);
    return 0;
}

int create_graph(void** graph) {
    ++counts().live_handles;
    *graph = new graph_nodes;
    return 0;
}

// A node's handle is its position, counted from 1.
int add_node(void** node, void* graph, const void* const* dependencies, std::size_t count, const launch_call& call) {
    auto& nodes = *static_cast<graph_nodes*>(graph);
    launch_record& added = nodes.emplace_back();
    for (const void* earlier : std::span{dependencies, count})
        added.after.push_back(reinterpret_cast<std::size_t>(earlier) - 1);
    *node = reinterpret_cast<void*>(nodes.size());
    return read_call(call, added) ? 0 : invalid_value;
}

// The node waits for that one's end before it touches memory.
int add_early_edge(void* graph, const void* from, const void* to) {
    launch_record& node = static_cast<graph_nodes*>(graph)->at(reinterpret_cast<std::size_t>(to) - 1);
    ++counts().early_starts;
    node.after.push_back(reinterpret_cast<std::size_t>(from) - 1);
    return std::exchange(node.starts_early, true) ? invalid_value : 0;
}

int instantiate(void** instance, void* graph) {
    for (const launch_record& node : *static_cast<graph_nodes*>(graph))
        if (std::set(node.after.begin(), node.after.end()).size() != node.after.size())
            return invalid_value;
    ++counts().instantiations;
    ++counts().live_handles;
    *instance = new graph_nodes(*static_cast<graph_nodes*>(graph));
    return 0;
}

int update_node(void* instance, void* node, const launch_call& call) {
    ++counts().updates;
    launch_record& record = static_cast<graph_nodes*>(instance)->at(reinterpret_cast<std::size_t>(node) - 1);
    return record.function == call.function && read_call(call, record) ? 0 : invalid_value;
}

int replay(void* instance, void* queue) {
    ++counts().replays;
    return is_capturing(queue) ? invalid_value : run_in_any_order(*static_cast<graph_nodes*>(instance));
}

int destroy_graph(void* graph_or_instance) {
    --counts().live_handles;
    delete static_cast<graph_nodes*>(graph_or_instance);
    return 0;
}

int get_capture(void* queue, int* state, unsigned long long* id) {
    *state = is_capturing(queue) ? 1 : 0;
    *id = is_capturing(queue) ? static_cast<stream*>(queue)->capture : 0;
    return 0;
}

int get_capture(void* queue, int* state, unsigned long long* id, void** graph) {
    *graph = is_capturing(queue) ? &static_cast<stream*>(queue)->captured : nullptr;
    return get_capture(queue, state, id);
}

int create_user_object(void** object, void* pointer, void (*destroy)(void*), unsigned references, unsigned flags) {
    if (references != 1 || flags != 1)
        return invalid_value;
    *object = new std::shared_ptr<void>(pointer, [destroy](void* owned) {
        is_in_callback = true;
        destroy(owned);
        is_in_callback = false;
    });
    return 0;
}

int retain_in_graph(void* graph, void* object, unsigned references, unsigned flags) {
    if (graph == nullptr || references != 1 || flags != 1)
        return invalid_value;
    static_cast<captured_graph*>(graph)->user_objects.push_back(*static_cast<std::shared_ptr<void>*>(object));
    return release_user_object(object);
}

int release_user_object(void* object) {
    delete static_cast<std::shared_ptr<void>*>(object);
    return 0;
}

int create_stream(void** queue, unsigned flags) {
    // Any other kind would wait for the default stream, and that for it.
    constexpr unsigned non_blocking = 1;
    if (flags != non_blocking)
        return invalid_value;
    ++counts().live_handles;
    *queue = new stream{.is_relay = true};
    return 0;
}

int destroy_stream(void* queue) {
    --counts().live_handles;
    delete static_cast<stream*>(queue);
    return 0;
}

int wait_on_host() {
    ++counts().host_waits;
    return 0;
}

int touch_stream_of(void* event) {
    const auto& state = *static_cast<event_state*>(event);
    if (!state.stream_is_gone && !is_capturing(state.queue))
        return 0;
    ++counts().forbidden_calls;
    return invalid_value;
}

int create_event(void** event) {
    const std::scoped_lock lock(mutex);
    ++counts().live_handles;
    *event = *events.insert(new event_state).first;
    return 0;
}

int destroy_event(void* event) {
    const std::scoped_lock lock(mutex);
    --counts().live_handles;
    events.erase(static_cast<event_state*>(event));
    delete static_cast<event_state*>(event);
    return 0;
}

int record_event(void* event, void* queue) {
    const stream* relay = as_relay(queue);
    *static_cast<event_state*>(event) = {true, queue, relay != nullptr ? relay->kernels_awaited : kernels_run};
    return is_capturing(queue) ? invalid_value : 0;
}

int hold_stream(void* queue, void* event) {
    const auto& state = *static_cast<event_state*>(event);
    if (stream* relay = as_relay(queue))
        relay->kernels_awaited = state.kernels_run;
    else if (state.recorded && state.queue != queue && state.kernels_run == kernels_run)
        ++counts().waits_across_streams;
    return is_capturing(queue) ? invalid_value : 0;
}

int elapsed(float* milliseconds, void* start, void* stop) {
    *milliseconds =
        1e-3F * (static_cast<event_state*>(stop)->kernels_run - static_cast<event_state*>(start)->kernels_run);
    return 0;
}

} // namespace fake_gpu
