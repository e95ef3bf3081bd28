#include "src/runtime/session/branches.hpp"

#include "src/runtime/device/device_facts.hpp"
#include "src/runtime/program/dependences.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>

namespace ingot::runtime {
namespace {

constexpr std::size_t most_chains = 4;

/// Rough figures, in microseconds and for one multiprocessor.
namespace rates {
constexpr double launch = 2.5;
/// What an edge between two chains takes, since no kernel starts early over it.
constexpr double crossing = 3;
constexpr double bytes = 40e3;
constexpr double flops = 2e6;
} // namespace rates

struct estimate {
    double time = 0;
    /// It leaves half of the GPU idle, or more.
    bool is_narrow = false;
    double width = 0;
};

estimate estimate_of(const host_program& program, const planned_launch& work, const symbol_values& sizes) {
    constexpr double resident_threads = 1024;
    constexpr double resident_bytes = 128 << 10;
    // A stage knows only the sizes that its launches need.
    const auto amount = [&](const expr& e) {
        return static_cast<double>(std::max<std::int64_t>(e.substitute(sizes).range().low, 0));
    };
    const kernel_binary& binary = program.binaries[work.variant->binary];
    const double multiprocessors = amount(multiprocessors_symbol());
    const double blocks = static_cast<double>(work.grid[0]) * static_cast<double>(work.grid[1] * work.grid[2]);
    const double of_one =
        std::min(std::max(binary.threads / resident_threads, binary.shared_bytes / resident_bytes), 1.0);
    const double alone =
        std::max(amount(work.step->info.bytes) / rates::bytes, amount(work.step->info.flops) / rates::flops);
    const double time = rates::launch + (alone / std::min(blocks, multiprocessors));
    // Blocks that keep their multiprocessors busy for long share them badly, however small they are.
    const double width = std::min(blocks * std::max(of_one, 1 - (rates::launch / time)) / multiprocessors, 1.0);
    return {time, width <= 0.5, width};
}

/// Takes launches in order, and puts each where it can start first. Wide ones all go to the first chain.
class list_scheduler {
public:
    void add(const std::vector<std::size_t>& after, const estimate& cost) {
        const std::size_t own = cost.is_narrow && !after.empty() ? nodes_[after.back()].chain : 0;
        placement best = place(own, after);
        for (std::size_t chain = 0; cost.is_narrow && chain < most_chains; ++chain)
            if (placement other = place(chain, after); other.start + (chain == 0 ? 0 : rates::crossing) < best.start)
                best = std::move(other);
        best.follows.at(best.chain) = nodes_.size() + 1;
        last_.at(best.chain) = nodes_.size();
        nodes_.push_back({best.chain, best.start + cost.time, best.follows});
        edges_.push_back(std::move(best.edges));
        area_ += cost.time * cost.width;
    }

    double time() const { return std::max(std::ranges::max(nodes_, {}, &node::end).end + rates::crossing, area_); }
    std::vector<node_edges> edges() && { return std::move(edges_); }

private:
    /// For each chain, the number of the first launch that need not have ended.
    using clock = std::array<std::size_t, most_chains>;

    struct node {
        std::size_t chain = 0;
        double end = 0;
        clock follows = {};
    };
    struct placement {
        std::size_t chain = 0;
        double start = 0;
        clock follows = {};
        node_edges edges;
    };

    placement place(std::size_t chain, const std::vector<std::size_t>& after) const {
        placement made{.chain = chain, .edges = {.previous = last_.at(chain)}};
        const auto follow = [&](const node& earlier, double delay) {
            made.start = std::max(made.start, earlier.end + delay);
            std::ranges::transform(made.follows, earlier.follows, made.follows.begin(), std::ranges::max);
        };
        if (made.edges.previous)
            follow(nodes_[*made.edges.previous], 0);
        for (const std::size_t earlier : std::views::reverse(after)) {
            if (earlier >= made.follows.at(nodes_[earlier].chain)) {
                follow(nodes_[earlier], rates::crossing);
                made.edges.others.push_back(earlier);
            }
        }
        return made;
    }

    std::vector<node> nodes_;
    std::vector<node_edges> edges_;
    std::array<std::optional<std::size_t>, most_chains> last_;
    /// The time that all would take if they filled the GPU without a gap.
    double area_ = 0;
};

} // namespace

std::vector<node_edges> plan_branches(const host_program& program, const stretch& work, const symbol_values& sizes) {
    // The driver takes up to 3 microseconds longer to launch a graph that is no chain.
    constexpr double least_gain = 0.1;
    const std::vector<std::vector<std::size_t>> after = find_dependences(program, work.launches);
    list_scheduler schedule;
    double as_chain = 0;
    for (std::size_t i = 0; i < work.launches.size(); ++i) {
        const estimate cost = estimate_of(program, work.launches[i], sizes);
        schedule.add(after[i], cost);
        as_chain += cost.time;
    }
    return schedule.time() < (1 - least_gain) * as_chain ? std::move(schedule).edges() : std::vector<node_edges>{};
}

} // namespace ingot::runtime
