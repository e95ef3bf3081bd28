#pragma once

#include <ingot/program.hpp>

/// Editing and watching a pipeline: the list that `get_passes` gives, and `compile_options::passes` takes.
/// A name that the list lacks is an error.
namespace ingot {

/// Removes every pass of that name.
void remove_pass(std::vector<pass>& passes, std::string_view name);
/// Ahead of the first pass of that name.
void insert_pass_before(std::vector<pass>& passes, std::string_view name, pass added);
/// Behind the last pass of that name.
void insert_pass_after(std::vector<pass>& passes, std::string_view name, pass added);

/// Is told of each pass that has run: its name, the main module that it left, and its time.
using pass_observer = std::function<void(const std::string& name, const module& m, double seconds)>;
/// The same passes, under the same names.
[[nodiscard]] std::vector<pass> observe_passes(const std::vector<pass>& passes, const pass_observer& observer);

} // namespace ingot
