#include "src/runtime/saved/checksum.hpp"

#include <iomanip>
#include <sstream>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ingot::runtime {

std::uint64_t checksum_of(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string digest_of(std::string_view bytes) {
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    std::ostringstream out;
    out.imbue(std::locale::classic());
    out << std::hex << std::setfill('0') << std::setw(16) << hash.high64 << std::setw(16) << hash.low64;
    return out.str();
}

} // namespace ingot::runtime
