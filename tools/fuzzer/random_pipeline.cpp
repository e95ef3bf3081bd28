#include "fuzzer.hpp"

#include <algorithm>
#include <random>

namespace ingot::fuzzer {

std::vector<pass> random_pipeline(std::uint64_t seed, const target& t) {
    std::mt19937_64 random{seed};
    const std::vector<pass> all = get_passes(t);
    const std::uint64_t dropped_in_eight = random() % 6;
    std::vector<pass> chosen;
    for (const pass& each : all)
        if (each.name() == "decompose" || random() % 8 >= dropped_in_eight)
            chosen.push_back(each);
    // Fusion takes only primitives.
    const auto first =
        static_cast<std::size_t>(std::ranges::find(chosen, "decompose", &pass::name) - chosen.begin()) + 1;
    for (std::uint64_t more = random() % 8; more > 0; --more) {
        const auto place = static_cast<std::ptrdiff_t>(first + (random() % (chosen.size() + 1 - first)));
        chosen.insert(chosen.begin() + place, all[random() % all.size()]);
    }
    return chosen;
}

} // namespace ingot::fuzzer
