#include "src/runtime/session/graph_cache.hpp"

#include "src/runtime/session/branches.hpp"

#include <utility>

namespace ingot::runtime {

std::size_t graph_cache::resolve(recording& it, const stretch& work, const address_table& addresses) {
    const bool is_same_plan =
        std::exchange(it.serial, 0) == work.serial && it.scratch == addresses[address_table::scratch];
    std::size_t changed = 0;
    for (std::size_t i = 0; i < it.nodes.size(); ++i) {
        const planned_launch& planned = work.launches[i];
        if ((!is_same_plan || planned.has_callers_tensors) && planned.resolve(addresses, it.nodes[i])) {
            it.stale[i] = true;
            ++changed;
        }
    }
    it.scratch = addresses[address_table::scratch];
    it.serial = work.serial;
    return changed;
}

void graph_cache::replay_changed(recording& it, const stretch& work, const address_table& addresses, void* stream) {
    // Twins cost a second compile, which a program that has a few sizes or stages would not earn back.
    const std::size_t patience = 16 + loaded_.program().control.size();
    if (!it.indirect && ++changed_calls_ > patience)
        it.indirect = indirect_graph::make(loaded_, work);
    if (it.indirect)
        it.indirect->replay(work, addresses, stream);
    else
        for (const launch& node : it.nodes)
            device_.run(node, stream);
}

void graph_cache::replay(const stretch& work, const symbol_values& sizes, const address_table& addresses,
                         void* stream) {
    const std::size_t count = work.launches.size();
    recording& found = graphs_.get(work.signature, [&] {
        // The graph that makes room may still be running, for an earlier call or for this one.
        if (graphs_.full()) {
            last_call_.place(stream);
            last_call_.wait();
        }
        return recording{.nodes = std::vector<launch>(count), .stale = std::vector<bool>(count)};
    });

    constexpr std::size_t few_updates = 16;
    const bool has_new_sizes = std::exchange(found.latest, work.serial) != work.serial;
    if ((found.indirect && has_new_sizes) || resolve(found, work, addresses) > std::max(few_updates, count / 2)) {
        replay_changed(found, work, addresses, stream);
        return;
    }
    if (!found.recorded) {
        found.recorded = device_.runs_branches()
                             ? device_.record_branches(found.nodes, plan_branches(loaded_.program(), work, sizes))
                             : device_.record(found.nodes);
        found.stale.assign(count, false);
    }
    for (std::size_t i = 0; i < count; ++i) {
        if (found.stale[i]) {
            found.recorded->update(i, found.nodes[i]);
            found.stale[i] = false;
        }
    }
    found.recorded->replay(stream);
}

} // namespace ingot::runtime
