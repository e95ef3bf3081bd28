#include "src/runtime/saved/disk_cache.hpp"

#include "src/base/files.hpp"
#include "src/runtime/saved/checksum.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t digest_length = 32;
/// An entry is its name, the digest of its value, and its value.
constexpr std::size_t overhead = 2 * digest_length;

fs::path path_of(const std::string& folder, const std::string& name) {
    return fs::path(folder) / name.substr(0, 2) / name;
}

/// The folder may be one that the user also keeps other things in.
bool is_entry_or_draft(const std::string& name) {
    return name.starts_with(draft_prefix) ||
           (name.size() == digest_length && name.find_first_not_of("0123456789abcdef") == std::string::npos);
}

void trim(const fs::path& shard, std::uint64_t limit) {
    struct entry {
        std::pair<std::int64_t, std::int64_t> used;
        std::uint64_t bytes;
        fs::path path;
    };
    std::vector<entry> entries;
    std::uint64_t total = 0;
    for (const fs::directory_entry& file : fs::directory_iterator(shard)) {
        struct stat status = {};
        if (is_entry_or_draft(file.path().filename()) && ::lstat(file.path().c_str(), &status) == 0) {
            entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                               static_cast<std::uint64_t>(status.st_size),
                               file.path()});
            total += entries.back().bytes;
        }
    }
    std::ranges::sort(entries, {}, &entry::used);
    for (auto oldest = entries.begin(); total > limit; ++oldest) {
        ::unlink(oldest->path.c_str());
        total -= oldest->bytes;
    }
}

std::string environment_variable(const char* name) {
    const char* text = std::getenv(name);
    return text != nullptr ? text : "";
}

} // namespace

disk_cache disk_cache::of_user() {
    if (const std::string chosen = environment_variable("INGOT_CACHE_DIR"); !chosen.empty())
        return disk_cache(chosen);
    if (const std::string caches = environment_variable("XDG_CACHE_HOME"); caches.starts_with('/'))
        return disk_cache(caches + "/ingot/kernels");
    if (const std::string home = environment_variable("HOME"); !home.empty())
        return disk_cache(home + "/.cache/ingot/kernels");
    return {};
}

std::optional<std::string> disk_cache::find(std::string_view key) const {
    if (folder_.empty())
        return std::nullopt;
    const std::string name = digest_of(key);
    const fs::path path = path_of(folder_, name);
    struct stat status = {};
    if (::lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
        return std::nullopt;
    // Entries hold code that will be run, so another user's are not to be trusted.
    const auto bytes = static_cast<std::uint64_t>(status.st_size);
    if ((status.st_uid != ::geteuid() && status.st_uid != 0) || bytes < overhead || bytes > limit_ / shard_count)
        return std::nullopt;

    std::string entry(bytes, '\0');
    std::ifstream(path, std::ios::binary).read(entry.data(), std::ssize(entry));
    std::string value = entry.substr(overhead);
    if (!entry.starts_with(name + digest_of(value)))
        return std::nullopt;
    ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return value;
}

void disk_cache::store(std::string_view key, std::string_view value) const {
    if (folder_.empty() || overhead + value.size() > limit_ / shard_count)
        return;
    const std::string name = digest_of(key);
    const std::string digest = digest_of(value);
    const fs::path path = path_of(folder_, name);
    try {
        fs::create_directories(folder_);
        ::mkdir(path.parent_path().c_str(), S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH);
        std::error_code ignored;
        if (!fs::is_regular_file(fs::symlink_status(path, ignored)))
            fs::remove(path, ignored);
        replace_file(path, std::array<std::string_view, 3>{name, digest, value}, durability::cached);
        trim(path.parent_path(), limit_ / shard_count);
    } catch (const std::runtime_error&) { // NOLINT(bugprone-empty-catch): the work goes on without a cache.
    }
}

std::string disk_cache::get(std::string_view key, const std::function<std::string()>& make) const {
    if (std::optional<std::string> found = find(key))
        return std::move(*found);
    std::string made = make();
    store(key, made);
    return made;
}

} // namespace ingot::runtime
