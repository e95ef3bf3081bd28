#include "passes/memory/side_by_side.hpp"

#include "passes/memory/storage.hpp"

#include <algorithm>
#include <bitset>

namespace ingot {

std::vector<std::size_t> last_kernels_beside(const module& m) {
    constexpr std::size_t window = 64;
    struct ancestry {
        std::size_t kernels = 0;
        /// Bit `i` tells that it needs the kernel that is `i` before the last of those `kernels`.
        std::bitset<window> needs;
    };
    std::unordered_map<instruction_ref, ancestry> known;
    std::vector<std::size_t> kernel_positions;
    std::vector<std::size_t> last;
    for (instruction_ref ins : m.instructions()) {
        ancestry own{kernel_positions.size()};
        for (instruction_ref input : ins->inputs())
            if (const auto found = known.find(input); found != known.end())
                own.needs |= found->second.needs << (own.kernels - found->second.kernels);
        const std::size_t position = last.size();
        last.push_back(position);
        if (is_kernel(ins)) {
            for (std::size_t i = 0; i < std::min(window, own.kernels); ++i)
                if (!own.needs[i])
                    last[kernel_positions[own.kernels - 1 - i]] = position;
            kernel_positions.push_back(position);
            own = {kernel_positions.size(), (own.needs << 1).set(0)};
        }
        known.emplace(ins, own);
    }
    return last;
}

} // namespace ingot
