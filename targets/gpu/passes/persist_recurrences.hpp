#pragma once

#include <ingot/module.hpp>
#include <ingot/pass.hpp>

namespace ingot::passes {

/// Makes one `persistent_rnn` of a loop whose step is elementwise work around products of its states with fixed
/// weights, if those fit a multiprocessor. A large batch keeps the loop, whose products share the weights among its
/// rows.
struct persist_recurrences {
    std::int64_t multiprocessors = 1;
    /// Of a block.
    std::int64_t shared_bytes = 0;

    static std::string name() { return "persist_recurrences"; }
    static pass_traits traits() { return {.sees_control_flow = true}; }
    void apply(module& m) const;
};

} // namespace ingot::passes
