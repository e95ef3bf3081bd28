#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace ingot::runtime {

/// A kernel parameter that tells the GPU's copy engine how to cut a tensor into boxes. Dimensions count from the
/// innermost, which is contiguous.
///
/// The device builds it at each launch from ordinary arguments, so new sizes and addresses need no more than any other
/// change of arguments. Argument number `argument` is the buffer's address, and the map takes that parameter's place.
/// The next ones are the tensor's offset in bytes, its `rank` sizes, and the strides in bytes of all but the first.
struct tensor_map {
    static constexpr std::size_t most_dimensions = 5;
    static constexpr std::uint32_t largest_box = 256;
    /// The offset and the strides are multiples of this many bytes.
    static constexpr std::int64_t alignment = 16;

    std::uint32_t argument = 0;
    std::uint32_t rank = 0;
    std::uint32_t element_bytes = 0;
    /// The elements that one copy moves along each dimension. The first is a line of 32, 64 or 128 bytes, and the
    /// lines are swizzled in shared memory.
    std::array<std::uint32_t, most_dimensions> box = {};
    /// Loads round float32 to the nearest TF32.
    bool rounds_to_tf32 = false;

    friend bool operator==(const tensor_map&, const tensor_map&) = default;

    std::uint32_t line_bytes() const { return box[0] * element_bytes; }
    std::size_t argument_count() const { return 1 + (2 * std::size_t{rank}); }

    // These take all of a launch's arguments.
    using numbers = std::span<const std::uint64_t>;
    std::uint64_t address(numbers all) const { return all[argument] + all[argument + 1]; }
    numbers sizes(numbers all) const { return all.subspan(argument + 2, rank); }
    numbers strides(numbers all) const { return all.subspan(argument + 2 + rank, rank - 1); }

    /// False if it is malformed, or reaches past the last of a launch's arguments.
    bool fits(std::size_t arguments) const {
        return rank >= 1 && rank <= most_dimensions && argument + argument_count() <= arguments &&
               (element_bytes == 4 || (!rounds_to_tf32 && (element_bytes == 1 || element_bytes == 2))) &&
               (line_bytes() == 32 || line_bytes() == 64 || line_bytes() == 128);
    }
};

/// A tensor map in the hardware's own form.
struct alignas(64) encoded_map {
    std::array<std::uint64_t, 16> words = {};
};

} // namespace ingot::runtime
