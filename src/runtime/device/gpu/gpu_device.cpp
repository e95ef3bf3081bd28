#include "src/runtime/device/gpu/gpu_device.hpp"

#include "src/runtime/device/gpu/host_launches.hpp"
#include "src/runtime/device/gpu/user_objects.hpp"

#include <ingot/device.hpp>
#include <ingot/error.hpp>

#include <algorithm>
#include <bit>
#include <utility>

namespace ingot::runtime {

void driver_failed(const driver_library& library, std::string_view function, int status) {
    const std::string message =
        to_text(function, " failed: ", library.describe(library.object, status), " (error ", status, ")");
    if (status == driver_constants::out_of_memory)
        throw out_of_memory(message);
    throw device_error(message);
}

/// While it lives, the driver's calls on this thread go to one device. They are also allowed while the caller is
/// capturing a graph, during which the driver would refuse to allocate, load or wait.
class gpu_device::activation {
public:
    explicit activation(gpu_device& gpu) : gpu_(gpu), previous_(gpu.enter()) { exchange_mode(); }
    activation(const activation&) = delete;
    activation& operator=(const activation&) = delete;
    ~activation() {
        exchange_mode();
        gpu_.leave(previous_);
    }

private:
    void exchange_mode() { gpu_.calls_.exchange_capture_mode.attempt(&mode_); }

    gpu_device& gpu_;
    std::uintptr_t previous_;
    int mode_ = driver_constants::relaxed_capture_mode;
};

class gpu_device::gpu_kernel final : public loaded_kernel {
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
};

class gpu_device::gpu_graph final : public graph {
public:
    /// With no edges, it is a chain.
    gpu_graph(gpu_device& gpu, std::span<const launch> launches, std::span<const node_edges> edges)
        : gpu_(gpu), launches_(launches.begin(), launches.end()), edges_(edges.begin(), edges.end()),
          current_(instantiate()) {}

    void update(std::size_t node, const launch& changed) override {
        const activation active(gpu_);
        const node_description described = gpu_.describe_node(gpu_.translate(changed));
        gpu_.calls_.update_node(current_.instance.get(), current_.nodes[node], described.data());
        if (gpu_.id().kind == device_kind::hip) {
            launches_[node] = changed;
            ++current_.costly_updates;
        }
    }

    void replay(void* stream) override {
        const activation active(gpu_);
        if (current_.costly_updates > std::max(least_updates, updates_for_a_node * launches_.size()))
            renew(stream);
        gpu_.calls_.replay(current_.instance.get(), stream);
    }

private:
    /// HIP takes several kilobytes of the GPU's memory for each update, and gives them back only with the instance.
    static constexpr std::size_t least_updates = 4096;
    static constexpr std::size_t updates_for_a_node = 32;

    struct instantiation {
        /// An instance is updated through the nodes of its graph, which therefore stays.
        std::shared_ptr<void> graph;
        std::vector<handle> nodes;
        std::shared_ptr<void> instance;
        std::size_t costly_updates = 0;
    };

    instantiation instantiate() const {
        const activation active(gpu_);
        instantiation made;
        handle created = nullptr;
        gpu_.calls_.create_graph(&created, 0);
        made.graph = gpu_.own(created, gpu_.calls_.destroy_graph);
        for (std::size_t i = 0; i < launches_.size(); ++i) {
            const driver_launch it = gpu_.translate(launches_[i]);
            const node_edges in_chain{.previous = i == 0 ? std::nullopt : std::optional{i - 1}};
            const node_edges& follows = edges_.empty() ? in_chain : edges_[i];
            std::vector<handle> ended;
            for (const std::size_t other : follows.others)
                ended.push_back(made.nodes[other]);
            if (follows.previous && !it.overlaps)
                ended.push_back(made.nodes[*follows.previous]);
            gpu_.calls_.add_node(&created, made.graph.get(), ended.empty() ? nullptr : ended.data(), ended.size(),
                                 gpu_.describe_node(it).data());
            if (follows.previous && it.overlaps)
                gpu_.add_early_edge(made.graph.get(), made.nodes[*follows.previous], created);
            made.nodes.push_back(created);
        }
        gpu_.calls_.instantiate(&created, made.graph.get(), 0);
        made.instance = gpu_.own(created, gpu_.calls_.destroy_instance);
        return made;
    }

    /// `stream` follows every earlier replay. The old instance may still run, so it stays until the next renewal.
    void renew(void* stream) {
        if (!retired_is_done_)
            retired_is_done_ = gpu_.make_fence();
        retired_is_done_->wait();
        retired_ = {};
        instantiation fresh = instantiate();
        retired_is_done_->place(stream);
        retired_ = std::exchange(current_, std::move(fresh));
    }

    gpu_device& gpu_;
    std::vector<launch> launches_;
    std::vector<node_edges> edges_;
    instantiation current_;
    instantiation retired_;
    std::unique_ptr<fence> retired_is_done_;
};

class gpu_device::gpu_fence final : public fence {
public:
    explicit gpu_fence(gpu_device& gpu) : gpu_(gpu), event_(gpu.make_event(driver_constants::event_without_timing)) {}

    void place(void* stream) override {
        const activation active(gpu_);
        gpu_.calls_.record_event(event_.get(), stream);
    }

    void hold(void* stream) override {
        const activation active(gpu_);
        gpu_.calls_.hold_stream(stream, event_.get(), 0);
    }

    void wait() override {
        const activation active(gpu_);
        gpu_.calls_.wait_for_event(event_.get());
    }

private:
    gpu_device& gpu_;
    std::shared_ptr<void> event_;
};

/// HIP's events point to the stream on which they were last recorded, and every use of one follows that pointer. By
/// then the caller may have destroyed its stream, or begun a capture there. So the event moves on to a stream of its
/// own.
class gpu_device::relayed_fence final : public fence {
public:
    explicit relayed_fence(gpu_device& gpu) : gpu_(gpu), event_(gpu) {}

    void place(void* stream) override {
        if (stream != nullptr && !relay_)
            relay_ = make_stream();
        placed_on_ = stream;
        event_.place(stream);
        if (stream != nullptr) {
            event_.hold(relay_.get());
            event_.place(relay_.get());
        }
    }

    /// The way over the relay is slow, and needless for the same handle: HIP finishes a stream's work before it
    /// destroys it, and so before it gives its handle out again.
    void hold(void* stream) override {
        if (stream != placed_on_ || std::bit_cast<std::uintptr_t>(stream) == driver_constants::stream_per_thread)
            event_.hold(stream);
    }

    void wait() override { event_.wait(); }

private:
    std::shared_ptr<void> make_stream() const {
        const activation active(gpu_);
        handle created = nullptr;
        gpu_.calls_.create_stream(&created, driver_constants::stream_non_blocking);
        return gpu_.own(created, gpu_.calls_.destroy_stream);
    }

    gpu_device& gpu_;
    /// It outlives the event.
    std::shared_ptr<void> relay_;
    gpu_fence event_;
    /// Only for comparing.
    void* placed_on_ = nullptr;
};

gpu_device::gpu_device(driver_library library, int index) : library_(std::move(library)), index_(index) {
    int count = 0;
    calls_.count_devices(&count);
    if (index < 0 || index >= count)
        fail("there is no GPU number ", index, "; the driver shows ", count, ", numbered from 0");
    calls_.get_device(&ordinal_, index);
}

std::string gpu_device::card_name() const {
    std::array<char, 256> name = {};
    calls_.get_name(name.data(), static_cast<int>(name.size() - 1), ordinal_);
    return name.data();
}

int gpu_device::attribute(int which) const {
    int value = 0;
    calls_.get_attribute(&value, which, ordinal_);
    return value;
}

std::shared_ptr<void> gpu_device::own(handle resource, const driver_call<handle>& release) {
    return {resource, [this, &release](handle owned) {
                try {
                    const activation active(*this);
                    release.attempt(owned);
                } catch (const error&) { // NOLINT(bugprone-empty-catch): the driver took its resources with it.
                }
            }};
}

std::shared_ptr<char> gpu_device::allocate(std::size_t bytes) {
    user_objects::collect();
    const activation active(*this);
    void* memory = nullptr;
    const int status = calls_.allocate.attempt(&memory, std::max<std::size_t>(bytes, 1));
    if (status == driver_constants::out_of_memory)
        throw out_of_memory(to_text("out of memory: cannot allocate ", bytes, " bytes on ", id(),
                                    "; try smaller inputs, or free some"));
    if (status != 0)
        driver_failed(library_, "allocating GPU memory", status);
    return std::static_pointer_cast<char>(own(memory, calls_.free));
}

std::shared_ptr<char> gpu_device::allocate_pinned(std::size_t bytes) {
    const activation active(*this);
    void* memory = nullptr;
    // Addresses are unified on every 64-bit host, so mapped memory has the same one on both sides.
    calls_.allocate_host(&memory, std::max<std::size_t>(bytes, 1), driver_constants::host_memory_portable_and_mapped);
    return std::static_pointer_cast<char>(own(memory, calls_.free_host));
}

std::shared_ptr<std::uint32_t> gpu_device::allocate_shared_word() {
    auto word = std::reinterpret_pointer_cast<std::uint32_t>(allocate_pinned(sizeof(std::uint32_t)));
    *word = 0;
    return word;
}

void gpu_device::copy(void* to, const void* from, std::size_t bytes, void* stream) {
    if (bytes == 0)
        return;
    const activation active(*this);
    copy_async(to, from, bytes, stream);
}

void gpu_device::fill(void* to, std::uint8_t byte, std::size_t bytes, void* stream) {
    if (bytes == 0)
        return;
    const activation active(*this);
    calls_.fill(to, byte, bytes, stream);
}

std::unique_ptr<loaded_kernel> gpu_device::load(const host_program& program, const kernel_binary& binary) {
    if (!runs_code_for(program.chip))
        throw device_error(to_text("this executable is for ", program.chip, ", which ", id(), " (", card_name(), ", ",
                                   chip(), ") cannot run; compile it for ", program.family, ":", chip()));

    const activation active(*this);
    auto kernel = std::make_unique<gpu_kernel>();
    kernel->name = binary.entry;
    kernel->threads = binary.threads;
    kernel->shared_bytes = binary.shared_bytes;
    kernel->tensor_maps = binary.tensor_maps;
    kernel->overlaps = binary.overlaps && can_overlap();
    kernel->image = assemble(binary, program.use_cache ? disk_cache::of_user() : disk_cache());
    handle loaded = nullptr;
    calls_.load_module(&loaded, kernel->image.data());
    kernel->loaded_module = own(loaded, calls_.unload_module);
    calls_.get_function(&kernel->function, loaded, binary.entry.c_str());
    configure(kernel->function, binary);
    kernel->cluster_fits = has_room_for_cluster(kernel->function, binary);
    return kernel;
}

driver_launch gpu_device::translate(const launch& work) const {
    const auto& kernel = static_cast<const gpu_kernel&>(*work.kernel);
    driver_launch result{.function = kernel.function,
                         .threads = kernel.threads,
                         .shared_bytes = kernel.shared_bytes,
                         .overlaps = kernel.overlaps};

    const auto largest = largest_grid(kernel.threads);
    for (std::size_t axis = 0; axis < largest.size(); ++axis) {
        if (work.grid[axis] > largest[axis])
            fail("kernel ", kernel.name, " needs a grid of ", work.grid, " blocks, and ", id(), " takes at most ",
                 largest, "; use smaller inputs");
        result.grid[axis] = static_cast<unsigned>(work.grid[axis]);
    }

    thread_local std::vector<void*> addresses;
    addresses.resize(work.arguments.size());
    std::ranges::transform(work.arguments, addresses.begin(),
                           [](const std::uint64_t& argument) { return const_cast<std::uint64_t*>(&argument); });

    thread_local std::vector<encoded_map> maps;
    maps.assign(kernel.tensor_maps.size(), {});
    for (std::size_t i = 0; i < maps.size(); ++i) {
        const tensor_map& map = kernel.tensor_maps[i];
        if (!map.fits(work.arguments.size()))
            fail("kernel ", kernel.name, " has a malformed tensor map");
        encode(maps[i], map, work.arguments);
        addresses[map.argument] = &maps[i];
    }
    result.parameters = addresses.data();
    return result;
}

std::unique_ptr<loaded_kernel> gpu_device::load_host_function(std::shared_ptr<const host_function> function) {
    return std::make_unique<queued_host_function>(*this, std::move(function));
}

void gpu_device::queue_callback(void (*callback)(void*), void* data, void* stream) {
    const activation active(*this);
    // It is looked up only here, since older versions of HIP lack it.
    driver_call<handle, void (*)(void*), void*>{library_, "cuLaunchHostFunc", "hipLaunchHostFunc"}(stream, callback,
                                                                                                   data);
}

void gpu_device::run(const launch& work, void* stream) {
    if (work.kernel->is_host_function) {
        static_cast<const queued_host_function&>(*work.kernel).queue(work, stream);
        return;
    }
    const activation active(*this);
    const driver_launch it = translate(work);
    if (it.overlaps)
        launch_early(it, stream);
    else
        calls_.launch(it.function, it.grid[0], it.grid[1], it.grid[2], it.threads, 1, 1, it.shared_bytes, stream,
                      it.parameters, nullptr);
}

std::unique_ptr<graph> gpu_device::record(std::span<const launch> nodes) { return record_branches(nodes, {}); }

std::unique_ptr<graph> gpu_device::record_branches(std::span<const launch> nodes, std::span<const node_edges> edges) {
    if (std::ranges::any_of(nodes, [](const launch& it) { return it.kernel->is_host_function; }))
        return record_around_host_functions(*this, nodes);
    return std::make_unique<gpu_graph>(*this, nodes, edges);
}

std::shared_ptr<void> gpu_device::make_event(unsigned flags) {
    const activation active(*this);
    handle event = nullptr;
    calls_.create_event(&event, flags);
    return own(event, calls_.destroy_event);
}

double gpu_device::time(graph& work) {
    const activation active(*this);
    const auto start = make_event(0);
    const auto stop = make_event(0);
    // The first replay keeps the GPU busy while the second is queued, so the host's time to queue it is not counted.
    work.replay(nullptr);
    calls_.record_event(start.get(), nullptr);
    work.replay(nullptr);
    calls_.record_event(stop.get(), nullptr);
    calls_.wait_for_event(stop.get());

    float milliseconds = 0;
    calls_.elapsed_milliseconds(&milliseconds, start.get(), stop.get());
    return milliseconds * 1e-3;
}

std::unique_ptr<fence> gpu_device::make_fence() {
    if (id().kind == device_kind::hip)
        return std::make_unique<relayed_fence>(*this);
    return std::make_unique<gpu_fence>(*this);
}

void gpu_device::wait(void* stream) {
    const activation active(*this);
    calls_.wait_for_stream(stream);
}

std::optional<std::uint64_t> gpu_device::capture_on(void* stream) {
    if (stream == nullptr)
        return std::nullopt;
    const activation active(*this);
    int state = driver_constants::not_capturing;
    unsigned long long capture = 0;
    calls_.get_capture(stream, &state, &capture);
    return state == driver_constants::not_capturing ? std::nullopt : std::optional<std::uint64_t>(capture);
}

bool gpu_device::keep_with_capture(void* stream, const std::shared_ptr<const void>& kept) {
    if (!has_user_objects())
        return false;
    const activation active(*this);
    user_objects(library_).give_to_capture(stream, kept);
    return true;
}

} // namespace ingot::runtime
