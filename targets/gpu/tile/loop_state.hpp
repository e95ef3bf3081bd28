#pragma once

#include "targets/gpu/tile/tile.hpp"

namespace ingot::gpu {

/// The C++ variables that a loop or a branch of the kernel assigns to. Inside it and behind it, each holds its current
/// value, so that the code reads as it would in a plain loop:
///
///     loop(here, steps, {accumulators}, [&](const expr& step) { accumulators = mma(..., accumulators); });
///
/// A variable is a `kernel::value`, a `tile`, a vector of either, or an object whose `state()` names its own.
class loop_state {
public:
    template <class... Variables>
    loop_state(Variables&&... variables) { // NOLINT(bugprone-forwarding-reference-overload)
        (add(variables), ...);
    }

    kernel::values save() const;
    void restore(const kernel::values& saved) const;

private:
    /// Is given each value of a variable, and may change it.
    using visitor = std::function<void(kernel::value&)>;

    /// `model` is the variable as it was at first, and says how a tile is cut into values.
    static void walk(kernel::value& x, const kernel::value&, const visitor& visit) { visit(x); }
    static void walk(tile& x, const tile& model, const visitor& visit);
    template <class T>
    static void walk(std::vector<T>& x, const std::vector<T>& models, const visitor& visit) {
        for (std::size_t i = 0; i < models.size(); ++i)
            walk(x.at(i), models[i], visit);
    }

    template <class T>
    void add(T& x) {
        if constexpr (std::is_same_v<std::remove_const_t<T>, loop_state>)
            variables_.insert(variables_.end(), x.variables_.begin(), x.variables_.end());
        else if constexpr (requires { x.state(); })
            add(static_cast<const loop_state&>(x.state()));
        else
            variables_.emplace_back(
                [&x, model = x](bool is_new, const visitor& visit) { walk(is_new ? x = model : x, model, visit); });
    }

    /// With `is_new`, a variable's present values do not matter, and may be out of scope.
    std::vector<std::function<void(bool is_new, const visitor&)>> variables_;
};

/// `for (i = 0; i < extent; ++i) body(i)`.
void loop(const block& here, const expr& extent, const loop_state& state,
          const std::function<void(const expr& i)>& body);
/// The condition is a scalar bool. Both sides begin with the state as it was before.
void branch(
    const kernel::value& condition, const loop_state& state, const std::function<void()>& if_true,
    const std::function<void()>& if_false = [] {});

} // namespace ingot::gpu
