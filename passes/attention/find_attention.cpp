#include "passes/attention/find_attention.hpp"

#include "passes/analysis/graph_element.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "passes/attention/attention_masks.hpp"
#include "passes/attention/attention_match.hpp"
#include "passes/attention/short_runs.hpp"
#include "passes/attention/unseen_keys.hpp"
#include "passes/passes.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace ingot::passes {
namespace {

using op::join;
using op::sublist;

std::vector<expr> batch_of(const std::vector<expr>& dims) { return sublist(dims, 0, dims.size() - 2); }
std::vector<expr> matrix_of(const std::vector<expr>& dims) { return sublist(dims, dims.size() - 2); }

/// The right operand of a product, for each entry of the scores' batch. Null if the product's rows run across those
/// entries in a way that is not plain.
instruction_ref right_operand(builder& b, instruction_ref product, const std::vector<expr>& scores) {
    instruction_ref x = product->input(1);
    const std::vector<expr> own = batch_of(x->dims());
    const std::vector<expr> matrix = matrix_of(x->dims());
    const std::vector<expr> wanted = join(batch_of(scores), matrix);
    const expr rows = matrix_of(product->dims())[0];
    const expr queries = matrix_of(scores)[0];
    if (rows == queries && ingot::product(own) == ingot::product(batch_of(scores)))
        return b.reshape(x, wanted);
    if (ingot::product(own) == 1)
        return b.broadcast(b.reshape(x, matrix), wanted);
    const expr sharing = typical_value(rows) / std::max<std::int64_t>(typical_value(queries), 1);
    if (sharing * queries != rows || ingot::product(own) * sharing != ingot::product(batch_of(scores)))
        return nullptr;
    x = b.reshape(x, join(own, std::vector<expr>{1}, matrix));
    return b.reshape(b.broadcast(x, join(own, std::vector<expr>{sharing}, matrix)), wanted);
}

/// An operand without its constant factor, which goes to the scores, and with its conversions ahead of its views. Keys
/// that heads share are then stored once, or not at all.
struct bare_operand {
    instruction_ref value;
    double scale = 1;

    bare_operand(builder& b, instruction_ref operand, bool drops_scale) : value(operand) {
        constexpr std::size_t most_steps = 12;
        std::vector<instruction_ref> views;
        std::vector<instruction_ref> arithmetic;
        std::size_t views_above = 0;
        for (instruction_ref x = operand; views.size() + arithmetic.size() < most_steps;) {
            if (is_rearrangement(x) || x->is<op::multibroadcast>()) {
                views.push_back(x);
                x = x->input(0);
            } else if (instruction_ref input = varying_input(x)) {
                arithmetic.push_back(x);
                views_above = views.size();
                value = x = input;
            } else {
                break;
            }
        }
        if (std::ranges::any_of(views, &instruction::is<op::multibroadcast>))
            value = views.size() > views_above ? views.back()->input(0) : value;
        else
            views.resize(views_above);

        // A value that is narrowed needs its factor to stay in range.
        const bool is_bare = (value->type() == operand->type() || operand->type() == float_type) && drops_scale &&
                             std::ranges::all_of(arithmetic, [&](instruction_ref step) {
                                 return step->type() == operand->type() || step->type() == float_type;
                             });
        for (instruction_ref step : std::views::reverse(arithmetic)) {
            const std::optional<double> factor = factor_of(step);
            if (is_bare)
                scale *= factor.value_or(1);
            else
                value = factor ? b.elementwise("mul", {value, b.scalar_like(value, *factor)})
                               : b.convert(value, step->type());
        }
        value = b.convert(value, operand->type());
        for (instruction_ref view : std::views::reverse(views))
            value = b.add(view->get_operator(), value);
    }

private:
    static std::optional<double> factor_of(instruction_ref ins) {
        if (ins->name() != "mul")
            return std::nullopt;
        const std::optional<double> factor = uniform_value(ins->input(uniform_value(ins->input(0)) ? 0 : 1));
        // The product of operands that are much larger than the program's could overflow.
        return factor && std::abs(*factor) >= 0x1p-12 && std::abs(*factor) <= 0x1p12 ? factor : std::nullopt;
    }

    static instruction_ref varying_input(instruction_ref ins) {
        if (ins->is<op::convert>() && is_attention_type(ins->input(0)->type()))
            return ins->input(0);
        return factor_of(ins) ? ins->input(uniform_value(ins->input(0)) ? 1 : 0) : nullptr;
    }
};

/// True if each `group` neighbours along the last batch dimension of `x` are views of the same elements.
bool is_shared_by(instruction_ref x, std::int64_t group) {
    const expr member = expr::index("#member", group);
    tensor_index index = index_symbols("#g", x->dims());
    const std::size_t axis = index.size() - 3;
    index[axis] = expr::index("#group", x->dims()[axis] / group) * group + member;
    for (int reshapes = 0; (is_rearrangement(x) || x->is<op::multibroadcast>()) && reshapes < 4; x = x->input(0)) {
        index = sources_of(x, index).at(0).index;
        reshapes += x->is<op::reshape>() ? 1 : 0;
    }
    return std::ranges::none_of(index, [&](const expr& each) { return each.depends_on(member); });
}

std::int64_t find_group(instruction_ref keys, instruction_ref values) {
    constexpr std::int64_t largest = 128;
    const std::vector<expr> batch = batch_of(keys->dims());
    if (batch.empty() || !batch.back().is_constant())
        return 1;
    for (std::int64_t group = std::min(batch.back().constant(), largest); group > 1; --group)
        if (batch.back() % group == 0 && is_shared_by(keys, group) && is_shared_by(values, group))
            return group;
    return 1;
}

expr count_parts(const std::vector<expr>& scores, std::int64_t group, std::int64_t blocks) {
    constexpr std::int64_t most_parts = 32;
    constexpr std::int64_t least_keys = 128;
    constexpr std::int64_t rows_of_block = 16;
    const expr& queries = scores[scores.size() - 2];
    const expr& keys = scores.back();
    // A sequence that attends to itself has many queries whenever it has many keys.
    if (queries == keys || keys.range().high < 4 * least_keys)
        return 1;
    // It does not follow the number of keys, so that a growing cache keeps its launch.
    const expr whole = product(batch_of(scores)) / group * ceil_div(queries * group, rows_of_block);
    return max(min(blocks / max(whole, 1), std::min(most_parts, keys.range().high / least_keys)), 1);
}

/// The product of the weights and the values, in float32.
instruction_ref normalized(builder& b, const attention_sums& x, const attention_match& found) {
    const auto apply = [&](std::string_view name, auto... inputs) { return b.elementwise(name, {inputs...}); };
    const auto number = [&](double value) { return b.scalar(float_type, value); };
    const expr& keys = found.scores->dims().back();
    instruction_ref numerator = number(1);
    instruction_ref total = x.total;
    if (found.sink != nullptr) {
        instruction_ref sink = b.convert(found.sink, float_type);
        instruction_ref top = apply("max", x.maximum, sink);
        numerator = apply("exp", apply("sub", x.maximum, top));
        total = apply("add", apply("mul", total, numerator), apply("exp", apply("sub", sink, top)));
    } else if (keys.range().low == 0) {
        // A sum over no keys is 0, and not 0 / 0.
        total = apply("add", total, b.convert(b.add(op::sizes{{equal(keys, 0)}}), float_type));
    }
    instruction_ref factor = apply("div", numerator, total);
    instruction_ref y = apply("mul", x.values, factor);
    if (found.zeroes_nan)
        y = apply("where", apply("less", factor, number(HUGE_VAL)), y, number(0));
    if (found.zeroes_hidden)
        y = apply("where", apply("equal", x.maximum, number(-HUGE_VAL)), number(0), y);
    for (instruction_ref condition : found.zeroed_rows)
        y = apply("where", before_broadcast(condition), number(0), y);
    for (instruction_ref more : found.row_factors)
        y = apply("mul", y, b.convert(before_broadcast(more), float_type));
    return y;
}

bool is_narrow(instruction_ref x) { return x->type() == half_type || x->type() == bf16_type; }

/// The scores' dimensions before any broadcast.
const std::vector<expr>& own_dims(const attention_match& found) {
    return (found.widened != nullptr ? found.widened->input(0) : found.scores)->dims();
}

/// A mask in `dims`. One whose length has another name than the keys' first gets theirs, so that it can be measured.
instruction_ref spread_mask(builder& b, instruction_ref x, const std::vector<expr>& dims) {
    x = before_broadcast(x);
    std::vector<expr> renamed = x->dims();
    if (!renamed.empty() && renamed.back() != 1)
        renamed.back() = dims.back();
    return b.broadcast(b.broadcast(x, renamed), dims);
}

/// What an op on the scores reads beside them, in their dimensions and in float32 if it is narrower.
instruction_ref side_input(builder& b, instruction_ref x, const std::vector<expr>& dims,
                           const std::function<instruction_ref(instruction_ref)>& fitted) {
    const element_type type = is_narrow(x) ? float_type : x->type();
    if (const std::optional<double> value = uniform_value(x); value && is_float(type))
        return b.broadcast(b.scalar(type, *value), dims);
    return b.convert(fitted(x), type);
}

/// Repeats the work on the scores, on `product` times `scale`. It keeps their dimensions throughout, and float32, in
/// which a kernel would compute it anyway.
unmasked_scores rebuild_scores(builder& b, const attention_match& found, instruction_ref product, double scale) {
    std::unordered_set<instruction_ref> inner{product};
    const auto add = [&](const operation& op, const std::vector<instruction_ref>& inputs) {
        return *inner.insert(b.add(op, inputs)).first;
    };
    const auto wide = [&](instruction_ref x) { return is_narrow(x) ? add(op::convert{float_type}, {x}) : x; };
    product = wide(product);
    if (scale != 1)
        product = add(make_op("mul"), {product, b.scalar_like(product, scale)});
    std::unordered_map<instruction_ref, instruction_ref> copies{{found.first_product, product}};
    bool is_widened = false;
    const auto fitted = [&](instruction_ref x) {
        return is_widened ? spread_mask(b, x, product->dims())
                          : b.broadcast(b.reshape(x, own_dims(found)), product->dims());
    };
    for (instruction_ref ins : found.score_ops) {
        is_widened = is_widened || ins == found.widened;
        std::vector<instruction_ref> inputs = ins->inputs();
        for (instruction_ref& input : inputs)
            input = copies.contains(input) ? wide(copies.at(input)) : side_input(b, input, product->dims(), fitted);
        const bool changes_nothing =
            ins->get_operator().is_view() || (ins->is<op::convert>() && ins->type() == inputs[0]->type());
        copies[ins] = changes_nothing ? inputs[0] : add(ins->get_operator(), inputs);
    }
    return take_out_masks(b, copies.at(found.scores), inner, found.first_product->type());
}

void rewrite(module& m, instruction_ref root, const attention_match& found, const find_attention& options) {
    std::vector<expr> dims = found.scores->dims();
    dims.back() = found.first_product->dims().back();
    const expr depth = found.first_product->input(0)->dims().back();
    const expr width = root->dims().back();
    if (!depth.is_constant() || !width.is_constant() || product(dims) * depth * width == 0 ||
        dims.back().range().low >= op::attention::most_keys ||
        !options.has_kernel(root->type(), depth.constant(), width.constant(), dims.end()[-2].range().high))
        return;
    builder b{m, root};
    instruction_ref given_keys = right_operand(b, found.first_product, own_dims(found));
    instruction_ref given_values = right_operand(b, root, dims);
    if (given_keys == nullptr || given_values == nullptr)
        return;
    const auto with_last = [&](const expr& last) { return join(sublist(dims, 0, dims.size() - 1), std::vector{last}); };
    std::vector<expr> of_queries = own_dims(found);
    of_queries.back() = depth;
    const bare_operand queries{b, b.broadcast(b.reshape(found.first_product->input(0), of_queries), with_last(depth)),
                               true};
    const bare_operand keys{b, b.broadcast(given_keys, join(batch_of(dims), matrix_of(given_keys->dims()))), true};

    instruction_ref products = b.add(op::attention_scores{}, queries.value, keys.value);
    products->set_origin(found.first_product->origin());
    const unmasked_scores x = rebuild_scores(b, found, products, queries.scale * keys.scale);
    instruction_ref values = bare_operand{b, without_zeroing(b, given_values, x), false}.value;
    const std::int64_t group = find_group(keys.value, values);
    const key_ranges ranges{b, dims.back()};
    const block_lists lists{b, dims};
    std::optional<short_runs> runs;
    if (options.blocks > 1 && short_runs::suits(x, products))
        runs.emplace(b, x, group, options.blocks);
    const key_range visible = runs ? runs->rest() : ranges.spelled_out(x.visible);
    const key_range plain = ranges.spelled_out(x.plain);
    const auto for_rows = [&](instruction_ref bound) { return b.broadcast(bound, with_last(1)); };
    std::vector<instruction_ref> inputs{x.scores,
                                        values,
                                        for_rows(visible.begin),
                                        for_rows(visible.end),
                                        x.plain_scores,
                                        for_rows(plain.begin),
                                        for_rows(plain.end),
                                        unseen_keys(b, x, group)};
    // The keys of short runs may lie between those of two prompts.
    if (const std::optional<block_flags> shown = runs ? lists.of_range(visible) : x.shown_blocks)
        inputs = join(inputs, lists.inputs(*shown, group));

    const expr parts = count_parts(dims, group, options.blocks);
    const attention_sums all =
        runs ? runs->attend_to_all(products, inputs, parts) : attention_sums::of(b, inputs, parts, group);
    m.replace_instruction(root, b.reshape(b.convert(normalized(b, all, found), root->type()), root->dims()));
}

} // namespace

void find_attention::apply(module& m) const {
    m.ensure_return();
    bool changed = false;
    for (instruction_ref ins : m.instructions()) {
        if (const auto found = ins->is<op::dot>() ? match_attention(ins) : std::nullopt) {
            rewrite(m, ins, *found, *this);
            changed = true;
        }
    }
    // Layers share the work on their masks.
    if (changed)
        run_passes(m, {simplify_views{}, simplify_algebra{}, eliminate_common_subexpression{}});
}

} // namespace ingot::passes
