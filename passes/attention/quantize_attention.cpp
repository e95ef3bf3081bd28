// Each channel of a head's keys and values gets a scale, from its largest magnitude over the tokens. Those of the keys
// move into the queries, each of which then gets its own, and those of the values move behind the kernel.
//
// All scales are powers of two. So they round nothing, and a token's codes depend on other tokens only where they
// underflow.
#include "passes/attention/quantize_attention.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/passes.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/ops/attention/caches.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace ingot::passes {
namespace {

using op::term;

/// A line of codes is whole pieces of 16 bytes.
constexpr std::int64_t piece = 16;

std::vector<std::int64_t> matrix_transpose(std::size_t rank) {
    std::vector<std::int64_t> order = identity_permutation(rank);
    std::swap(order[rank - 2], order[rank - 1]);
    return order;
}

term transposed(const term& x) { return x.then(op::transpose{matrix_transpose(x.dims().size())}); }

/// `x` rounded to e4m3, with one scale along `axis`. The largest finite magnitude there gets a code from 128 to 256.
struct scaled_codes {
    scaled_codes(const term& x, std::int64_t axis) {
        constexpr double exponent_bits = 0x7f800000;
        constexpr double twice_bias = 0x7f000000;
        const term is_finite = abs(x) < HUGE_VAL;
        const term largest = where(is_finite, abs(x), 0).then(op::reduce{op::reduce_kind::max, {axis}});
        const term bits =
            term::call("bitwise_and", {(max(largest, 0x1p-60) * 0x1p-7).then(op::bit_cast{int32_type}), exponent_bits});
        scales = bits.then(op::bit_cast{float_type});
        // e4m3 has no infinity.
        codes = where(is_finite, x * (twice_bias - bits).then(op::bit_cast{float_type}), NAN).to(fp8e4m3fn_type);
    }

    term scales = 0.0;
    term codes = 0.0;
};

term with_whole_pieces(const term& codes) {
    std::vector<expr> pads(2 * codes.dims().size(), 0);
    pads.back() = (piece - codes.dims().back().constant() % piece) % piece;
    return pads.back() == 0 ? codes : codes.then(op::pad{pads});
}

/// The three results of one kernel, and its first product.
struct found_attention {
    instruction_ref products = nullptr;
    std::vector<instruction_ref> results;

    const op::attention& core() const { return results.front()->as<op::attention>(); }
    instruction_ref input(op::attention::input which) const { return results.front()->input(which); }
    const expr& queries() const { return products->dims().end()[-2]; }
    const expr& keys() const { return products->dims().back(); }
};

found_attention attention_of(instruction_ref products) {
    found_attention found{products};
    std::unordered_set<instruction_ref> seen;
    for (std::vector<instruction_ref> pending{products}; !pending.empty();) {
        instruction_ref next = pending.back();
        pending.pop_back();
        if (next->is<op::attention>())
            found.results.push_back(next);
        else if (next == products || is_elementwise(next))
            std::ranges::copy_if(next->outputs(), std::back_inserter(pending),
                                 [&](instruction_ref user) { return seen.insert(user).second; });
    }
    return found;
}

/// True if some of `x` lies in an input of the program, and no product or reduction comes between.
bool is_from_input(instruction_ref x, int depth = 0) {
    constexpr int deepest = 12;
    if (x->is_parameter() || op::is_cache_in_place(x))
        return true;
    const std::span data = std::span{x->inputs()}.first(
        x->is<op::concat>() ? x->inputs().size() : std::min<std::size_t>(x->inputs().size(), 1));
    return depth < deepest && !is_product(x) && !x->is<op::reduce>() &&
           std::ranges::any_of(data, [&](instruction_ref each) { return is_from_input(each, depth + 1); });
}

/// A step of decoding would quantise its whole cache for a few queries.
bool has_many_queries(const found_attention& found) {
    const interval queries = found.queries().range();
    return queries.low >= quantize_attention::least_tokens ||
           (queries.high >= quantize_attention::least_tokens &&
            (found.queries() == found.keys() || !is_from_input(found.input(op::attention::values))));
}

class quantizer {
public:
    quantizer(module& m, const found_attention& found)
        : module_(&m), found_(&found), b_(m, found.results.front()),
          batch_(op::sublist(found.products->dims(), 0, found.products->dims().size() - 2)) {}

    void run() {
        instruction_ref products = found_->products;
        const std::optional<term> seen = seen_keys();
        const auto coded = [&](const term& x) {
            const term own = first_of_group(x).to(float_type);
            return scaled_codes{seen ? where(*seen, own, 0) : own, -2};
        };
        const scaled_codes keys = coded(transposed({b_, products->input(1)}));
        const scaled_codes values = coded({b_, found_->input(op::attention::values)});
        const scaled_codes queries{term{b_, products->input(0)}.to(float_type) * for_group(keys.scales), -1};

        // Matrix instructions of 8 bits want both operands to run along their sums.
        const std::size_t rank = products->dims().size();
        const term key_codes =
            transposed(with_whole_pieces(keys.codes)).then(op::stored_transpose{matrix_transpose(rank)});
        const term value_codes = term{b_, op::attention::interleaved(b_, values.codes.get())}.then(
            op::stored_transpose{matrix_transpose(rank)});
        instruction_ref scaled = b_.add(op::attention_scores{}, with_whole_pieces(queries.codes).get(),
                                        for_group(transposed(key_codes)).get(), queries.scales.get());
        scaled->set_origin(products->origin());

        std::vector<instruction_ref> inputs = found_->results.front()->inputs();
        copies_ = {{products, scaled}};
        for (const auto which : {op::attention::scores, op::attention::plain_scores})
            inputs[which] = with_new_products(inputs[which]);
        inputs[op::attention::values] = for_group(transposed(value_codes)).get();
        inputs[op::attention::unseen] = b_.scalar_like(inputs[op::attention::unseen], 0);
        const term value_scales = for_group(values.scales);
        std::vector<term> results;
        for (instruction_ref each : found_->results) {
            const term sums{b_, b_.add(each->get_operator(), inputs)};
            results.push_back(each->as<op::attention>().result == "values" ? sums * value_scales : sums);
        }
        for (std::size_t i = 0; i < results.size(); ++i)
            module_->replace_instruction(found_->results[i], results[i].get());
    }

private:
    std::int64_t group() const { return found_->core().group; }

    std::vector<expr> dims_for(const term& x, const std::vector<expr>& heads) const {
        return op::join(op::sublist(batch_, 0, batch_.size() - 1), heads, op::sublist(x.dims(), x.dims().size() - 2));
    }

    /// The heads of a group have the same keys and values.
    term first_of_group(const term& x) const {
        if (group() == 1)
            return x;
        const expr groups = batch_.back() / group();
        return x.reshaped(dims_for(x, {groups, group()})).slice(-3, 0, 1).reshaped(dims_for(x, {groups}));
    }

    term for_group(const term& x) const {
        if (group() == 1)
            return x;
        const expr groups = batch_.back() / group();
        return x.reshaped(dims_for(x, {groups, 1}))
            .broadcast(dims_for(x, {groups, group()}))
            .reshaped(dims_for(x, {batch_.back()}));
    }

    /// The lowest or highest of a bound among all rows of a group.
    term extreme(op::attention::input which, op::reduce_kind kind) {
        term bound{b_, before_broadcast(found_->input(which))};
        bound = bound.reshaped(op::join(std::vector<expr>(batch_.size() + 2 - bound.dims().size(), 1), bound.dims()));
        if (group() > 1 && bound.dims().end()[-3] != 1) {
            std::vector<expr> dims = bound.dims();
            dims.end()[-3] = dims.end()[-3] / group();
            dims.end()[-2] = dims.end()[-2] * group();
            bound = bound.reshaped(dims);
        }
        return bound.dims().end()[-2] == 1 ? bound : bound.then(op::reduce{kind, {-2}});
    }

    /// What no query sees of a cache may be anything, and must not reach a scale.
    std::optional<term> seen_keys() {
        instruction_ref unseen = found_->input(op::attention::unseen);
        std::optional<term> seen;
        if (uniform_value(unseen) != 0)
            seen = term::call("not", {first_of_group({b_, unseen})});
        if (found_->queries() == found_->keys() && uniform_value(found_->input(op::attention::begin)) == 0 &&
            !follows_data(found_->input(op::attention::end)))
            return seen;
        const term key = op::positions(b_, found_->keys()).placed_at(0, 2);
        const term is_inside = term::call("logical_and", {extreme(op::attention::begin, op::reduce_kind::min) < key + 1,
                                                          key < extreme(op::attention::end, op::reduce_kind::max)});
        return seen ? term::call("logical_and", {*seen, is_inside}) : is_inside;
    }

    static bool follows_data(instruction_ref x, int depth = 0) {
        constexpr int deepest = 12;
        return x->is_parameter() || depth == deepest ||
               std::ranges::any_of(x->inputs(), [&](instruction_ref each) { return follows_data(each, depth + 1); });
    }

    /// The work on the scores is in float32, behind a conversion of narrower products.
    instruction_ref with_new_products(instruction_ref x) {
        if (const auto known = copies_.find(x); known != copies_.end())
            return known->second;
        if (!is_elementwise(x))
            return x;
        std::vector<instruction_ref> inputs = x->inputs();
        for (instruction_ref& input : inputs)
            input = with_new_products(input);
        if (inputs == x->inputs())
            return copies_[x] = x;
        return copies_[x] = x->is<op::convert>() ? b_.convert(inputs[0], x->type()) : b_.add(x->get_operator(), inputs);
    }

    module* module_;
    const found_attention* found_;
    builder b_;
    std::vector<expr> batch_;
    instruction_map copies_;
};

} // namespace

void quantize_attention::apply(module& m) const {
    m.ensure_return();
    m.remove_dead_code();
    bool changed = false;
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is<op::attention_scores>() || ins->inputs().size() != 2 || is_named(ins, kept))
            continue;
        found_attention found = attention_of(ins);
        const auto is_sibling = [&](instruction_ref each) {
            return each->inputs() == found.results.front()->inputs() && !is_named(each, kept);
        };
        if (found.results.empty() || !std::ranges::all_of(found.results, is_sibling) || !has_many_queries(found) ||
            found.keys().range().high < least_tokens ||
            !has_kernel(ins->input(0)->dims().back().constant(),
                        found.input(op::attention::values)->dims().back().constant()))
            continue;
        // The new instructions go ahead of the first result.
        const std::vector<instruction_ref> order = m.instructions();
        std::ranges::sort(found.results, {}, [&](instruction_ref each) { return std::ranges::find(order, each); });
        quantizer{m, found}.run();
        changed = true;
    }
    if (changed)
        run_passes(m, {simplify_views{}, eliminate_common_subexpression{}});
}

} // namespace ingot::passes
