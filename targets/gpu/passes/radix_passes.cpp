// An item has some bits of its key above its position in the row, so a pass moves one integer. Keys that do not fit
// beside the positions are sorted in rounds, from their lowest bits on.
#include "targets/gpu/passes/radix_passes.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/memory_order.hpp"
#include "src/ops/ordering/digits.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/shape_rules.hpp"
#include "targets/gpu/passes/split_rows.hpp"

#include <bit>
#include <cmath>

namespace ingot::passes {
namespace {

using op::term;

/// A block sums the counts of this many tiles sooner than a scan is launched.
constexpr std::int64_t few_tiles = 32;

int bits_of(element_type type) { return 8 * static_cast<int>(size_of(type)); }
int bits_for(std::int64_t largest) { return std::max<int>(std::bit_width(static_cast<std::uint64_t>(largest)), 1); }

element_type unsigned_like(element_type type) {
    return size_of(type) == 8 ? uint64_type : size_of(type) == 4 ? uint32_type : uint16_type;
}

term reinterpreted(const term& x, element_type type) {
    return x.type() == type ? x : x.then(make_op("bit_cast", {{"target_type", type}}));
}

term flipped(const term& x, const term& bits) { return term::call("bitwise_xor", {x, bits}); }

/// What is known of an int64 that comes from positions and limits.
std::optional<interval> range_of(instruction_ref ins, int depth = 0) {
    constexpr int deepest = 12;
    if (ins->type() != int64_type || depth == deepest)
        return std::nullopt;
    if (const auto value = uniform_value(ins); value && std::abs(*value) < 0x1p50)
        return interval{static_cast<std::int64_t>(*value), static_cast<std::int64_t>(*value)};
    if (ins->is<op::sizes>() && ins->as<op::sizes>().values.size() == 1)
        return ins->as<op::sizes>().values[0].range();
    if (ins->is<op::iota>())
        return interval{0, ins->dims()[0].range().high - 1};
    if (const auto* top = ins->get_operator().get_if<op::topk_indices>())
        return interval{0, ins->input(0)->dims()[normalize_axis(top->axis, ins->dims().size())].range().high - 1};
    if (is_rearrangement(ins) || ins->is<op::multibroadcast>() || ins->is<op::slice>() || ins->is<op::gather>())
        return range_of(ins->input(0), depth + 1);
    if (ins->name() != "min" || ins->input(0)->name() != "max")
        return std::nullopt;
    const auto low = range_of(ins->input(0)->input(1), depth + 1);
    const auto high = range_of(ins->input(1), depth + 1);
    return low && high ? std::optional{interval{std::min(low->low, high->low), high->high}} : std::nullopt;
}

unsigned_keys keys_for_sorting(builder& b, const term& x) {
    // No tensor has more elements.
    constexpr std::int64_t largest_size = std::int64_t{1} << 62U;
    if (const auto range = range_of(x.get());
        range && range->low <= range->high && range->low > -largest_size && range->high < largest_size) {
        const int bits = bits_for(range->high - range->low);
        return {(x - expr{range->low}).to(bits <= 32 ? uint32_type : uint64_type), bits};
    }
    if (!is_float(x.type()))
        return to_unsigned_keys(b, x);
    const term wide = size_of(x.type()) == 1 ? x.to(float_type) : x;
    const auto [keys, bits] = to_unsigned_keys(b, where(equal(wide, 0), 0, wide));
    return {where(equal(wide, wide), keys, low_bits(b, keys, bits)), bits};
}

/// Short rows take small tiles, so that there are blocks enough.
std::int64_t tile_for(const std::vector<expr>& dims) {
    const expr all = product(dims);
    std::int64_t tile = 4096;
    while (all.is_constant() && tile > 1024 && dims[1].range().high <= few_tiles * tile / 2 &&
           all.constant() < 256 * tile)
        tile /= 2;
    return tile;
}

/// The positions that sort the rows of `x` [rows, length].
term radix_order(builder& b, const term& x, bool descending) {
    auto [keys, bits] = keys_for_sorting(b, x);
    if (descending)
        keys = flipped(keys, low_bits(b, keys, bits));
    const expr length = x.dims()[1];
    // No card holds a longer row.
    constexpr int most_place_bits = 40;
    const int place_bits = std::min(bits_for(length.range().high - 1), most_place_bits);
    const int digits = (bits + op::digit_bits - 1) / op::digit_bits;
    const element_type type = (digits * op::digit_bits) + place_bits <= 32 ? uint32_type : uint64_type;
    const int in_round = (64 - place_bits) / op::digit_bits * op::digit_bits;
    const std::int64_t tile = tile_for(x.dims());
    const bool is_summed = !length.is_constant() || length.constant() > few_tiles * tile;

    term order = op::positions(b, length);
    for (int first = 0; first < bits; first += in_round) {
        const term own =
            first == 0
                ? keys
                : term{b, b.add(make_op("gather_elements", {{"axis", 1}}), keys.get(), order.get())} / std::exp2(first);
        term items = own.to(type) * std::exp2(place_bits) + order.to(type);
        for (int bit = 0; bit < std::min(in_round, bits - first); bit += op::digit_bits) {
            const op::digit_pass pass{place_bits + bit, tile};
            const term counts = items.then(op::count_digits{pass});
            const term sums = is_summed ? counts.then(op::scan{op::scan_kind::sum, 1}) : counts;
            items = term{b, b.add(op::sort_by_digit{pass, is_summed}, items.get(), sums.get())};
        }
        order = term::call("bitwise_and", {items, low_bits(b, items, place_bits)}).to(int64_type);
    }
    return order;
}

} // namespace

term low_bits(builder& b, const term& like, int count) {
    const std::uint64_t bits = ~std::uint64_t{0} >> static_cast<unsigned>(64 - count);
    return {b, like.type() == uint64_type ? b.constant(literal{shape{uint64_type}, std::vector{bits}})
                                          : b.scalar(like.type(), static_cast<double>(bits))};
}

unsigned_keys to_unsigned_keys(builder& b, const term& numbers) {
    const element_type type = size_of(numbers.type()) == 8 ? uint64_type : uint32_type;
    const int bits = bits_of(numbers.type());
    const double sign = std::exp2(bits - 1);
    if (!is_float(numbers.type()))
        return {is_signed(numbers.type()) ? numbers.to(type) + sign : numbers.to(type), bits};
    const term raw = reinterpreted(numbers, unsigned_like(numbers.type())).to(type);
    return {flipped(raw, where(raw < sign, sign, low_bits(b, raw, bits))), bits};
}

term from_unsigned_keys(builder& b, const term& keys, element_type type) {
    const double sign = std::exp2(bits_of(type) - 1);
    if (!is_float(type))
        return (is_signed(type) ? keys - sign : keys).to(type);
    const term raw = flipped(keys, where(keys < sign, low_bits(b, keys, bits_of(type)), sign));
    return reinterpreted(raw.to(unsigned_like(type)), type);
}

instruction_ref sort_in_steps(builder& b, instruction_ref top) {
    constexpr std::int64_t in_block = split_rows::sorted_in_block;
    const auto& how = top->as<op::topk_indices>();
    const std::size_t rank = top->dims().size();
    const std::size_t axis = normalize_axis(how.axis, rank);
    const expr length = top->input(0)->dims()[axis];
    if (length.range().high <= in_block)
        return top;

    const std::vector<std::int64_t> axis_last = with_axis_last(axis, rank);
    const std::vector<expr> dims = permute(top->dims(), axis_last);
    const expr rows = product(op::sublist(dims, 0, rank - 1));
    const term x = term{b, b.transpose(top->input(0), axis_last)}.reshaped({rows, length});
    const auto cropped = [&](const term& whole, const std::vector<expr>& to) {
        return term{b, op::crop_to(b, whole.get(), to)};
    };

    // A symbolic length gets both ways. In each call one of them has no rows, and so launches nothing.
    const expr is_short = less_equal(length, in_block);
    const term long_rows = cropped(x, {rows * (1 - is_short), length});
    instruction_ref order = cropped(radix_order(b, long_rows, how.largest), {long_rows.dims()[0], how.k}).get();
    if (!refuted(is_short)) {
        const term by_blocks = cropped(x, {rows * is_short, min(length, in_block)})
                                   .then(op::topk_indices{1, min(how.k, in_block), how.largest});
        order = b.add(op::concat{0}, op::pad_to(b, by_blocks.get(), {rows * is_short, how.k}), order);
    }
    return b.transpose(b.reshape(order, dims), inverse_permutation(axis_last));
}

} // namespace ingot::passes
