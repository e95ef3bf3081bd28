#include "src/onnx/scope.hpp"

#include "src/base/expr_node.hpp"
#include "src/ir/further_form.hpp"
#include "src/ir/symbols.hpp"
#include "src/onnx/context.hpp"
#include "src/onnx/node.hpp"
#include "src/onnx/node_order.hpp"
#include "src/onnx/sizes/choices.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

constexpr std::size_t most_subgraph_imports = 100'000;
/// Each doubles the number of times that a node is imported.
constexpr int most_choices = 4;

/// Ends the import of a node, to start it again for each answer to a condition.
struct needs_choice : std::exception {
    expr condition;

    explicit needs_choice(expr open) : condition(std::move(open)) {}
};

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
    const std::span<const expr_term> terms = assumed.terms();
    for (const atom_ref& condition : terms.front().factors)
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
    module_->facts = outer.module_->facts;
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

any_value scope::case_that_holds(any_value value) const {
    std::vector<std::size_t> open;
    for (std::size_t k = 0; k < value.when.size(); ++k) {
        const std::optional<bool> holds = knows(value.when[k]);
        if (holds == true)
            return any_value::tensor(value.parts[k]);
        if (!holds)
            open.push_back(k);
    }
    if (open.size() > 1)
        throw needs_choice{value.when[open.front()]};
    return value.has_cases() ? any_value::tensor(open.empty() ? value.parts.back() : value.parts[open.front()]) : value;
}

outputs scope::import_node(const graph_node& source, const std::unordered_set<std::string>& used) {
    std::vector<std::optional<any_value>> inputs;
    for (const std::string& name : source.inputs)
        inputs.push_back(name.empty() ? std::nullopt : std::optional{value_named(name)});
    const bool passes_on = source.op == "Identity" && !inputs.empty() && inputs[0] && !inputs[0]->is_tensor();
    for (std::optional<any_value>& input : inputs) {
        if (input && !passes_on)
            input = case_that_holds(*input);
        if (input && input->is_tensor())
            known().limits().add_tensor(input->parts.front()->get_shape());
    }
    node n{*this, source, std::move(inputs)};
    const expr assumed_around = known().exchange_assumptions(1);
    outputs results = passes_on ? outputs{n.any_input(0)} : importers().at(source.op)(n);
    n.refuse_unread();
    // One result carries the checks. A later one may be a cache, which a tie must find as it is.
    expr assumed = known().exchange_assumptions(assumed_around);
    const auto check = [&](instruction_ref& x) { x = with_assumptions(n, x, std::exchange(assumed, 1)); };

    for (std::size_t i = 0; i < source.outputs.size(); ++i) {
        if (!used.contains(source.outputs[i]))
            continue;
        if (const auto found = results.containers.find(i); found != results.containers.end())
            std::ranges::for_each(found->second.parts, check);
        else if (i < results.values.size() && results.values[i] != nullptr)
            check(results.values[i]);
        else
            refuse("output ", i, " ('", source.outputs[i], "') is not supported");
    }
    return results;
}

/// Imports a node for each rank that its inputs or its result can have. `choices` were made for it already.
outputs scope::import_cases(const graph_node& source, const std::unordered_set<std::string>& used, int choices) {
    choice open{.origin = source.name,
                .refusal = "it cannot take the ranks that its inputs have in this call",
                .keeps_shapes_apart = true};
    for (const expr assumed_around = known().exchange_assumptions(1);;) {
        try {
            known().exchange_assumptions(assumed_around);
            return import_node(source, used);
        } catch (const needs_choice& needed) {
            known().exchange_assumptions(assumed_around);
            open.condition = needed.condition;
        }
        if (choices < most_choices)
            break;
        require(open.condition, false, source.name,
                to_text("at most ", most_choices, " sizes that decide one node's ranks may be 1"));
    }
    open.add_side = [&](scope& inner, bool /*holds*/) {
        const outputs all = inner.import_cases(source, used, choices + 1);
        std::vector<any_value> results;
        for (std::size_t i = 0; i < source.outputs.size(); ++i)
            if (used.contains(source.outputs[i]))
                results.push_back(all.at(i));
        return results;
    };
    const std::vector<any_value> joined = add_choice(*this, open);
    std::vector<any_value> results;
    auto next = joined.begin();
    for (const std::string& name : source.outputs)
        results.push_back(used.contains(name) ? *next++ : any_value::tensor(nullptr));
    return results;
}

std::vector<instruction_ref> scope::add(const graph_node& source, const std::unordered_set<std::string>& used) {
    const without_further_forms strictly;
    return in_context(to_text("node '", source.name, "' (", source.op, ")"), [&] {
        std::size_t unchecked = module_->required.size();
        const outputs results = import_cases(source, used, 0);
        builder b{get_module(), source.name};
        for (std::size_t i = 0; i < source.outputs.size(); ++i) {
            if (!used.contains(source.outputs[i]))
                continue;
            any_value value = results.at(i);
            if (value.is_tensor()) {
                instruction_ref& x = value.parts.front();
                // Checked here, a wrong call hears of its cause before any effect.
                if (unchecked < module_->required.size() && !known().fractions_of(x) && !known().constant_of(x))
                    x = with_requirements(x, std::exchange(unchecked, module_->required.size()));
                x = without_arithmetic(b, x);
            }
            define(source.outputs[i], std::move(value));
        }
        return results.values;
    });
}

std::vector<any_value> scope::add_branch(const graph& body, const graph_node& owner, std::vector<any_value> inputs) {
    if (++state_->subgraphs_imported > most_subgraph_imports)
        refuse("the model has more than ", most_subgraph_imports, " subgraphs, or loops that nest too deeply");
    if (inputs.size() != body.inputs.size())
        refuse("its subgraph has ", body.inputs.size(), " inputs, but must have ", inputs.size());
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

std::vector<any_value> scope::add_graph(const graph& body, const graph_node& owner, std::vector<any_value> inputs,
                                        const std::vector<any_value>& carried) {
    std::vector<any_value> results = add_branch(body, owner, std::move(inputs));
    for (std::size_t i = 0; i < results.size(); ++i) {
        std::optional<std::size_t> rank;
        if (i < carried.size() && carried[i].is_tensor())
            rank = carried[i].parts.front()->dims().size();
        else if (i < body.declared_outputs.size() && body.declared_outputs[i].dims)
            rank = body.declared_outputs[i].dims->size();
        results[i] = with_one_rank(*this, results[i], rank, owner.name);
    }
    // The first may be a condition, which is dropped if it is always true.
    if (!results.empty() && !results.back().parts.empty())
        results.back().parts.front() = with_requirements(results.back().parts.front());
    return results;
}

std::optional<bool> scope::knows(const expr& condition) const {
    if (condition.is_constant())
        return !refuted(condition);
    for (const auto& [fact, holds] : module_->facts) {
        if (fact == condition)
            return holds;
        if (fact == negate(condition) || negate(fact) == condition)
            return !holds;
    }
    return std::nullopt;
}

void scope::require(const expr& condition, bool holds, const std::string& origin, const std::string& message) {
    const std::optional<bool> known_to_hold = knows(condition);
    if (known_to_hold == !holds)
        fail(message);
    if (known_to_hold)
        return;
    learn(condition, holds);
    module_->required.push_back({holds ? condition : negate(condition), origin, message});
}

instruction_ref scope::with_requirements(instruction_ref x, std::size_t first) {
    for (const auto& [condition, origin, message] : std::span{module_->required}.subspan(first))
        x = builder{get_module(), origin}.add(make_op("checked", {{"condition", condition}, {"message", message}}), x);
    return x;
}

bool scope::decide(const expr& condition, const std::string& origin, const std::string& message) {
    if (const std::optional<bool> holds = knows(condition))
        return *holds;
    const std::optional<bool> assumed = state_->inputs->assume(condition);
    if (!assumed)
        throw needs_choice{condition};
    require(condition, *assumed, origin, message + ", unless the model is imported with any_sizes (--any-sizes)");
    return *assumed;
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
    refuse(what, "; an axis or a rank that depends on data is not supported", names);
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
