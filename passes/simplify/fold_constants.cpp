#include "passes/analysis/graph_facts.hpp"
#include "passes/passes.hpp"
#include "src/base/pages.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

/// A result up to this size is folded even if it is larger than its sources, or copies one that has other users.
constexpr std::size_t small_bytes = 256;
/// Arithmetic on widened floats is folded up to this size, which is enough for a number for each channel.
constexpr std::size_t vector_bytes = std::size_t{32} << 10U;
/// One run of the pass may make the constants twice as large as they were, and this much more.
constexpr std::size_t spare_bytes = std::size_t{16} << 20U;

/// The product generators read a matrix either way round, so copying it would gain nothing.
bool only_turns_an_operand(instruction_ref ins) {
    return is_matrix_transpose(ins) && std::ranges::all_of(ins->outputs(), [](instruction_ref user) {
               return is_product(user) || user->is<op::multibroadcast>();
           });
}

/// The conversion ahead of a sum of codes is too large to fold by itself, but the sum is not.
instruction_ref source_behind(instruction_ref ins, instruction_ref input) {
    if (ins->is<op::reduce>() && input->is<op::convert>())
        return input->input(0);
    return is_elementwise(ins) ? before_broadcast(input) : input;
}

/// True for arithmetic on a few constants that were widened for it, as in a batch norm's scale. Codes are not such.
bool computes_on_widened(instruction_ref ins) {
    const auto is_constant = [](instruction_ref input) {
        input = before_broadcast(input);
        while (input->is<op::reshape>() ||
               (input->is<op::convert>() && is_float(input->input(0)->type()) && size_of(input->input(0)->type()) == 2))
            input = input->input(0);
        return input->is_literal() && is_float(input->type()) && size_of(input->type()) > 1;
    };
    return ins->is<op::pointwise>() && ins->get_shape().bytes() <= vector_bytes &&
           std::ranges::count(ins->dims(), 1) + 1 == std::ssize(ins->dims()) &&
           std::ranges::all_of(ins->inputs(), is_constant);
}

bool is_worth_folding(instruction_ref ins) {
    if (!ins->get_operator().can_evaluate() || ins->get_shape().dynamic() || ins->is<op::multibroadcast>() ||
        ins->is<op::iota>())
        return false;
    if (computes_on_widened(ins))
        return true;
    std::size_t source_bytes = 0;
    bool shared = false;
    for (instruction_ref input : ins->inputs()) {
        instruction_ref source = source_behind(ins, input);
        if (!source->is_literal() || input->get_shape().dynamic())
            return false;
        source_bytes = ins->is<op::concat>() ? source_bytes + source->get_shape().bytes()
                                             : std::max(source_bytes, source->get_shape().bytes());
        shared = shared || !is_used_once(source);
    }
    const std::size_t bytes = ins->get_shape().bytes();
    if (bytes <= small_bytes || ins->is<op::reshape>())
        return true;
    return bytes <= source_bytes && !(shared && ins->get_operator().is_view() && !ins->is<op::concat>()) &&
           !only_turns_an_operand(ins);
}

/// True for a lookup of positions by positions, as in the masks of transformers, that finds 0, 1, 2 and so on.
bool finds_positions(instruction_ref ins) {
    if (ins->name() != "gathernd" || ins->type() != int64_type)
        return false;
    const auto values = evaluate_short(ins);
    return values &&
           std::ranges::all_of(*values, [next = std::int64_t{0}](std::int64_t it) mutable { return it == next++; });
}

} // namespace

void fold_constants::apply(module& m) {
    m.ensure_return();
    // Each fold is no larger than its sources, but sources that have other users stay, and that can add up.
    std::size_t room = spare_bytes;
    for (instruction_ref ins : m.instructions())
        room += ins->is_literal() ? ins->get_shape().bytes() : 0;
    for (instruction_ref ins : m.instructions()) {
        if (finds_positions(ins)) {
            builder b{m, ins};
            m.replace_instruction(ins, b.reshape(b.add(op::iota{ins->get_shape().element_count()}), ins->dims()));
            continue;
        }
        if (!is_worth_folding(ins) || ins->get_shape().bytes() > room || !ins->can_eval())
            continue;
        room -= ins->get_shape().bytes();
        const literal folded{ins->eval()};
        m.replace_instruction(ins, m.add_literal(folded));
        // The sources go at once, so that a chain of folds holds one copy of a weight and not one for each step.
        std::vector<instruction_ref> sources = ins->inputs();
        m.remove_instruction(ins);
        std::ranges::sort(sources);
        sources.erase(std::ranges::unique(sources).begin(), sources.end());
        for (instruction_ref source : sources) {
            if (!source->is_literal() || !source->outputs().empty())
                continue;
            room += source->get_shape().bytes();
            if (source->get_literal().data() != folded.data())
                release_pages(source->get_literal().get_argument());
            m.remove_instruction(source);
        }
    }
}

} // namespace ingot::passes
