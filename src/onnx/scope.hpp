#pragma once

#include "src/onnx/any_value.hpp"
#include "src/onnx/sizes/data_sizes.hpp"
#include "src/onnx/sizes/input_sizes.hpp"
#include "src/ops/control_flow.hpp"

#include <unordered_set>

namespace ingot::onnx {

struct outputs;

/// Ends an import that needs an axis or a rank which arrives with the call. It is no `error`, as nothing is wrong.
struct needs_call : std::exception {
    input_needs inputs;

    explicit needs_call(input_needs needed) : inputs(std::move(needed)) {}
};

/// What all scopes of one import share.
struct import_state {
    std::int64_t opset = 0;
    size_names names;
    input_sizes* inputs = nullptr;
    /// A loop's body is imported again until its sizes settle, so nested loops could take forever without a limit.
    std::size_t subgraphs_imported = 0;
};

/// The values of one graph by their names, and the module that gets its instructions.
class scope {
public:
    /// Of the main graph.
    scope(import_state& state, module& main, const graph& source);
    /// Of a submodule of `outer`'s module. It has no values of its own.
    scope(scope& outer, op::body_builder& body);
    scope(scope& outer, op::loop_builder& loop);

    module& get_module() const { return *module_->target; }
    import_state& state() const { return *state_; }
    known_values& known() const { return module_->known; }
    data_sizes& sizes() const { return module_->sizes; }
    /// The number of the iteration of each loop around it, from the outermost in.
    const std::vector<expr>& iterations() const { return module_->iterations; }

    void define(const std::string& name, any_value value) { values_[name] = std::move(value); }
    any_value value_named(const std::string& name);
    /// A value of the scope around this submodule, as its instructions see it.
    any_value capture(any_value outer_value);

    /// Adds a node and defines those of its outputs that are `used`. Gives all of its results that are tensors.
    std::vector<instruction_ref> add(const graph_node& source, const std::unordered_set<std::string>& used);
    /// Adds a subgraph of `owner` to this scope's module, and gives its outputs, which may have cases.
    std::vector<any_value> add_branch(const graph& body, const graph_node& owner, std::vector<any_value> inputs = {});
    /// The same for the body of a loop, whose outputs have one rank each: the first ones those of `carried`.
    std::vector<any_value> add_graph(const graph& body, const graph_node& owner, std::vector<any_value> inputs,
                                     const std::vector<any_value>& carried = {});

    /// Whether a condition holds wherever this scope's module runs, if that is known.
    std::optional<bool> knows(const expr& condition) const;
    void learn(const expr& condition, bool holds) { module_->facts.emplace_back(condition, holds); }
    /// Learns it, and has a call refused in which it is not so.
    void require(const expr& condition, bool holds, const std::string& origin, const std::string& message);
    /// `x`, under the checks of the module's requirements from number `first` on. One of a module's results must have
    /// them all, as what needed them may be dead code by then.
    instruction_ref with_requirements(instruction_ref x, std::size_t first = 0);
    /// Whether a condition that decides a node's rank holds. If that can be neither known nor assumed, the node is
    /// imported for both answers. `message` is for a call that breaks the assumption.
    bool decide(const expr& condition, const std::string& origin, const std::string& message);

    /// The graph inputs behind the elements of a value, and behind an expression.
    input_needs trace(instruction_ref value) const;
    input_needs trace(const expr& e) const;
    /// Has the model imported again at the call, when these are known. An error, which starts with `what`, if they
    /// cannot be known then either.
    [[noreturn]] static void wait_for_call(const input_needs& needed, const std::string& what);

private:
    struct requirement {
        expr condition;
        std::string origin;
        std::string message;
    };

    /// What the scopes of one module share.
    struct module_state {
        module* target;
        /// Null for the main module.
        scope* outer;
        op::body_builder* body;
        known_values known;
        data_sizes sizes;
        std::vector<expr> iterations;
        std::vector<std::pair<expr, bool>> facts;
        std::vector<requirement> required;

        module_state(scope& owner, module& target, scope* outer, op::body_builder* body);
    };

    scope(scope& parent, const graph& source);
    instruction_ref capture(instruction_ref outer_value);
    instruction_ref without_arithmetic(builder& b, instruction_ref result);
    any_value case_that_holds(any_value value) const;
    outputs import_node(const graph_node& source, const std::unordered_set<std::string>& used);
    outputs import_cases(const graph_node& source, const std::unordered_set<std::string>& used, int choices);

    import_state* state_;
    std::shared_ptr<module_state> module_;
    /// Where names that this scope lacks are looked up.
    scope* parent_ = nullptr;
    const graph* source_ = nullptr;
    std::unordered_map<std::string, any_value> values_;
};

/// The values that `nodes` or the graph's `outputs` read.
std::unordered_set<std::string> used_values(const std::vector<const graph_node*>& nodes,
                                            const std::vector<std::string>& outputs);

} // namespace ingot::onnx
