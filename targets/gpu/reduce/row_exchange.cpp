#include "targets/gpu/reduce/row_exchange.hpp"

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
    : here_(&here), place_(std::move(place)), step_(vectors.along() ? 1 : place_.rows_per_block),
      in_warp_(std::clamp(here.target->warp_size / step_, 1, schedule.parts)),
      fields_(vectors.along() || (!schedule.resident && here.body->source().domain().cores().size() > 1)
                  ? running_reduction::most_fields
                  : 1) {
    for (instruction_ref core : here.body->source().domain().cores()) {
        const auto size = static_cast<int>(size_of(compute_type(core->type())));
        slot_bytes_ = std::max(slot_bytes_, size * (vectors.along() ? 1 : vectors.lanes));
    }
    in_block_ = allocate(schedule.parts / in_warp_);
    in_cluster_ = allocate(schedule.blocks);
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

row_exchange::slots row_exchange::allocate(int shares) const {
    if (shares == 1)
        return {};
    const std::int64_t count = std::int64_t{2} * fields_ * shares * place_.rows_per_block;
    return {shares, here_->code().shared(uint8_type, count * slot_bytes_)};
}

void row_exchange::await_cluster() const {
    if (in_cluster_.shares > 1)
        here_->hardware().cluster_wait(here_->code());
}

kernel::buffer row_exchange::slot(const slots& in, const expr& number, std::size_t field, const expr& share,
                                  const value& like) const {
    const expr index = ((number % 2 * fields_ + field) * in.shares + share) * place_.rows_per_block + place_.row;
    return in.memory.at(here_->indices().evaluate(index * slot_bytes_)).as(carrier_of(like));
}

values row_exchange::collect(const running_reduction& pass, const slots& from, const values& like,
                             const expr& number) const {
    if (from.shares == 1)
        return like;
    // The lanes of a warp divide the shares among them.
    const int width = std::min(from.shares, in_warp_);
    std::vector<values> received(static_cast<std::size_t>(from.shares / width));
    for (std::size_t k = 0; k < received.size(); ++k) {
        for (std::size_t i = 0; i < like.size(); ++i) {
            const kernel::buffer memory = slot(from, number, i, k * width + place_.part % width, like[i]);
            received[k].push_back(as_type(memory.load(0, like[i].lanes(), whole(like[i])), like[i].type()));
        }
    }
    return pass.merge(received, width, step_);
}

void row_exchange::send_to_cluster(const values& state, const expr& number, const kernel::buffer& mbarrier) const {
    const primitives& hardware = here_->hardware();
    here_->when(equal(place_.part, 0), [&] {
        hardware.expect_bytes(mbarrier, in_cluster_.shares * static_cast<int>(state.size()) * bytes_of(state[0]));
    });
    here_->when(less(place_.part, in_cluster_.shares), [&] {
        const value peer = as_type(here_->indices().evaluate(place_.part), int32_type);
        for (std::size_t i = 0; i < state.size(); ++i)
            hardware.store_to_peer(slot(in_cluster_, number, i, place_.rank, state[i]),
                                   as_type(state[i], carrier_of(state[i])), mbarrier, peer);
    });
}

values row_exchange::merge(const running_reduction& pass, const values& state, const expr& number) const {
    const values of_warp = in_warp_ == 1 ? state : pass.merge({state}, in_warp_, step_);
    if (in_block_.shares > 1) {
        here_->when(equal(place_.part % in_warp_, 0), [&] {
            for (std::size_t i = 0; i < of_warp.size(); ++i)
                slot(in_block_, number, i, place_.part / in_warp_, of_warp[i])
                    .store(0, as_type(of_warp[i], carrier_of(of_warp[i])), whole(of_warp[i]));
        });
        here_->barrier();
    }
    if (in_cluster_.shares == 1)
        return collect(pass, in_block_, of_warp, number);

    codegen::index_values& indices = here_->indices();
    const kernel::buffer mbarrier = mbarriers_.at(indices.evaluate(number % 2));
    here_->when(less(place_.part, in_warp_),
                [&] { send_to_cluster(collect(pass, in_block_, of_warp, number), number, mbarrier); });
    here_->hardware().wait_mbarrier(mbarrier, as_type(indices.evaluate(number / 2 % 2), int32_type));
    return collect(pass, in_cluster_, of_warp, number);
}

} // namespace ingot::gpu
