#include "src/base/expr_node.hpp"

#include <ingot/text.hpp>

namespace ingot {
namespace {

/// A label of several lines, as dot quotes it.
std::string label_of(const std::vector<std::string>& lines) {
    std::string label;
    for (const std::string& line : lines) {
        std::ostringstream quoted;
        write_quoted(quoted, line, '"');
        if (!line.empty())
            label += (label.empty() ? "" : "\\n") + quoted.str().substr(1, quoted.str().size() - 2);
    }
    return '"' + label + '"';
}

class graph_printer {
public:
    explicit graph_printer(std::ostream& out) : out_(out) {}

    /// Prints the nodes and edges of a module, and returns the nodes of its outputs.
    std::vector<std::string> print(const module& m) {
        std::unordered_map<instruction_ref, std::string> nodes;
        for (instruction_ref ins : m.instructions()) {
            if (ins->is_return())
                continue;
            const std::string node = nodes[ins] = add_instruction(ins);
            for (instruction_ref input : ins->inputs())
                out_ << nodes.at(input) << " -> " << node << ";\n";
            for (module_ref child : ins->module_inputs())
                print_submodule(*child, node);
        }
        std::vector<std::string> outputs;
        if (m.size() == 0)
            return outputs;
        const std::vector<std::string> names = m.get_output_names();
        for (instruction_ref output : m.get_returns()) {
            outputs.push_back(add_node("ellipse", {names[outputs.size()]}));
            out_ << nodes.at(output) << " -> " << outputs.back() << ";\n";
        }
        return outputs;
    }

private:
    std::string add_node(std::string_view outline, const std::vector<std::string>& lines) {
        std::string node = to_text('n', count_++);
        out_ << node << " [shape=" << outline << ", label=" << label_of(lines) << "];\n";
        return node;
    }

    std::string add_instruction(instruction_ref ins) {
        const std::string type = to_text(ins->get_shape());
        if (ins->is_parameter())
            return add_node("ellipse", {ins->parameter_name(), type});
        if (ins->is_literal())
            return add_node("plaintext", {type});
        return add_node("box", {ins->origin(), to_text(ins->get_operator()), type});
    }

    void print_submodule(const module& child, const std::string& user) {
        out_ << "subgraph cluster_" << count_++ << " {\nlabel=" << label_of({child.name()}) << ";\n";
        const std::vector<std::string> outputs = print(child);
        out_ << "}\n";
        for (const std::string& output : outputs)
            out_ << output << " -> " << user << " [style=dashed];\n";
    }

    std::ostream& out_;
    std::size_t count_ = 0;
};

} // namespace

void print_graphviz(std::ostream& out, const program& p) {
    out << "digraph program {\n";
    graph_printer(out).print(*p.get_main_module());
    out << "}\n";
}

} // namespace ingot
