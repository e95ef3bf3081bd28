#include "passes/analysis/graph_facts.hpp"
#include "passes/passes.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <algorithm>
#include <ranges>

namespace ingot::passes {
namespace {

/// Applies the op of `ins` to what its inputs were before their broadcasts, at the dimensions `dims`.
instruction_ref apply_at(builder& b, instruction_ref ins, std::vector<instruction_ref> inputs,
                         const std::vector<expr>& dims) {
    for (instruction_ref& input : inputs) {
        if (uniform_value(input))
            input = b.constant(
                literal{before_broadcast(input)->get_literal().get_argument().reshape(shape{input->type()})});
        input = b.broadcast(input, dims);
    }
    return b.add(ins->get_operator(), std::move(inputs));
}

/// f(broadcast(a), broadcast(b)) is broadcast(f(a, b)).
struct ahead_of_broadcasts {
    static bool has_only_broadcasts(instruction_ref ins) {
        return is_elementwise(ins) && std::ranges::all_of(ins->inputs(), [&](instruction_ref input) {
                   return input->is<op::multibroadcast>() && input->dims() == ins->dims();
               });
    }

    static auto matcher() { return match::where(has_only_broadcasts); }
    static void apply(module& m, const match::result& found) {
        std::vector<instruction_ref> sources = found.root->inputs();
        std::vector<expr> dims;
        for (instruction_ref& source : sources) {
            source = source->input(0);
            dims = broadcast_dims(dims, source->dims());
        }
        if (product(dims) == found.root->get_shape().element_count())
            return;
        builder b{m, found.root};
        m.replace_instruction(found.root, b.broadcast(apply_at(b, found.root, sources, dims), found.root->dims()));
    }
};

/// f(transpose(reshape(x)), c) is transpose(reshape(f(x, c))) for a uniform c, if nothing else uses those views.
/// The scale of an attention's queries thus joins the product that makes them.
struct ahead_of_rearrangements {
    static auto matcher() { return match::where(is_elementwise); }
    static void apply(module& m, const match::result& found) {
        std::vector<instruction_ref> inputs = found.root->inputs();
        const auto varies = [](instruction_ref input) { return !uniform_value(input); };
        if (std::ranges::count_if(inputs, varies) != 1)
            return;
        instruction_ref& source = *std::ranges::find_if(inputs, varies);
        std::vector<instruction_ref> views;
        for (; is_rearrangement(source) && is_used_once(source) && views.size() < most_views; source = source->input(0))
            views.push_back(source);
        if (views.empty() || views.front()->dims() != found.root->dims())
            return;
        builder b{m, found.root};
        instruction_ref result = apply_at(b, found.root, inputs, source->dims());
        for (instruction_ref view : std::views::reverse(views))
            result = b.add(view->get_operator(), result);
        m.replace_instruction(found.root, result);
    }

    static constexpr std::size_t most_views = 4;
};

} // namespace

void hoist_elementwise::apply(module& m) {
    // In between, the ops that the first walk replaced must go, or they would count as users in the second.
    match::find_matches(m, ahead_of_broadcasts{});
    m.remove_dead_code();
    match::find_matches(m, ahead_of_rearrangements{});
}

} // namespace ingot::passes
