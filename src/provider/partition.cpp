#include "src/provider/partition.hpp"

#include "src/onnx/import.hpp"
#include "src/provider/context_nodes.hpp"

#include <algorithm>
#include <set>

namespace ingot::provider {
namespace {

/// The first op without an importer, be it in a subgraph.
std::optional<std::string> unknown_op_in(Ort::ConstNode node) {
    if (!onnx::has_importer(op_of(node)))
        return op_of(node);
    for (const Ort::AttrNameSubgraph& body : node.GetSubgraphs())
        for (const Ort::ConstNode inner : body.sub_graph.GetNodes())
            if (std::optional<std::string> found = unknown_op_in(inner))
                return found;
    return std::nullopt;
}

using node_numbers = std::vector<std::size_t>;

class partitioner {
public:
    partitioner(Ort::ConstGraph graph, const onnx_options& options)
        : graph_(graph), options_(&options), nodes_(graph.GetNodes()), is_taken_(nodes_.size(), true) {
        for (const Ort::ConstValueInfo output : graph.GetOutputs())
            outputs_.insert(output.GetName());
        for (std::size_t i = 0; i < nodes_.size(); ++i) {
            for (const Ort::ConstValueInfo value : results_of(nodes_[i]))
                producers_[value.GetName()] = i;
            for (const Ort::ConstValueInfo value : values_read_by(nodes_[i]))
                readers_[value.GetName()].push_back(i);
            if (!nodes_[i].GetEpName().empty() || is_own_context(nodes_[i]))
                is_taken_[i] = false;
            else if (const std::optional<std::string> op = unknown_op_in(nodes_[i]))
                decline(i, "the op " + *op + " is not supported");
        }
    }

    /// Declining a node moves the borders of the parts around it, which are then tried again.
    partition run() {
        std::set<node_numbers> accepted;
        for (bool is_settled = false; !is_settled;) {
            is_settled = true;
            result_.parts.clear();
            for (const node_numbers& members : groups()) {
                graph_part part = part_of(members);
                if (accepted.contains(members) || (has_plain_border(members, part) && imports(members, part)))
                    accepted.insert(members);
                else
                    is_settled = false;
                result_.parts.push_back(std::move(part));
            }
        }
        return std::move(result_);
    }

private:
    void decline(std::size_t number, const std::string& reason) {
        if (!is_taken_[number])
            return;
        is_taken_[number] = false;
        const std::string node = to_text("node '", name_of(nodes_[number]), "' (", op_of(nodes_[number]), ")");
        result_.reasons.push_back(reason.starts_with(node) ? reason : node + ": " + reason);
    }

    /// Runs all that ONNX Runtime can before each part, and then all that Ingot can.
    std::vector<node_numbers> groups() const {
        std::vector<std::size_t> awaited(nodes_.size());
        for (const auto& [name, readers] : readers_)
            for (const std::size_t reader : readers)
                awaited[reader] += producers_.count(name);
        std::array<std::set<std::size_t>, 2> ready;
        for (std::size_t i = 0; i < nodes_.size(); ++i)
            if (awaited[i] == 0)
                ready.at(is_taken_[i]).insert(i);
        const auto drain = [&](std::set<std::size_t>& queue) {
            node_numbers done;
            while (!queue.empty()) {
                done.push_back(queue.extract(queue.begin()).value());
                for (const Ort::ConstValueInfo value : results_of(nodes_[done.back()]))
                    for (const std::size_t reader : readers_of(value))
                        if (--awaited[reader] == 0)
                            ready.at(is_taken_[reader]).insert(reader);
            }
            return done;
        };
        std::vector<node_numbers> found;
        for (drain(ready[0]); !ready[1].empty(); drain(ready[0]))
            found.push_back(drain(ready[1]));
        return found;
    }

    node_numbers readers_of(Ort::ConstValueInfo value) const {
        const auto found = readers_.find(value.GetName());
        return found != readers_.end() ? found->second : node_numbers{};
    }

    graph_part part_of(const node_numbers& members) const {
        const std::set<std::size_t> inside(members.begin(), members.end());
        const auto is_outside = [&](std::size_t number) { return !inside.contains(number); };
        graph_part part;
        std::set<std::string> known;
        for (const std::size_t number : members) {
            part.nodes.push_back(nodes_[number]);
            for (const Ort::ConstValueInfo value : values_read_by(nodes_[number]))
                if (known.insert(value.GetName()).second && !value.IsConstantInitializer())
                    part.inputs.push_back(value);
            for (const Ort::ConstValueInfo value : results_of(nodes_[number])) {
                known.insert(value.GetName());
                if (outputs_.contains(value.GetName()) || std::ranges::any_of(readers_of(value), is_outside))
                    part.outputs.push_back(value);
            }
        }
        return part;
    }

    bool has_plain_border(const node_numbers& members, const graph_part& part) {
        const std::size_t declined = result_.reasons.size();
        const auto why = [](Ort::ConstValueInfo value) {
            return "'" + value.GetName() + "' would pass between the providers, and is no tensor of plain numbers";
        };
        for (const Ort::ConstValueInfo input : part.inputs)
            if (!can_pass(input))
                for (const std::size_t reader : readers_of(input))
                    if (std::ranges::count(members, reader) != 0)
                        decline(reader, why(input));
        for (const Ort::ConstValueInfo output : part.outputs)
            if (!can_pass(output))
                decline(producers_.at(output.GetName()), why(output));
        return result_.reasons.size() == declined;
    }

    bool imports(const node_numbers& members, const graph_part& part) {
        const std::optional<onnx::refusal> refusal =
            onnx::find_refusal(as_model(graph_, part, constants::borrowed), *options_);
        if (!refusal)
            return true;
        for (const std::size_t number : refusal->node ? node_numbers{members.at(*refusal->node)} : members)
            decline(number, refusal->reason);
        return false;
    }

    Ort::ConstGraph graph_;
    const onnx_options* options_;
    std::vector<Ort::ConstNode> nodes_;
    std::vector<bool> is_taken_;
    std::set<std::string> outputs_;
    std::unordered_map<std::string, std::size_t> producers_;
    /// A node is there once for each time that it reads the value.
    std::unordered_map<std::string, node_numbers> readers_;
    partition result_;
};

} // namespace

partition find_parts(Ort::ConstGraph graph, const onnx_options& options) {
    if (const Ort::ConstNode owner = graph.GetParentNode(); owner != nullptr && !unknown_op_in(owner))
        return {};
    return partitioner{graph, options}.run();
}

} // namespace ingot::provider
