#pragma once

#include <ingot/program.hpp>

namespace ingot::driver {

/// What one launch reads and gives.
struct kernel_links {
    /// Earlier launches, as positions in `executable::kernels()`.
    std::vector<std::size_t> sources;
    /// The program's inputs that it reads, and outputs that it writes.
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::vector<shape> results;
};

/// The links of each launch, from the program as `optimize` leaves it. It is empty if that is not simply the
/// executable's launches in order, as with control flow.
std::vector<kernel_links> link_kernels(const program& optimized, const executable& exe);

} // namespace ingot::driver
