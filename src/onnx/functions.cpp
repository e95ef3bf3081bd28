#include "src/onnx/functions.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <set>
#include <utility>

namespace ingot::onnx {
namespace {

constexpr std::size_t deepest_nesting = 100;
constexpr std::size_t most_nodes = 1'000'000;

/// Has `change` work on a copy of each of the node's subgraphs, which other nodes may share.
template <class Change>
void change_subgraphs(graph_node& node, const Change& change) {
    for (auto& [name, content] : node.attributes) {
        if (auto* held = std::get_if<graph_ref>(&content)) {
            graph copy = **held;
            change(copy);
            *held = std::make_shared<const graph>(std::move(copy));
        }
    }
}

void rename_values(graph_node& node, const std::function<std::string(const std::string&)>& renamed) {
    std::ranges::transform(node.inputs, node.inputs.begin(), renamed);
    std::ranges::transform(node.outputs, node.outputs.begin(), renamed);
    change_subgraphs(node, [&](graph& body) {
        for (graph_node& inner : body.nodes)
            rename_values(inner, renamed);
        for (graph_input& input : body.inputs)
            input.name = renamed(input.name);
        std::ranges::transform(body.outputs, body.outputs.begin(), renamed);
        for (auto& [name, tensor] : std::exchange(body.initializers, {}))
            body.initializers[renamed(name)] = std::move(tensor);
    });
}

/// Adds the values that a graph reads and does not define.
void add_captures(const graph& body, std::vector<std::string>& captures) {
    std::set<std::string> read(body.outputs.begin(), body.outputs.end());
    for (const graph_node& inner : body.nodes) {
        read.insert(inner.inputs.begin(), inner.inputs.end());
        read.insert(inner.captures.begin(), inner.captures.end());
    }
    read.erase("");
    for (const graph_input& input : body.inputs)
        read.erase(input.name);
    for (const auto& [name, tensor] : body.initializers)
        read.erase(name);
    for (const graph_node& inner : body.nodes)
        for (const std::string& name : inner.outputs)
            read.erase(name);
    captures.insert(captures.end(), read.begin(), read.end());
}

/// Gives the node of a function the attributes that it takes from the call.
void bind_attributes(graph_node& inner, const attribute_map& given, const attribute_map& defaults) {
    change_subgraphs(inner, [&](graph& body) {
        for (graph_node& each : body.nodes)
            bind_attributes(each, given, defaults);
    });
    attribute_map bound;
    for (const auto& [name, content] : inner.attributes) {
        const auto* reference = std::get_if<attribute_reference>(&content);
        if (reference == nullptr)
            bound[name] = content;
        else if (given.contains(reference->name))
            bound[name] = given.at(reference->name);
        else if (defaults.contains(reference->name))
            bound[name] = defaults.at(reference->name);
    }
    inner.attributes = std::move(bound);
}

class inliner {
public:
    explicit inliner(const function_map& functions) : functions_(&functions) {}

    /// How many nodes `source` stands for, calls included. Counting first refuses a huge result before it is built.
    std::size_t count(const graph_node& source, std::size_t depth) {
        const auto called = functions_->find(source.op);
        if (called == functions_->end())
            return 0;
        if (depth == deepest_nesting)
            fail("the function '", source.op, "' is recursive, or nested more than ", deepest_nesting, " deep");
        if (const auto known = counts_.find({source.op, depth}); known != counts_.end())
            return known->second;
        std::size_t total = called->second.outputs.size();
        for (const graph_node& inner : called->second.nodes)
            total = std::min(total + 1 + count(inner, depth + 1), most_nodes + 1);
        return counts_[{source.op, depth}] = total;
    }

    /// `count` does not look into subgraphs, so their depth and size are bounded here.
    void add(graph_node source) {
        if (++depth_ > deepest_nesting + 1)
            fail("node '", source.name, "' lies in functions and subgraphs that are recursive, or nested more than ",
                 deepest_nesting, " deep");
        if (depth_ > 1 && ++added_ > most_nodes)
            fail("its functions and subgraphs expand to more than ", most_nodes, " nodes");
        if (const auto called = functions_->find(source.op); called != functions_->end()) {
            expand(source, called->second);
        } else {
            source.captures.clear();
            change_subgraphs(source, [&](graph& body) {
                std::vector<graph_node> around = take();
                for (graph_node& inner : body.nodes)
                    add(std::move(inner));
                body.nodes = std::exchange(nodes_, std::move(around));
                add_captures(body, source.captures);
            });
            nodes_.push_back(std::move(source));
        }
        --depth_;
    }

    std::vector<graph_node> take() { return std::exchange(nodes_, {}); }

private:
    void expand(const graph_node& call, const local_function& function) {
        if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size())
            fail("node '", call.name, "' has more inputs or outputs than the function '", call.op, "'");
        // Nodes need not have distinct names, so the values are told apart by the call's number.
        const std::string suffix = to_text("#", calls_++);
        const auto outer_name = [&](const std::string& name) {
            const auto i = static_cast<std::size_t>(std::ranges::find(function.inputs, name) - function.inputs.begin());
            if (i < function.inputs.size())
                return i < call.inputs.size() ? call.inputs[i] : std::string{};
            return name.empty() ? name : name + suffix;
        };
        for (graph_node inner : function.nodes) {
            inner.name = call.name + "/" + inner.name;
            rename_values(inner, outer_name);
            bind_attributes(inner, call.attributes, function.defaults);
            add(std::move(inner));
        }
        for (std::size_t i = 0; i < call.outputs.size(); ++i)
            nodes_.push_back({call.name, "Identity", {outer_name(function.outputs[i])}, {call.outputs[i]}});
    }

    const function_map* functions_;
    std::map<std::pair<std::string, std::size_t>, std::size_t> counts_;
    std::vector<graph_node> nodes_;
    std::size_t calls_ = 0;
    std::size_t depth_ = 0;
    std::size_t added_ = 0;
};

} // namespace

std::vector<graph_node> inline_functions(std::vector<graph_node> nodes, const function_map& functions) {
    inliner result{functions};
    std::size_t added = 0;
    for (const graph_node& each : nodes)
        added += result.count(each, 0);
    if (added > most_nodes)
        fail("its functions expand to more than ", most_nodes, " nodes");
    for (graph_node& each : nodes)
        result.add(std::move(each));
    return result.take();
}

} // namespace ingot::onnx
