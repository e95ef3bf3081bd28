#include "passes/attention/short_runs.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/attention/unseen_keys.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

namespace ingot {
namespace {

using op::join;
using op::positions;
using op::sublist;
using op::term;

constexpr std::int64_t longest_run = 4;
/// Each slot costs a block, even if it stays empty. With more tokens than this in short runs, their blocks of rows are
/// enough to share out, and none is taken.
constexpr std::int64_t most_tokens = 256;
constexpr std::int64_t least_keys = 128;
/// Pieces are cut for one wave of blocks. While they keep this many keys, they are cut for up to `most_waves`, so that
/// a long one that starts late does not hold up the end.
constexpr std::int64_t ample_keys = 1024;
constexpr std::int64_t most_waves = 4;
constexpr std::int64_t rows_of_block = 16;

term both(const term& a, const term& b) { return term::call("logical_and", {a, b}); }
term negated(const term& x) { return term::call("not", {x}); }

/// True for a constant, or a mask of the keys alone.
bool is_same_for_all_tokens(instruction_ref x) {
    const std::vector<expr>& dims = before_broadcast(x)->dims();
    return x->is<op::multibroadcast>() && (dims.size() < 2 || dims.end()[-2] == 1);
}

bool needs_no_token(instruction_ref scores, std::unordered_set<instruction_ref>& seen) {
    if (!seen.insert(scores).second || is_same_for_all_tokens(scores))
        return true;
    return is_elementwise(scores) &&
           std::ranges::all_of(scores->inputs(), [&](instruction_ref x) { return needs_no_token(x, seen); });
}

/// The same work on other products, which `copies` has.
instruction_ref repeated(builder& b, instruction_ref scores, const std::vector<expr>& dims, instruction_map& copies) {
    if (const auto found = copies.find(scores); found != copies.end())
        return found->second;
    if (is_same_for_all_tokens(scores))
        return b.broadcast(before_broadcast(scores), dims);
    std::vector<instruction_ref> inputs = scores->inputs();
    for (instruction_ref& input : inputs)
        input = repeated(b, input, dims, copies);
    return copies[scores] = b.add(scores->get_operator(), inputs);
}

term moved(const term& x, std::size_t from, std::size_t to) {
    std::vector<std::int64_t> order(x.dims().size());
    std::iota(order.begin(), order.end(), 0);
    order.erase(order.begin() + static_cast<std::ptrdiff_t>(from));
    order.insert(order.begin() + static_cast<std::ptrdiff_t>(to), static_cast<std::int64_t>(from));
    return x.then(op::transpose{order});
}

std::int64_t count_spare(const std::vector<expr>& scores, std::int64_t group, std::int64_t blocks) {
    const expr for_each_piece = product(sublist(scores, 0, scores.size() - 2)) / group * ceil_div(group, rows_of_block);
    return most_waves * std::max<std::int64_t>(blocks / std::max<std::int64_t>(typical_value(for_each_piece), 1), 1);
}

} // namespace

bool short_runs::suits(const unmasked_scores& x, instruction_ref products) {
    const std::vector<expr>& dims = x.scores->dims();
    const expr& tokens = dims.end()[-2];
    std::unordered_set<instruction_ref> seen{products};
    return tokens != dims.back() && tokens != 1 && dims.back().range().high >= 4 * least_keys &&
           may_leave_gaps(x.visible, dims) && x.visible.follows_only(tokens) && needs_no_token(x.scores, seen) &&
           needs_no_token(x.plain_scores, seen);
}

short_runs::short_runs(builder& b, const unmasked_scores& x, std::int64_t group, std::int64_t blocks)
    : builder_(&b), given_(&x), group_(group), tokens_(x.scores->dims().end()[-2]),
      spare_(count_spare(x.scores->dims(), group, blocks)),
      // The merge reads this many for each token that may be taken.
      most_pieces_(std::min<std::int64_t>(spare_, tokens_.range().high <= most_tokens / 4 ? 32
                                                  : tokens_.range().low <= most_tokens    ? 16
                                                                                          : 8)),
      taken_(min(tokens_, most_tokens)), slots_(taken_ + spare_ * min(tokens_, 1)),
      begin_(b, b.reshape(before_broadcast(x.visible.begin), {tokens_})),
      end_(b, b.reshape(before_broadcast(x.visible.end), {tokens_})) {
    find_tokens();
    count_pieces();
}

void short_runs::find_tokens() {
    const term token = positions(*builder_, tokens_);
    const auto starts_long_run = [&](const term& first) {
        const term last = min(first + longest_run, tokens_ - 1);
        return both(equal(last - first, longest_run), max(begin_.gather(0, first), begin_.gather(0, last)) <
                                                          min(end_.gather(0, first), end_.gather(0, last)));
    };
    term is_long = starts_long_run(token);
    for (int back = 1; back <= longest_run; ++back)
        is_long = is_long | starts_long_run(max(token - back, 0));
    const term is_short = both(negated(is_long), begin_ < end_);
    is_taken_ = both(is_short, is_short.to(int64_type).sum({0}) < most_tokens + 1);
}

/// Shares are rounded down, so beyond one for each token they add up to `spare_` at most.
void short_runs::count_pieces() {
    const term length = where(is_taken_, end_ - begin_, 0);
    const term share = length * expr{spare_} / max(length.sum({0}), 1);
    pieces_ = where(is_taken_,
                    clamp(min(share, max(length / ample_keys, min(share / most_waves, length / least_keys))), 1,
                          expr{most_pieces_}),
                    0);
    pieces_end_ = pieces_.then(op::scan{});
}

key_range short_runs::rest() const {
    const term stays = both(negated(is_taken_), begin_ < end_);
    return {where(stays, begin_, given_->scores->dims().back()).reshaped({tokens_, 1}).get(),
            where(stays, end_, 0).reshaped({tokens_, 1}).get()};
}

term short_runs::owners(const term& ends, const expr& count) const {
    builder& b = *builder_;
    return min(term{b, b.add(op::search_sorted{0}, ends.get(), (positions(b, count) + 1).get())}, tokens_ - 1);
}

attention_sums short_runs::attend(instruction_ref products, const std::vector<instruction_ref>& inputs) const {
    builder& b = *builder_;
    const std::size_t rank = products->dims().size();
    const std::vector<expr> batch = join(std::vector{slots_}, sublist(products->dims(), 0, rank - 2));
    const auto matrices = [&](const expr& rows, const expr& columns) {
        return join(batch, std::vector{rows, columns});
    };
    const auto for_slots = [&](instruction_ref x) { return b.broadcast(x, join(std::vector{slots_}, x->dims())); };

    const term owner = owners(pieces_end_, slots_);
    const term pieces = pieces_.gather(0, owner);
    const term number = positions(b, slots_) - (pieces_end_.gather(0, owner) - pieces);
    const term begin = begin_.gather(0, owner);
    const auto bound = [&](const term& piece) {
        const term key = begin + (end_.gather(0, owner) - begin) * piece / max(pieces, 1);
        return where(number < pieces, key, 0).placed_at(0, rank + 1).broadcast(matrices(1, 1)).get();
    };
    const auto of_owners = [&](instruction_ref x) {
        return moved(term{b, x}.gather(rank - 2, owner), rank - 2, 0).reshaped(matrices(1, x->dims().back())).get();
    };
    instruction_ref own = b.add(op::attention_scores{}, of_owners(products->input(0)), for_slots(products->input(1)));
    own->set_origin(products->origin());
    instruction_map copies{{products, own}};
    using input = op::attention::input;
    instruction_ref scores = repeated(b, inputs[input::scores], own->dims(), copies);
    instruction_ref plain_scores = repeated(b, inputs[input::plain_scores], own->dims(), copies);
    instruction_ref first = bound(number);
    instruction_ref end = bound(number + 1);
    // With no mask but its range, a token sees every key of its pieces.
    const bool is_masked = scores != plain_scores;
    return attention_sums::of(b,
                              {scores, for_slots(inputs[input::values]), first, end, plain_scores,
                               is_masked ? of_owners(inputs[input::plain_begin]) : first,
                               is_masked ? of_owners(inputs[input::plain_end]) : end,
                               is_masked ? for_slots(inputs[input::unseen])
                                         : b.broadcast(b.scalar(bool_type, 0), matrices(own->dims().back(), 1))},
                              1, group_);
}

/// Gives [tokens, ..., elements], of which only the rows that are taken mean anything.
attention_sums short_runs::merge(const attention_sums& of_pieces) const {
    builder& b = *builder_;
    const term taken_end = is_taken_.to(int64_type).then(op::scan{});
    const term owner = owners(taken_end, taken_);
    const term piece = positions(b, most_pieces_).placed_at(0, 2);
    const term exists = piece < pieces_.gather(0, owner);
    const term slot = where(exists, (pieces_end_ - pieces_).gather(0, owner) + piece, 0);
    const auto of_tokens = [&](instruction_ref x, double otherwise) {
        const std::vector<expr> dims = join(sublist(x->dims(), 1, x->dims().size() - 2), std::vector{x->dims().back()});
        return where(exists.placed_at(0, dims.size() + 1), term{b, x}.reshaped(dims).gather(0, slot), otherwise).get();
    };
    attention_sums all{of_tokens(of_pieces.values, 0), of_tokens(of_pieces.maximum, -HUGE_VAL),
                       of_tokens(of_pieces.total, 0)};
    all.merge_parts(b);
    const auto in_order = [&](const term& x) {
        return x.reshaped(sublist(x.dims(), 1)).gather(0, where(is_taken_, taken_end - 1, 0)).get();
    };
    return {in_order({b, all.values}), in_order(term{b, all.maximum}.slice(-1, 0, 1)),
            in_order(term{b, all.total}.slice(-1, 0, 1))};
}

attention_sums short_runs::attend_to_all(instruction_ref products, const std::vector<instruction_ref>& inputs,
                                         const expr& parts) const {
    builder& b = *builder_;
    // In this order, the last kernel of the others picks these rows up.
    const attention_sums own = merge(attend(products, inputs));
    const attention_sums others = attention_sums::of(b, inputs, parts, group_);
    const auto either = [&](instruction_ref taken, instruction_ref other) {
        return where(is_taken_.placed_at(0, 2), moved({b, taken}, 0, taken->dims().size() - 2), term{b, other}).get();
    };
    return {either(own.values, others.values), either(own.maximum, others.maximum), either(own.total, others.total)};
}

} // namespace ingot
