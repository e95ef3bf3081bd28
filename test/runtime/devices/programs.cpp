#include "programs.hpp"

#include "fake_gpu.hpp"
#include "kernels.hpp"
#include "src/runtime/device/gpu/user_objects.hpp"

#include <ingot/error.hpp>

#include <doctest/doctest.h>

#include <fstream>
#include <numeric>
#include <utility>

namespace ingot::runtime::test {

void on_each_gpu(const std::function<void(const std::string&)>& body) {
    SUBCASE("hip") { body("hip"); }
#ifdef HAS_FAKE_CUDA
    SUBCASE("cuda") { body("cuda"); }
#endif
    user_objects::collect();
    CHECK(std::exchange(fake_gpu::counts().forbidden_calls, 0) == 0);
}

void on_each_device(const std::function<void(const std::string&)>& body) {
    SUBCASE("cpu") { body("cpu"); }
    on_each_gpu(body);
}

host_program empty_program(const std::string& family) {
    host_program program{.family = family};
    const std::string library = to_text(std::ifstream(TEST_KERNELS, std::ios::binary).rdbuf());
    for (const char* name : {"add", "subtract", "poke", "look_up", "strided_copy"})
        program.binaries.push_back({name, family == "cpu" ? library : name, block_size, 128});
    if (family != "cpu") {
        program.chip = probe_gpu(family).chip;
        program.strided_copy = strided_copy_kernel;
    }
    return program;
}

launch_step make_step(std::string name, binary kernel, const expr& elements, std::vector<kernel_argument> arguments) {
    return {{.name = std::move(name), .family = "map", .bytes = elements * 12, .flops = elements},
            {{.binary = kernel, .grid = {ceil_div(elements, block_size), 1, 1}, .arguments = std::move(arguments)}}};
}

host_program chain_program(const std::string& family) {
    const shape s(float_type, {expr::symbol("rows"), expr::symbol("columns")});
    const expr n = s.element_count();
    host_program program = empty_program(family);
    program.inputs = {{"x", s}, {"y", s}};
    program.outputs = {{"z", s}};
    program.scratch = {{0, n * 4}, {1, n * 4}};
    program.steps = {make_step("twice", add_kernel, n, {input(0), input(0), scratch(0), n}),
                     make_step("again", add_kernel, n, {scratch(0), scratch(0), scratch(1), n}),
                     make_step("less", subtract_kernel, n, {scratch(1), input(1), output(0), n})};
    return program;
}

host_program look_up_program(const std::string& family) {
    host_program program = empty_program(family);
    program.inputs = {{"i", shape(int64_type)}};
    program.outputs = {{"y", shape(float_type)}};
    program.weights = {literal(counting(1, 4, 10))};
    program.faults = {"an index of 'embed' is out of range"};
    program.steps = {make_step("embed", look_up_kernel, 1, {weight(0), expr(4), input(0), output(0), fault_word{}})};
    return program;
}

host_program as_one_stage(host_program program) {
    const buffer_ref result{buffer_ref::space::variable, 0};
    const shape& s = program.outputs.at(0).type;
    for (launch_variant& variant : std::get<launch_step>(program.steps.back()).variants)
        for (kernel_argument& argument : variant.arguments)
            if (const auto* buffer = std::get_if<buffer_ref>(&argument); buffer != nullptr && *buffer == output(0))
                argument = result;
    program.variables = {{s.element_count() * size_of(s.type()), 0}};
    program.control = {
        stage_step{0, program.steps.size(), 0, program.scratch.size(), {0}, s.element_count().symbols()}};
    program.results = {result};
    return program;
}

argument number(std::int64_t x) { return argument::from_values(shape{int64_type}, std::vector{x}); }

argument counting(std::int64_t rows, std::int64_t columns, float first) {
    floats values(rows * columns);
    std::iota(values.begin(), values.end(), first);
    return argument::from_values(shape(float_type, {rows, columns}), values);
}

floats chain_result(const argument& x, const argument& y) {
    floats result = x.to_vector<float>();
    const floats subtracted = y.to_vector<float>();
    for (std::size_t i = 0; i < result.size(); ++i)
        result[i] = (4 * result[i]) - subtracted[i];
    return result;
}

} // namespace ingot::runtime::test
