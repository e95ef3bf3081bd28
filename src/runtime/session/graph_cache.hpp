#pragma once

#include "src/runtime/program/call_plan.hpp"
#include "src/runtime/session/lru_cache.hpp"

#include <future>

namespace ingot::runtime {

/// One session's graphs: one or two for each sequence of kernels, whatever the sizes and addresses.
class graph_cache {
public:
    /// `last_call` follows every earlier replay.
    graph_cache(const loaded_program& loaded, fence& last_call, std::size_t capacity)
        : program_(loaded.program()), device_(loaded.get_device()), last_call_(last_call), graphs_(capacity) {}

    /// Updates the nodes that differ from the graph's last replay, and queues it.
    ///
    /// If most of many launches differ from the last call's, the GPU would wait long for those updates. They then go
    /// to a second graph, which the GPU patches itself. Without that one they are queued one by one.
    void replay(const stretch& work, const symbol_values& sizes, const address_table& addresses, void* stream);

private:
    struct recording {
        /// Where the last call's launches came from.
        std::uint64_t serial = 0;
        std::uint64_t scratch = 0;
        /// Those of the first call with that plan.
        std::vector<std::uint64_t> values;
        /// The last call's launches, unless it took the patched graph.
        std::vector<launch> nodes;
        bool are_nodes_current = false;

        std::unique_ptr<graph> recorded;
        /// The nodes for which the graph holds something else.
        std::vector<bool> stale;

        std::shared_future<std::shared_ptr<patched_graph>> patched;
        std::vector<std::unique_ptr<graph>> pieces; // TRIAL
    };
    /// Both give the number of launches that changed.
    std::size_t resolve_values(recording& it, const stretch& work, const address_table& addresses);
    static std::size_t resolve_nodes(recording& it, const stretch& work, const address_table& addresses);
    void replay_changed(recording& it, const stretch& work, const address_table& addresses, void* stream);
    patched_graph* patched_graph_of(recording& it);
    void start_recording(recording& it, const stretch& work);

    const host_program& program_;
    device& device_;
    fence& last_call_;
    /// True once a sequence has come again with most of its launches changed.
    bool keeps_changing_ = false;
    std::unique_ptr<graph_patcher> patcher_;
    bool has_failed_ = false;
    std::size_t head_ = std::getenv("INGOT_TRIAL_HEAD") ? std::atoi(std::getenv("INGOT_TRIAL_HEAD")) : 0; // TRIAL
    /// The values that `resolve_values` replaced.
    std::vector<std::uint64_t> earlier_;
    /// The latest patched graph, which may still be in the making. There is one such at a time.
    std::shared_future<std::shared_ptr<patched_graph>> latest_;
    lru_cache<std::vector<std::size_t>, recording> graphs_;
};

} // namespace ingot::runtime
