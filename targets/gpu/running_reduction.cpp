#include "targets/gpu/running_reduction.hpp"

#include "targets/fused/reduction.hpp"
#include "targets/kernel/math.hpp"

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

value shuffle_xor(const primitives& hardware, const value& x, int mask) {
    if (size_of(x.type()) < 4)
        return cast(hardware.shuffle_xor(cast(x, int32_type), mask), x.type());
    const value words = bitcast(x, int32_type);
    values exchanged;
    for (int i = 0; i < words.lanes(); ++i)
        exchanged.push_back(hardware.shuffle_xor(words.lanes() == 1 ? words : extract(words, i), mask));
    return bitcast(concat(exchanged), x.type());
}

/// What is subtracted before `exp`. It is finite where all elements so far are -inf, so that those add 0, not NaN.
value shift_for(const value& maximum) { return kernel::max(maximum, -format_of(maximum.type()).largest); }

} // namespace

running_reduction::running_reduction(const block& here, instruction_ref core, instruction_ref exp_sum)
    : here_(&here), cores_{core} {
    if (exp_sum != nullptr)
        cores_.push_back(exp_sum);
}

values running_reduction::start(int lanes) const {
    values state;
    for (instruction_ref core : cores_)
        state.push_back(splat(fused::reduction_identity(here_->code(), core), lanes));
    return state;
}

value running_reduction::combine(std::size_t core, const values& parts, int width) const {
    value total = parts.front();
    for (std::size_t i = 1; i < parts.size(); ++i)
        total = fused::reduction_combine(cores_[core], total, parts[i]);
    for (int mask = width / 2; mask > 0; mask /= 2)
        total = fused::reduction_combine(cores_[core], total, shuffle_xor(here_->hardware(), total, mask));
    return total;
}

values running_reduction::absorb(const values& state, const values& elements) const {
    const auto added_to = [&](std::size_t core, const value& so_far, values parts) {
        if (so_far.lanes() == 1)
            for (value& part : parts)
                part = fused::reduction_fold(cores_[core], part);
        parts.push_back(so_far);
        return combine(core, parts, 1);
    };
    const value first = added_to(0, state[0], elements);
    if (cores_.size() == 1)
        return {first};
    // The quick exp errs most far below 0, where a term hardly adds to the sum.
    const value shift = shift_for(first);
    values terms;
    for (const value& x : elements)
        terms.push_back(kernel::quick_exp(x - shift));
    return {first, added_to(1, state[1] * kernel::quick_exp(state[0] - shift), terms)};
}

values running_reduction::merge(const std::vector<values>& states, int width) const {
    values parts;
    for (const values& state : states)
        parts.push_back(state[0]);
    const value first = combine(0, parts, width);
    if (cores_.size() == 1)
        return {first};
    const value shift = shift_for(first);
    for (std::size_t i = 0; i < states.size(); ++i)
        parts[i] = states[i][1] * kernel::quick_exp(states[i][0] - shift);
    return {first, combine(1, parts, width)};
}

values running_reduction::finish(values state, const expr& length) const {
    // A row whose maximum is infinite sums to NaN, as it does when the maximum is subtracted from each element.
    if (cores_.size() == 2)
        state[1] = select(here_->indices().test(less(0, length)), state[1] + state[0] * 0, state[1]);
    return state;
}

} // namespace ingot::gpu
