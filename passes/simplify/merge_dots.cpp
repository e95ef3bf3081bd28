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
    /// What those are multiplied by first, if each row has a scale of its own.
    instruction_ref row_scales = nullptr;

    bool is_like(const column_step& other) const {
        return ins->get_operator() == other.ins->get_operator() && row_scales == other.row_scales;
    }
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

/// `x` without the views of one input that lead to it.
instruction_ref before_views(instruction_ref x) {
    return x->get_operator().is_view() && x->inputs().size() == 1 ? before_views(x->input(0)) : x;
}

/// `x` with those views added again, as they may stand later in the module.
instruction_ref with_new_views(builder& b, instruction_ref x) {
    return before_views(x) == x ? x : b.add(x->get_operator(), with_new_views(b, x->input(0)));
}

/// True if `scales` has one value for each row, and the product's left operand needs what it is made of.
bool scales_rows(instruction_ref scales, instruction_ref dot) {
    return !scales->is_literal() && (scales->dims().empty() || scales->dims().back() == 1) &&
           reaches(before_views(scales), dot->input(0));
}

std::optional<column_step> step_after(instruction_ref value, instruction_ref dot) {
    if (!is_used_once(value))
        return std::nullopt;
    instruction_ref user = value->outputs().front();
    if (user->is<op::convert>())
        return column_step{user};
    if ((user->name() != "add" && user->name() != "mul") || user->dims() != value->dims())
        return std::nullopt;
    instruction_ref constants = before_broadcast(user->input(user->input(0) == value ? 1 : 0));
    instruction_ref row_scales = nullptr;
    if (user->name() == "mul" && constants->name() == "mul" &&
        scales_rows(before_broadcast(constants->input(0)), dot)) {
        row_scales = before_broadcast(constants->input(0));
        constants = before_broadcast(constants->input(1));
    }
    if (!constants->is_literal())
        return std::nullopt;
    const expr count = constants->get_shape().element_count();
    if (count != 1 && (count != constants->dims().back() || count != value->dims().back()))
        return std::nullopt;
    return column_step{user, constants, row_scales};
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
    while (const auto step = step_after(found.end(), ins))
        found.steps.push_back(*step);
    return has_epilogue(found.end()) ? std::nullopt : std::optional{found};
}

/// The steps of a merged epilogue, in which every branch finds its own in order. A branch may lack a sum or a product
/// with constants, since it can take one that changes nothing, but no other step.
std::optional<std::vector<column_step>> common_steps(const std::vector<branch>& branches) {
    const branch& longest = *std::ranges::max_element(branches, {}, [](const branch& b) { return b.steps.size(); });
    for (const branch& each : branches) {
        auto next = each.steps.begin();
        for (const column_step& step : longest.steps) {
            if (next != each.steps.end() && next->is_like(step))
                ++next;
            else if (step.constants == nullptr || step.row_scales != nullptr)
                return std::nullopt;
        }
        if (next != each.steps.end())
            return std::nullopt;
    }
    return longest.steps;
}

/// The constants of every column for the next step, which it takes off the branches that have it.
literal take_constants(std::vector<branch>& branches, const column_step& step, element_type type) {
    std::vector<argument> parts;
    std::vector<shape> shapes;
    for (branch& each : branches) {
        argument values = fill_argument(shape{type}, step.ins->name() == "mul" ? 1 : -0.0);
        if (!each.steps.empty() && each.steps.front().is_like(step)) {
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
    const auto steps = common_steps(branches);
    if (!steps)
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

    for (const column_step& step : *steps) {
        if (step.constants == nullptr) {
            for (branch& each : branches)
                each.steps.erase(each.steps.begin());
            all = b.add(step.ins->get_operator(), all);
            continue;
        }
        instruction_ref operand = b.broadcast(b.constant(take_constants(branches, step, all->type())), all->dims());
        if (step.row_scales != nullptr)
            operand = b.elementwise("mul", {with_new_views(b, step.row_scales), operand});
        all = b.add(step.ins->get_operator(), all, operand);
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
