#include "targets/gpu/row_exchange.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

/// A block can send another only whole words.
element_type carrier_of(const value& x) { return x.lanes() == 1 && size_of(x.type()) < 4 ? int32_type : x.type(); }
value as_type(const value& x, element_type type) { return x.type() == type ? x : cast(x, type); }
int bytes_of(const value& x) { return x.lanes() * static_cast<int>(size_of(carrier_of(x))); }
kernel::access whole(const value& x) { return {std::min(bytes_of(x), widest_access)}; }

} // namespace

row_exchange::row_exchange(const block& here, const row_vectors& vectors, const row_schedule& schedule, row_place place)
    : here_(&here), schedule_(schedule), place_(std::move(place)),
      in_warp_(vectors.along() ? std::min(schedule.parts, here.target->warp_size) : 1),
      shares_(schedule.parts / in_warp_ * schedule.blocks), fields_(vectors.along() ? 2 : 1) {
    if (shares_ == 1)
        return;
    for (instruction_ref core : here.body->source().domain().cores()) {
        const auto size = static_cast<int>(size_of(compute_type(core->type())));
        slot_bytes_ = std::max(slot_bytes_, size * (vectors.along() ? 1 : vectors.lanes));
    }
    slots_ = here.code().shared(uint8_type, std::int64_t{2} * fields_ * shares_ * place_.rows_per_block * slot_bytes_);
    if (schedule.blocks == 1)
        return;
    here.code().set_cluster(schedule.blocks);
    mbarriers_ = here.code().shared(int64_type, 2);
    here.when(equal(here.thread, 0), [&] {
        here.hardware().init_mbarrier(mbarriers_, 1);
        here.hardware().init_mbarrier(mbarriers_.at(1), 1);
        here.hardware().publish_mbarriers(here.code());
    });
    here.hardware().cluster_arrive(here.code());
}

void row_exchange::await_cluster() const {
    if (schedule_.blocks > 1)
        here_->hardware().cluster_wait(here_->code());
}

kernel::buffer row_exchange::slot(const expr& number, std::size_t field, const expr& share, element_type type) const {
    const expr index = ((number % 2 * fields_ + field) * shares_ + share) * place_.rows_per_block + place_.row;
    return slots_.at(here_->indices().evaluate(index * slot_bytes_)).as(type);
}

void row_exchange::send_within_block(const values& state, const expr& number) const {
    here_->when(equal(place_.part % in_warp_, 0), [&] {
        for (std::size_t i = 0; i < state.size(); ++i) {
            const element_type carrier = carrier_of(state[i]);
            slot(number, i, place_.part / in_warp_, carrier).store(0, as_type(state[i], carrier), whole(state[i]));
        }
    });
    here_->barrier();
}

void row_exchange::send_to_cluster(const values& state, const expr& number) const {
    fused::index_values& indices = here_->indices();
    const primitives& hardware = here_->hardware();
    const kernel::buffer mbarrier = mbarriers_.at(indices.evaluate(number % 2));
    here_->when(equal(here_->thread, 0), [&] {
        hardware.expect_bytes(mbarrier, shares_ * static_cast<int>(state.size()) * bytes_of(state[0]));
    });
    const expr peer = place_.part % in_warp_;
    const expr share = place_.rank * (shares_ / schedule_.blocks) + place_.part / in_warp_;
    here_->when(less(peer, schedule_.blocks), [&] {
        for (std::size_t i = 0; i < state.size(); ++i) {
            const element_type carrier = carrier_of(state[i]);
            hardware.store_to_peer(slot(number, i, share, carrier), as_type(state[i], carrier), mbarrier,
                                   as_type(indices.evaluate(peer), int32_type));
        }
    });
    hardware.wait_mbarrier(mbarrier, as_type(indices.evaluate(number / 2 % 2), int32_type));
}

values row_exchange::merge(const running_reduction& pass, const values& state, const expr& number) const {
    values of_warp = in_warp_ == 1 ? state : pass.merge({state}, in_warp_);
    if (shares_ == 1)
        return of_warp;
    if (schedule_.blocks == 1)
        send_within_block(of_warp, number);
    else
        send_to_cluster(of_warp, number);

    // The lanes of a warp divide the shares among them.
    const int width = std::min(shares_, in_warp_);
    std::vector<values> received(static_cast<std::size_t>(shares_ / width));
    for (std::size_t k = 0; k < received.size(); ++k) {
        for (std::size_t i = 0; i < state.size(); ++i) {
            const kernel::buffer from = slot(number, i, k * width + place_.part % width, carrier_of(state[i]));
            received[k].push_back(as_type(from.load(0, state[i].lanes(), whole(state[i])), state[i].type()));
        }
    }
    return pass.merge(received, width);
}

} // namespace ingot::gpu
