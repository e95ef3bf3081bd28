#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::runtime {

/// Bytes by key, in a folder that any number of threads and processes may share. It never fails: an entry that is
/// damaged or cannot be read is absent, and one that cannot be written is dropped.
///
/// Each entry is a file that appears whole or not at all, so there are no locks. The entries are spread over
/// `shard_count` folders, each of which keeps to its share of the limit by dropping those used longest ago.
class disk_cache {
public:
    static constexpr std::uint64_t shard_count = 256;
    static constexpr std::uint64_t default_limit = std::uint64_t{1} << 30U;

    /// It keeps nothing.
    disk_cache() = default;
    explicit disk_cache(std::string folder, std::uint64_t limit = default_limit)
        : folder_(std::move(folder)), limit_(limit) {}

    /// The kernel cache: `INGOT_CACHE_DIR`, else `ingot/kernels` in the user's cache folder.
    static disk_cache of_user();

    /// A key may be of any length, and must hold all that its value depends on.
    std::optional<std::string> find(std::string_view key) const;
    void store(std::string_view key, std::string_view value) const;
    /// Finds the value, or makes and stores it.
    std::string get(std::string_view key, const std::function<std::string()>& make) const;

private:
    std::string folder_;
    std::uint64_t limit_ = 0;
};

/// For keys: text that differs for each build of the loaded library in which `address` lies.
std::string library_identity(const void* address);

} // namespace ingot::runtime
