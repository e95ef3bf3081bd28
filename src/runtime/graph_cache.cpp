#include "src/runtime/graph_cache.hpp"

namespace ingot::runtime {

graph_cache::recording graph_cache::record(const stretch& work, const address_table& addresses, void* stream) {
    // The graph that makes room may still be running, for an earlier call or for this one.
    if (graphs_.full()) {
        last_call_.place(stream);
        last_call_.wait();
    }

    recording result;
    for (const planned_launch& planned : work.launches)
        planned.resolve(addresses, result.nodes.emplace_back());
    result.recorded = device_.record(result.nodes);
    return result;
}

void graph_cache::replay(const stretch& work, const address_table& addresses, void* stream) {
    recording& found = graphs_.get(work.signature, [&] { return record(work, addresses, stream); });
    for (std::size_t i = 0; i < found.nodes.size(); ++i) {
        if (!work.launches[i].resolve(addresses, found.nodes[i]))
            continue;
        try {
            found.recorded->update(i, found.nodes[i]);
        } catch (...) {
            // The graph does not hold what was resolved, so the next call must not find the node unchanged.
            found.nodes[i] = {};
            throw;
        }
    }
    found.recorded->replay(stream);
}

} // namespace ingot::runtime
