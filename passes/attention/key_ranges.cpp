#include "passes/attention/key_ranges.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/term.hpp"

#include <algorithm>

namespace ingot {
namespace {

constexpr int deepest = 10;
/// Of sizes. Sums of those that are nested `deepest` deep stay within an int64.
constexpr std::int64_t largest_sum = std::int64_t{1} << 50;

bool is_sum(instruction_ref ins) { return ins->name() == "add" || ins->name() == "sub"; }

/// True for positions, sizes and sums of a few of them, which cannot overflow an int64.
bool is_small(instruction_ref ins, int depth) {
    if (ins->is_literal() && is_integer(ins->type()))
        return std::ranges::all_of(ins->get_literal().get_argument().reals(),
                                   [](double x) { return std::abs(x) <= expr::largest_size; });
    if (ins->is<op::sizes>())
        return std::ranges::all_of(ins->as<op::sizes>().values, [](const expr& size) {
            return size.range().low >= -largest_sum && size.range().high <= largest_sum;
        });
    if (ins->is<op::iota>() || size_of(ins->type()) < 8)
        return is_integer(ins->type());
    const bool keeps_small = is_sum(ins) || is_rearrangement(ins) || ins->is<op::multibroadcast>() ||
                             ins->is<op::slice>() || ins->is<op::convert>();
    return keeps_small && depth < deepest &&
           std::ranges::all_of(ins->inputs(), [&](instruction_ref input) { return is_small(input, depth + 1); });
}

} // namespace

/// `slope * key + rest`, where `rest` is an int64 that is the same for all keys, or null for 0.
struct key_ranges::linear {
    int slope = 0;
    instruction_ref rest = nullptr;
    bool small = true;
};

instruction_ref key_ranges::size(const expr& value) const {
    return value.is_constant() ? builder_->constant(literal{shape{int64_type}, {value.constant()}})
                               : builder_->reshape(builder_->add(op::sizes{{value}}), {});
}

key_ranges::linear key_ranges::combine(const linear& a, const linear& b, bool subtract) const {
    linear sum{subtract ? a.slope - b.slope : a.slope + b.slope, a.rest};
    if (b.rest != nullptr)
        sum.rest = builder_->elementwise(subtract ? "sub" : "add", {a.rest == nullptr ? size(0) : a.rest, b.rest});
    return sum;
}

std::optional<key_ranges::linear> key_ranges::as_linear(instruction_ref x, int depth) const {
    x = before_broadcast(x);
    if ((x->type() != int32_type && x->type() != int64_type) || depth == deepest)
        return std::nullopt;
    if (x->dims().empty() || x->dims().back() == 1)
        return linear{0, builder_->convert(x, int64_type), is_small(x, 0)};
    if (x->dims().back() != keys_)
        return std::nullopt;
    if (x->get_shape().element_count() == keys_ && counts_from_zero(x))
        return linear{1};
    if (is_sum(x) && x->type() == int64_type) {
        const auto a = as_linear(x->input(0), depth + 1);
        const auto b = as_linear(x->input(1), depth + 1);
        if (!a || !b || !a->small || !b->small)
            return std::nullopt;
        return combine(*a, *b, x->name() == "sub");
    }
    if ((!x->is<op::convert>() && !x->is<op::reshape>()) || x->input(0)->dims().empty() ||
        x->input(0)->dims().back() != keys_)
        return std::nullopt;
    const auto inner = as_linear(x->input(0), depth + 1);
    if (!inner || inner->rest == nullptr)
        return inner && inner->slope == 1 ? inner : std::nullopt;
    // A position fits an int32, since the op takes no more keys. A sum may not.
    if (x->is<op::convert>())
        return x->type() == int64_type ? inner : std::nullopt;
    std::vector<expr> from = x->input(0)->dims();
    std::vector<expr> to = x->dims();
    from.back() = to.back() = 1;
    return linear{inner->slope, builder_->reshape(builder_->broadcast(inner->rest, from), to), inner->small};
}

std::optional<key_range> key_ranges::solve(instruction_ref condition, bool wanted) const {
    // Of integers, `a < b or a == b` is `not b < a`.
    const bool or_equal = condition->name() == "logical_or" && condition->input(1)->name() == "equal" &&
                          condition->input(0)->inputs() == condition->input(1)->inputs();
    if (or_equal) {
        condition = condition->input(0);
        wanted = !wanted;
    }
    if (condition->name() != "less" && condition->name() != "greater")
        return std::nullopt;
    const std::size_t side = (condition->name() == "less") != or_equal ? 0 : 1;
    const auto low = as_linear(condition->input(side), 0);
    const auto high = as_linear(condition->input(1 - side), 0);
    if (!low || !high || std::abs(low->slope - high->slope) != 1)
        return std::nullopt;

    // The condition is `key < limit`, or else `limit < key`.
    const bool is_below = low->slope > high->slope;
    const linear& own = is_below ? *low : *high;
    const linear& other = is_below ? *high : *low;
    if (own.rest != nullptr && !(own.small && other.small))
        return std::nullopt;
    instruction_ref limit = combine(other, own, true).rest;
    const int shift = is_below ? 0 : 1;
    limit = builder_->elementwise("max", {limit == nullptr ? size(0) : limit, size(-shift)});
    limit = builder_->elementwise("min", {limit, size(keys_ - shift)});
    if (!is_below)
        limit = builder_->elementwise("add", {limit, size(shift)});
    return is_below == wanted ? key_range{nullptr, limit} : key_range{limit, nullptr};
}

key_ranges::hull key_ranges::measure(instruction_ref hidden, instruction_ref touched) const {
    builder& b = *builder_;
    const std::vector<expr> dims = broadcast_dims(hidden->dims(), touched->dims());
    instruction_ref key = b.convert(op::positions_along(b, dims, dims.size() - 1), int32_type);
    const auto number = [&](int x) { return b.scalar(int32_type, x); };
    const auto extreme = [&](op::reduce_kind kind, instruction_ref x) { return b.add(op::reduce{kind, {-1}}, x); };
    const auto apply = [&](std::string_view name, auto... inputs) { return b.elementwise(name, {inputs...}); };

    // Each reduction uses the one before, which makes them one kernel.
    instruction_ref last = extreme(op::reduce_kind::max, apply("where", hidden, number(-1), key));
    instruction_ref end = apply("add", apply("max", last, number(-1)), number(1));
    instruction_ref begin = apply("min", extreme(op::reduce_kind::min, apply("where", hidden, end, key)), end);
    instruction_ref inside = apply("logical_and", apply("not", apply("less", key, begin)), apply("less", key, end));
    instruction_ref has_holes = extreme(op::reduce_kind::max, apply("logical_and", inside, touched));
    return {{b.convert(begin, int64_type), b.convert(end, int64_type)}, apply("not", has_holes)};
}

instruction_ref key_ranges::is_clear(const key_range& range, instruction_ref touched) const {
    builder& b = *builder_;
    const op::term before =
        op::term{b, touched}.reshaped({keys_}).to(int32_type).then(op::scan{}).then(op::pad{{1, 0}});
    const key_range full = spelled_out(range);
    return equal(before.gather(0, {b, full.begin}), before.gather(0, {b, full.end})).get();
}

key_range key_ranges::intersect(const key_range& a, const key_range& b) const {
    const auto tighter = [&](std::string_view name, instruction_ref x, instruction_ref y) {
        if (x == nullptr || y == nullptr)
            return x == nullptr ? y : x;
        return builder_->elementwise(name, {x, y});
    };
    return {tighter("max", a.begin, b.begin), tighter("min", a.end, b.end)};
}

key_range key_ranges::choose(instruction_ref condition, const key_range& a, const key_range& b) const {
    const key_range yes = spelled_out(a);
    const key_range no = spelled_out(b);
    return {builder_->elementwise("where", {condition, yes.begin, no.begin}),
            builder_->elementwise("where", {condition, yes.end, no.end})};
}

instruction_ref key_ranges::has_keys(const key_range& range) const {
    const key_range full = spelled_out(range);
    return builder_->elementwise("less", {full.begin, full.end});
}

key_range key_ranges::spelled_out(const key_range& range) const {
    return {range.begin == nullptr ? size(0) : range.begin, range.end == nullptr ? size(keys_) : range.end};
}

} // namespace ingot
