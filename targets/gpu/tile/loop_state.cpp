#include "targets/gpu/tile/loop_state.hpp"

#include <algorithm>

namespace ingot::gpu {

using kernel::values;

void loop_state::put(const tile& now, const tile& model, values& out) {
    std::ranges::copy(now.in_parts_like(model).parts(), std::back_inserter(out));
}

tile loop_state::take(const tile& model, cursor& next) {
    const auto first = std::exchange(next, next + std::ssize(model.parts()));
    return model.with_parts({first, next});
}

values loop_state::save() const {
    values all;
    for (const variable& each : variables_)
        each.put(all);
    return all;
}

void loop_state::restore(const values& saved) const {
    auto next = saved.begin();
    for (const variable& each : variables_)
        each.take(next);
}

void loop(const block& here, const expr& extent, const loop_state& state,
          const std::function<void(const expr&)>& body) {
    state.restore(here.indices().loop(extent, state.save(), [&](const expr& i, const values& now) {
        state.restore(now);
        body(i);
        return state.save();
    }));
}

void branch(const kernel::value& condition, const loop_state& state, const std::function<void()>& if_true,
            const std::function<void()>& if_false) {
    const values before = state.save();
    const auto side = [&](const std::function<void()>& body) {
        state.restore(before);
        body();
        return state.save();
    };
    state.restore(condition.owner().branch(condition, [&] { return side(if_true); }, [&] { return side(if_false); }));
}

} // namespace ingot::gpu
