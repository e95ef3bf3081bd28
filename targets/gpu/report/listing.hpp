#pragma once

#include <string>
#include <vector>

namespace ingot::gpu {

/// One instruction of a kernel's assembly.
struct listed_instruction {
    int line = 0;
    std::string text;
    std::string mnemonic;
    /// On AMD, for each operand, the halves of the registers that it names: 16 bits each, numbered across all files.
    std::vector<std::vector<int>> operands;
    /// The numbers of the instructions that may run next.
    std::vector<std::size_t> successors;

    bool is(std::string_view part_of_mnemonic) const { return mnemonic.find(part_of_mnemonic) != std::string::npos; }
    bool is_matrix() const { return is("mma") || is("mfma"); }
};
using listing = std::vector<listed_instruction>;

/// The instructions of the loop with the most matrix instructions of its own, or else multiply-adds, or else any, from
/// its header on. Those of inner loops are not its own, but are listed. Empty if there is no loop.
listing find_main_loop(const listing& kernel);

} // namespace ingot::gpu
