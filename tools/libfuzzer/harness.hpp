#pragma once

#include <ingot/error.hpp>

#include <cstdint>
#include <string_view>

namespace ingot::fuzzing {

/// Gives the bytes to `read`, which may refuse them with an `ingot::error` and in no other way.
template <class Read>
int try_to_read(const std::uint8_t* data, std::size_t size, const Read& read) {
    try {
        read(std::string_view{reinterpret_cast<const char*>(data), size});
    } catch (const error& refusal) {
        if (std::string_view{refusal.what()}.empty())
            throw;
    }
    return 0;
}

} // namespace ingot::fuzzing
