#include "src/onnx/scope.hpp"

#include "src/base/expr_node.hpp"
#include "src/ir/symbols.hpp"
#include "src/onnx/context.hpp"
#include "src/onnx/node.hpp"
#include "src/onnx/node_order.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

constexpr std::size_t most_subgraph_imports = 100'000;

/// Axes and shapes come as a few integers or flags. Anything else is data, which is never compiled in.
bool can_compile_in(const shape& s) {
    return !is_float(s.type()) && s.ndim() <= 1 && (s.dynamic() || s.elements() <= 2 * shape::max_rank);
}

/// Has a call refused in which the sizes that the node was given are not what its graph computes. Each condition gets
/// a check of its own, since one on a single size then narrows that size's range, and costs nothing.
instruction_ref with_assumptions(node& n, instruction_ref result, const expr& assumed) {
    const std::string message = "the arithmetic that gives its sizes overflows its integer type";
    if (assumed.terms().size() != 1 || assumed.offset() != 0)
        return n.checked(result, assumed, message);
    for (const atom_ref& condition : assumed.terms().front().factors)
        result = n.checked(result, to_expr(condition), message);
    return result;
}

} // namespace

scope::module_state::module_state(scope& owner, module& target, scope* outer, op::body_builder* body)
    : target(&target), outer(outer), body(body),
      sizes(known, owner.state().names, [&owner](instruction_ref value) { return owner.trace(value); }) {}

scope::scope(import_state& state, module& main, const graph& source)
    : state_(&state), module_(std::make_shared<module_state>(*this, main, nullptr, nullptr)), source_(&source) {}

scope::scope(scope& outer, op::body_builder& body)
    : state_(outer.state_), module_(std::make_shared<module_state>(*this, body.get_module(), &outer, &body)),
      parent_(&outer) {
    module_->iterations = outer.iterations();
    known().limits() = outer.known().limits();
}

scope::scope(scope& outer, op::loop_builder& loop) : scope(outer, static_cast<op::body_builder&>(loop)) {
    module_->iterations.push_back(loop.index());
}

scope::scope(scope& parent, const graph& source)
    : state_(parent.state_), module_(parent.module_), parent_(&parent), source_(&source) {}

any_value scope::value_named(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end())
        return found->second;
    if (source_ != nullptr && source_->initializers.contains(name))
        return values_[name] = any_value::tensor(get_module().add_literal(source_->initializers.at(name)()));
    if (parent_ == nullptr)
        fail("nothing defines '", name, "'");
    const any_value found = parent_->value_named(name);
    return values_[name] = parent_->module_ == module_ ? found : capture(found);
}

instruction_ref scope::capture(instruction_ref outer_value) {
    op::body_builder& body = *module_->body;
    known_values& around = module_->outer->known();
    if (const std::optional<argument>& constant = around.constant_of(outer_value))
        return body.constant(literal{*constant});
    if (const std::optional<std::vector<expr>> integers = around.replacement_of(outer_value))
        return sizes_as_tensor(body, outer_value->get_shape(), *integers);
    instruction_ref inner = body.capture(outer_value);
    if (const std::optional<std::vector<fraction>>& elements = around.fractions_of(outer_value))
        known().define(inner, *elements);
    return inner;
}

any_value scope::capture(any_value outer_value) {
    for (instruction_ref& part : outer_value.parts)
        part = capture(part);
    if (outer_value.present != nullptr)
        outer_value.present = capture(outer_value.present);
    return outer_value;
}

/// Integers that are known are stated outright, which leaves the arithmetic that led to them dead.
instruction_ref scope::without_arithmetic(builder& b, instruction_ref result) {
    const std::optional<argument>& constant = known().constant_of(result);
    if (result->inputs().empty() || is_float(result->type()))
        return result;
    if (constant)
        return b.constant(literal{*constant});
    const std::optional<std::vector<expr>> integers = known().replacement_of(result);
    return integers ? sizes_as_tensor(b, result->get_shape(), *integers) : result;
}

std::vector<instruction_ref> scope::add(const graph_node& source, const std::unordered_set<std::string>& used) {
    return in_context(to_text("node '", source.name, "' (", source.op, ")"), [&] {
        std::vector<std::optional<any_value>> inputs;
        for (const std::string& name : source.inputs)
            inputs.push_back(name.empty() ? std::nullopt : std::optional{value_named(name)});
        for (const std::optional<any_value>& input : inputs)
            if (input && input->is_tensor())
                known().limits().add_tensor(input->parts.front()->get_shape());
        const bool passes_on = source.op == "Identity" && !inputs.empty() && inputs[0] && !inputs[0]->is_tensor();
        node n{*this, source, std::move(inputs)};
        const expr assumed_around = known().exchange_assumptions(1);
        outputs results = passes_on ? outputs{n.any_input(0)} : importers().at(source.op)(n);
        n.refuse_unread();
        // One result carries the checks. A later one may be a cache, which a tie must find as it is.
        expr assumed = known().exchange_assumptions(assumed_around);
        const auto check = [&](instruction_ref& x) { x = with_assumptions(n, x, std::exchange(assumed, 1)); };

        for (std::size_t i = 0; i < source.outputs.size(); ++i) {
            const std::string& name = source.outputs[i];
            if (!used.contains(name))
                continue;
            if (const auto found = results.containers.find(i); found != results.containers.end()) {
                std::ranges::for_each(found->second.parts, check);
                define(name, found->second);
            } else if (i < results.values.size() && results.values[i] != nullptr) {
                check(results.values[i]);
                define(name, any_value::tensor(without_arithmetic(n, results.values[i])));
            } else {
                fail("output ", i, " ('", name, "') is not supported");
            }
        }
        return results.values;
    });
}

std::vector<any_value> scope::add_graph(const graph& body, const graph_node& owner, std::vector<any_value> inputs) {
    if (++state_->subgraphs_imported > most_subgraph_imports)
        fail("the model has more than ", most_subgraph_imports, " subgraphs, or loops that nest too deeply");
    if (inputs.size() != body.inputs.size())
        fail("its subgraph has ", body.inputs.size(), " inputs, but must have ", inputs.size());
    scope inner{*this, body};
    for (std::size_t i = 0; i < inputs.size(); ++i)
        inner.define(body.inputs[i].name, std::move(inputs[i]));
    const std::vector<const graph_node*> nodes = needed_nodes(body, body.outputs, owner.captures);
    const std::unordered_set<std::string> used = used_values(nodes, body.outputs);
    for (const graph_node* each : nodes)
        inner.add(*each, used);
    std::vector<any_value> results;
    results.reserve(body.outputs.size());
    for (const std::string& name : body.outputs)
        results.push_back(inner.value_named(name));
    return results;
}

input_needs scope::trace(const expr& e) const {
    if (module_->outer != nullptr)
        return module_->outer->trace(e);
    input_needs needed;
    for (const expr& symbol : e.symbols()) {
        if (const input_needs* source = state_->names.source_of(symbol)) {
            needed.add(*source);
            continue;
        }
        for (instruction_ref parameter : get_module().get_parameters())
            if (std::ranges::find(parameter->dims(), symbol) != parameter->dims().end())
                needed.dims.insert(parameter->parameter_name());
    }
    return needed;
}

input_needs scope::trace(instruction_ref value) const {
    input_needs needed;
    std::unordered_set<instruction_ref> seen;
    for (std::vector<instruction_ref> pending{value}; !pending.empty() && !needed.reads_data;) {
        instruction_ref ins = pending.back();
        pending.pop_back();
        if (!seen.insert(ins).second)
            continue;
        if (!ins->is_parameter()) {
            needed.reads_data = op::is_control(ins);
            for_each_symbol(ins, [&](const expr& symbol) { needed.add(trace(symbol)); });
            pending.insert(pending.end(), ins->inputs().begin(), ins->inputs().end());
        } else if (module_->outer == nullptr) {
            needed.values.insert(ins->parameter_name());
            needed.reads_data =
                !can_compile_in(ins->get_shape()) || ins->parameter_name().find('#') != std::string::npos;
        } else if (instruction_ref outside = module_->body->captured_as(ins)) {
            needed.add(module_->outer->trace(outside));
        } else {
            needed.reads_data = true;
        }
    }
    return needed;
}

void scope::wait_for_call(const input_needs& needed, const std::string& what) {
    if (!needed.reads_data && (!needed.values.empty() || !needed.dims.empty()))
        throw needs_call{needed};
    std::string names;
    for (const std::string& name : needed.values)
        names += to_text(names.empty() ? ", as it reads " : " and ", "the graph's input '", name, "'");
    fail(what, "; an axis or a rank that depends on data is not supported", names);
}

std::unordered_set<std::string> used_values(const std::vector<const graph_node*>& nodes,
                                            const std::vector<std::string>& outputs) {
    std::unordered_set<std::string> used(outputs.begin(), outputs.end());
    for (const graph_node* each : nodes) {
        used.insert(each->inputs.begin(), each->inputs.end());
        used.insert(each->captures.begin(), each->captures.end());
    }
    used.erase("");
    return used;
}

} // namespace ingot::onnx
