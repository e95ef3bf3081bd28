#include "passes/simplify/route_experts.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/ops/products/grouped_dot.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <unordered_map>

namespace ingot::passes {
namespace {

using op::term;

/// True for a pointwise op that broadcasts nothing.
bool keeps_dims(instruction_ref ins) {
    const auto has_own_dims = [&](instruction_ref input) { return input->dims() == ins->dims(); };
    return is_pointwise(ins) && ins->module_inputs().empty() && std::ranges::all_of(ins->inputs(), has_own_dims);
}

bool is_ragged(instruction_ref ins) { return ins->is<op::ragged_dot>(); }
bool is_transposed(instruction_ref ins) { return !is_ragged(ins) && ins->as<op::grouped_dot>().transposed; }
expr choices_of(instruction_ref ins) { return is_ragged(ins) ? ins->dims()[0] : ins->dims()[0] * ins->dims()[1]; }

/// Products with the same one have the same routing.
std::pair<instruction_ref, bool> choosing_input(instruction_ref ins) {
    instruction_ref input = ins->input(2);
    while (input->is<op::reshape>())
        input = input->input(0);
    return {input, is_ragged(ins)};
}

/// False for weights that are decoded, which lower tiles suit.
bool has_plain_weights(instruction_ref ins) {
    instruction_ref weights = ins->input(1);
    while (is_rearrangement(weights))
        weights = weights->input(0);
    return weights->is_parameter() || weights->is_literal();
}

/// The products that share a routing.
class mixture {
public:
    mixture(builder& b, instruction_ref first, bool skips_tiles)
        : key_(choosing_input(first)), choices_(choices_of(first)), groups_(first->input(1)->dims()[0]),
          skips_tiles_(skips_tiles) {
        expr height = op::routing::height_for(choices_, groups_);
        // A second tile reads its matrix again, and a spare one costs nothing.
        if (const expr usual = choices_ / max(groups_, 1); skips_tiles && has_plain_weights(first))
            height = 16 + 16 * less_equal(6, usual) + 32 * less_equal(16, usual) + 64 * less_equal(48, usual);
        const term given{b, first->input(2)};
        route_ = is_ragged(first) ? op::routing::of_ends(b, given, choices_, height)
                                  : op::routing::of_choices(b, given, groups_, height);
    }

    bool takes(instruction_ref ins) const {
        return choosing_input(ins) == key_ && choices_of(ins) == choices_ && ins->input(1)->dims()[0] == groups_;
    }

    /// What replaces one of its products, which come in the module's order. `b` stands ahead of that.
    instruction_ref add(builder& b, instruction_ref ins) {
        instruction_ref given = ins->input(0);
        const expr each = is_ragged(ins) ? 1 : ins->dims()[1];
        term rows = 0;
        if (each == 1 && stays_in_tiles(given, ins))
            rows = in_slots(b, given, {0, given->dims().back()});
        else
            rows = term{b, given}.gather(0, term{b, route_.choice_in_slot.get()} / max(each, 1));
        const tiled own{rows.get(), ins->input(1), is_transposed(ins)};
        instruction_ref result =
            b.reshape(multiply(b, own, {0, ins->dims().back()}).gather(0, route_.slot_of_choice).get(), ins->dims());
        products_.emplace(result, own);
        return result;
    }

private:
    using columns = std::pair<expr, expr>;
    struct tiled {
        instruction_ref rows;
        instruction_ref matrices;
        bool transposed;
    };

    term multiply(builder& b, const tiled& product, const columns& wanted) const {
        const std::int64_t axis = product.transposed ? 1 : 2;
        const bool is_whole = wanted == columns{0, product.matrices->dims()[axis]};
        instruction_ref matrices =
            is_whole ? product.matrices : b.slice(product.matrices, axis, wanted.first, wanted.second);
        return route_.multiply(b, {b, product.rows}, matrices, product.transposed, skips_tiles_);
    }

    /// How many of its first dimensions count the choices. At least one more follows.
    std::optional<std::size_t> row_dims(instruction_ref ins) const {
        for (std::size_t count = 1; count < ins->dims().size(); ++count)
            if (product(op::sublist(ins->dims(), 0, count)) == choices_)
                return count;
        return std::nullopt;
    }

    /// True if each choice's row of it needs only that choice's rows of its inputs.
    bool works_by_rows(instruction_ref ins) const {
        const std::optional<std::size_t> lead = ins->inputs().empty() ? std::nullopt : row_dims(ins);
        if (!lead ||
            !std::ranges::all_of(ins->inputs(), [&](instruction_ref input) { return row_dims(input).has_value(); }))
            return false;
        if (const auto* cut = ins->get_operator().get_if<op::slice>())
            return ins->inputs().size() == 1 && std::ranges::all_of(cut->axes, [&](std::int64_t axis) {
                       return normalize_axis(axis, ins->dims().size()) >= *lead;
                   });
        return ins->is<op::reshape>() || keeps_dims(ins);
    }

    /// True if `ins` is an earlier product, or follows from one row by row.
    bool follows_product(instruction_ref ins, int depth) {
        constexpr int deepest = 48;
        if (const auto found = visited_.find(ins); found != visited_.end())
            return found->second;
        bool follows = products_.contains(ins);
        if (!follows && depth < deepest && works_by_rows(ins))
            for (instruction_ref input : ins->inputs())
                follows = follows_product(input, depth + 1) || follows;
        return visited_[ins] = follows;
    }

    bool is_between(instruction_ref ins) const { return visited_.contains(ins) && visited_.at(ins); }

    /// False if any other op needs a value on the way, which would then be computed twice.
    bool stays_in_tiles(instruction_ref rows, instruction_ref user) {
        visited_.clear();
        lifted_.clear();
        const auto is_closed = [&](const auto& entry) {
            return !entry.second || std::ranges::all_of(entry.first->outputs(), [&](instruction_ref each) {
                return each == user || is_between(each);
            });
        };
        return follows_product(rows, 0) && std::ranges::all_of(visited_, is_closed);
    }

    /// Those columns of `ins`, with the slots in place of the choices.
    term in_slots(builder& b, instruction_ref ins, const columns& wanted) {
        auto& known = lifted_[ins];
        if (const auto found = std::ranges::find(known, wanted, &std::pair<columns, term>::first); found != known.end())
            return found->second;
        const std::size_t lead = row_dims(ins).value_or(1);
        std::vector<expr> dims = ins->dims();
        std::fill_n(dims.begin(), lead, 1);
        dims.front() = route_.choice_in_slot.dims()[0];
        dims.back() = wanted.second - wanted.first;
        const term made = lift(b, ins, lead, wanted, dims).reshaped(dims);
        return lifted_[ins].emplace_back(wanted, made).second;
    }

    term lift(builder& b, instruction_ref ins, std::size_t lead, const columns& wanted, const std::vector<expr>& dims) {
        const auto cut = [&](const term& whole) { return whole.slice(-1, wanted.first, wanted.second); };
        if (const auto found = products_.find(ins); found != products_.end())
            return multiply(b, found->second, wanted);
        if (ins->is<op::multibroadcast>() && ins->input(0)->get_shape().element_count() == 1)
            return term{b, ins->input(0)}.broadcast(dims);
        if (!is_between(ins))
            return cut(term{b, ins}.reshaped(op::join(std::vector{choices_}, op::sublist(ins->dims(), lead))))
                .gather(0, route_.choice_in_slot);
        if (keeps_dims(ins)) {
            std::vector<instruction_ref> inputs;
            for (instruction_ref input : ins->inputs())
                inputs.push_back(in_slots(b, input, wanted).get());
            return {b, b.add(ins->get_operator(), inputs)};
        }
        instruction_ref input = ins->input(0);
        const expr width = input->dims().back();
        if (ins->is<op::reshape>() && width == ins->dims().back())
            return in_slots(b, input, wanted);
        // The halves of a fused gate become a product each, which a GPU takes as one dual GEMM.
        if (const auto first = half_taken_by(ins))
            return in_slots(b, input, {*first + wanted.first, *first + wanted.second});
        std::vector<expr> whole = dims;
        whole.back() = ins->dims().back();
        const term x = in_slots(b, input, {0, width});
        return cut(ins->is<op::reshape>() ? x.reshaped(whole) : x.then(ins->get_operator()));
    }

    /// Where a slice begins, if it takes one half of the columns and all of the rest.
    static std::optional<expr> half_taken_by(instruction_ref ins) {
        if (!ins->is<op::slice>() || 2 * ins->dims().back() != ins->input(0)->dims().back())
            return std::nullopt;
        const tensor_index own = index_symbols("#s", ins->dims());
        const tensor_index source =
            ins->get_operator().source_of({ins->input_shapes(), ins->get_shape(), own, {}}).sources.at(0).index;
        const expr first = source.back() - own.back();
        const bool keeps_the_rest =
            std::equal(ins->dims().begin(), ins->dims().end() - 1, ins->input(0)->dims().begin()) &&
            std::equal(own.begin(), own.end() - 1, source.begin());
        return keeps_the_rest && (first == 0 || first == ins->dims().back()) ? std::optional{first} : std::nullopt;
    }

    std::pair<instruction_ref, bool> key_;
    expr choices_;
    expr groups_;
    bool skips_tiles_;
    op::routing route_;
    /// By the instruction that has replaced each.
    std::unordered_map<instruction_ref, tiled> products_;
    /// For the product under way: whether each of these lies between it and an earlier one, and those in slots.
    std::unordered_map<instruction_ref, bool> visited_;
    std::unordered_map<instruction_ref, std::vector<std::pair<columns, term>>> lifted_;
};

bool takes_tiles(instruction_ref ins) {
    return (is_ragged(ins) || ins->is<op::grouped_dot>()) && ins->type() == ins->input(0)->type() &&
           op::routing::height_for(choices_of(ins), ins->input(1)->dims()[0]) != 1;
}

} // namespace

void route_experts::apply(module& m) const {
    m.ensure_return();
    std::vector<mixture> mixtures;
    for (instruction_ref ins : m.instructions()) {
        if (!takes_tiles(ins))
            continue;
        builder b{m, ins};
        auto own = std::ranges::find_if(mixtures, [&](const mixture& each) { return each.takes(ins); });
        if (own == mixtures.end())
            own = mixtures.emplace(own, b, ins, skips_tiles);
        m.replace_instruction(ins, own->add(b, ins));
    }
}

} // namespace ingot::passes
