// Walks back from the second product: through what is done to the weights, the softmax, and the work on the scores.
#include "passes/attention/attention_match.hpp"

#include "passes/analysis/graph_element.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace ingot {
namespace {

/// Keeps the kernel's code, and the search from each product, small.
constexpr std::size_t most_steps = 48;

bool is_same_for_all_keys(instruction_ref ins) {
    const std::vector<expr>& dims = before_broadcast(ins)->dims();
    return dims.empty() || dims.back() == 1;
}

bool is_zero(instruction_ref ins) { return uniform_value(ins) == 0; }

/// True for a broadcast that does nothing unless a symbolic size turns out to be 1.
bool may_widen(instruction_ref ins) {
    return ins->is<op::multibroadcast>() &&
           std::ranges::equal(ins->input(0)->dims(), ins->dims(),
                              [](const expr& from, const expr& to) { return from == to || !from.is_constant(); });
}

bool keeps_scores(instruction_ref ins) { return is_elementwise(ins) || ins->is<op::reshape>() || may_widen(ins); }

class attention_matcher {
public:
    explicit attention_matcher(instruction_ref product) : product_(product), taken_{product} {}

    std::optional<attention_match> run() {
        instruction_ref weights = product_->input(0);
        while (instruction_ref earlier = taken_.size() < most_steps ? before_step(weights) : nullptr) {
            taken_.insert(weights);
            weights = earlier;
        }
        instruction_ref x = softmax_input(weights);
        if (x == nullptr || (compared_ != nullptr && compared_ != x))
            return std::nullopt;
        found_.scores = without_sink(without_shift(x));
        const auto fits = [&](instruction_ref row) { return row->dims() == found_.scores->dims(); };
        if (found_.scores == nullptr || found_.scores->dims().back() != product_->input(0)->dims().back() ||
            !std::ranges::all_of(found_.zeroed_rows, fits) || !std::ranges::all_of(found_.row_factors, fits))
            return std::nullopt;

        std::vector<instruction_ref> reached;
        collect(found_.scores, reached);
        for (instruction_ref candidate : reached)
            if (candidate->is<op::dot>() && starts_at(candidate, reached))
                return found_;
        return std::nullopt;
    }

private:
    /// The weights before `ins`, if that is a step that can follow the second product instead.
    instruction_ref before_step(instruction_ref ins) {
        if (!is_attention_type(ins->type()))
            return nullptr;
        if (ins->is<op::reshape>() || ins->is<op::convert>())
            return ins->input(0);
        if (ins->is<op::slice>() && dropped_last_ == nullptr && drops_last_key(ins)) {
            dropped_last_ = ins;
            return ins->input(0);
        }
        if (ins->name() == "where" && is_zero(ins->input(1)) && take_zeroing(ins->input(0), ins->input(2)))
            return ins->input(2);
        if (ins->name() != "mul" || ins->input(0)->name() == "exp" || ins->input(1)->name() == "exp")
            return nullptr;
        // Whether a factor's NaN is zeroed would depend on the order of the two.
        for (const std::size_t side : {0U, 1U}) {
            if (is_same_for_all_keys(ins->input(side)) && !has_zeroing()) {
                found_.row_factors.push_back(ins->input(side));
                return ins->input(1 - side);
            }
        }
        return nullptr;
    }

    bool has_zeroing() const { return found_.zeroes_nan || found_.zeroes_hidden || !found_.zeroed_rows.empty(); }

    static bool drops_last_key(instruction_ref slice) {
        std::vector<expr> dims = slice->dims();
        dims.back() = dims.back() + 1;
        const tensor_index index = index_symbols("#k", slice->dims());
        return dims == slice->input(0)->dims() && sources_of(slice, index).at(0).index == index;
    }

    /// The scores, if `condition` says of each row that all of them are -inf, as in PyTorch's safe softmax.
    instruction_ref take_hidden_rows(instruction_ref condition) {
        std::vector<instruction_ref> steps{condition};
        // Whether each step so far says "all are hidden", or else "one is not".
        bool says_all = true;
        bool is_reduced = false;
        for (instruction_ref x = before_broadcast(condition); steps.size() < most_steps; x = x->input(0)) {
            steps.push_back(x);
            if (x->name() == "equal" && uniform_value(x->input(1)) == -HUGE_VAL && is_reduced && says_all) {
                taken_.insert(steps.begin(), steps.end());
                return x->input(0);
            }
            if (x->name() == "not")
                says_all = !says_all;
            else if (!is_reduced && x->name() == (says_all ? "reduce_min" : "reduce_max") && is_over_last_axis(x))
                is_reduced = true;
            else if (!x->is<op::convert>() || size_of(x->type()) != 1 || is_float(x->type()))
                break;
        }
        return nullptr;
    }

    static bool is_over_last_axis(instruction_ref reduction) {
        const std::vector<bool> reduced = reduction->as<op::reduce>().reduced(reduction->dims().size());
        return std::ranges::count(reduced, true) == 1 && reduced.back();
    }

    bool take_zeroing(instruction_ref condition, instruction_ref weights) {
        if (instruction_ref x = compared_ == nullptr && is_softmax(weights) ? take_hidden_rows(condition) : nullptr) {
            compared_ = x;
            found_.zeroes_hidden = true;
            return true;
        }
        if (is_same_for_all_keys(condition)) {
            found_.zeroed_rows.push_back(condition);
            return true;
        }
        if (condition->name() == "isnan" && condition->input(0) == weights) {
            found_.zeroes_nan = true;
        } else if (condition->name() == "equal" && uniform_value(condition->input(1)) == -HUGE_VAL &&
                   compared_ == nullptr && weights->dims() == condition->dims() && is_softmax(weights)) {
            found_.zeroes_hidden = true;
            compared_ = condition->input(0);
        } else {
            return false;
        }
        taken_.insert(condition);
        return true;
    }

    bool is_softmax(instruction_ref weights) const {
        return attention_matcher{product_}.softmax_input(weights) != nullptr;
    }

    /// True if `spread` is the broadcast of this reduction of the last axis of `x`, or of its reciprocal.
    bool take_row_value(instruction_ref spread, std::string_view reduction, instruction_ref x, bool inverted) {
        instruction_ref row = before_broadcast(spread);
        taken_.insert({spread, row});
        if (inverted) {
            if (row->name() != "div" || uniform_value(row->input(0)) != 1)
                return false;
            row = row->input(1);
            taken_.insert(row);
        }
        return row->name() == reduction && row->input(0) == x && is_over_last_axis(row);
    }

    static bool looks_shifted(instruction_ref ins) {
        return ins->name() == "sub" && before_broadcast(ins->input(1))->name() == "reduce_max";
    }

    /// `x`, if `ins` is x - max(x).
    instruction_ref shifted_input(instruction_ref ins) {
        if (!looks_shifted(ins) || !take_row_value(ins->input(1), "reduce_max", ins->input(0), false))
            return nullptr;
        taken_.insert(ins);
        return ins->input(0);
    }

    instruction_ref softmax_input(instruction_ref weights) {
        const bool multiplies = weights->name() == "mul";
        if ((!multiplies && weights->name() != "div") || weights->dims().size() < 2 ||
            !is_attention_type(weights->type()))
            return nullptr;
        const std::size_t side = multiplies && weights->input(1)->name() == "exp" ? 1 : 0;
        instruction_ref powers = weights->input(side);
        if (powers->name() != "exp" || !take_row_value(weights->input(1 - side), "reduce_sum", powers, multiplies))
            return nullptr;
        taken_.insert({weights, powers});
        return shifted_input(powers->input(0));
    }

    /// Some models subtract the maximum themselves, which changes no weight.
    instruction_ref without_shift(instruction_ref x) {
        if (!looks_shifted(before_widening(x)) || found_.zeroes_hidden)
            return x;
        taken_.insert(x);
        return shifted_input(before_widening(x));
    }

    instruction_ref without_sink(instruction_ref x) {
        if (x == nullptr || dropped_last_ == nullptr)
            return x;
        instruction_ref all = before_widening(x);
        if (!all->is<op::concat>() || all->inputs().size() != 2 || all->dims() != dropped_last_->input(0)->dims() ||
            all->input(0)->dims() != dropped_last_->dims())
            return nullptr;
        taken_.insert({x, all});
        found_.sink = all->input(1);
        return all->input(0);
    }

    /// Lists what `ins` is computed from element for element, each after its inputs.
    void collect(instruction_ref ins, std::vector<instruction_ref>& reached) {
        if (visited_.size() == 4 * most_steps || !visited_.insert(ins).second)
            return;
        if (keeps_scores(ins))
            for (instruction_ref input : ins->inputs())
                collect(input, reached);
        reached.push_back(ins);
    }

    /// True if the scores have the first product's keys. No broadcast adds any, if the values have as many.
    bool keeps_keys(const expr& keys) const {
        if (found_.widened == nullptr)
            return keys == found_.scores->dims().back();
        const auto first = std::ranges::find(found_.score_ops, found_.widened);
        // Each op is then in the dimensions of the first broadcast's input, or in a broadcast of those.
        const auto is_in_line = [&](instruction_ref ins) {
            return !ins->is<op::reshape>() && ins->dims().size() == found_.widened->dims().size() &&
                   (!may_widen(ins) || ins->input(0)->dims() == found_.widened->input(0)->dims() ||
                    std::find(first, found_.score_ops.end(), ins->input(0)) != found_.score_ops.end());
        };
        return keys == found_.widened->input(0)->dims().back() && keys == product_->input(1)->dims().end()[-2] &&
               std::all_of(first, found_.score_ops.end(), is_in_line);
    }

    /// True if the scores can be those of this product: nothing else needs it, nor anything that follows from it.
    bool starts_at(instruction_ref first, const std::vector<instruction_ref>& reached) {
        if (first->type() != product_->type() || first->input(0)->type() != first->type())
            return false;
        std::unordered_set<instruction_ref> following{first};
        const auto follows = [&](instruction_ref ins) { return following.contains(ins); };
        found_.first_product = first;
        found_.score_ops.clear();
        found_.widened = nullptr;
        for (instruction_ref ins : reached) {
            if (!keeps_scores(ins) || std::ranges::none_of(ins->inputs(), follows))
                continue;
            if (found_.widened == nullptr && may_widen(ins))
                found_.widened = ins;
            following.insert(ins);
            found_.score_ops.push_back(ins);
        }
        if (!keeps_keys(first->dims().back()))
            return false;
        following.insert(taken_.begin(), taken_.end());
        const auto stays_inside = [&](instruction_ref ins) {
            return ins == product_ || std::ranges::all_of(ins->outputs(), follows);
        };
        const auto is_outside = [&](instruction_ref ins) { return ins == nullptr || !follows(ins); };
        const auto outside_all = [&](const std::vector<instruction_ref>& rows) {
            return std::ranges::all_of(rows, is_outside);
        };
        return found_.score_ops.size() <= most_steps && std::ranges::all_of(following, stays_inside) &&
               outside_all({product_->input(1), found_.sink}) && outside_all(found_.zeroed_rows) &&
               outside_all(found_.row_factors);
    }

    instruction_ref product_;
    attention_match found_;
    /// What lies between the scores and the second product.
    std::unordered_set<instruction_ref> taken_;
    std::unordered_set<instruction_ref> visited_;
    /// The slice that drops a sink's weight.
    instruction_ref dropped_last_ = nullptr;
    /// What `zeroes_hidden` compares with -inf.
    instruction_ref compared_ = nullptr;
};

} // namespace

std::optional<attention_match> match_attention(instruction_ref product) { return attention_matcher{product}.run(); }

bool is_attention_type(element_type type) { return type == float_type || type == half_type || type == bf16_type; }

instruction_ref before_widening(instruction_ref ins) {
    const bool widens = ins->is<op::convert>() && ins->type() == float_type && is_attention_type(ins->input(0)->type());
    return widens ? ins->input(0) : ins;
}

} // namespace ingot
