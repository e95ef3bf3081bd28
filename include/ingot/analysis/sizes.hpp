#pragma once

#include <ingot/module.hpp>

/// What is known of sizes before a call. For one `expr`, `range()` gives its least and greatest value, and
/// `proved(less(a, b))` compares two.
namespace ingot {

/// The range of each symbol that the module or a submodule uses, by its name.
std::map<std::string, interval> size_ranges(const module& m);

/// What each call must satisfy, since the ops need it and the ranges do not prove it. Each condition is listed once,
/// and its message names the op. With control flow there are none, as those hold only where their op runs.
std::vector<size_check> size_checks(const module& m);

/// What `e` comes to at middling sizes. It guides choices that are right either way.
std::int64_t typical_value(const expr& e);

/// Every element of a tensor lies between these, both included.
struct value_bounds {
    expr low;
    expr high;
};

/// Bounds of the int64 and bool tensors that are computed from positions, sizes and scalars, by sums, differences,
/// comparisons and views, and of short running sums of constants. Other instructions are not keys.
std::unordered_map<instruction_ref, value_bounds> compute_value_bounds(const module& m);

} // namespace ingot
