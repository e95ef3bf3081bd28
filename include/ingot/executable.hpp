#pragma once

#include <ingot/argument.hpp>
#include <ingot/source_file.hpp>

namespace ingot {

struct tensor_info {
    std::string name;
    /// For a sequence, only the element type counts.
    shape type;
    /// It takes an `argument::sequence`.
    bool sequence = false;
    /// It may be `argument::none()`. Such an input may also be left out.
    bool optional = false;
};

/// An output that reuses the buffer of an input; see `compile_options::tie`. Both are positions in their lists.
struct tie_info {
    std::size_t output = 0;
    std::size_t input = 0;
    /// True if kernels write it there. Otherwise it is computed elsewhere, and copied.
    bool in_place = false;
};

/// One launch of an executable.
struct kernel_info {
    std::string name;
    /// `map`, `reduce` or `contract`; `own` for a kernel that an op brings, and `host` for its host function.
    std::string family;
    /// The ops that were fused into it, in order.
    std::vector<std::string> ops;
    /// The ONNX nodes that they came from.
    std::vector<std::string> nodes;
    /// The least that it must read and write, and its floating-point operations.
    expr bytes;
    expr flops;
};

/// A place where the program misses a fast path of its target. Its results are right.
struct slow_path {
    /// The nodes, or where they have no names the ops, that it is about.
    std::vector<std::string> nodes;
    std::string reason;
    /// What the user can do about it.
    std::string advice;
};

/// Prints one paragraph, for people.
std::ostream& operator<<(std::ostream& out, const slow_path& path);

/// How long one launch took, and the work that it did at the sizes of that call.
struct kernel_timing {
    double seconds = 0;
    std::int64_t bytes = 0;
    std::int64_t flops = 0;
};

struct session_options {
    /// Which GPU.
    int device = 0;
};

class session_impl;
class executable_impl;

/// One caller's scratch memory and recorded graphs. A session serves one thread at a time.
class session {
public:
    explicit session(std::unique_ptr<session_impl> impl);
    session(session&& other) noexcept;
    session& operator=(session&& other) noexcept;
    ~session();

    device_id device() const;

    /// Runs and waits. Inputs may be on the host or on this session's device; the outputs are new host tensors.
    /// A tied output is a view of its input's memory. It grows there only if an earlier call made that memory and left
    /// room in it; otherwise it moves to a larger buffer in the same place.
    std::vector<argument> run(const parameter_map& inputs);
    /// Like `run`, but on `stream`, and the outputs stay on this session's device. It needs no shapes in advance.
    std::vector<argument> run_on_device(const parameter_map& inputs, void* stream = nullptr);
    /// Queues a call on `stream` (null is the default stream) that writes into `outputs`: row-major tensors on this
    /// session's device, of the shapes that `executable::output_shapes` gives. A tied output may be its
    /// input's memory, and a view of a larger buffer.
    void run_async(const parameter_map& inputs, const std::vector<argument>& outputs, void* stream = nullptr);
    /// Waits for the queued calls. An error names the op if one of them met an index out of range.
    void synchronize();
    /// The same error, for the calls and the replays of captured calls that have run. It does not wait.
    /// Every call starts with this, and has no effect if it throws.
    void report_fault();

    /// An uninitialised tensor on this session's device.
    argument allocate(const shape& s);
    argument to_device(const argument& host);
    argument to_host(const argument& on_device);

    /// Times each launch of `executable::kernels()`, as the median of `iterations` calls.
    std::vector<kernel_timing> profile(const parameter_map& inputs, std::size_t iterations);

private:
    std::unique_ptr<session_impl> impl_;
};

/// A compiled program. It is immutable; copies share it, and any number of threads may use it.
class executable {
public:
    explicit executable(std::shared_ptr<const executable_impl> impl, std::vector<source_file> sources = {});

    /// The name of the target that it was compiled for.
    const std::string& target_name() const;
    const std::vector<tensor_info>& inputs() const;
    const std::vector<tensor_info>& outputs() const;
    const std::vector<kernel_info>& kernels() const;
    const std::vector<slow_path>& slow_paths() const;
    const std::map<std::string, std::string>& metadata() const;

    /// The outputs' shapes for these inputs. An error names an input that is missing, unknown or does not fit.
    std::vector<shape> output_shapes(const parameter_map& inputs) const;
    std::vector<shape> output_shapes(const std::map<std::string, shape>& inputs) const;
    /// True if a call has to wait for the device midway, to learn a size that depends on data.
    bool synchronizes() const;
    /// False if an output's shape is known only after the call, so that `output_shapes` is an error.
    bool predicts_output_shapes() const;
    const std::vector<tie_info>& ties() const;
    /// The inputs that give an axis or a rank. A call compiles the program for their values, or for all inputs' sizes.
    const std::vector<std::string>& constant_inputs() const;

    /// Runs on a session that the executable keeps, and returns host tensors.
    std::vector<argument> eval(const parameter_map& inputs) const;
    /// A session on the executable's own device.
    session create_session() const;
    session create_session(const session_options& options) const;

    /// The index of the executable's own device: 0, unless its target, `load` or `on_device` chose another.
    int device_index() const;
    /// The same executable, with another device as its own.
    [[nodiscard]] executable on_device(int index) const;

    /// Writes a file that `load` reads. If that fails or is killed midway, an old file at `path` stays whole.
    /// It is an error if `path` leads to one of the compiled program's `source_files`.
    void save(const std::string& path) const;
    /// The bytes of that file.
    std::string to_bytes() const;

    /// For Ingot's own libraries.
    const executable_impl& impl() const { return *impl_; }

private:
    struct idle_sessions;

    std::shared_ptr<const executable_impl> impl_;
    std::shared_ptr<idle_sessions> idle_;
    std::vector<source_file> sources_;
};

/// Prints the inputs, outputs and steps, for people.
std::ostream& operator<<(std::ostream& out, const executable& exe);

struct load_options {
    /// Which GPU.
    int device = 0;
};

/// Reads a saved executable into memory. The file holds native code: trust it as you would a program.
/// The device is opened by the first session, so a file for a GPU can be inspected on a machine that has none.
executable load(const std::string& path, const load_options& options = {});

/// Reads the bytes of a saved executable, which are copied.
executable load_buffer(std::string_view bytes, const load_options& options = {});

} // namespace ingot
