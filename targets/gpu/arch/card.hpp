#pragma once

#include "src/runtime/device/device_facts.hpp"
#include "targets/gpu/arch/chip.hpp"

/// Dividing work by the multiprocessors of the card that a call runs on. Where the nominal card needs no such division
/// at any size, the kernel stays free of it: it is then right on every card, and a smaller one runs it in waves.
namespace ingot::gpu {

/// The blocks or clusters of a persistent kernel: one for each tile, but no more than are `resident` at once on a
/// number of multiprocessors.
inline expr persistent_grid(const chip& target, const expr& tiles, const std::function<expr(const expr&)>& resident) {
    const bool is_one_wave = min(tiles, resident(target.nominal_multiprocessors)) == tiles;
    return is_one_wave ? tiles : min(tiles, resident(runtime::multiprocessors_symbol()));
}

/// A guard: `work` is at most `each` for each multiprocessor.
inline expr at_most_per_multiprocessor(const chip& target, const expr& work, std::int64_t each) {
    const expr nominal = less_equal(work, each * target.nominal_multiprocessors);
    return nominal.is_constant() ? nominal : less_equal(work, each * runtime::multiprocessors_symbol());
}

/// A guard: `work` is at least `each` for each multiprocessor.
inline expr at_least_per_multiprocessor(const chip& target, const expr& work, std::int64_t each) {
    return at_most_per_multiprocessor(target, -work, -each);
}

} // namespace ingot::gpu
