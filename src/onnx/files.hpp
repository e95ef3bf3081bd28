#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::onnx {

/// A file's bytes, which stay mapped for as long as `owner` has a copy.
struct mapped_file {
    std::string_view bytes;
    std::shared_ptr<const void> owner;
};

/// An error says why the file cannot be read, and leaves it to the caller to name it.
mapped_file map_file(const std::string& path);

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
