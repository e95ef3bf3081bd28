#include "targets/gpu/pipeline.hpp"

#include <ingot/error.hpp>

#include <utility>

namespace ingot::gpu {

using kernel::value;
using kernel::values;

pipeline::pipeline(const chip& target, kernel::function& f, fused::index_values& indices, int stages, fetcher fetch,
                   const std::function<void()>& meanwhile)
    : copies_(target, f), indices_(&indices), stages_(stages), fetch_(std::move(fetch)) {
    if (stages < 2)
        fail("a pipeline needs at least 2 stages, not ", stages);
    indices.loop(stages - 1, [&](const expr& step) {
        fetch_(copies_, step, step);
        copies_.commit();
    });
    if (meanwhile)
        meanwhile();
    await(stages - 2);
}

/// Afterwards every thread sees all steps but the newest `in_flight`, and has stopped reading earlier stages.
void pipeline::await(int in_flight) const {
    copies_.wait(in_flight);
    copies_.target_->hardware->barrier(*copies_.code_);
}

expr pipeline::advance() {
    if (!following_.defined())
        fail("a pipeline advances once in each turn");
    copies_.store_deferred();
    await(stages_ - 2);
    return indices_->bind(std::exchange(following_, {}), stages_);
}

values pipeline::run(const expr& steps, values carried, const consumer& consume) {
    const int ahead = stages_ - 1;
    // The loop also carries the stages that it reads and fills.
    carried.insert(carried.end(), {indices_->evaluate(0), indices_->evaluate(ahead)});
    carried = indices_->loop(steps, carried, [&](const expr& step, const values& now) {
        const value reading = now[now.size() - 2];
        const value following = select(reading == ahead, 0, reading + 1);
        const expr stage = indices_->bind(reading, stages_);
        fetch_(copies_, step + ahead, indices_->bind(now.back(), stages_));
        copies_.close_group();

        following_ = following;
        values next = consume(step, stage, {now.begin(), now.end() - 2});
        if (following_.defined())
            advance();
        next.insert(next.end(), {following, reading});
        return next;
    });
    await(0);
    return {carried.begin(), carried.end() - 2};
}

} // namespace ingot::gpu
