#pragma once

#include "src/runtime/runtime.hpp"

#include <functional>

/// Hand-made host programs over the kernels in kernels.hpp.
namespace ingot::runtime::test {

using floats = std::vector<float>;

/// Runs `body` as a subcase for `hip`, for `cuda` where its stand-in is built, and in the first form for `cpu`.
void on_each_device(const std::function<void(const std::string& family)>& body);
void on_each_gpu(const std::function<void(const std::string& family)>& body);

/// Positions in the binaries of `empty_program`.
enum binary : std::uint8_t { add_kernel, subtract_kernel, poke_kernel, look_up_kernel, strided_copy_kernel };

inline buffer_ref input(std::size_t index) { return {buffer_ref::space::input, index}; }
inline buffer_ref output(std::size_t index) { return {buffer_ref::space::output, index}; }
inline buffer_ref weight(std::size_t index) { return {buffer_ref::space::weight, index}; }
inline buffer_ref scratch(std::size_t index) { return {buffer_ref::space::scratch, index}; }

host_program empty_program(const std::string& family);
launch_step make_step(std::string name, binary kernel, const expr& elements, std::vector<kernel_argument> arguments);

/// From `x` and `y`, both float[rows, columns], gives `z = 4 * x - y` in three launches.
host_program chain_program(const std::string& family);

/// Gives `y = 10 + i`, or a fault unless `i` is from 0 to 3.
host_program look_up_program(const std::string& family);
/// The same program with control steps. Its last launch writes its only output.
host_program as_one_stage(host_program program);

argument number(std::int64_t x);
/// Counts up from `first`.
argument counting(std::int64_t rows, std::int64_t columns, float first = 0);
/// What `chain_program` gives for these host tensors.
floats chain_result(const argument& x, const argument& y);

} // namespace ingot::runtime::test
