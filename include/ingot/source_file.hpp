#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace ingot {

/// A file that a model was read from, and which nothing that is made from the model may overwrite.
class source_file {
public:
    explicit source_file(const std::string& path);

    /// Absolute, and without links.
    const std::string& path() const { return path_; }
    /// True if `other` leads to this file by any name or link, or to one that has taken its place.
    bool is_at(const std::string& other) const;
    /// True if this file is still at its path, and has not been written since.
    bool is_unchanged() const;

private:
    std::string path_;
    /// These find the file after it was moved. The time tells it from a later file that got its inode.
    std::uint64_t device_ = 0;
    std::uint64_t inode_ = 0;
    std::int64_t modified_ = 0;
};

/// Throws a `file_error` if writing to `path` would overwrite one of `sources`.
void expect_not_a_source(const std::string& path, std::span<const source_file> sources);

} // namespace ingot
