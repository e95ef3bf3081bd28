// Convolution and pooling.

#include "src/onnx/importers/products.hpp"
#include "src/onnx/importers/window_attributes.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/window.hpp"
#include <cmath>

namespace ingot::onnx {
namespace {

using op::join;
using op::sublist;

/// Adds `amounts` zeros at the end of the last dimensions.
term extended(const term& x, const std::vector<expr>& amounts) {
    return x.then(op::pad{join(std::vector<expr>(2 * x.dims().size() - amounts.size(), 0), amounts)});
}

/// A transposed convolution as a plain one, with a filter for each phase of the stride. Its results are interleaved.
/// That does none of the products with zeros that spreading the input out would.
class transposed_convolution {
public:
    explicit transposed_convolution(node& n)
        : node_(&n), weights_(with_kernel_shape(n, n.input(1))), lengths_(spatial_dims(weights_)),
          rank_(lengths_.size()), window_(n, lengths_), group_(n.integer_or("group", 1)),
          phases_(window_.stride.begin(), window_.stride.end()) {
        op::expect_positive("group", {group_}, 1);
        for (std::size_t k = 0; k < rank_; ++k)
            taps_.push_back(ceil_div(span(k), phases_[k]));
    }

    term result() const {
        instruction_ref x = node_->input_of_rank(0, rank_ + 2);
        std::vector<expr> margins;
        for (const expr& count : taps_)
            margins.push_back(count - 1);
        const operation convolution = make_op("convolution", {{"padding", margins}, {"group", group_}});
        const term y{*node_, node_->add(convolution, x, filters().get())};

        const std::vector<expr> lead{x->dims()[0], node_->input(1)->dims()[1] * group_};
        const std::vector<expr> places = sublist(y.dims(), 2);
        integer_list order{0, 1};
        std::vector<expr> merged = lead;
        for (std::size_t k = 0; k < rank_; ++k) {
            order.insert(order.end(), {static_cast<std::int64_t>(2 + rank_ + k), static_cast<std::int64_t>(2 + k)});
            merged.push_back(places[k] * phases_[k]);
        }
        const term whole = y.reshaped(join(lead, phases_, places)).then(op::transpose{order}).reshaped(merged);
        return with_bias(*node_, whole.then(cropping(merged)), 2);
    }

private:
    expr span(std::size_t k) const { return (lengths_[k] - 1) * window_.dilation[k] + 1; }

    /// [channels, filters / group, lengths...] becomes [filters * phases, channels / group, taps...], back to front.
    term filters() const {
        const term weights{*node_, weights_};
        const std::vector<expr> lead = sublist(weights.dims(), 0, 2);
        std::vector<expr> spaced = lead;
        std::vector<expr> gaps;
        std::vector<expr> dilated = lead;
        std::vector<expr> rest;
        std::vector<expr> split{group_, lead[0] / group_, lead[1]};
        integer_list tap_axes;
        integer_list phase_axes;
        for (std::size_t k = 0; k < rank_; ++k) {
            spaced.insert(spaced.end(), {lengths_[k], 1});
            gaps.insert(gaps.end(), {0, window_.dilation[k] - 1});
            dilated.push_back(lengths_[k] * window_.dilation[k]);
            rest.push_back(taps_[k] * phases_[k] - dilated.back());
            tap_axes.push_back(std::ssize(split));
            phase_axes.push_back(std::ssize(split) + 1);
            split.insert(split.end(), {taps_[k], phases_[k]});
        }
        const op::slice backwards{tap_axes, std::vector<expr>(rank_, -1),
                                  std::vector<expr>(rank_, -expr::largest_size - 1), integer_list(rank_, -1)};
        return extended(extended(weights.reshaped(spaced), gaps).reshaped(dilated), rest)
            .reshaped(split)
            .then(backwards)
            .then(op::transpose{join(integer_list{0, 2}, phase_axes, integer_list{1}, tap_axes)})
            .reshaped(join(std::vector<expr>{lead[1] * group_ * product(phases_), split[1]}, taps_));
    }

    /// Takes the interleaved results, of the dimensions `whole`, to the node's output.
    op::pad cropping(const std::vector<expr>& whole) const {
        const integer_list extra = node_->find<integer_list>("output_padding").value_or(integer_list(rank_, 0));
        const std::optional<integer_list> stated = node_->find<integer_list>("output_shape");
        if (extra.size() != rank_ || (stated && stated->size() != rank_ && stated->size() != rank_ + 2))
            fail("'output_padding' and 'output_shape' must have ", rank_, " values");
        const std::string rule = node_->find<std::string>("auto_pad").value_or("NOTSET");
        op::pad result{std::vector<expr>(2 * whole.size(), 0)};
        for (std::size_t k = 0; k < rank_; ++k) {
            const expr& input = node_->input(0)->dims()[k + 2];
            const expr full = (input - 1) * phases_[k] + span(k) + extra[k];
            expr before = window_.padding[k];
            expr length = full - before - window_.padding[rank_ + k];
            if (stated || rule.starts_with("SAME")) {
                length = stated ? expr{(*stated)[stated->size() - rank_ + k]} : input * phases_[k];
                const expr total = max(full - length, 0);
                before = rule == "SAME_UPPER" ? total / 2 : total - total / 2;
            }
            result.pads[k + 2] = -before;
            result.pads[whole.size() + k + 2] = before + length - whole[k + 2];
        }
        return result;
    }

    node* node_;
    instruction_ref weights_;
    std::vector<expr> lengths_;
    std::size_t rank_;
    window_attributes window_;
    std::int64_t group_;
    std::vector<expr> phases_;
    std::vector<expr> taps_;
};

operation pooling_of(node& n, const char* mode, bool count_include_pad) {
    const auto lengths = n.required<integer_list>("kernel_shape");
    const window_attributes window = window_attributes::of_pool(n);
    return make_op("pooling", {{"mode", mode},
                               {"padding", window.padding},
                               {"stride", window.stride},
                               {"lengths", lengths},
                               {"dilations", window.dilation},
                               {"ceil_mode", n.flag("ceil_mode")},
                               {"count_include_pad", count_include_pad}});
}

/// The second output is the offset in the whole input of each window's first largest element.
outputs import_max_pool(node& n) {
    const term x = input_term(n, 0);
    const term largest = x.then(pooling_of(n, "max", false));
    const bool column_major = n.flag("storage_order");
    if (n.output_count() < 2)
        return largest;

    const auto lengths = n.required<integer_list>("kernel_shape");
    const window_attributes window = window_attributes::of_pool(n);
    const op::sliding_window sliding{lengths, window.padding, window.stride, window.dilation, n.flag("ceil_mode")};
    const std::size_t rank = x.dims().size();
    const term values{n, sliding.unfolded(n, x.get(), 0, 0)};
    const term offsets{
        n, sliding.unfolded(n, positions(n, product(x.dims())).reshaped(x.dims()).get(), HUGE_VAL, HUGE_VAL)};
    term is_largest = equal(values, largest.placed_at(0, values.dims().size()));
    if (is_float(x.type()))
        is_largest = is_largest | term::call("isnan", {values});
    const term first = where(is_largest, offsets, HUGE_VAL)
                           .then(op::reduce{op::reduce_kind::min, op::axes_between(rank, rank + lengths.size())})
                           .reshaped(largest.dims());
    if (!column_major)
        return op::input_refs{largest.get(), first.get()};
    term rest = first;
    term turned = first / product(sublist(x.dims(), 2));
    for (std::size_t d = rank; d-- > 2;) {
        turned = turned * x.dims()[d] + rest % x.dims()[d];
        rest = rest / x.dims()[d];
    }
    return op::input_refs{largest.get(), turned.get()};
}

importer global_pool(std::string_view reduction) {
    return [reduction](node& n) {
        instruction_ref x = n.input(0);
        return n.add(make_op(reduction, {{"axes", op::axes_between(2, 2 + spatial_dims(x).size())}}), x);
    };
}

/// The norm of the node's order 'p', where `sum` adds the powers up.
term lp_norm(node& n, const std::function<term(const term&)>& sum) {
    const std::int64_t order = n.integer_or("p", 2);
    op::expect_positive("p", {order}, 1);
    const auto p = static_cast<double>(order);
    const term x = abs(real_input(n, 0));
    return (order == 2 ? sqrt(sum(x * x)) : pow(sum(pow(x, p)), 1 / p)).to(n.input(0)->type());
}

term import_lp_pool(node& n) {
    const auto lengths = n.required<integer_list>("kernel_shape");
    const window_attributes window = window_attributes::of_pool(n);
    const op::sliding_window sliding{lengths, window.padding, window.stride, window.dilation, n.flag("ceil_mode")};
    const std::size_t rank = lengths.size() + 2;
    // The shape rule of a pooling checks the window against the input.
    const std::vector<expr> dims = n.add(pooling_of(n, "average", true), n.input(0))->dims();
    return lp_norm(n, [&](const term& x) {
        return term{n, sliding.unfolded(n, x.get(), 0, 0)}
            .sum(op::axes_between(rank, rank + lengths.size()))
            .reshaped(dims);
    });
}

term import_global_lp_pool(node& n) {
    return lp_norm(n, [](const term& x) { return x.sum(op::axes_between(2, 2 + spatial_dims(x.get()).size())); });
}

const importer_registration registered{
    {"AveragePool", [](node& n) { return n.add(pooling_of(n, "average", n.flag("count_include_pad")), n.input(0)); }},
    {"Conv", [](node& n) { return with_bias(n, convolve(n, n.input(0), n.input(1)), 2); }},
    {"ConvTranspose", [](node& n) { return transposed_convolution{n}.result(); }},
    {"GlobalAveragePool", global_pool("reduce_mean")},
    {"GlobalLpPool", import_global_lp_pool},
    {"GlobalMaxPool", global_pool("reduce_max")},
    {"LpPool", import_lp_pool},
    {"MaxPool", import_max_pool},
};

} // namespace

term with_bias(node& n, const term& y, std::size_t i) {
    return n.has_input(i) ? y + term{n, n.input_of_rank(i, 1)}.placed_at(1, y.dims().size()).broadcast(y.dims()) : y;
}

operation convolution_of(node& n, instruction_ref weights) {
    const window_attributes window{n, spatial_dims(weights)};
    return make_op("convolution", {{"padding", window.padding},
                                   {"stride", window.stride},
                                   {"dilation", window.dilation},
                                   {"group", n.integer_or("group", 1)}});
}

term convolve(node& n, instruction_ref x, instruction_ref weights) {
    weights = with_kernel_shape(n, weights);
    return {n, n.add(convolution_of(n, weights), x, weights)};
}

} // namespace ingot::onnx
