#include "targets/gpu/tile/consumer_sides.hpp"

namespace ingot::gpu {

consumer_sides::consumer_sides(const block& here, int sides, int warps)
    : here_(&here), sides_(sides), warps_(warps), turns_(here.code().shared(int64_type, sides)) {}

void consumer_sides::initialize() const {
    for (int i = 0; sides_ > 1 && i < sides_; ++i)
        here_->hardware().init_mbarrier(turns_.at(i), warps_);
}

void consumer_sides::await_turn(const expr& side, const expr& round) const {
    if (sides_ > 1)
        here_->hardware().wait_mbarrier(turns_.at(here_->indices().word(side)),
                                        here_->indices().word((round + side + 1) % 2));
}

void consumer_sides::pass_turn(const expr& side) const {
    here_->when(sides_ > 1 ? equal(here_->lane(), 0) : 0,
                [&] { here_->hardware().arrive(turns_.at(here_->indices().word(1 - side))); });
}

} // namespace ingot::gpu
