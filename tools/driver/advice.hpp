#pragma once

#include <optional>
#include <string>
#include <string_view>

/// What to use in place of the commands, flags and files of MIGraphX's driver that can have no meaning here.
namespace ingot::driver {

std::optional<std::string> advice_for_word(std::string_view word);
/// For a file that is neither ONNX nor a saved executable, and does not parse as text.
std::optional<std::string> advice_for_file(const std::string& path);

} // namespace ingot::driver
