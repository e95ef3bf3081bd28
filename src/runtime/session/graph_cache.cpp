#include "src/runtime/session/graph_cache.hpp"

#include "src/runtime/session/branches.hpp"

#include <ingot/error.hpp>
#include <ingot/warning.hpp>

#include <algorithm>
#include <utility>

namespace ingot::runtime {
namespace {

template <class Future>
bool is_ready(const Future& result) {
    return result.valid() && result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

} // namespace

std::size_t graph_cache::resolve_values(recording& it, const stretch& work, const address_table& addresses) {
    const planned_values& planned = work.launches.front().values;
    earlier_.resize(planned.all.size());
    std::ranges::transform(planned.all, earlier_.begin(),
                           [&](const planned_value& each) { return each.in(addresses); });
    std::swap(earlier_, it.values);
    if (earlier_.empty())
        return work.launches.size();
    const auto differs = [&](std::size_t source) {
        return it.values[source - planned.first_source] != earlier_[source - planned.first_source];
    };
    return std::ranges::count_if(work.launches, [&](const planned_launch& each) {
        return std::ranges::any_of(each.sources->grid, differs) ||
               std::ranges::any_of(each.sources->arguments, differs);
    });
}

std::size_t graph_cache::resolve_nodes(recording& it, const stretch& work, const address_table& addresses) {
    const bool were_current = std::exchange(it.are_nodes_current, false);
    std::size_t changed = 0;
    for (std::size_t i = 0; i < it.nodes.size(); ++i) {
        const planned_launch& planned = work.launches[i];
        if ((!were_current || planned.has_callers_tensors) && planned.resolve(addresses, it.nodes[i])) {
            it.stale[i] = true;
            ++changed;
        }
    }
    it.are_nodes_current = true;
    return changed;
}

/// Building a graph takes as long as several calls, so another thread does it.
void graph_cache::start_recording(recording& it, const stretch& work) {
    if (it.patched.valid() || has_failed_ || (latest_.valid() && !is_ready(latest_)) ||
        std::ranges::any_of(it.nodes, [](const launch& node) { return node.kernel->is_host_function; }))
        return;
    if (!patcher_)
        patcher_ = device_.make_patcher();
    if (!patcher_)
        return;
    std::vector<indirect_launch> nodes;
    for (const planned_launch& planned : std::span{work.launches}.subspan(head_)) {
        const auto position = [&](std::size_t source) { return source - planned.values.first_source; };
        indirect_launch& node = nodes.emplace_back(indirect_launch{planned.kernel});
        std::ranges::transform(planned.sources->grid, node.grid.begin(), position);
        node.arguments.resize(planned.sources->arguments.size());
        std::ranges::transform(planned.sources->arguments, node.arguments.begin(), position);
    }
    it.patched = latest_ =
        std::async(std::launch::async, [patcher = patcher_.get(), nodes = std::move(nodes), values = it.values] {
            return std::shared_ptr<patched_graph>(patcher->record(nodes, values));
        });
}

patched_graph* graph_cache::patched_graph_of(recording& it) {
    try {
        return is_ready(it.patched) ? it.patched.get().get() : nullptr;
    } catch (const error& problem) {
        it.patched = {};
        if (!std::exchange(has_failed_, true))
            warn(to_text("calls with new sizes are launched kernel by kernel, because ", problem.what()));
        return nullptr;
    }
}

void graph_cache::replay_changed(recording& it, const stretch& work, const address_table& addresses, void* stream) {
    const std::string trial =
        std::getenv("INGOT_TRIAL_CHANGING") ? std::getenv("INGOT_TRIAL_CHANGING") : "";                        // TRIAL
    if (trial == "pieces" && keeps_changing_) {                                                                // TRIAL
        resolve_nodes(it, work, addresses);                                                                    // TRIAL
        const bool is_new = it.pieces.empty();                                                                 // TRIAL
        for (std::size_t first = 0, size = 8, n = 0; first < it.nodes.size(); first += size, size *= 2, ++n) { // TRIAL
            if (it.nodes.size() - first < 2 * size)                                                            // TRIAL
                size = it.nodes.size() - first;                                                                // TRIAL
            if (is_new)                                                                                        // TRIAL
                it.pieces.push_back(device_.record(std::span{it.nodes}.subspan(first, size)));                 // TRIAL
            for (std::size_t i = 0; i < size && !is_new; ++i)                                                  // TRIAL
                it.pieces[n]->update(i, it.nodes[first + i]);                                                  // TRIAL
            it.pieces[n]->replay(stream);                                                                      // TRIAL
        } // TRIAL
        return; // TRIAL
    } // TRIAL
    has_failed_ |= trial == "direct"; // TRIAL
    if (patched_graph* patched = patched_graph_of(it)) {
        for (std::size_t i = 0; i < head_; ++i) {
            if (work.launches[i].resolve(addresses, it.nodes[i]))
                it.stale[i] = true;
            device_.run(it.nodes[i], stream);
        }
        patched->replay(it.values, stream);
        return;
    }
    resolve_nodes(it, work, addresses);
    for (const launch& node : it.nodes)
        device_.run(node, stream);
    if (keeps_changing_)
        start_recording(it, work);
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
    const std::size_t many = std::max(few_updates, count / 2);
    const bool is_known = found.serial != 0;
    bool has_most_changed = false;
    if (found.serial != work.serial || found.scratch != addresses[address_table::scratch]) {
        found.are_nodes_current = false;
        has_most_changed = resolve_values(found, work, addresses) > many;
        found.serial = work.serial;
        found.scratch = addresses[address_table::scratch];
    }
    // With the same plan, only the caller's tensors can have moved.
    if (const bool were_current = found.are_nodes_current;
        !has_most_changed && resolve_nodes(found, work, addresses) > many && were_current) {
        resolve_values(found, work, addresses);
        has_most_changed = true;
    }
    if (has_most_changed) {
        keeps_changing_ |= is_known;
        replay_changed(found, work, addresses, stream);
        return;
    }
    if (!found.recorded) {
        found.recorded = device_.runs_branches()
                             ? device_.record_branches(found.nodes, plan_branches(program_, work, sizes))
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
