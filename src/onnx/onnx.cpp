#include <ingot/onnx.hpp>

#include "src/onnx/context.hpp"
#include "src/onnx/input_sizes.hpp"
#include "src/onnx/node.hpp"
#include "src/onnx/node_order.hpp"

#include <unordered_set>

namespace ingot::onnx {
namespace {

constexpr std::int64_t oldest_opset = 7;

/// The part of a model that is to be imported.
struct subgraph {
    std::vector<std::string> outputs;
    std::vector<const graph_node*> nodes;
    /// The values that a node or an output reads.
    std::unordered_set<std::string> used;
    bool keeps_unused_inputs;

    subgraph(const model& file, const std::vector<std::string>& cut)
        : outputs(cut.empty() ? file.outputs : cut), nodes(needed_nodes(file, outputs)),
          used(outputs.begin(), outputs.end()), keeps_unused_inputs(cut.empty()) {
        for (const graph_node* each : nodes)
            used.insert(each->inputs.begin(), each->inputs.end());
        used.erase("");
    }
};

void check_support(const model& file, const subgraph& graph) {
    std::map<std::string, std::string> unknown;
    for (const graph_node* each : graph.nodes)
        if (!importers().contains(each->op))
            unknown.emplace(each->op, each->name);
    std::string list;
    for (const auto& [op, first_node] : unknown)
        list += to_text(list.empty() ? "" : ", ", op, " (node '", first_node, "')");
    if (!unknown.empty())
        fail("these ops are not supported: ", list, "; 'ingot onnx --list' shows those that are");
    if (file.opset < oldest_opset)
        fail("it uses opset ", file.opset, ", and the oldest supported is ", oldest_opset,
             "; convert it with onnx.version_converter");
    if (graph.outputs.empty())
        fail("the graph has no outputs");
}

/// Builds the program for one choice of the inputs' sizes.
class graph_importer {
public:
    graph_importer(const model& file, const subgraph& graph, const input_sizes& sizes) : file_(&file), graph_(&graph) {
        for (const graph_input& input : sizes.inputs())
            if (graph.keeps_unused_inputs || graph.used.contains(input.name))
                values_[input.name] = main().add_parameter(input.name, sizes.shape_of(input));
    }

    /// Adds a node, and returns the conditions on the sizes that it could not prove.
    std::vector<expr> add(const graph_node& source) {
        std::vector<instruction_ref> inputs;
        for (const std::string& name : source.inputs)
            inputs.push_back(name.empty() ? nullptr : value_named(name));
        node n{main(), source, inputs, file_->opset, known_};
        const std::vector<instruction_ref> results = importers().at(source.op)(n).values;
        n.refuse_unread();

        for (std::size_t i = 0; i < source.outputs.size(); ++i) {
            const std::string& name = source.outputs[i];
            if (!graph_->used.contains(name))
                continue;
            if (i >= results.size() || results[i] == nullptr)
                fail("output ", i, " ('", name, "') is not supported");
            values_[name] = without_arithmetic(n, results[i]);
        }
        return new_conditions(results);
    }

    program finish() {
        std::vector<instruction_ref> results;
        for (const std::string& name : graph_->outputs)
            results.push_back(value_named(name));
        main().add_return(results, graph_->outputs);
        main().remove_dead_code();
        program_.metadata = file_->metadata;
        return std::move(program_);
    }

private:
    module& main() { return *program_.get_main_module(); }

    instruction_ref value_named(const std::string& name) {
        instruction_ref& value = values_[name];
        if (value == nullptr)
            value = main().add_literal(file_->initializers.at(name)());
        return value;
    }

    /// Integers that are known are stated outright, which leaves the arithmetic that led to them dead.
    instruction_ref without_arithmetic(builder& b, instruction_ref result) {
        const std::optional<argument>& constant = known_.constant_of(result);
        if (result->inputs().empty() || is_float(result->type()))
            return result;
        if (constant)
            return b.constant(literal{*constant});
        const std::optional<std::vector<expr>> integers = known_.integers_of(result);
        return integers ? sizes_as_tensor(b, result->get_shape(), *integers) : result;
    }

    std::vector<expr> new_conditions(std::vector<instruction_ref> pending) {
        std::vector<expr> conditions;
        while (!pending.empty()) {
            instruction_ref ins = pending.back();
            pending.pop_back();
            if (ins == nullptr || !seen_.insert(ins).second)
                continue;
            for (const size_check& check : ins->checks())
                conditions.push_back(check.condition);
            pending.insert(pending.end(), ins->inputs().begin(), ins->inputs().end());
        }
        return conditions;
    }

    const model* file_;
    const subgraph* graph_;
    program program_;
    std::unordered_map<std::string, instruction_ref> values_;
    known_values known_;
    std::unordered_set<instruction_ref> seen_;
};

/// Gives nothing if it narrowed a range in `sizes`, and so has to start again.
std::optional<program> try_import(const model& file, const subgraph& graph, input_sizes& sizes, bool may_narrow) {
    graph_importer importer{file, graph, sizes};
    for (const graph_node* each : graph.nodes) {
        const std::string context = to_text("node '", each->name, "' (", each->op, ")");
        for (const expr& condition : in_context(context, [&] { return importer.add(*each); }))
            if (may_narrow && sizes.narrow(condition))
                return std::nullopt;
    }
    return importer.finish();
}

/// A node may hold for only part of a size's range: a table of 512 positions, sliced to `seq`, has `min(seq, 512)`
/// rows and must match `seq`. Importing again with that range makes all such dimensions plainly equal.
program import_model(const model& file, const onnx_options& options) {
    constexpr int most_restarts = 16;
    const subgraph graph{file, options.outputs};
    check_support(file, graph);
    input_sizes sizes{file.inputs, options};
    for (int restarts = 0;; ++restarts)
        if (std::optional<program> result = try_import(file, graph, sizes, restarts < most_restarts))
            return std::move(*result);
}

} // namespace
} // namespace ingot::onnx

namespace ingot {

program parse_onnx(const std::string& path, const onnx_options& options) {
    return onnx::in_context(path, [&] {
        const onnx::model file = onnx::decode_model(map_file(path), onnx::external_files{path});
        return onnx::import_model(file, options);
    });
}

program parse_onnx_buffer(std::string_view bytes, const onnx_options& options) {
    return onnx::in_context("ONNX buffer",
                            [&] { return onnx::import_model(onnx::decode_model({bytes}, {}), options); });
}

argument read_onnx_tensor(const std::string& path) {
    return onnx::in_context(path, [&] {
        // A copy, as the caller may write to it and external data is mapped read-only.
        const literal values = onnx::decode_tensor(map_file(path).bytes, onnx::external_files{path});
        argument copy{values.get_shape()};
        std::copy_n(values.data(), values.get_shape().bytes(), copy.data());
        return copy;
    });
}

std::multimap<std::string, std::string> onnx_node_outputs(const std::string& path) {
    return onnx::in_context(path, [&] {
        const onnx::model file = onnx::decode_model(map_file(path), onnx::external_files{path});
        std::multimap<std::string, std::string> outputs;
        for (const onnx::graph_node& node : file.nodes)
            for (const std::string& name : node.outputs)
                if (!name.empty())
                    outputs.emplace(node.name, name);
        return outputs;
    });
}

std::vector<std::string> onnx_op_names() {
    std::vector<std::string> names;
    for (const auto& [name, importer] : onnx::importers())
        names.push_back(name);
    return names;
}

} // namespace ingot
