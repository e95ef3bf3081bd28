#pragma once

#include <ingot/source_file.hpp>

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::driver {

/// The whole file, or its first `most` bytes.
std::string read_file(const std::string& path, std::size_t most = std::string::npos);
/// An error if `path` leads to one of `files_read()`.
void write_file(const std::string& path, std::string_view contents);

/// The model, its external data, and the tensors that the command has read so far.
std::vector<source_file>& files_read();

/// False for a folder or a pipe.
bool is_regular_file(const std::string& path);
bool is_file_or_pipe(const std::string& path);
/// The paths of the entries of a folder whose names start with `prefix`, sorted.
std::vector<std::string> list_folder(const std::string& path, std::string_view prefix);

/// Writes files that are named after things in a model. No name leads out of the folder or onto an earlier file.
class output_folder {
public:
    /// Creates it if need be.
    explicit output_folder(std::string path);

    /// A path that no earlier call has given. An error if it leads to one of `files_read()`.
    std::string reserve(std::string_view name, std::string_view extension);
    /// Returns the file's path.
    std::string write(std::string_view name, std::string_view extension, std::string_view contents);

private:
    std::string path_;
    std::set<std::string> taken_;
};

} // namespace ingot::driver
