#include "targets/gpu/reduce/running_reduction.hpp"

#include "passes/analysis/paired_reductions.hpp"
#include "targets/codegen/reduction.hpp"
#include <ingot/kernel_math.hpp>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

value shuffle_xor(const primitives& hardware, const value& x, int mask) {
    if (size_of(x.type()) < 4)
        return cast(shuffle_xor(hardware, cast(x, int32_type), mask), x.type());
    const value words = bitcast(x, int32_type);
    values exchanged;
    for (int i = 0; i < words.lanes(); ++i)
        exchanged.push_back(hardware.shuffle_xor(words.lanes() == 1 ? words : extract(words, i), mask));
    return bitcast(concat(exchanged), x.type());
}

/// What is subtracted before `exp`. It is finite where all elements so far are -inf, so that those add 0, not NaN.
value shift_for(const value& maximum) { return kernel::max(maximum, -format_of(maximum.type()).largest); }

/// A centre for the deviations of a part. It need not be the exact mean, only the same wherever it is used.
value centre_of(const value& sum, const value& count) { return sum * kernel::quick_reciprocal(kernel::max(count, 1)); }

value where_valid(const running_reduction::element& each, const value& x, const kernel::operand& otherwise) {
    return each.valid.defined() ? select(each.valid, x, otherwise) : x;
}

values field_of(const std::vector<values>& states, std::size_t field) {
    values parts;
    for (const values& state : states)
        parts.push_back(state[field]);
    return parts;
}

} // namespace

running_reduction::running_reduction(const block& here, instruction_ref core, bool paired)
    : here_(&here), cores_{core} {
    if (!paired)
        return;
    if (instruction_ref exp_sum = find_exp_sum(core)) {
        kind_ = kind::exp_sum;
        cores_.push_back(exp_sum);
        if (instruction_ref rest = find_exp_rest(core))
            cores_.push_back(rest);
    } else if (instruction_ref deviations = find_squared_deviations(core)) {
        kind_ = kind::variance;
        cores_.push_back(deviations);
    }
}

values running_reduction::start(int lanes) const {
    values state;
    for (instruction_ref core : cores_)
        state.push_back(splat(codegen::reduction_identity(here_->code(), core), lanes));
    if (kind_ == kind::variance)
        state.push_back(codegen::reduction_identity(here_->code(), cores_[0]));
    return state;
}

value running_reduction::combine(std::size_t core, const values& parts, int width, int step) const {
    value total = parts.front();
    for (std::size_t i = 1; i < parts.size(); ++i)
        total = codegen::reduction_combine(cores_[core], total, parts[i]);
    for (int mask = width / 2; mask > 0; mask /= 2)
        total = codegen::reduction_combine(cores_[core], total, shuffle_xor(here_->hardware(), total, mask * step));
    return total;
}

values running_reduction::moments_of(const std::vector<element>& elements, const value& sum) const {
    values counts;
    for (const element& each : elements) {
        const int parts = each.x.lanes() / sum.lanes();
        counts.push_back(where_valid(each, here_->code().real(sum.type(), parts), 0));
    }
    const value count = combine(0, counts, 1);
    const value centre = centre_of(sum, count);
    values squares;
    for (const element& each : elements) {
        const value deviations = each.x - centre;
        value square = here_->code().zero(sum.type(), sum.lanes());
        for (int lane = 0; lane < deviations.lanes(); lane += sum.lanes()) {
            const value deviation = deviations.lanes() == sum.lanes() ? deviations : extract(deviations, lane);
            square = fma(deviation, deviation, square);
        }
        squares.push_back(where_valid(each, square, 0));
    }
    return {sum, combine(1, squares, 1), count};
}

values running_reduction::absorb(const values& state, const std::vector<element>& elements) const {
    const int lanes = state[0].lanes();
    const value identity = start(1)[0];
    const auto fold = [&](std::size_t core, const value& x) {
        return lanes == 1 ? codegen::reduction_fold(cores_[core], x) : x;
    };
    values parts;
    for (const element& each : elements)
        parts.push_back(where_valid(each, fold(0, each.x), identity));
    if (kind_ == kind::variance)
        return merge({state, moments_of(elements, combine(0, parts, 1))}, 1);
    parts.push_back(state[0]);
    const value first = combine(0, parts, 1);
    if (kind_ == kind::single)
        return {first};

    // The quick exp errs most far below 0, where a term hardly adds to the sum.
    const value shift = shift_for(first);
    values terms{state[1] * kernel::quick_exp(state[0] - shift)};
    const bool has_rest = cores_.size() > 2;
    values rests = has_rest ? values{select(state[0] < first, terms[0], state[2])} : values{};
    for (const element& each : elements) {
        const value powers = kernel::quick_exp(each.x - shift);
        terms.push_back(where_valid(each, fold(1, powers), 0));
        if (has_rest)
            rests.push_back(where_valid(each, fold(1, select(each.x < first, powers, 0)), 0));
    }
    values next{first, combine(1, terms, 1)};
    if (has_rest)
        next.push_back(combine(1, rests, 1));
    return next;
}

values running_reduction::merge(const std::vector<values>& states, int width, int step) const {
    const value first = combine(0, field_of(states, 0), width, step);
    if (kind_ == kind::single)
        return {first};
    values parts;
    if (kind_ == kind::exp_sum) {
        const value shift = shift_for(first);
        for (const values& state : states)
            parts.push_back(state[1] * kernel::quick_exp(state[0] - shift));
        values merged{first, combine(1, parts, width, step)};
        if (cores_.size() > 2) {
            for (std::size_t i = 0; i < states.size(); ++i)
                parts[i] = select(states[i][0] < first, parts[i], states[i][2]);
            merged.push_back(combine(1, parts, width, step));
        }
        return merged;
    }
    const value count = combine(0, field_of(states, 2), width, step);
    const value centre = centre_of(first, count);
    for (const values& state : states) {
        // The count comes first, so that an empty part adds 0 even where the square would overflow.
        const value apart = centre_of(state[0], state[2]) - centre;
        parts.push_back(fma(state[2] * apart, apart, state[1]));
    }
    return {first, combine(1, parts, width, step), count};
}

values running_reduction::finish(values state, const expr& length) const {
    // A row whose maximum is infinite sums to NaN, as it does when the maximum is subtracted from each element.
    if (kind_ == kind::exp_sum)
        state[1] = select(here_->indices().test(less(0, length)), state[1] + state[0] * 0, state[1]);
    state.resize(cores_.size());
    return state;
}

} // namespace ingot::gpu
