#include "fuzzer.hpp"

#include <ingot/rewrite/fused_group.hpp>

#include <algorithm>
#include <random>

namespace ingot::fuzzer {

program with_random_group(const program& p, std::uint64_t seed, const target& t) {
    std::mt19937_64 random(seed);
    for (const std::size_t length : {12, 8, 6, 5, 4, 3, 3, 2, 1}) {
        program grouped = p;
        module& m = *grouped.get_main_module();
        m.remove_dead_code();
        std::vector<instruction_ref> ops = m.instructions();
        std::erase_if(ops, [](instruction_ref ins) { return ins->name().starts_with('@'); });
        if (ops.empty())
            break;
        // No path can leave a run of neighbours and enter it again.
        const std::size_t count = std::min(length, ops.size());
        const auto first = ops.begin() + static_cast<std::ptrdiff_t>(random() % (ops.size() - count + 1));
        fuse_group(m, {first, first + static_cast<std::ptrdiff_t>(count)});
        try {
            static_cast<void>(grouped.optimize(t));
            return grouped;
        } catch (const error& refusal) {
            if (std::string_view(refusal.what()).find("cannot be one kernel: it needs") == std::string_view::npos)
                throw;
        }
    }
    return p;
}

} // namespace ingot::fuzzer
