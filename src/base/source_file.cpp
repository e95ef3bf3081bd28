#include <ingot/error.hpp>
#include <ingot/source_file.hpp>

#include <filesystem>

#include <sys/stat.h>

namespace ingot {
namespace {

std::int64_t nanoseconds_of(const timespec& time) {
    return static_cast<std::int64_t>((static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U) + time.tv_nsec);
}

} // namespace

source_file::source_file(const std::string& path) {
    std::error_code is_absent;
    path_ = std::filesystem::canonical(path, is_absent);
    if (struct stat status = {}; ::stat(path.c_str(), &status) == 0) {
        device_ = status.st_dev;
        inode_ = status.st_ino;
        modified_ = nanoseconds_of(status.st_mtim);
    }
}

bool source_file::is_at(const std::string& other) const {
    struct stat status = {};
    if (::stat(other.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    std::error_code is_absent;
    return (status.st_dev == device_ && status.st_ino == inode_ && nanoseconds_of(status.st_mtim) == modified_) ||
           std::filesystem::equivalent(path_, other, is_absent);
}

bool source_file::is_unchanged() const {
    const source_file now{path_};
    return !now.path_.empty() && now.device_ == device_ && now.inode_ == inode_ && now.modified_ == modified_;
}

void expect_not_a_source(const std::string& path, std::span<const source_file> sources) {
    for (const source_file& source : sources)
        if (source.is_at(path))
            throw file_error(to_text("writing '", path, "' would overwrite the model or its data, read from '",
                                     source.path(), "'; name another file"));
}

} // namespace ingot
