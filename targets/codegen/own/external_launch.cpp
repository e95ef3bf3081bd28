#include "src/runtime/device/host_function.hpp"
#include "targets/codegen/host/lower.hpp"
#include "targets/codegen/own/own_launch.hpp"
#include "targets/kernel/toolchain/device_code.hpp"

#include <bit>

namespace ingot::codegen {
namespace {

using kind = kernel_parameter::kind;

kernel_parameter number(const expr& e) { return {.what = kind::size, .size = e}; }

/// A driver reads as many bytes of each argument as its parameter has, and those are the low ones.
class argument_writer {
public:
    argument_writer(const external_call& call, own_launch& launch, int bytes)
        : call_(&call), launch_(&launch), bytes_(bytes) {}

    kernel_parameter operator()(const external_call::tensor& it) const {
        const std::size_t count = (it.is_output ? call_->output_shapes() : call_->input_shapes()).size();
        if (it.number >= count)
            fail("the op has no ", it.is_output ? "output " : "input ", it.number);
        expect_bytes(8, "an address");
        return {.what = it.is_output ? kind::output : kind::input, .index = it.number};
    }
    kernel_parameter operator()(const expr& e) const {
        if (bytes_ != 4) {
            expect_bytes(8, "an integer");
            return number(e);
        }
        using limits = std::numeric_limits<std::int32_t>;
        const size_check fits{both(less_equal(limits::min(), e), less_equal(e, limits::max())),
                              to_text(where(), " has 32 bits, too few for ", e)};
        if (refuted(fits.condition))
            fail(fits.message);
        if (!proved(fits.condition))
            launch_->checks.push_back(fits);
        return number(e);
    }
    kernel_parameter operator()(float x) const {
        expect_bytes(4, "a float");
        return number(std::bit_cast<std::uint32_t>(x));
    }
    kernel_parameter operator()(double x) const {
        expect_bytes(8, "a double");
        return number(std::bit_cast<std::int64_t>(x));
    }

private:
    std::string where() const {
        return to_text("parameter ", launch_->parameters.size(), " of the kernel ", launch_->binary.entry);
    }
    void expect_bytes(int given, const char* what) const {
        if (given != bytes_)
            fail(where(), " has ", bytes_, " bytes, but its argument is ", what);
    }

    const external_call* call_;
    own_launch* launch_;
    int bytes_;
};

} // namespace

own_launch launch_device_code(const external_call& call, const external_call::device_code& code,
                              const backend& target) {
    const kernel::entry_point entry = kernel::describe_entry(target.machine().arch, code.code, code.entry);
    if (entry.parameter_bytes.size() != code.arguments.size())
        fail("the kernel ", code.entry, " has ", entry.parameter_bytes.size(), " parameters, but is given ",
             code.arguments.size(), " arguments");
    if (code.threads < 1 || code.threads > entry.most_threads)
        fail("the kernel ", code.entry, " takes 1 to ", entry.most_threads, " threads in a block, not ", code.threads);
    if (const std::int64_t most = target.blocks()->shared_bytes; code.shared_bytes < 0 || code.shared_bytes > most)
        fail("a block has 0 to ", most, " bytes of shared memory, not ", code.shared_bytes);

    own_launch launch{.binary = {.entry = code.entry,
                                 .code = code.code,
                                 .threads = static_cast<std::uint32_t>(code.threads),
                                 .shared_bytes = static_cast<std::uint32_t>(code.shared_bytes)},
                      .grid = code.grid,
                      .flops = call.flops};
    // A list of fewer than three leaves zeros, which would skip the launch.
    for (std::size_t axis = 1; axis < launch.grid.size(); ++axis)
        launch.grid[axis] = launch.grid[axis] == 0 ? 1 : launch.grid[axis];
    for (std::size_t i = 0; i < code.arguments.size(); ++i)
        launch.parameters.push_back(
            std::visit(argument_writer{call, launch, entry.parameter_bytes[i]}, code.arguments[i]));
    return launch;
}

own_launch launch_host_function(const external_call& call, const std::string& name) {
    const auto function = std::make_shared<runtime::host_function>();
    function->run = call.offered_host_function();
    function->inputs = call.input_shapes().size();
    own_launch launch{.binary = {.entry = name, .host = function},
                      .parameters = {{.what = kind::fault_word}, {.what = kind::first_fault}},
                      .faults = {"its host function failed"},
                      .family = "host",
                      .flops = call.flops};
    const auto add = [&](kind what, const std::vector<shape>& shapes) {
        for (std::size_t i = 0; i < shapes.size(); ++i) {
            function->tensors.push_back({shapes[i].type(), shapes[i].ndim()});
            launch.parameters.push_back({.what = what, .index = i});
            std::ranges::transform(shapes[i].dims(), std::back_inserter(launch.parameters), number);
        }
    };
    add(kind::input, call.input_shapes());
    add(kind::output, call.output_shapes());
    return launch;
}

} // namespace ingot::codegen
