#include "targets/sim/causality.hpp"

#include <algorithm>
#include <span>

namespace ingot::sim {
namespace {

void merge(causality::clock& into, const causality::clock& other) {
    into.resize(std::max(into.size(), other.size()));
    for (std::size_t i = 0; i < other.size(); ++i)
        into[i] = std::max(into[i], other[i]);
}

} // namespace

causality::causality(int blocks, int threads_per_block, int warp_size)
    : threads_per_block_(threads_per_block), warp_size_(warp_size),
      known_(static_cast<std::size_t>(blocks) * threads_per_block), warp_met_at_(known_.size()), epochs_(blocks) {}

void causality::reset() {
    entries_ = known_.size() + epochs_.size();
    now_ = 0;
    std::ranges::fill(known_, nullptr);
    std::ranges::fill(warp_met_at_, 0);
    std::ranges::fill(epochs_, 0);
}

std::uint32_t causality::knows(int thread, std::size_t entry) const {
    const int rank = thread / threads_per_block_;
    if (entry == static_cast<std::size_t>(thread))
        return now_;
    if (entry == entry_of_block(rank))
        return epochs_[rank];
    const shared_clock& known = known_[thread];
    const std::uint32_t learnt = known && entry < known->size() ? (*known)[entry] : 0;
    const bool is_in_warp = entry < known_.size() && warp_start(static_cast<int>(entry)) == warp_start(thread);
    return is_in_warp ? std::max(learnt, warp_met_at_[warp_start(thread)]) : learnt;
}

void causality::raise(clock& known, std::size_t entry, std::uint32_t to) {
    known.resize(std::max(known.size(), entry + 1));
    known[entry] = std::max(known[entry], to);
}

void causality::tell(int thread, message& to) const {
    if (known_[thread] && known_[thread] != to.last_merged)
        merge(to.known, *known_[thread]);
    to.last_merged = known_[thread];

    const int rank = thread / threads_per_block_;
    raise(to.known, entry_of_block(rank), epochs_[rank]);
    const int first = warp_start(thread);
    for (int lane = first; lane < std::min(first + warp_size_, (rank + 1) * threads_per_block_); ++lane)
        raise(to.known, lane, lane == thread ? now_ : warp_met_at_[first]);
}

causality::shared_clock causality::join(const shared_clock& a, const shared_clock& b) {
    if (!a || !b || a == b)
        return a ? a : b;
    if (a != last_join_.a || b != last_join_.b) {
        const auto both = std::make_shared<clock>(*a);
        merge(*both, *b);
        // Keeping a clock that already says it all lets more threads share it.
        const shared_clock& kept = *both == *b ? b : a;
        last_join_ = {a, b, *both == *kept ? kept : both};
    }
    return last_join_.result;
}

void causality::learn(int thread, const shared_clock& news) { known_[thread] = join(known_[thread], news); }

void causality::pool(int first_thread, int count) {
    const bool has_counters = entries_ > known_.size() + epochs_.size();
    if (!has_counters)
        return;
    const auto group = std::span(known_).subspan(first_thread, count);
    shared_clock all;
    for (const shared_clock& known : group)
        all = join(all, known);
    std::ranges::fill(group, all);
}

void causality::sync_warp(int first_thread) {
    warp_met_at_[first_thread] = now_;
    pool(first_thread, warp_size_);
}

void causality::meet_in_block(int rank, std::uint32_t epoch) {
    epochs_[rank] = epoch;
    pool(rank * threads_per_block_, threads_per_block_);
}

} // namespace ingot::sim
