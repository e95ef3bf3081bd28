#pragma once

#include "src/base/files.hpp"

#include <ingot_saved.pb.h>

#include <vector>

/// The file around a header: a prefix, the header, then blobs, each aligned. See docs/file-format.md.
namespace ingot::saved {

inline constexpr std::uint32_t format_version = 2;

/// A file to be written. The blobs are not copied, so they must outlive it.
class file_image {
public:
    /// Lists the blobs in the header.
    file_image(proto::Header header, std::span<const std::string_view> blobs, std::uint32_t version = format_version);
    file_image(const file_image&) = delete;
    file_image& operator=(const file_image&) = delete;

    std::span<const std::string_view> pieces() const { return pieces_; }

private:
    std::string start_;
    std::vector<std::string_view> pieces_;
};

struct file_contents {
    proto::Header header;
    /// Views of the file.
    std::vector<std::string_view> blobs;
    std::uint32_t version = format_version;
};

/// Checks every byte. An error says what is wrong with the file.
file_contents open_container(std::string_view file);

/// Throws an error that calls the file damaged.
[[noreturn]] void damaged(std::string_view how);

} // namespace ingot::saved
