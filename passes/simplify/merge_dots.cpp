#include "passes/analysis/graph_facts.hpp"
#include "passes/passes.hpp"
#include "passes/simplify/join_weights.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>
#include <ingot/generate.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

/// One step after a product that treats each column on its own: a conversion, or a sum or product with constants.
struct column_step {
    instruction_ref ins = nullptr;
    /// A literal with one value, or one for each column. Null for a conversion.
    instruction_ref constants = nullptr;
};

/// A product with a matrix of weights, and the steps that follow it.
struct branch {
    instruction_ref dot = nullptr;
    /// [depth, columns].
    instruction_ref weights = nullptr;
    std::vector<column_step> steps;

    instruction_ref end() const { return steps.empty() ? dot : steps.back().ins; }
    const expr& columns() const { return dot->dims().back(); }
};

std::optional<column_step> step_after(instruction_ref value) {
    if (!is_used_once(value))
        return std::nullopt;
    instruction_ref user = value->outputs().front();
    if (user->is<op::convert>())
        return column_step{user};
    if ((user->name() != "add" && user->name() != "mul") || user->dims() != value->dims())
        return std::nullopt;
    instruction_ref constants = before_broadcast(user->input(user->input(0) == value ? 1 : 0));
    if (!constants->is_literal())
        return std::nullopt;
    const expr count = constants->get_shape().element_count();
    if (count != 1 && (count != constants->dims().back() || count != value->dims().back()))
        return std::nullopt;
    return column_step{user, constants};
}

/// True if fusion would put more work into the kernel that computes `value`, and store only what that gives. A slice in
/// between would prevent that.
bool has_epilogue(instruction_ref value, int depth = 0) {
    constexpr int deepest = 8;
    const auto is_uniform = [](instruction_ref input) { return uniform_value(input).has_value(); };
    return std::ranges::all_of(value->outputs(), [&](instruction_ref user) {
        // The scale of an attention's keys goes to its scores.
        if (is_rearrangement(user) || (user->name() == "mul" && std::ranges::any_of(user->inputs(), is_uniform)))
            return depth == deepest || has_epilogue(user, depth + 1);
        return is_elementwise(user) || user->is_return();
    });
}

/// The ops from a literal to the weights, by way of first inputs. Empty if they start from no literal of their own.
std::string recipe_of(instruction_ref weights) {
    constexpr int longest = 24;
    std::string recipe;
    for (int step = 0; step < longest && is_used_once(weights); ++step) {
        recipe += to_text(weights->name(), ' ', weights->type(), ' ');
        if (weights->inputs().empty())
            return weights->is_literal() ? recipe : "";
        weights = weights->input(0);
    }
    return "";
}

std::optional<branch> as_branch(instruction_ref ins) {
    if ((!ins->is<op::dot>() && ins->name() != "quant_dot") || !is_used_once(ins->input(1)))
        return std::nullopt;
    instruction_ref matrix = before_broadcast(ins->input(1));
    branch found{.dot = ins, .weights = matrix};
    if (!is_used_once(matrix) || !std::ranges::equal(matrix->dims(), std::span{ins->input(1)->dims()}.last(2)))
        return std::nullopt;
    while (const auto step = step_after(found.end()))
        found.steps.push_back(*step);
    return has_epilogue(found.end()) ? std::nullopt : std::optional{found};
}

/// The ops of a merged epilogue, in which every branch finds its own steps in order. A branch may lack a sum or a
/// product, since it can take one that changes nothing, but not a conversion.
std::optional<std::vector<operation>> common_steps(const std::vector<branch>& branches) {
    const branch& longest = *std::ranges::max_element(branches, {}, [](const branch& b) { return b.steps.size(); });
    std::vector<operation> ops;
    for (const column_step& step : longest.steps)
        ops.push_back(step.ins->get_operator());
    for (const branch& each : branches) {
        auto next = each.steps.begin();
        for (const operation& op : ops) {
            if (next != each.steps.end() && next->ins->get_operator() == op)
                ++next;
            else if (op.name() == "convert")
                return std::nullopt;
        }
        if (next != each.steps.end())
            return std::nullopt;
    }
    return ops;
}

/// The constants of every column for the next step, `op`, which it takes off the branches that have it.
literal take_constants(std::vector<branch>& branches, const operation& op, element_type type) {
    std::vector<argument> parts;
    std::vector<shape> shapes;
    for (branch& each : branches) {
        argument values = fill_argument(shape{type}, op.name() == "mul" ? 1 : -0.0);
        if (!each.steps.empty() && each.steps.front().ins->get_operator() == op) {
            values = each.steps.front().constants->get_literal().get_argument();
            each.steps.erase(each.steps.begin());
        }
        shapes.emplace_back(type, std::vector{each.columns()});
        values = values.reshape(shape{type, {values.get_shape().elements()}});
        parts.push_back(op::multibroadcast{{each.columns()}}.evaluate(shapes.back(), {values}));
    }
    const op::concat join{0};
    return literal{join.evaluate(join.compute_shape(input_shapes{shapes}), parts)};
}

std::string origins_of(const std::vector<branch>& branches) {
    std::string names;
    for (const branch& each : branches)
        if (!each.dot->origin().empty())
            names += (names.empty() ? "" : ", ") + each.dot->origin();
    return names;
}

void merge(module& m, std::vector<branch> branches) {
    const auto ops = common_steps(branches);
    if (!ops)
        return;
    std::vector<instruction_ref> weights;
    std::vector<instruction_ref> ends;
    for (const branch& each : branches) {
        weights.push_back(each.weights);
        ends.push_back(each.end());
    }
    const branch& first = branches.front();
    // A builder names what it adds after the instruction ahead of which it stands.
    const std::string own_origin = first.dot->origin();
    first.dot->set_origin(origins_of(branches));
    builder b{m, first.dot};
    first.dot->set_origin(own_origin);
    instruction_ref matrix = join_weights(b, weights, 1);
    if (matrix == nullptr)
        return;
    std::vector<expr> dims = first.dot->input(1)->dims();
    dims.back() = matrix->dims().back();
    instruction_ref all = b.add(first.dot->get_operator(), first.dot->input(0), b.broadcast(matrix, dims));

    for (const operation& op : *ops) {
        if (op.name() == "convert") {
            for (branch& each : branches)
                each.steps.erase(each.steps.begin());
            all = b.add(op, all);
        } else {
            all = b.add(op, all, b.broadcast(b.constant(take_constants(branches, op, all->type())), all->dims()));
        }
    }
    expr start = 0;
    for (std::size_t i = 0; i < branches.size(); ++i) {
        const expr end = start + branches[i].columns();
        instruction_ref own = b.slice(all, -1, start, end);
        own->set_origin(ends[i]->origin());
        m.replace_instruction(ends[i], own);
        start = end;
    }
}

} // namespace

void merge_dots::apply(module& m) {
    m.ensure_return();
    std::vector<std::vector<branch>> groups;
    std::map<std::pair<instruction_ref, std::string>, std::size_t> group_numbers;
    for (instruction_ref ins : m.instructions()) {
        std::optional<branch> found = as_branch(ins);
        if (const std::string recipe = found ? recipe_of(found->weights) : ""; found && !recipe.empty()) {
            const auto entry = group_numbers.try_emplace({ins->input(0), recipe}, groups.size()).first;
            groups.resize(std::max(groups.size(), entry->second + 1));
            groups[entry->second].push_back(std::move(*found));
        }
    }
    for (std::vector<branch>& group : groups)
        if (group.size() > 1)
            merge(m, std::move(group));
}

} // namespace ingot::passes
