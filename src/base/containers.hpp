#pragma once

#include <cstddef>
#include <string_view>

/// A program deals only in tensors. A sequence or an optional that is one of its inputs or outputs is a few of them,
/// in this order, which have its name and one of these endings.
namespace ingot::containers {

/// One bool: whether an optional has a value. The value follows, as a sequence or under the plain name.
inline constexpr std::string_view present = "#present";
/// The elements of all tensors of a sequence, one after another.
inline constexpr std::string_view elements = "#elements";
/// int64 [tensors, `most_dimensions`]: each tensor's dimensions, filled up with -1.
inline constexpr std::string_view dims = "#dims";
/// The elements of an output whose rank only the call can tell. Its `dims` follow, as a plain list.
inline constexpr std::string_view flat = "#flat";

inline constexpr std::size_t most_dimensions = 8;

} // namespace ingot::containers
