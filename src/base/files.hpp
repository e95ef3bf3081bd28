#pragma once

#include <ingot/argument.hpp>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

/// The errors of these functions give the reason, and leave it to the caller to name the file.
namespace ingot {

/// A file's bytes, which stay mapped for as long as `owner` has a copy.
struct mapped_file {
    std::string_view bytes;
    std::shared_ptr<const void> owner;
};

mapped_file map_file(const std::string& path);

/// Tells the system that these bytes have been copied and need not stay in memory, if `owner` is a mapped file's.
/// They can still be read.
void release_pages(const mapped_file& part);
void release_pages(const argument& tensor);

enum class durability : std::uint8_t {
    /// After a power failure the file may be damaged, so its readers must check it.
    cached,
    on_disk,
};

/// The start of the names of the temporary files that `replace_file` makes.
inline constexpr std::string_view draft_prefix = ".ingot-";

/// Makes the pieces the contents of `path`. Whatever happens, a reader sees all of the old file or all of the new.
/// A link is followed, and an old file's permissions are kept.
void replace_file(const std::string& path, std::span<const std::string_view> pieces, durability wanted);

} // namespace ingot
