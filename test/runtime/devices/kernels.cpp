#include "kernels.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

namespace {

template <class T>
T* as(std::uint64_t address) {
    return reinterpret_cast<T*>(address);
}

template <class Body>
void for_each_element(std::uint64_t count, std::int64_t begin, std::int64_t end, const Body& body) {
    for (std::int64_t i = begin * block_size; i < std::min<std::int64_t>(end * block_size, count); ++i)
        body(i);
}

} // namespace

void add(const std::uint64_t* arguments, std::int64_t begin, std::int64_t end) {
    const bool aligned = (arguments[0] | arguments[1] | arguments[2]) % 16 == 0;
    for_each_element(arguments[3], begin, end, [&](std::int64_t i) {
        const float sum = as<float>(arguments[0])[i] + as<float>(arguments[1])[i];
        as<float>(arguments[2])[i] = aligned ? sum : std::numeric_limits<float>::quiet_NaN();
    });
}

void subtract(const std::uint64_t* arguments, std::int64_t begin, std::int64_t end) {
    std::array<float, std::size_t{1} << 18U> on_stack{};
    for_each_element(arguments[3], begin, end, [&](std::int64_t i) {
        on_stack.front() = as<float>(arguments[1])[i];
        as<float>(arguments[2])[i] = as<float>(arguments[0])[i] - on_stack.front();
    });
}

void poke(const std::uint64_t* arguments, std::int64_t /*begin*/, std::int64_t /*end*/) {
    as<float>(arguments[0])[static_cast<std::int64_t>(arguments[1])] = 1;
}

void look_up(const std::uint64_t* arguments, std::int64_t /*begin*/, std::int64_t /*end*/) {
    if (const std::uint64_t index = *as<std::uint64_t>(arguments[2]); index < arguments[1])
        *as<float>(arguments[3]) = as<float>(arguments[0])[index];
    else
        *as<std::uint32_t>(arguments[4]) = 1;
}

void strided_copy(const std::uint64_t* arguments, std::int64_t begin, std::int64_t end) {
    constexpr int rank = 8;
    const std::uint64_t bytes = arguments[2];
    for_each_element(arguments[3], begin, end, [&](std::int64_t i) {
        std::uint64_t rest = i;
        std::uint64_t offset = 0;
        for (int axis = rank - 1; axis >= 0; --axis) {
            offset += rest % arguments[4 + axis] * arguments[4 + rank + axis];
            rest /= arguments[4 + axis];
        }
        std::memcpy(as<char>(arguments[1] + (i * bytes)), as<char>(arguments[0] + (offset * bytes)), bytes);
    });
}

void write_lines(const std::uint64_t* arguments, std::int64_t begin, std::int64_t end) {
    constexpr std::int64_t words = 16;
    for (std::int64_t i = begin; i < end; ++i) {
        const std::uint64_t* line = arguments + 1 + (i * (1 + words));
        std::copy_n(line + 1, words, as<std::uint64_t>(arguments[0]) + (line[0] * words));
    }
}
