#include "targets/gpu/attention/softmax.hpp"

#include "targets/kernel/math.hpp"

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

} // namespace

online_softmax::online_softmax(const block& here, const attention_problem& problem, const tile_layout& scores,
                               bool is_lazy)
    : here_(&here), problem_(&problem), layout_(scores), is_lazy_(is_lazy),
      maximum_(splat(here.code().real(float_type, -HUGE_VAL), static_cast<int>(scores.rows().size()))),
      total_(here.code().zero(float_type, maximum_.lanes())) {}

tile online_softmax::update(const tile& scores) {
    const value before = maximum_;
    maximum_ = max(before, reduce_rows(*here_, scores, [](const value& a, const value& b) { return max(a, b); }));
    if (is_lazy_) {
        // Weights stay below e^5.
        const value moves = !(maximum_ <= before + 5 / problem_->late_scale.value_or(1));
        maximum_ = select(moves, maximum_, before);
        has_moved_ = extract(moves, 0);
        for (int row = 1; row < moves.lanes(); ++row)
            has_moved_ = has_moved_ | extract(moves, row);
    }
    // A row that has seen no key yet must give the weights 0, and not the NaN of -inf + inf.
    const value level = select(maximum_ == -HUGE_VAL, 0, maximum_);
    const tile weights = [&] {
        if (!problem_->late_scale) {
            const auto power = problem_->type == float_type ? kernel::exp : kernel::quick_exp;
            correction_ = power(before - level);
            return (scores - level).map(power);
        }
        const value factor = factor_for(level, *problem_->late_scale);
        const value shift = level * factor;
        correction_ = quick_exp2(before * factor - shift);
        return fma(scores, scores.spread(factor), scores.spread(-shift)).map(kernel::quick_exp2);
    }();
    total_ = fma(total_, correction_, reduce_in_lane(weights, std::plus{}));
    return weights;
}

tile online_softmax::rescale(tile output) const {
    if (!is_lazy_)
        return output * correction_;
    branch(has_moved_, {output}, [&] { output = output * correction_; });
    return output;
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
