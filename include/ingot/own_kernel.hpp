#pragma once

#include <ingot/kernel_math.hpp>
#include <ingot/operation.hpp>

#include <array>
#include <variant>

/// Ops that bring their kernel. Such an op has one of these members or both, beside `compute_shape` and `evaluate`:
///
///     void generate(kernel_builder& k) const;             // in the kernel language, for every target
///     void external_kernel(external_call& call) const;    // PTX, AMD code objects, a host function
///
/// Its tensors are row-major, start at multiples of 16 bytes, and no output overlaps another tensor. It must write all
/// of its outputs, and only read its inputs.
namespace ingot {

/// What both kinds know of their instruction.
class kernel_request {
public:
    const std::vector<shape>& input_shapes() const { return inputs_; }
    /// More than one if the op's shape is a tuple.
    const std::vector<shape>& output_shapes() const { return outputs_; }
    /// The floating-point operations of one run, which `perf` reports a rate of.
    expr flops;

protected:
    kernel_request(std::vector<shape> inputs, std::vector<shape> outputs)
        : inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

private:
    std::vector<shape> inputs_;
    std::vector<shape> outputs_;
};

/// Writes one kernel. The work is cut into blocks, which run in any order, and each block has `threads()` threads.
/// A kernel has one `for_each`, `for_each_vector` or `for_each_block`, around all else. Indices are int64.
class kernel_builder : public kernel_request {
public:
    using value = kernel::value;
    using values = kernel::values;

    kernel_builder(const kernel_builder&) = delete;
    kernel_builder& operator=(const kernel_builder&) = delete;

    /// For constants, loops and branches.
    kernel::function& code() const;
    /// What an expression of the sizes comes to in the call under way.
    value size(const expr& e);

    kernel::buffer input(std::size_t number);
    kernel::buffer output(std::size_t number = 0);
    /// Reads `lanes` neighbouring elements of an input, in a type that has arithmetic: narrow floats become float32.
    value load(std::size_t input, const kernel::operand& offset, int lanes = 1, const kernel::access& how = {});
    /// Converts to the output's type, and writes.
    void store(std::size_t output, const kernel::operand& offset, const value& x, const kernel::access& how = {});

    /// Runs `body` once for each index below `count`, on any thread.
    void for_each(const expr& count, const std::function<void(const value& index)>& body);
    /// The same for runs of `lanes` indices that start at its multiples, and for the last few one at a time.
    void for_each_vector(const expr& count, int lanes, const std::function<void(const value& first, int lanes)>& body);
    /// Runs `body` in all threads of `count` blocks.
    void for_each_block(const expr& count, const std::function<void(const value& block)>& body);

    /// 1 on the CPU. On a GPU 256, unless `set_threads` comes first with another multiple of 64, up to 1,024.
    int threads() const;
    void set_threads(int count);

    // Inside `for_each_block`:
    value thread() const;
    /// Divides the indices below `count` among the block's threads.
    void for_each_in_block(const kernel::operand& count, const std::function<void(const value& index)>& body);
    /// Gives every thread `combine` over `term` of all indices below `count`, or `identity` if there are none. That is
    /// a scalar of 4 or 8 bytes. `combine` is commutative and associative, and the order is the same in each run.
    value reduce(const kernel::operand& count, const value& identity,
                 const std::function<value(const value& index)>& term,
                 const std::function<value(const value&, const value&)>& combine);
    /// Memory that the block's threads share.
    kernel::buffer shared(element_type type, std::int64_t count);
    /// Waits for all of the block's threads, and orders their accesses to shared memory. As for `reduce`, all must
    /// reach it.
    void barrier();

    /// Makes the call fail with that message if the scalar `condition` is false. The kernel itself runs on.
    void require(const value& condition, std::string message);

    /// For Ingot's own libraries.
    struct state;
    kernel_builder(std::vector<shape> inputs, std::vector<shape> outputs, state& shared)
        : kernel_request(std::move(inputs), std::move(outputs)), state_(&shared) {}

private:
    state* state_;
};

/// Collects the kernels that an op has from elsewhere. It offers all, and the compile takes what suits its target.
class external_call : public kernel_request {
public:
    struct tensor {
        bool is_output = false;
        std::size_t number = 0;
    };
    static tensor input(std::size_t number) { return {false, number}; }
    static tensor output(std::size_t number = 0) { return {true, number}; }

    /// A tensor's address, an integer of 4 or 8 bytes that may depend on the sizes, or a constant.
    using launch_argument = std::variant<tensor, expr, float, double>;

    struct device_code {
        /// The text of the PTX, or the bytes of the code object.
        std::string code;
        /// The name of the kernel in it.
        std::string entry;
        /// The number of blocks. With a 0, the launch is skipped.
        std::array<expr, 3> grid = {1, 1, 1};
        /// Of a block, which has one dimension.
        int threads = 256;
        /// Dynamic shared memory.
        int shared_bytes = 0;
        /// One for each of the kernel's parameters.
        std::vector<launch_argument> arguments;
    };
    /// It suits the `cuda` targets that its `.target` allows. Of several that do, the first is taken.
    void ptx(device_code code) { ptx_.push_back(std::move(code)); }
    /// It suits the one `hip` target that it was compiled for.
    void code_object(device_code code) { code_objects_.push_back(std::move(code)); }

    /// Gets tensors on the host, and writes into `outputs`. It may be called on any thread, and on several at once.
    using function = std::function<void(const std::vector<argument>& inputs, const std::vector<argument>& outputs)>;
    /// It suits every target. Beside a GPU the tensors are copied, and it must not call CUDA or HIP.
    void host_function(function run) { host_function_ = std::move(run); }

    // For Ingot's own libraries.
    external_call(std::vector<shape> inputs, std::vector<shape> outputs)
        : kernel_request(std::move(inputs), std::move(outputs)) {}
    const std::vector<device_code>& offered_ptx() const { return ptx_; }
    const std::vector<device_code>& offered_code_objects() const { return code_objects_; }
    const function& offered_host_function() const { return host_function_; }

private:
    std::vector<device_code> ptx_;
    std::vector<device_code> code_objects_;
    function host_function_;
};

} // namespace ingot
