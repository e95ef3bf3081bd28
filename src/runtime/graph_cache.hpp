#pragma once

#include "src/runtime/call_plan.hpp"
#include "src/runtime/lru_cache.hpp"

namespace ingot::runtime {

/// One session's graphs: one for each sequence of kernels, whatever the sizes and addresses.
class graph_cache {
public:
    /// `last_call` follows every earlier replay.
    graph_cache(device& where, fence& last_call, std::size_t capacity)
        : device_(where), last_call_(last_call), graphs_(capacity) {}

    /// Updates the nodes that differ from the graph's last replay, and queues it.
    void replay(const stretch& work, const address_table& addresses, void* stream);

private:
    struct recording {
        /// What each node of the graph holds now.
        std::vector<launch> nodes;
        std::unique_ptr<graph> recorded;
    };
    recording record(const stretch& work, const address_table& addresses, void* stream);

    device& device_;
    fence& last_call_;
    lru_cache<std::vector<std::size_t>, recording> graphs_;
};

} // namespace ingot::runtime
