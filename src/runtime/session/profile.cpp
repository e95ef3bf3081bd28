#include "src/runtime/session/profile.hpp"

#include <algorithm>

namespace ingot::runtime {
namespace {

/// Times one launch. A GPU takes longer to start a graph than to run a small kernel, so there the graph repeats it.
/// That changes no result, as no kernel reads what it writes.
class launch_timer {
public:
    void sample(device& where, const planned_launch& planned, const address_table& addresses) {
        if (!repeated_)
            prepare(where, planned, addresses);
        samples_.push_back(where.time(*repeated_) / static_cast<double>(repeats_));
    }

    double median() {
        if (samples_.empty())
            return 0;
        const auto middle = samples_.begin() + (std::ssize(samples_) / 2);
        std::ranges::nth_element(samples_, middle);
        return *middle;
    }

private:
    void prepare(device& where, const planned_launch& planned, const address_table& addresses) {
        constexpr double wanted_seconds = 200e-6;
        constexpr double most_repeats = 32;

        std::vector<launch> nodes(1);
        planned.resolve(addresses, nodes.front());
        repeated_ = where.record(nodes);
        if (where.id().kind == device_kind::cpu)
            return;
        repeats_ = static_cast<std::size_t>(std::clamp(wanted_seconds / where.time(*repeated_), 1.0, most_repeats));
        repeated_ = where.record(std::vector(repeats_, nodes.front()));
    }

    std::unique_ptr<graph> repeated_;
    std::size_t repeats_ = 1;
    std::vector<double> samples_;
};

} // namespace

std::vector<double> time_launches(device& where, const call_plan& plan, const address_table& addresses,
                                  std::size_t count, std::size_t iterations) {
    // Each round is a whole call in order, so that every kernel reads the values that it would in use.
    std::vector<launch_timer> timers(count);
    for (std::size_t round = 0; round < iterations; ++round) {
        for (const auto& step : plan.steps) {
            if (const auto* copy = std::get_if<planned_copy>(&step))
                copy->queue(where, addresses, nullptr);
            else
                for (const planned_launch& planned : std::get<stretch>(step).launches)
                    timers[planned.position].sample(where, planned, addresses);
        }
    }
    where.wait(nullptr);

    std::vector<double> seconds(count);
    std::ranges::transform(timers, seconds.begin(), &launch_timer::median);
    return seconds;
}

} // namespace ingot::runtime
