#pragma once

#include "src/runtime/program/host_program.hpp"

/// The control steps that deal only in sizes, and what can be told of a call without running it.
namespace ingot::runtime {

/// Gives each symbol its number. An error, which starts with `origin`, if one is outside its symbol's range.
void define_sizes(std::span<const expr> symbols, std::span<const std::int64_t> numbers, const std::string& origin,
                  symbol_values& sizes);
/// The same for the elements of a host tensor.
void read_sizes(std::span<const expr> symbols, const argument& elements, const std::string& origin,
                symbol_values& sizes);
/// An error, with the values of its symbols, if the condition fails.
void check_sizes(const expr& condition, const std::string& message, const symbol_values& sizes);
void define_sizes(const define_step& step, symbol_values& sizes);

/// True if it reads anything but an input.
bool reads_from_device(const host_program& program);
/// True if the outputs' sizes follow from the inputs with no kernel run.
bool predicts_output_sizes(const host_program& program);
/// Adds those sizes to the inputs' own. An error names an input that gives one, and is not in `inputs` or on the host.
symbol_values predict_output_sizes(const host_program& program, symbol_values sizes, const parameter_map& inputs);

} // namespace ingot::runtime
