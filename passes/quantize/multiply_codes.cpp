// dot(dequantize(a), dequantize(b)) is quant_dot(a, b) times both scales, if those don't change along the sum.
// FP8 whose scales change only from block to block of it makes a scaled_dot.

#include "passes/analysis/attribute_of.hpp"
#include "passes/analysis/graph_element.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/literal_views.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/ops/products/scaled_dot.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

namespace ingot::passes {
namespace {

/// An operand that is a `dequantizelinear`, and then any reshapes, transposes, slices and broadcasts.
class dequantized {
public:
    /// `summed` has the dimensions of `operand` along which its scale and zero point must stay the same.
    static std::optional<dequantized> match(instruction_ref operand, const std::vector<std::int64_t>& summed) {
        dequantized found;
        found.summed_ = summed;
        found.dims_ = operand->dims();
        found.source_ = operand;
        for (; moves_only(found.source_); found.source_ = found.source_->input(0))
            found.views_.push_back(found.source_);
        if (found.source_->name() != "dequantizelinear" || found.source_->type() == double_type)
            return std::nullopt;
        const element_type type = found.type();
        const bool is_supported = op::is_fp8(type) ? found.zero_point() == 0 : type == int8_type || type == uint8_type;
        if (!is_supported || !found.is_constant_along_sum())
            return std::nullopt;
        return found;
    }

    element_type type() const { return source_->input(0)->type(); }

    /// The largest difference between an integer code and its zero point.
    double reach() const {
        const double lowest = round_to(type(), -std::numeric_limits<double>::infinity());
        const double highest = round_to(type(), std::numeric_limits<double>::infinity());
        const std::optional<double> zero = zero_point();
        return zero ? std::max(highest - *zero, *zero - lowest) : highest - lowest;
    }

    op::offset_codes codes(builder& b) const {
        return {through_views(b, source_->input(0)), source_->inputs().size() > 2 ? for_sums(b, 2) : nullptr};
    }
    instruction_ref scale(builder& b) const { return b.convert(for_sums(b, 1), float_type); }

    /// True if the scale is the same within each aligned `run` of the rows (-2) or the columns (-1).
    bool is_constant_in_runs(std::int64_t axis, std::int64_t run) const {
        tensor_index index = index_symbols("@at", dims_);
        const expr within = expr::index("@within", run);
        index.end()[axis] = expr::index("@run", ceil_div(dims_.end()[axis], run)) * run + within;
        return !depends_on(index, {within});
    }

    /// The scale of each such block of the matrices.
    instruction_ref block_scales(builder& b, const std::vector<std::int64_t>& lengths) const {
        instruction_ref all = through_views(b, op::spread_blocks(b, source_->input(1), source_->dims(), block()));
        return b.add(op::slice{{-2, -1}, {0, 0}, op::sublist(dims_, dims_.size() - 2), lengths}, all);
    }

private:
    static bool moves_only(instruction_ref ins) {
        return is_rearrangement(ins) || ins->is<op::multibroadcast>() || ins->is<op::slice>() ||
               ins->name() == "squeeze" || ins->name() == "unsqueeze" || ins->name() == "flatten" ||
               ins->name() == "checked";
    }

    std::optional<double> zero_point() const {
        return source_->inputs().size() > 2 ? op::only_value(source_->input(2)) : 0;
    }

    std::vector<std::int64_t> block() const { return attribute_of<std::vector<std::int64_t>>(source_, "block"); }

    bool is_constant_along_sum() const {
        const tensor_index index = index_symbols("@at", dims_);
        std::vector<expr> symbols;
        for (const std::int64_t axis : summed_)
            if (index[axis].is_symbol())
                symbols.push_back(index[axis]);
        return !depends_on(index, symbols);
    }

    /// Whether the scale or the zero point of the operand's element `index` may change with any of `symbols`.
    bool depends_on(tensor_index index, const std::vector<expr>& symbols) const {
        for (instruction_ref view : views_) {
            const operation& op =
                view->get_operator().is_view() ? view->get_operator() : operation{op::reshape{view->dims(), true}};
            const index_map map = op.source_of({view->input_shapes(), view->get_shape(), index, {}});
            if (map.sources.size() != 1)
                return true;
            index = map.sources[0].index;
        }
        const std::vector<std::int64_t> lengths = block();
        for (instruction_ref values : std::span{source_->inputs()}.subspan(1)) {
            for (std::size_t back = 1; back <= values->dims().size(); ++back) {
                if (values->dims()[values->dims().size() - back] == 1)
                    continue;
                const std::int64_t length = back <= lengths.size() ? lengths[lengths.size() - back] : 1;
                const expr entry = length == 0 ? 0 : index[index.size() - back] / length;
                if (std::ranges::any_of(symbols, [&](const expr& symbol) { return entry.depends_on(symbol); }))
                    return true;
            }
        }
        return false;
    }

    instruction_ref through_views(builder& b, instruction_ref x) const {
        for (instruction_ref view : std::views::reverse(views_))
            x = b.add(view->get_operator(), x);
        return x;
    }

    /// An input of the `dequantizelinear`: a scalar, or with the operand's dimensions but 1 for those that are summed.
    instruction_ref for_sums(builder& b, std::size_t input) const {
        instruction_ref values = source_->input(input);
        if (const std::optional<double> only = op::only_value(values))
            return b.scalar(values->type(), *only);
        if (values->get_shape().element_count() == 1)
            return b.reshape(values, {});
        values = through_views(b, op::spread_blocks(b, values, source_->dims(), block()));
        for (const std::int64_t axis : summed_)
            values = b.slice(values, axis, 0, 1);
        // Without the broadcasts and slices in between, what is computed from a literal can be folded.
        const tensor_index index = index_symbols("@at", values->dims());
        const graph_element origin = graph_element{values, index}.before_views();
        const bool is_reshape = origin.ins->is_literal() &&
                                origin.ins->get_shape().element_count() == values->get_shape().element_count() &&
                                linearize(origin.index, origin.ins->dims()) == linearize(index, values->dims());
        return is_reshape ? b.reshape(origin.ins, values->dims()) : values;
    }

    std::vector<expr> dims_;
    instruction_ref source_ = nullptr;
    /// From the operand back.
    std::vector<instruction_ref> views_;
    std::vector<std::int64_t> summed_;
};

/// A float sum does not wrap, so the int32 one must not either.
bool can_multiply(const dequantized& left, const dequantized& right, const expr& depth) {
    if (!proved(less(0, depth)))
        return false;
    if (is_float(left.type()) || is_float(right.type()))
        return left.type() == right.type();
    return left.reach() * right.reach() * static_cast<double>(depth.range().high) <=
           std::numeric_limits<std::int32_t>::max();
}

void replace_with_scaled(builder& b, instruction_ref ins, instruction_ref sums, instruction_ref left_scale,
                         instruction_ref right_scale) {
    instruction_ref factor = b.broadcast(b.elementwise("mul", {left_scale, right_scale}), ins->dims());
    instruction_ref result = op::apply(b, op::pointwise_kind::mul, b.convert(sums, float_type), factor);
    b.get_module().replace_instruction(ins, b.convert(result, ins->type()));
}

bool rewrite_dot(module& m, instruction_ref ins) {
    const std::int64_t last = std::ssize(ins->dims()) - 1;
    const auto left = dequantized::match(ins->input(0), {last});
    const auto right = dequantized::match(ins->input(1), {last - 1});
    if (!left || !right || !can_multiply(*left, *right, ins->input(0)->dims().back()))
        return false;
    builder b{m, ins};
    const op::offset_codes rows = left->codes(b);
    const op::offset_codes columns = right->codes(b);
    instruction_ref sums =
        is_float(left->type()) ? b.add(op::quant_dot{}, rows.codes, columns.codes) : op::offset_dot(b, rows, columns);
    instruction_ref left_scale = left->scale(b);
    // The scales of shared weights stay one row, which can be folded, whatever the size of the batch.
    instruction_ref matrices = without_batch_broadcast(ins->input(1));
    const auto shared = dequantized::match(matrices, {std::ssize(matrices->dims()) - 2});
    replace_with_scaled(b, ins, sums, left_scale, (shared ? shared : right)->scale(b));
    return true;
}

void rewrite_dot_of_blocks(module& m, instruction_ref ins, const std::vector<element_type>& types) {
    constexpr std::int64_t depth_block = op::scaled_dot::depth_block;
    const auto left = dequantized::match(ins->input(0), {});
    // The broadcast of shared weights comes last, where `flatten_dots` looks for it.
    const auto right = dequantized::match(without_batch_broadcast(ins->input(1)), {});
    if (!left || !right || std::ranges::count(types, left->type()) == 0 ||
        !can_multiply(*left, *right, ins->input(0)->dims().back()) ||
        ins->input(0)->dims().back() != ins->input(1)->dims().end()[-2] ||
        !left->is_constant_in_runs(-1, depth_block) || !right->is_constant_in_runs(-2, depth_block))
        return;
    op::scaled_dot product{depth_block};
    while (product.column_block > 1 && !right->is_constant_in_runs(-1, product.column_block))
        product.column_block /= 2;
    builder b{m, ins};
    const auto for_each_matrix = [&](instruction_ref x) {
        const std::vector<expr> batch = op::sublist(ins->dims(), 0, ins->dims().size() - 2);
        return b.broadcast(x, op::join(batch, op::sublist(x->dims(), x->dims().size() - 2)));
    };
    instruction_ref sums = b.add(product, {left->codes(b).codes, for_each_matrix(right->codes(b).codes),
                                           left->block_scales(b, product.block_of(0)),
                                           for_each_matrix(right->block_scales(b, product.block_of(1)))});
    m.replace_instruction(ins, b.convert(sums, ins->type()));
}

void rewrite_convolution(module& m, instruction_ref ins) {
    const std::size_t rank = ins->dims().size();
    const auto x = dequantized::match(ins->input(0), op::axes_between(0, rank));
    const auto weights = dequantized::match(ins->input(1), op::axes_between(1, rank));
    if (!x || !weights || !proved(less(0, product(op::sublist(ins->input(0)->dims(), 1, 2)))) ||
        !can_multiply(*x, *weights, product(op::sublist(ins->input(1)->dims(), 1))))
        return;
    builder b{m, ins};
    op::offset_codes images = x->codes(b);
    const op::offset_codes filters = weights->codes(b);
    if (images.zero != nullptr)
        images.zero = b.reshape(images.zero, {});
    instruction_ref sums = is_float(x->type())
                               ? b.add(op::quantized_convolution(ins->get_operator()), images.codes, filters.codes)
                               : op::offset_convolution(b, ins->get_operator(), images, filters);
    instruction_ref filter_scale = weights->scale(b);
    if (!filter_scale->dims().empty())
        filter_scale = b.reshape(filter_scale, op::sublist(filter_scale->dims(), 0, rank - 1));
    replace_with_scaled(b, ins, sums, x->scale(b), filter_scale);
}

/// A bias in int32 is no smaller than its floats.
bool is_constant_bias(instruction_ref ins) {
    return ins->name() == "dequantizelinear" && ins->input(0)->type() == int32_type && ins->dims().size() <= 1 &&
           ins->can_eval();
}

} // namespace

void multiply_codes::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (ins->name() == "convolution")
            rewrite_convolution(m, ins);
        else if (is_constant_bias(ins))
            m.replace_instruction(ins, m.add_literal(literal{ins->eval()}));
        else if (ins->is<op::dot>() && !rewrite_dot(m, ins))
            rewrite_dot_of_blocks(m, ins, block_types);
    }
}

} // namespace ingot::passes
