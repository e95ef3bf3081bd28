#pragma once

#include "options.hpp"

/// The flags that come from the library's table of options.
namespace ingot::driver {

struct table_flag {
    option_flag spelling;
    const option_info* option;
    /// Takes what follows one use of the flag.
    std::function<void(options& given, const std::string& argument)> apply;
};

const std::vector<table_flag>& table_flags();

/// Some flags take groups of `@NAME` and numbers, and the model may follow them. This rewrites each group as one
/// argument, `--flag=@1 3 224 224@NAME`, so that the parser need not know where it ends. A range's two ends become
/// one argument too.
std::vector<std::string> join_size_groups(std::span<const char* const> arguments);

/// The options that are not at their defaults, as `name=value`.
std::vector<std::string> describe_options(const options& given);

} // namespace ingot::driver
