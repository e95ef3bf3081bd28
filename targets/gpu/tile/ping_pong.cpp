// Two waves of a SIMD in turns. A step alternates between memory and matrix instructions, with a barrier after each.
// The second half of the block's waves is one barrier behind the first, so one wave always multiplies:
//
//     first half     memory | multiply | memory   | multiply | memory   ...
//     second half           | memory   | multiply | memory   | multiply ...
//
// The first half reads a stage while the second is in the last multiplication of the step before. So a wave's part of
// a stage must have arrived before that. It refills a stage at the same time, when the second has just read it.
#include "targets/gpu/tile/pipeline.hpp"

#include <ingot/error.hpp>

namespace ingot::gpu {

void pipeline::stagger(int half) const {
    const int warps = here_->threads / here_->target->warp_size;
    if (warps != 2 * multiprocessor::simds)
        fail("ping-pong needs two warps for each SIMD, not a block of ", warps);
    // A barrier ignores the mask of lanes, so the branch must be a scalar one.
    const kernel::value own = here_->hardware().uniform(here_->indices().word(here_->warp() / multiprocessor::simds));
    here_->when(equal(here_->indices().bind(own, 2), half), [&] { here_->hardware().bare_barrier(here_->code()); });
}

void pipeline::take_turn(std::optional<int> pending_loads, const std::function<void()>& multiply) {
    const primitives& hardware = here_->hardware();
    kernel::function& f = here_->code();
    hardware.keep_order(f);
    hardware.wait_for_lds(f, pending_loads);
    hardware.bare_barrier(f);
    // The other wave's addresses and conversions would otherwise hold up the matrix instructions.
    hardware.set_priority(f, 1);
    hardware.keep_order(f);
    multiply();
    hardware.keep_order(f);
    hardware.set_priority(f, 0);
    hardware.bare_barrier(f);
    hardware.keep_order(f);
    barriers_ += 2;
}

void pipeline::take_turn(const std::function<void()>& multiply) { take_turn(std::nullopt, multiply); }

void pipeline::take_last_turn(const std::function<void(int half)>& multiply) {
    if (!std::exchange(is_in_turn_, false))
        fail("a pipeline advances once in each turn");
    // Stores need the other half to have read the stage, and no wait should follow its loads at once.
    const bool is_split = !stores_.empty() || (ahead() == 1 && barriers_ == 0);
    if (is_split) {
        take_turn([&] { multiply(0); });
        finish_stores();
    }
    take_turn(uses(load_means::lds_load) ? std::optional{(ahead() - 1) * counted_loads()} : std::nullopt, [&] {
        for (int half = is_split ? 1 : 0; half < 2; ++half)
            multiply(half);
    });
    move_on();
}

} // namespace ingot::gpu
