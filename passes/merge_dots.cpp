#include "passes/graph_facts.hpp"
#include "passes/passes.hpp"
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
    instruction_ref weights = nullptr;
    /// True if the weights are stored as [columns, depth].
    bool transposed = false;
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

/// True if fusion would put more work into the kernel that computes `value`; a slice in between would prevent that.
bool has_epilogue(instruction_ref value, int depth = 0) {
    constexpr int deepest = 4;
    return std::ranges::any_of(value->outputs(), [&](instruction_ref user) {
        return is_elementwise(user) || user->is_return() ||
               (is_rearrangement(user) && (depth == deepest || has_epilogue(user, depth + 1)));
    });
}

std::optional<branch> as_branch(instruction_ref ins) {
    if (!ins->is<op::dot>() || !is_used_once(ins->input(1)))
        return std::nullopt;
    instruction_ref matrix = before_broadcast(ins->input(1));
    branch found{.dot = ins, .weights = matrix, .transposed = is_matrix_transpose(matrix)};
    if (found.transposed)
        found.weights = matrix->input(0);
    if (!found.weights->is_literal() || !is_used_once(found.weights) || !is_used_once(matrix) ||
        !std::ranges::equal(matrix->dims(), std::span{ins->input(1)->dims()}.last(2)))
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
    builder b{m, first.dot};
    instruction_ref matrix = b.add(op::concat{first.transposed ? 0 : 1}, weights);
    if (first.transposed)
        matrix = b.transpose(matrix, {1, 0});
    std::vector<expr> dims = first.dot->input(1)->dims();
    dims.back() = matrix->dims().back();
    instruction_ref all = b.add(op::dot{}, first.dot->input(0), b.broadcast(matrix, dims));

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
        m.replace_instruction(ends[i], b.slice(all, -1, start, end));
        start = end;
    }
}

} // namespace

void merge_dots::apply(module& m) {
    m.ensure_return();
    std::vector<std::vector<branch>> groups;
    std::map<std::pair<instruction_ref, bool>, std::size_t> group_numbers;
    for (instruction_ref ins : m.instructions()) {
        if (auto found = as_branch(ins)) {
            const auto entry = group_numbers.try_emplace({ins->input(0), found->transposed}, groups.size()).first;
            groups.resize(std::max(groups.size(), entry->second + 1));
            groups[entry->second].push_back(std::move(*found));
        }
    }
    for (std::vector<branch>& group : groups) {
        const auto depth_of = [](const branch& each) { return each.weights->dims()[each.transposed ? 1 : 0]; };
        const auto same_depth = [&](const branch& each) { return depth_of(each) == depth_of(group.front()); };
        if (group.size() > 1 && std::ranges::all_of(group, same_depth))
            merge(m, std::move(group));
    }
}

} // namespace ingot::passes
