#pragma once

#include <ingot/argument.hpp>

/// The memory of weights that were read from a file.
namespace ingot {

/// Bytes that are to be filled once, aligned to 64. A large block has pages of its own, for `release_pages`.
argument allocate_pages(std::size_t bytes);

/// A copy in such memory. The system gets the string's pages back, which `free` does not promise.
argument move_to_pages(std::string bytes);

/// Says that a pass has made its own copy of these weights. The parsed program still has them, and may be compiled
/// again, so they move to a nameless file on disk and stay readable at the same address.
/// This is advice: it does nothing unless `allocate_pages` made the memory and a folder for temporary files has room.
void release_pages(const argument& weights);

} // namespace ingot
