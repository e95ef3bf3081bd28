#pragma once

#include "src/runtime/session/indirect_graph.hpp"
#include "src/runtime/session/lru_cache.hpp"

namespace ingot::runtime {

/// One session's graphs: one for each sequence of kernels, whatever the sizes and addresses.
class graph_cache {
public:
    /// `last_call` follows every earlier replay.
    graph_cache(const loaded_program& loaded, fence& last_call, std::size_t capacity)
        : loaded_(loaded), device_(loaded.get_device()), last_call_(last_call), graphs_(capacity) {}

    /// Updates the nodes that differ from the graph's last replay, and queues it.
    ///
    /// If most of many launches differ from the last call's, an `indirect_graph` serves instead. Until there is one,
    /// they are queued one by one, so that the GPU works while the host is still at it.
    void replay(const stretch& work, const symbol_values& sizes, const address_table& addresses, void* stream);

private:
    struct recording {
        /// The launches of the last call, and where they came from.
        std::vector<launch> nodes;
        std::uint64_t serial = 0;
        std::uint64_t scratch = 0;

        std::unique_ptr<graph> recorded;
        /// The nodes for which the graph holds something else.
        std::vector<bool> stale;

        std::unique_ptr<indirect_graph> indirect;
        /// The `serial` of the last call, even if `nodes` missed it.
        std::uint64_t latest = 0;
    };
    /// Gives the number of nodes that changed.
    static std::size_t resolve(recording& it, const stretch& work, const address_table& addresses);
    void replay_changed(recording& it, const stretch& work, const address_table& addresses, void* stream);

    const loaded_program& loaded_;
    device& device_;
    fence& last_call_;
    lru_cache<std::vector<std::size_t>, recording> graphs_;
    std::size_t changed_calls_ = 0;
};

} // namespace ingot::runtime
