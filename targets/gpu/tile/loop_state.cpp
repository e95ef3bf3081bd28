#include "targets/gpu/tile/loop_state.hpp"

#include <algorithm>

namespace ingot::gpu {

using kernel::values;

void loop_state::walk(tile& x, const tile& model, const visitor& visit) {
    values parts = x.in_parts_like(model).parts();
    std::ranges::for_each(parts, visit);
    x = model.with_parts(parts);
}

values loop_state::save() const {
    values all;
    for (const auto& each : variables_)
        each(false, [&](const kernel::value& x) { all.push_back(x); });
    return all;
}

void loop_state::restore(const values& saved) const {
    auto next = saved.begin();
    for (const auto& each : variables_)
        each(true, [&](kernel::value& x) { x = *next++; });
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
