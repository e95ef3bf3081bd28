#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ingot::runtime {

/// XXH3 of 64 bits. It finds damage, and is no defence against an attacker.
std::uint64_t checksum_of(std::string_view bytes);

/// XXH3 of 128 bits, as 32 hexadecimal digits.
std::string digest_of(std::string_view bytes);

} // namespace ingot::runtime
