#include "targets/gpu/report/listing.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace ingot::gpu {
namespace {

using edge = std::pair<std::size_t, std::size_t>;

/// Those that lead to an instruction on the way from the entry.
std::vector<edge> back_edges(const listing& kernel) {
    enum class mark : std::uint8_t { unseen, on_path, done };
    std::vector<mark> marks(kernel.size());
    std::vector<edge> found;
    // Each instruction, and how many of its successors have been tried.
    std::vector<edge> path{{0, 0}};
    while (!path.empty()) {
        const auto [at, tried] = path.back();
        const bool is_done = tried == kernel[at].successors.size();
        marks[at] = is_done ? mark::done : mark::on_path;
        if (is_done) {
            path.pop_back();
            continue;
        }
        ++path.back().second;
        const std::size_t next = kernel[at].successors[tried];
        if (marks[next] == mark::on_path)
            found.emplace_back(at, next);
        else if (marks[next] == mark::unseen)
            path.emplace_back(next, 0);
    }
    return found;
}

/// For each loop's header, all that lead back to it.
std::map<std::size_t, std::set<std::size_t>> natural_loops(const listing& kernel) {
    std::vector<std::vector<std::size_t>> predecessors(kernel.size());
    for (std::size_t i = 0; i < kernel.size(); ++i)
        for (const std::size_t next : kernel[i].successors)
            predecessors[next].push_back(i);
    std::map<std::size_t, std::set<std::size_t>> loops;
    for (const auto& [latch, header] : back_edges(kernel)) {
        std::set<std::size_t>& body = loops[header];
        body.insert(header);
        for (std::vector pending{latch}; !pending.empty();) {
            const std::size_t next = pending.back();
            pending.pop_back();
            if (body.insert(next).second)
                pending.insert(pending.end(), predecessors[next].begin(), predecessors[next].end());
        }
    }
    return loops;
}

} // namespace

listing find_main_loop(const listing& kernel) {
    const std::map<std::size_t, std::set<std::size_t>> loops = natural_loops(kernel);
    std::array<int, 3> heaviest{};
    std::vector<std::size_t> order;
    for (const auto& [header, body] : loops) {
        std::set<std::size_t> own = body;
        for (const auto& [inner_header, inner] : loops)
            if (inner_header != header && body.contains(inner_header))
                std::erase_if(own, [&](std::size_t i) { return inner.contains(i); });
        std::array<int, 3> weight{0, 0, static_cast<int>(own.size())};
        for (const std::size_t i : own) {
            const listed_instruction& it = kernel[i];
            weight[0] += it.is_matrix() ? 1 : 0;
            weight[1] += it.is("fma") || it.is("_mad_mix") || it.is("_dot") || it.is("dp4a") ? 1 : 0;
        }
        if (weight <= heaviest)
            continue;
        heaviest = weight;
        order.assign(body.begin(), body.end());
        std::ranges::rotate(order, std::ranges::find(order, header));
    }
    listing loop;
    for (const std::size_t i : order)
        loop.push_back(kernel[i]);
    return loop;
}

} // namespace ingot::gpu
