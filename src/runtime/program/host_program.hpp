#pragma once

#include "src/runtime/program/tensor_map.hpp"

#include <ingot/executable.hpp>

#include <array>
#include <variant>

/// What the compiler hands to the runtime. It is plain data, and all that the two share.
namespace ingot::runtime {

class host_function;

/// Every buffer that a kernel is given starts at a multiple of this many bytes.
inline constexpr std::size_t buffer_alignment = 16;

struct buffer_ref {
    enum class space : std::uint8_t { input, output, weight, scratch, variable };
    space where = space::scratch;
    /// Into the program's inputs, outputs, weights, scratch buffers or variables.
    std::size_t index = 0;

    friend bool operator==(const buffer_ref&, const buffer_ref&) = default;
};

/// The address of a 32-bit word, zero before a call, to which a kernel writes the number of a fault that it met.
struct fault_word {};

/// Every argument of a kernel is 8 bytes: an address, or an int64 evaluated for the sizes of the call.
/// An empty buffer may have any address.
using kernel_argument = std::variant<buffer_ref, expr, fault_word>;

/// The code of one kernel: PTX text, an AMD code object, or a host shared object.
///
/// A GPU kernel takes its arguments as parameters. A host kernel is
/// `void entry(const uint64_t* arguments, int64_t begin, int64_t end)`, and does blocks `begin` to `end` of `grid[0]`;
/// different ranges may run at the same time, and each may use up to 1 MiB of stack.
struct kernel_binary {
    std::string entry;
    std::string code;
    std::uint32_t threads = 1;
    /// Dynamic shared memory.
    std::uint32_t shared_bytes = 0;
    /// The code itself tells a driver this, so a launch need not. The grid is a multiple of it.
    std::uint32_t cluster_blocks = 1;
    /// The parameters that the device makes from the arguments.
    std::vector<tensor_map> tensor_maps;
    /// It may start while the kernel before it runs, since it waits for that by itself.
    bool overlaps = false;
    /// If set, this runs in the place of `code`, and the program cannot be saved.
    std::shared_ptr<const host_function> host;
};

/// One way to do a launch, for the sizes at which `guard` holds. A grid with no blocks is skipped.
struct launch_variant {
    expr guard = 1;
    std::size_t binary = 0;
    std::array<expr, 3> grid = {1, 1, 1};
    std::vector<kernel_argument> arguments;
};

struct written_buffer {
    buffer_ref buffer;
    /// The launch reads nothing of the buffer, and writes only a part that no other launch writes.
    bool is_part = false;
};

/// Runs the first variant whose guard holds; the last one's does for all tensors that a device has room for.
/// Its variants' expressions may also have the symbols of `device_facts.hpp`.
struct launch_step {
    kernel_info info;
    std::vector<launch_variant> variants;
    /// It only reads the other buffers among its arguments. With none, it may do anything, and runs alone.
    std::vector<written_buffer> writes;
};

struct copy_step {
    buffer_ref from;
    buffer_ref to;
    expr bytes;
};

/// Refuses a call whose sizes fail the condition, before anything runs.
struct check_step {
    expr condition;
    std::string message;
};

using host_step = std::variant<launch_step, copy_step, check_step>;

/// A value between kernels. Buffers of one slot are never live together, so they share its memory; a slot is as
/// large as its largest buffer at the sizes of the call.
struct scratch_buffer {
    std::size_t slot = 0;
    expr bytes;
};

// ---- Control. A program that has any runs `host_program::control`, which says when each part of `steps` runs.

/// A value that outlives its stage. It names memory, which several variables may share.
struct variable {
    expr bytes;
    /// The output that it will become, in whose memory it is best written.
    std::optional<std::size_t> output;
};

/// Gives the variables `writes` new memory, and runs some of the program's steps. Ranges leave out their ends.
struct stage_step {
    std::size_t first_step = 0;
    std::size_t end_step = 0;
    std::size_t first_scratch = 0;
    std::size_t end_scratch = 0;
    std::vector<std::size_t> writes;
    /// All that its expressions depend on.
    std::vector<expr> symbols;
};

/// Gives each symbol one element of a tensor of integers or bools. It waits for the device, unless that is an input
/// which lies on the host. Values beyond `expr::largest_size` count as that; one outside its symbol's range is an
/// error.
struct read_step {
    buffer_ref from;
    element_type type = int64_type;
    std::vector<expr> symbols;
    /// For messages.
    std::string origin;
};

/// Gives the symbols their values, all at once. One outside its symbol's range is an error.
struct define_step {
    std::vector<expr> symbols;
    std::vector<expr> values;
    std::string origin;
};

/// Goes on at control step `to` if the condition holds. Branches and loops are made of these.
struct jump_step {
    expr condition = 1;
    std::size_t to = 0;
};

/// Makes the variables `to` name the memory of `from`, all at once. It copies nothing.
struct assign_step {
    std::vector<std::size_t> to;
    std::vector<buffer_ref> from;
};

/// Keeps the first `offset` bytes of a variable, and copies `bytes` behind them.
struct append_step {
    std::size_t to = 0;
    expr offset;
    buffer_ref from;
    expr bytes;
};

/// The variables name no memory any more.
struct release_step {
    std::vector<std::size_t> variables;
};

using control_step =
    std::variant<stage_step, check_step, read_step, define_step, jump_step, assign_step, append_step, release_step>;

/// An output that may lie in the memory of an input.
struct tied_buffer {
    enum class method : std::uint8_t {
        /// Kernels may still read the input while they write the output, so that goes through scratch memory.
        copied,
        /// Kernels are done with the input when they write the output.
        overwritten,
        /// Kernels write only what changes, and read the input in the output's memory.
        updated,
    };

    std::size_t output = 0;
    std::size_t input = 0;
    method how = method::copied;
    /// If an update appends: the symbol for the length of the buffer along `axis`, which the output's strides tell.
    std::optional<expr> capacity;
    std::size_t axis = 0;
};

struct host_program {
    /// `cpu`, `cuda`, `hip` or `sim`, and the chip where the family has chips.
    std::string family;
    std::string chip;
    /// What host code needs of the processor: its architecture, then features. See `cpu/features.hpp`.
    std::vector<std::string> host_features;
    /// See `compile_options::use_cache`. It is not saved.
    bool use_cache = true;
    /// The version of the file that it was read from, in which it is also saved.
    std::optional<std::uint32_t> format;
    /// Why its kernels must not run, if they are known to be wrong. It follows from the format and the chip.
    std::string defect;
    /// For each input that holds indices, the largest value that is safe. Only generated inputs heed it.
    std::map<std::string, expr> index_limits;

    /// Each symbol is a whole dimension of some input, a capacity in `ties`, or given by a control step.
    std::vector<tensor_info> inputs;
    std::vector<tensor_info> outputs;
    std::map<std::string, std::string> metadata;
    std::vector<slow_path> slow_paths;

    std::vector<literal> weights;
    std::vector<scratch_buffer> scratch;
    std::vector<kernel_binary> binaries;
    std::vector<host_step> steps;
    std::vector<variable> variables;
    std::vector<control_step> control;
    /// With `control`: where each output is at the end. Steps then refer to no output.
    std::vector<buffer_ref> results;
    std::vector<tied_buffer> ties;
    /// The message of fault number `i + 1`.
    std::vector<std::string> faults;

    /// On a GPU, the kernel that makes a strided input row-major. It takes: source, destination, bytes of an element,
    /// number of elements, then `strided_copy_rank` sizes and as many strides in elements, outermost first (unused
    /// ones are 1 and 0). Each thread copies one element.
    std::optional<std::size_t> strided_copy;
    static constexpr std::size_t strided_copy_rank = 8;

    /// See `compile_options::guard_memory`. Every scratch buffer then has memory of its own.
    bool guard_memory = false;
};

} // namespace ingot::runtime
