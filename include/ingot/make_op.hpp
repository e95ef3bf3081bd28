#pragma once

#include <ingot/operation.hpp>

namespace ingot {

/// Makes the op of that name. An unknown name or attribute is an error that says what exists.
operation make_op(std::string_view name, std::initializer_list<attribute> values = {});
operation make_op(std::string_view name, const attributes& values);
/// With the entries of a dictionary, such as `operation::to_value` gives.
operation make_op(std::string_view name, const value& dictionary);

/// Makes an op known to `make_op` and the text form, with `prototype`'s attributes as the defaults.
void register_op(const operation& prototype);
/// The names of all known ops, sorted.
std::vector<std::string> op_names();

} // namespace ingot
