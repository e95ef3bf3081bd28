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
    using cursor = kernel::values::const_iterator;

    static void put(const kernel::value& now, const kernel::value&, kernel::values& out) { out.push_back(now); }
    static void put(const tile& now, const tile& model, kernel::values& out);
    static kernel::value take(const kernel::value&, cursor& next) { return *next++; }
    static tile take(const tile& model, cursor& next);

    template <class T>
    static void put(const std::vector<T>& now, const std::vector<T>& models, kernel::values& out) {
        for (std::size_t i = 0; i < models.size(); ++i)
            put(now.at(i), models[i], out);
    }

    template <class T>
    static std::vector<T> take(std::vector<T> models, cursor& next) {
        for (T& each : models)
            each = take(each, next);
        return models;
    }

    template <class T>
    void add(T& x) {
        if constexpr (std::is_same_v<std::remove_const_t<T>, loop_state>)
            add_all(x);
        else if constexpr (requires { x.state(); })
            add_all(x.state());
        else
            variables_.push_back({[&x, model = x](kernel::values& out) { put(x, model, out); },
                                  [&x, model = x](cursor& next) { x = take(model, next); }});
    }

    struct variable {
        std::function<void(kernel::values&)> put;
        std::function<void(cursor&)> take;
    };

    void add_all(const loop_state& more) {
        variables_.insert(variables_.end(), more.variables_.begin(), more.variables_.end());
    }

    std::vector<variable> variables_;
};

/// `for (i = 0; i < extent; ++i) body(i)`.
void loop(const block& here, const expr& extent, const loop_state& state,
          const std::function<void(const expr& i)>& body);
/// The condition is a scalar bool. Both sides begin with the state as it was before.
void branch(
    const kernel::value& condition, const loop_state& state, const std::function<void()>& if_true,
    const std::function<void()>& if_false = [] {});

} // namespace ingot::gpu
