// A mask is among the last things that happen to the scores: a `where` with a constant, or an added bias.
//
// - A *hard* mask gives -inf. If it compares positions, it becomes a range of keys and leaves the scores.
// - A mask that heads share stays, and is measured when the program runs: which keys it hides, and which it leaves as
//   they are.
// - A hard mask with a table of blocks in it stays too, and the table tells the same for each block.
// - A *soft* mask gives a very low number. What it hides weighs nothing only if the row has a key that it leaves alone,
//   so in any other row no key is skipped.
//
// Keys that are not the queries' own may be a cache, whose unused rows hold anything. There, every mask that may give
// -inf is measured, whatever that costs, and no NaN gets through it.
#include "passes/attention/attention_masks.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/attention/attention_match.hpp"
#include "passes/attention/unseen_keys.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace ingot {
namespace {

/// With no more keys than this, measuring a mask costs more than it saves.
constexpr std::int64_t few_keys = 256;
constexpr int deepest = 8;

/// Looks through what only repeats a value, widens it, or puts dimensions of 1 in front. It keeps the keys' name for
/// its length.
instruction_ref compact(instruction_ref ins) {
    const auto significant = [](instruction_ref x) {
        return std::vector(std::ranges::find_if(x->dims(), [](const expr& dim) { return dim != 1; }), x->dims().end());
    };
    const auto renames_keys = [](instruction_ref x) {
        const std::vector<expr>& from = x->input(0)->dims();
        return !from.empty() && from.back() != 1 && from.back() != x->dims().back();
    };
    while ((ins->is<op::multibroadcast>() && !renames_keys(ins)) || before_widening(ins) != ins ||
           (ins->is<op::reshape>() && significant(ins) == significant(ins->input(0)) &&
            ins->dims().size() >= ins->input(0)->dims().size()))
        ins = ins->input(0);
    return ins;
}

/// The side of a `where` that is the constant `x`.
std::optional<std::size_t> side_with(instruction_ref where, double x) {
    for (const std::size_t side : {1U, 2U})
        if (uniform_value(where->input(side)) == x)
            return side;
    return std::nullopt;
}

/// True for a bias that is built from nothing but 0 and -inf.
bool is_hard_bias(instruction_ref bias, int depth = 0) {
    bias = compact(bias);
    if (bias->name() == "add" && depth < deepest)
        return is_hard_bias(bias->input(0), depth + 1) && is_hard_bias(bias->input(1), depth + 1);
    return uniform_value(bias) == 0 || (bias->name() == "where" && side_with(bias, 0) && side_with(bias, -HUGE_VAL));
}

class mask_remover {
public:
    mask_remover(builder& b, instruction_ref scores, const std::unordered_set<instruction_ref>& inner,
                 element_type operands)
        : builder_(&b), dims_(scores->dims()), inner_(&inner), ranges_(b, dims_.back()), lists_(b, dims_),
          hiding_level_(operands == half_type ? -6e4 : -9e8) {}

    unmasked_scores run(instruction_ref scores) {
        const both_scores x = rebuild(scores, true);
        unmasked_scores result{x.masked, proved_, x.plain, {}, hard_masks_, find_hidden()};
        if (std::ranges::any_of(measured_, [&](const measured_mask& mask) { return has_table(mask); }))
            result.shown_blocks = find_blocks();
        // Tables spare the pass over all scores, unless the keys that no row sees need that anyway.
        if (result.shown_blocks && !may_be_cache() && std::ranges::all_of(measured_, &measured_mask::is_hard))
            result.plain = ranges_.none();
        else if (!measured_.empty())
            measure(result);
        return result;
    }

private:
    /// With and without the masks that are measured.
    struct both_scores {
        instruction_ref masked;
        instruction_ref plain;
    };

    /// A bias, or else a condition that is true where the score becomes `fill`.
    struct measured_mask {
        instruction_ref value;
        std::optional<double> fill;
        /// False if something later may replace a score of -inf.
        bool keeps_infinity;

        bool may_give_infinity() const { return keeps_infinity && fill.value_or(-HUGE_VAL) == -HUGE_VAL; }
        bool is_hard() const { return keeps_infinity && fill == -HUGE_VAL; }
    };

    bool may_be_cache() const { return dims_.back() != dims_.end()[-2]; }

    bool is_inner(instruction_ref ins) const { return inner_->contains(ins); }

    static both_scores for_both(const both_scores& x, const std::function<instruction_ref(instruction_ref)>& step) {
        instruction_ref masked = step(x.masked);
        return {masked, x.plain == x.masked ? masked : step(x.plain)};
    }

    /// `keeps_infinity` is false where something later may replace a score of -inf.
    both_scores rebuild(instruction_ref ins, bool keeps_infinity) {
        const auto follows = [&](instruction_ref input) { return is_inner(input); };
        if (std::ranges::count_if(ins->inputs(), follows) != 1 || !is_attention_type(ins->type()))
            return as_it_is(ins);
        const auto side =
            static_cast<std::size_t>(std::ranges::find_if(ins->inputs(), follows) - ins->inputs().begin());
        instruction_ref x = ins->input(side);
        const auto again = [&](const both_scores& before) {
            return for_both(before, [&](instruction_ref y) {
                std::vector<instruction_ref> all = ins->inputs();
                all[side] = y;
                return y == x ? ins : builder_->add(ins->get_operator(), all);
            });
        };
        if (ins->is<op::convert>() && is_attention_type(x->type()))
            return again(rebuild(x, keeps_infinity));
        if (ins->name() == "mul" && is_positive(uniform_value(ins->input(1 - side)))) {
            // A scale may lift what a soft mask has hidden.
            const std::size_t before = measured_.size();
            const both_scores y = again(rebuild(x, keeps_infinity));
            skips_soft_ = skips_soft_ && measured_.size() == before;
            return y;
        }
        if (ins->name() == "add")
            return with_bias(rebuild(x, keeps_infinity), ins->input(1 - side), keeps_infinity);
        if (ins->name() == "where" && side != 0) {
            const std::optional<double> fill = uniform_value(ins->input(3 - side));
            if (fill && *fill <= hiding_level_)
                return with_condition(rebuild(x, keeps_infinity && *fill == -HUGE_VAL), ins->input(0), side == 2, *fill,
                                      keeps_infinity);
        }
        return as_it_is(ins);
    }

    static bool is_positive(std::optional<double> x) { return x && *x > 0 && std::isfinite(*x); }

    /// What happens here may hide any key, by ways of its own, unless it reads only the product and constants.
    both_scores as_it_is(instruction_ref ins) {
        std::unordered_set<instruction_ref> seen;
        for (std::vector<instruction_ref> pending{ins}; !pending.empty();) {
            instruction_ref next = pending.back();
            pending.pop_back();
            if (!is_inner(next))
                skips_soft_ = skips_soft_ && uniform_value(next).has_value();
            else if (is_elementwise(next) && seen.insert(next).second)
                pending.insert(pending.end(), next->inputs().begin(), next->inputs().end());
        }
        return {ins, ins};
    }

    bool follows_keys(instruction_ref mask) const {
        return !mask->dims().empty() && mask->dims().back() == dims_.back();
    }

    bool has_table(const measured_mask& mask) const { return mask.is_hard() && lists_.has_table(mask.value); }

    bool is_worth_measuring(const measured_mask& mask) const {
        if (!follows_keys(mask.value))
            return false;
        return (may_be_cache() && mask.may_give_infinity()) || has_table(mask) ||
               (dims_.back().range().high > few_keys &&
                2 * typical_value(mask.value->get_shape().element_count()) <= typical_value(product(dims_)));
    }

    instruction_ref is_infinite(instruction_ref bias) const {
        return builder_->elementwise("equal", {bias, builder_->scalar(bias->type(), -HUGE_VAL)});
    }

    both_scores with_mask(const both_scores& x, const measured_mask& mask,
                          const std::function<instruction_ref(instruction_ref)>& step) {
        if (!is_worth_measuring(mask)) {
            skips_soft_ = false;
            return for_both(x, step);
        }
        measured_.push_back(mask);
        return {step(x.masked), x.plain};
    }

    both_scores with_bias(const both_scores& x, instruction_ref bias, bool keeps_infinity) {
        instruction_ref source = compact(bias);
        if (!is_hard_bias(source))
            return with_mask(x, {source, {}, keeps_infinity}, [&](instruction_ref y) {
                instruction_ref addend = builder_->convert(bias, y->type());
                instruction_ref sum = builder_->elementwise("add", {y, addend});
                return may_be_cache() ? builder_->elementwise("where", {is_infinite(addend), addend, sum}) : sum;
            });
        if (source->name() == "add")
            return with_bias(with_bias(x, source->input(0), keeps_infinity), source->input(1), keeps_infinity);
        if (source->name() != "where")
            return x;
        return with_condition(x, source->input(0), side_with(source, -HUGE_VAL) == 1, -HUGE_VAL, keeps_infinity);
    }

    /// The score becomes `fill` where `condition` is `hides`.
    both_scores with_condition(const both_scores& x, instruction_ref condition, bool hides, double fill,
                               bool keeps_infinity, int depth = 0) {
        condition = compact(condition);
        if (condition->name() == "not")
            return with_condition(x, condition->input(0), !hides, fill, keeps_infinity, depth);
        if (uniform_value(condition) == (hides ? 0 : 1))
            return x;
        if (fill == -HUGE_VAL && keeps_infinity) {
            const std::optional<key_range> visible = ranges_.solve(condition, !hides);
            if (visible || (may_be_cache() && follows_keys(condition)))
                hard_masks_.push_back({condition, hides});
            if (visible) {
                proved_ = ranges_.intersect(proved_, *visible);
                return x;
            }
            if (condition->name() == (hides ? "logical_or" : "logical_and") && depth < deepest / 2) {
                const both_scores y = with_condition(x, condition->input(0), hides, fill, true, depth + 1);
                return with_condition(y, condition->input(1), hides, fill, true, depth + 1);
            }
        }
        return with_mask(x, {hides ? condition : builder_->elementwise("not", {condition}), fill, keeps_infinity},
                         [&](instruction_ref y) {
                             instruction_ref low = builder_->scalar_like(y, fill);
                             return builder_->elementwise("where", {condition, hides ? low : y, hides ? y : low});
                         });
    }

    block_flags find_blocks() const {
        const auto shown_by = [&](const measured_mask& mask) {
            return mask.is_hard() ? lists_.negated(lists_.of_condition(mask.value)) : lists_.unknown();
        };
        block_flags all = shown_by(measured_.front());
        for (const measured_mask& mask : std::span{measured_}.subspan(1))
            all = lists_.both(all, shown_by(mask));
        return all;
    }

    /// See `unmasked_scores::hidden`.
    instruction_ref find_hidden() const {
        builder& b = *builder_;
        instruction_ref all = nullptr;
        const auto include = [&](instruction_ref more) {
            all = all == nullptr ? more : b.elementwise("logical_or", {all, more});
        };
        for (const measured_mask& mask : measured_)
            if (may_be_cache() && mask.may_give_infinity())
                include(mask.fill ? mask.value : is_infinite(mask.value));
        // Masks that differ between rows may together hide a key that each of them shows to some row.
        const bool differs_by_row = all != nullptr && all->dims().size() >= 2 && all->dims().end()[-2] != 1;
        if (!differs_by_row && !(may_be_cache() && may_leave_gaps(proved_, dims_)))
            return all;
        instruction_ref key = b.add(op::iota{dims_.back()});
        if (proved_.begin != nullptr)
            include(b.elementwise("less", {key, proved_.begin}));
        if (proved_.end != nullptr)
            include(b.elementwise("not", {b.elementwise("less", {key, proved_.end})}));
        return all;
    }

    void measure(unmasked_scores& result) const {
        builder& b = *builder_;
        const auto is_hard = [](const measured_mask& mask) { return mask.fill == -HUGE_VAL; };
        const auto soft_count = std::ranges::count_if(measured_, std::not_fn(is_hard));
        // One soft mask could make up for another.
        const bool skips_soft = skips_soft_ && soft_count == 1;
        instruction_ref hidden = b.scalar(bool_type, 0);
        instruction_ref touched = hidden;
        const auto include = [&](instruction_ref& all, instruction_ref more) {
            all = b.elementwise("logical_or", {all, more});
        };
        for (const measured_mask& mask : measured_) {
            instruction_ref x = mask.value;
            const auto compare = [&](std::string_view name, double with) {
                return b.elementwise(name, {x, b.scalar(x->type(), with)});
            };
            include(touched, mask.fill ? x : b.elementwise("not", {compare("equal", 0)}));
            if (!mask.fill && skips_soft)
                include(hidden, compare("less", hiding_level_));
            else if (!mask.fill && mask.keeps_infinity)
                include(hidden, is_infinite(x));
            else if (mask.fill && (skips_soft || mask.is_hard()))
                include(hidden, x);
        }
        const key_ranges::hull found = ranges_.measure(hidden, touched);
        const key_range narrowed = ranges_.intersect(proved_, found.range);
        // A ragged batch has holes between its sequences, where they do not matter.
        if (touched->get_shape().element_count() == dims_.back() && may_leave_gaps(proved_, dims_))
            result.plain = ranges_.choose(ranges_.is_clear(proved_, touched), proved_, ranges_.none());
        else
            result.plain = ranges_.choose(found.is_clear, found.range, ranges_.none());
        result.visible =
            skips_soft ? ranges_.choose(b.elementwise("logical_and", {found.is_clear, ranges_.has_keys(narrowed)}),
                                        narrowed, proved_)
                       : narrowed;
    }

    builder* builder_;
    std::vector<expr> dims_;
    const std::unordered_set<instruction_ref>* inner_;
    key_ranges ranges_;
    block_lists lists_;
    /// A score this low is taken to weigh nothing beside one that no mask touches.
    double hiding_level_;
    key_range proved_;
    std::vector<measured_mask> measured_;
    std::vector<unmasked_scores::hard_mask> hard_masks_;
    bool skips_soft_ = true;
};

} // namespace

unmasked_scores take_out_masks(builder& b, instruction_ref scores, const std::unordered_set<instruction_ref>& inner,
                               element_type operands) {
    return mask_remover{b, scores, inner, operands}.run(scores);
}

} // namespace ingot
