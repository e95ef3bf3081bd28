#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot::test {

struct amd_instruction {
    int line = 0;
    std::string text;
    std::string mnemonic;
    /// For each operand, the halves of the registers that it names: 16 bits each, numbered across all files.
    std::vector<std::vector<int>> operands;
    /// The numbers of the instructions that may run next.
    std::vector<std::size_t> successors;
};

struct amd_kernel {
    /// 9 for CDNA, 11 for RDNA3 and 12 for RDNA4.
    int generation = 0;
    std::vector<amd_instruction> instructions;
};

/// Reads one kernel of LLVM's assembly.
amd_kernel parse_amd_assembly(std::string_view assembly);

} // namespace ingot::test
