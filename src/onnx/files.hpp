#pragma once

#include "src/base/files.hpp"

#include <ingot/argument.hpp>
#include <ingot/source_file.hpp>

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace ingot::onnx {

/// The files beside a model that hold its tensors. They are read only until `finish`.
class external_files {
public:
    /// For a model that is not in a file, and so can have none.
    external_files() = default;
    explicit external_files(std::string model_path) : model_path_(std::move(model_path)) {}

    /// Notes a tensor that is decoded at its first use.
    void add_tensor(const std::string& location, std::weak_ptr<std::function<literal()>> decode);

    /// The bytes, in memory. An error if `location` leads out of the model's folder.
    argument read(const std::string& location, std::size_t offset, std::size_t length);

    /// Decodes the tensors that can still be asked for, as those of a model that is imported again at each call can.
    /// Gives the model's file and all that its tensors name, whether they were needed or not.
    std::vector<source_file> finish();

private:
    struct parts_read {
        file_version version;
        std::size_t bytes = 0;
        /// By offset and length.
        std::map<std::pair<std::size_t, std::size_t>, argument> parts;

        argument get(const input_file& file, std::size_t offset, std::size_t length);
    };

    std::optional<std::string> model_path_;
    std::set<std::string> locations_;
    std::vector<std::weak_ptr<std::function<literal()>>> tensors_;
    /// By their paths without links.
    std::map<std::string, parts_read> files_;
};

} // namespace ingot::onnx
