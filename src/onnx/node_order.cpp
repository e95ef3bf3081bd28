#include "src/onnx/node_order.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <unordered_map>

namespace ingot::onnx {
namespace {

/// For each value, the node that makes it; null for an input or an initialiser.
using producer_map = std::unordered_map<std::string_view, const graph_node*>;

producer_map producers_of(const graph& file) {
    producer_map producers;
    const auto define = [&](const std::string& name, const graph_node* node) {
        if (!name.empty() && !producers.emplace(name, node).second)
            fail("the value '", name, "' is defined twice");
    };
    for (const graph_input& input : file.inputs)
        define(input.name, nullptr);
    for (const auto& [name, tensor] : file.initializers)
        define(name, nullptr);
    for (const graph_node& node : file.nodes)
        for (const std::string& name : node.outputs)
            define(name, &node);
    return producers;
}

/// Its inputs, then what it captures.
const std::string& read_by(const graph_node& node, std::size_t i) {
    return i < node.inputs.size() ? node.inputs[i] : node.captures[i - node.inputs.size()];
}

/// `roots` and all that they need, depth first, each after its inputs.
std::vector<const graph_node*> post_order(const std::vector<const graph_node*>& roots, const producer_map& producers) {
    struct step {
        const graph_node* node;
        std::size_t next_input = 0;
    };
    std::vector<const graph_node*> order;
    std::unordered_map<const graph_node*, bool> finished;
    std::vector<step> path;
    const auto visit = [&](const graph_node* node) {
        if (node == nullptr)
            return;
        if (const auto [state, is_new] = finished.emplace(node, false); is_new)
            path.push_back({node});
        else if (!state->second)
            fail("node '", node->name, "' depends on its own output, but a graph must have no cycle");
    };

    for (const graph_node* root : roots) {
        visit(root);
        while (!path.empty()) {
            const graph_node* node = path.back().node;
            if (path.back().next_input == node->inputs.size() + node->captures.size()) {
                finished[node] = true;
                order.push_back(node);
                path.pop_back();
            } else if (const std::string& name = read_by(*node, path.back().next_input++); !name.empty()) {
                if (!producers.contains(name))
                    fail("node '", node->name, "' reads '", name, "', which nothing defines");
                visit(producers.at(name));
            }
        }
    }
    return order;
}

} // namespace

std::vector<const graph_node*> needed_nodes(const graph& file, const std::vector<std::string>& outputs,
                                            const std::vector<std::string>& outer) {
    producer_map producers = producers_of(file);
    for (const std::string& name : outer)
        producers.emplace(name, nullptr);
    std::vector<const graph_node*> roots;
    for (const std::string& name : outputs) {
        if (!producers.contains(name))
            fail("the output '", name, "' is not a value of the graph");
        roots.push_back(producers.at(name));
    }
    std::vector<const graph_node*> needed = post_order(roots, producers);
    // The nodes are in one array, so their addresses are in the file's order.
    std::ranges::sort(needed);
    return post_order(needed, producers);
}

} // namespace ingot::onnx
