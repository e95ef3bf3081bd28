#pragma once

#include "src/ops/control_flow.hpp"
#include "src/ops/term.hpp"

namespace ingot::op {

/// Where a formula gets the sizes that only a call knows. An importer has its own, which names and bounds them.
struct size_source {
    /// Has the host read a tensor of one length.
    std::function<expr(const term&)> read;
    /// A symbol that nothing else has, for a loop to define. The text is a hint for its name.
    std::function<expr(const std::string&)> name;
};

inline size_source fresh_sizes(builder& b) {
    return {[&b](const term& length) { return read_fresh_sizes(b, length.to(int64_type).get()).at(0); },
            [](const std::string& /*hint*/) { return fresh_size(); }};
}

} // namespace ingot::op
