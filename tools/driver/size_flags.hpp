#pragma once

#include "options.hpp"

/// `--input-dim`, `--dim-param` and `--dim-range` take groups of `@NAME` and numbers, and the model may follow them.
namespace ingot::driver {

/// Rewrites each group as one argument, `--flag=@1 3 224 224@NAME`, so that the parser need not know where it ends.
std::vector<std::string> join_size_groups(std::span<const char* const> arguments);

/// Each takes the value of one joined group.
void add_input_dim(options& given, const std::string& group);
void add_input_value(options& given, const std::string& group);
void add_dim_param(options& given, const std::string& group);
void add_dim_range(options& given, const std::string& group);

} // namespace ingot::driver
