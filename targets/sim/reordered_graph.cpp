#include "targets/sim/reordered_graph.hpp"

#include <queue>

namespace ingot::sim {
namespace {

class reordered_graph final : public runtime::graph {
public:
    reordered_graph(std::unique_ptr<runtime::graph> chain, std::vector<std::size_t> places)
        : chain_(std::move(chain)), places_(std::move(places)) {}

    void update(std::size_t node, const runtime::launch& changed) override { chain_->update(places_[node], changed); }
    void replay(void* stream) override { chain_->replay(stream); }

private:
    std::unique_ptr<runtime::graph> chain_;
    std::vector<std::size_t> places_;
};

} // namespace

std::unique_ptr<runtime::graph> record_reordered(runtime::device& where, std::span<const runtime::launch> nodes,
                                                 std::span<const runtime::node_edges> edges) {
    if (edges.empty())
        return where.record(nodes);
    std::vector<std::vector<std::size_t>> followers(nodes.size());
    std::vector<std::size_t> awaited(nodes.size());
    std::priority_queue<std::size_t> ready;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        std::vector<std::size_t> before = edges[i].others;
        if (const std::optional<std::size_t> previous = edges[i].previous)
            before.push_back(*previous);
        for (const std::size_t earlier : before)
            followers[earlier].push_back(i);
        awaited[i] = before.size();
        if (before.empty())
            ready.push(i);
    }

    std::vector<runtime::launch> chain;
    std::vector<std::size_t> places(nodes.size());
    while (!ready.empty()) {
        const std::size_t next = ready.top();
        ready.pop();
        places[next] = chain.size();
        chain.push_back(nodes[next]);
        for (const std::size_t follower : followers[next])
            if (--awaited[follower] == 0)
                ready.push(follower);
    }
    return std::make_unique<reordered_graph>(where.record(chain), std::move(places));
}

} // namespace ingot::sim
