#include "targets/gpu/attention/softmax.hpp"

#include "targets/gpu/tile/mma.hpp"

#include <ingot/kernel_math.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ingot::gpu {
namespace {

using kernel::value;

/// Weights of e4m3 are multiplied by two to this power, so that those down to 2^-16 of the largest do not vanish.
constexpr double fp8_exponent = 6;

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

/// True if any of these words has a positive e4m3 code that is the largest, or NaN.
value is_saturated(const tile& codes) {
    value carries = codes.parts().front().owner().zero(uint32_type);
    for (const value& word : codes.parts())
        carries = carries | (bitcast(word, uint32_type) + 0x02020202);
    return (carries & 0x80808080U) != 0;
}

value any_row(const value& of_rows) {
    value any = extract(of_rows, 0);
    for (int row = 1; row < of_rows.lanes(); ++row)
        any = any | extract(of_rows, row);
    return any;
}

} // namespace

online_softmax::online_softmax(const block& here, const attention_problem& problem, const tile_layout& scores,
                               bool is_lazy, const value& row_scales)
    : here_(&here), problem_(&problem), layout_(scores), is_lazy_(is_lazy && !problem.is_quantized()),
      row_scales_(problem.late_scale ? row_scales : value{}),
      maximum_(splat(here.code().real(float_type, -HUGE_VAL), static_cast<int>(scores.rows().size()))),
      total_(here.code().zero(float_type, maximum_.lanes())), is_unsettled_(here.code().integer(bool_type, 1)) {}

/// A row that has seen no key yet must give the weights 0, and not the NaN of -inf + inf.
value online_softmax::level() const { return select(maximum_ == -HUGE_VAL, 0, maximum_); }

value online_softmax::factor() const { return scaled(factor_for(scaled(level()), problem_->late_scale.value())); }

value online_softmax::shift_for(const value& maximum, const value& factor) const {
    return problem_->is_quantized() ? fma(maximum, factor, here_->code().real(float_type, -fp8_exponent))
                                    : maximum * factor;
}

tile online_softmax::powers_of_two(const tile& scores, const value& factor, const value& maximum) const {
    return fma(scores, scores.spread(factor), scores.spread(-shift_for(maximum, factor))).map(kernel::quick_exp2);
}

value online_softmax::correction_since(const value& earlier) const {
    if (!problem_->late_scale)
        return (problem_->type == float_type ? kernel::exp : kernel::quick_exp)(earlier - level());
    const value own = factor();
    return quick_exp2(shift_for(earlier, own) - shift_for(level(), own));
}

tile online_softmax::narrowed(const tile& weights) const {
    if (!problem_->is_quantized())
        return convert(weights.in_parts_of(2), problem_->type);
    return as_left_operand(matrix_unit::of(*find_matrix_instruction(*here_->target, problem_->type)), weights)
        .in_parts_of(4);
}

tile online_softmax::update(const tile& scores) {
    const value before = maximum_;
    const combiner larger = [](const value& a, const value& b) { return max(a, b); };
    maximum_ = max(before, reduce_among_lanes(*here_, layout_, reduce_in_lane(scores, larger), larger));
    const double scale = problem_->late_scale.value_or(1);
    // Until then, weights stay below e^5.
    const value leaps = !(scaled(maximum_) <= scaled(before) + 5 / scale);
    // Below that, rounding a shift changes a weight by less than 2^-16.
    is_unsettled_ = any_row((leaps & (before != -HUGE_VAL)) | !(abs(scaled(maximum_)) < 128 / scale));
    if (is_lazy_) {
        maximum_ = select(leaps, maximum_, before);
        has_moved_ = any_row(leaps);
    }
    correction_ = correction_since(before);
    kernel::function& f = here_->code();
    tile weights = scores;
    if (problem_->late_scale)
        weights = powers_of_two(scores, factor(), level());
    else if (problem_->is_quantized())
        weights = powers_of_two(scores - level(), f.real(float_type, std::numbers::log2e), f.zero(float_type));
    else
        weights = (scores - level()).map(problem_->type == float_type ? kernel::exp : kernel::quick_exp);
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
        const tile guess = powers_of_two(scores, scaled(here_->code().real(float_type, factor)), maximum_);
        const value sums = reduce_in_lane(guess, std::plus{});
        weights = narrowed(guess);
        is_lost = hardware.any_lane(problem_->is_quantized() ? is_saturated(weights) : any_row(!(sums <= largest_sum)));
        total_ = select(is_lost, total_, total_ + sums);
    });
    branch(is_lost, {*this, weights, output}, [&] { advance(scores, weights, output); });
}

value online_softmax::maximum() const {
    const value largest = problem_->late_scale ? scaled(maximum_) * *problem_->late_scale : maximum_;
    return problem_->is_quantized() ? largest - fp8_exponent * std::numbers::ln2 : largest;
}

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
