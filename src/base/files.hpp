#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

/// The errors of these functions give the reason, and leave it to the caller to name the file.
namespace ingot {

/// Owns a file descriptor, or -1.
class descriptor {
public:
    explicit descriptor(int number) : number_(number) {}
    descriptor(descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    ~descriptor();

    int get() const { return number_; }
    /// A path that leads to the file, even if it has no name.
    std::string path() const { return "/proc/self/fd/" + std::to_string(number_); }

private:
    int number_;
};

/// Differs once a file has been written or replaced.
struct file_version {
    std::uint64_t inode = 0;
    std::size_t size = 0;
    std::pair<std::int64_t, std::int64_t> modified;

    friend bool operator==(const file_version&, const file_version&) = default;
};

/// A regular file. It is read and never mapped, since writing to a mapped file changes or kills its readers.
class input_file {
public:
    explicit input_file(const std::string& path);

    std::size_t size() const { return version_.size; }
    const file_version& version() const { return version_; }
    /// An error unless the file is as it was when it had that version.
    void expect_version(const file_version& earlier) const;
    /// Any number of threads may read. An error if the file has changed since it was opened.
    void read(std::size_t offset, std::span<char> to) const;

private:
    descriptor file_;
    file_version version_;
};

/// A file or bytes in memory, to be read in blocks. What it is made from must outlive it.
struct byte_source {
    std::size_t size = 0;
    std::function<void(std::size_t offset, std::span<char> to)> read;

    explicit byte_source(std::string_view bytes);
    explicit byte_source(const input_file& file);
};

/// A file with these bytes that is only in memory.
descriptor make_memory_file(std::string_view bytes);
/// A file with these bytes in TMPDIR, /var/tmp or /tmp, which goes with its last use; -1 if none of them has room.
descriptor make_nameless_file(std::string_view bytes);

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
