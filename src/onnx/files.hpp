#pragma once

#include "src/base/files.hpp"

#include <map>
#include <optional>
#include <string>

namespace ingot::onnx {

/// The files beside a model that hold its tensors. Each is mapped once.
class external_files {
public:
    /// For a model that is not in a file, and so can have none.
    external_files() = default;
    explicit external_files(std::string model_path) : model_path_(std::move(model_path)) {}

    /// An error if `location` leads out of the model's folder.
    const mapped_file& open(const std::string& location);

private:
    std::optional<std::string> model_path_;
    std::map<std::string, mapped_file> opened_;
};

} // namespace ingot::onnx
