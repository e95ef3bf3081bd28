#pragma once

#include "src/runtime/program/host_program.hpp"

namespace ingot::runtime {

/// A `kernel_binary` in the form in which one device runs it.
class loaded_kernel {
public:
    virtual ~loaded_kernel() = default;

    /// False if the device has no room for one of its clusters.
    bool cluster_fits = true;
    bool is_host_function = false;
};

/// One run of a kernel. No extent of the grid is 0.
struct launch {
    const loaded_kernel* kernel = nullptr;
    std::array<std::int64_t, 3> grid = {1, 1, 1};
    std::vector<std::uint64_t> arguments;
    /// The bytes that each argument points to, or 0 for a number. Only the simulator needs them.
    std::vector<std::uint64_t> extents;

    friend bool operator==(const launch&, const launch&) = default;
};

/// The kernel that changes lines of 128 bytes on a device. They travel as its arguments, which costs the host far less
/// than a copy does. It takes the address of line 0, then `most_lines` times a line's number and its words, and has a
/// block for each that it writes.
struct line_writer {
    static constexpr std::size_t words = 16;
    static constexpr std::size_t most_lines = 30;
    static constexpr std::size_t arguments = 1 + (most_lines * (1 + words));
};

/// The earlier nodes of a graph that one follows.
struct node_edges {
    /// The one before it in its chain, which may still run when it starts. See `kernel_binary::overlaps`.
    std::optional<std::size_t> previous;
    /// These have ended when it starts.
    std::vector<std::size_t> others;
};

/// Launches that are queued together.
class graph {
public:
    virtual ~graph() = default;

    /// Gives a node another grid and other arguments, for later replays. Its kernel stays the same.
    virtual void update(std::size_t node, const launch& changed) = 0;
    virtual void replay(void* stream) = 0;
};

/// A point in a stream's work. One that was never placed has been reached. It may outlive that stream.
class fence {
public:
    virtual ~fence() = default;

    /// Moves it behind all that is queued on `stream`.
    virtual void place(void* stream) = 0;
    /// Makes later work on `stream` wait for it.
    virtual void hold(void* stream) = 0;
    virtual void wait() = 0;
};

/// A processor and its memory. It lives as long as the process, and any number of threads may use it.
/// What takes a stream is queued there; null is the default stream.
class device {
public:
    /// Every allocation starts at a multiple of this many bytes.
    static constexpr std::size_t allocation_alignment = 256;

    virtual ~device() = default;

    virtual device_id id() const = 0;
    /// Only the simulator needs the program, whose chip it plays.
    virtual int multiprocessors(const host_program& /*program*/) const { return 1; }

    /// Uninitialised memory.
    virtual std::shared_ptr<char> allocate(std::size_t bytes) = 0;
    /// A zeroed word that the host and kernels both reach at this address.
    virtual std::shared_ptr<std::uint32_t> allocate_shared_word() = 0;
    /// Either side may be on the host.
    virtual void copy(void* to, const void* from, std::size_t bytes, void* stream) = 0;
    virtual void fill(void* to, std::uint8_t byte, std::size_t bytes, void* stream) = 0;

    /// Loads one of `program.binaries`. An error names both chips if the program's does not run here.
    virtual std::unique_ptr<loaded_kernel> load(const host_program& program, const kernel_binary& binary) = 0;
    virtual std::unique_ptr<loaded_kernel> load_host_function(std::shared_ptr<const host_function> function) = 0;
    virtual void run(const launch& work, void* stream) = 0;
    /// They run one after another.
    virtual std::unique_ptr<graph> record(std::span<const launch> nodes) = 0;
    /// True if `record_branches` may give something faster than `record`.
    virtual bool runs_branches() const { return false; }
    /// Each node follows at least those of its edges.
    virtual std::unique_ptr<graph> record_branches(std::span<const launch> nodes,
                                                   std::span<const node_edges> /*edges*/) {
        return record(nodes);
    }
    /// The same kernel for a graph that serves all sizes. Each parameter is the address of its argument or tensor map,
    /// and three more are those of the grid. It may be launched with a larger grid than that. Nothing if there is none.
    virtual std::optional<kernel_binary> indirect_twin(const kernel_binary& /*binary*/) const { return std::nullopt; }
    /// See `line_writer`. A device that has twins has it.
    virtual std::optional<kernel_binary> line_writer_binary() const { return std::nullopt; }
    /// An error where the device has no tensor maps.
    virtual void encode(encoded_map& to, const tensor_map& map, tensor_map::numbers arguments) const;
    /// The seconds that a replay on the default stream takes. It may replay more than once.
    virtual double time(graph& work) = 0;

    virtual std::unique_ptr<fence> make_fence() = 0;
    virtual void wait(void* stream) = 0;
    /// Identifies the capture of a graph that the caller has under way on `stream`, if there is one.
    virtual std::optional<std::uint64_t> capture_on(void* stream) = 0;
    /// Has that graph hold `kept` until it and all its instances have gone. Another thread then lets it go.
    /// False if the driver cannot.
    virtual bool keep_with_capture(void* /*stream*/, const std::shared_ptr<const void>& /*kept*/) { return false; }
};

/// Opens the device of a family that has this index. An error says why there is none.
using device_opener = std::unique_ptr<device> (*)(int index);

/// Adds a family to `cpu`, `cuda` and `hip`. The compiler's library adds `sim`. It may be called before `main`.
void register_device_family(const std::string& family, device_opener open);

/// Each device is opened once.
device& get_device(const std::string& family, int index);

} // namespace ingot::runtime
