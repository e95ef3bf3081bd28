#include "targets/gpu/attention/softmax.hpp"

#include <ingot/kernel_math.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ingot::gpu {
namespace {

using kernel::value;

/// A weight is `2^(score * factor - shift)`, in one multiply-add, where `shift` is `maximum * factor`, rounded. That
/// error is the same for a whole row, and cancels, until it is large enough for a weight to overflow. From there on
/// different scores are so far apart that the factor hardly matters, and a power of two makes the shift exact. It must
/// not make a finite score infinite.
value factor_for(const value& maximum, double scale) {
    constexpr double largest_shift = 0x1p26;
    const double factor = scale * std::numbers::log2e;
    const double exact =
        std::exp2(factor > 1 ? std::max(std::floor(std::log2(scale)), 0.0) : std::ceil(std::log2(factor)));
    kernel::function& f = maximum.owner();
    return select(abs(maximum) < largest_shift / factor, f.real(float_type, factor), exact);
}

tile powers_of_two(const tile& scores, const value& factor, const value& maximum) {
    return fma(scores, scores.spread(factor), scores.spread(-(maximum * factor))).map(kernel::quick_exp2);
}

value any_row(const value& of_rows) {
    value any = extract(of_rows, 0);
    for (int row = 1; row < of_rows.lanes(); ++row)
        any = any | extract(of_rows, row);
    return any;
}

} // namespace

online_softmax::online_softmax(const block& here, const attention_problem& problem, const tile_layout& scores,
                               bool is_lazy)
    : here_(&here), problem_(&problem), layout_(scores), is_lazy_(is_lazy),
      maximum_(splat(here.code().real(float_type, -HUGE_VAL), static_cast<int>(scores.rows().size()))),
      total_(here.code().zero(float_type, maximum_.lanes())), is_unsettled_(here.code().integer(bool_type, 1)) {}

tile online_softmax::update(const tile& scores) {
    const value before = maximum_;
    const combiner larger = [](const value& a, const value& b) { return max(a, b); };
    maximum_ = max(before, reduce_among_lanes(*here_, layout_, reduce_in_lane(scores, larger), larger));
    const double scale = problem_->late_scale.value_or(1);
    // Until then, weights stay below e^5.
    const value leaps = !(maximum_ <= before + 5 / scale);
    // Below that, rounding a shift changes a weight by less than 2^-16.
    is_unsettled_ = any_row((leaps & (before != -HUGE_VAL)) | !(abs(maximum_) < 128 / scale));
    if (is_lazy_) {
        maximum_ = select(leaps, maximum_, before);
        has_moved_ = any_row(leaps);
    }
    // A row that has seen no key yet must give the weights 0, and not the NaN of -inf + inf.
    const value level = select(maximum_ == -HUGE_VAL, 0, maximum_);
    tile weights = scores;
    if (problem_->late_scale) {
        const value factor = factor_for(level, scale);
        correction_ = quick_exp2(before * factor - level * factor);
        weights = powers_of_two(scores, factor, level);
    } else {
        const auto power = problem_->type == float_type ? kernel::exp : kernel::quick_exp;
        correction_ = power(before - level);
        weights = (scores - level).map(power);
    }
    total_ = fma(total_, correction_, reduce_in_lane(weights, std::plus{}));
    return weights;
}

tile online_softmax::rescale(tile output) const {
    if (!is_lazy_)
        return output * correction_;
    branch(has_moved_, {output}, [&] { output = output * correction_; });
    return output;
}

void online_softmax::advance(const tile& scores, tile& weights, tile& output) {
    weights = narrowed(update(scores));
    output = rescale(output);
}

void online_softmax::speculate(const tile& scores, tile& weights, tile& output) {
    // No weight is larger than its sum, and half holds this.
    constexpr double largest_sum = 4096;
    const double factor = problem_->late_scale.value_or(1) * std::numbers::log2e;
    const primitives& hardware = here_->hardware();
    value is_lost = hardware.any_lane(is_unsettled_);
    branch(!is_lost, {is_lost, weights, total_}, [&] {
        const tile guess = powers_of_two(scores, here_->code().real(float_type, factor), maximum_);
        const value sums = reduce_in_lane(guess, std::plus{});
        weights = narrowed(guess);
        is_lost = hardware.any_lane(any_row(!(sums <= largest_sum)));
        total_ = select(is_lost, total_, total_ + sums);
    });
    branch(is_lost, {*this, weights, output}, [&] { advance(scores, weights, output); });
}

value online_softmax::maximum() const { return problem_->late_scale ? maximum_ * *problem_->late_scale : maximum_; }

value online_softmax::total() const { return reduce_among_lanes(*here_, layout_, total_, std::plus{}); }

epilogue::definer online_softmax::definer() const {
    return [this, top = maximum(), sum = total()](const output_vector& where,
                                                  const std::vector<kernel::values>& output) {
        const auto row =
            static_cast<int>(std::ranges::find(layout_.rows(), where.in_tile.row.constant()) - layout_.rows().begin());
        problem_->define_results(*here_->body, where.at, output[0][0], extract(top, row), extract(sum, row));
    };
}

} // namespace ingot::gpu
