#include "src/ops/window.hpp"

#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

#include <algorithm>

namespace ingot::op {
namespace {

/// The batch and the channels.
constexpr std::size_t leading = 2;

integer_list or_ones(std::string_view name, const integer_list& values, std::size_t rank) {
    integer_list result = values.empty() ? integer_list(rank, 1) : values;
    expect_positive(name, result, rank);
    return result;
}

bool all_zero(const std::vector<expr>& amounts) {
    return std::ranges::all_of(amounts, [](const expr& amount) { return amount == 0; });
}

instruction_ref pad_spatial(builder& b, instruction_ref x, const std::vector<expr>& before,
                            const std::vector<expr>& after, double fill) {
    const std::vector<expr> none(leading, 0);
    return all_zero(before) && all_zero(after) ? x : b.add(pad{join(none, before, none, after), fill}, x);
}

} // namespace

sliding_window::sliding_window(const integer_list& lengths, const std::vector<expr>& padding,
                               const integer_list& stride, const integer_list& dilation, last_window last)
    : sliding_window(std::vector<expr>(lengths.begin(), lengths.end()), padding, stride, dilation, last) {}

sliding_window::sliding_window(std::vector<expr> lengths, const std::vector<expr>& padding, const integer_list& stride,
                               const integer_list& dilation, last_window last)
    : lengths_(std::move(lengths)), stride_(or_ones("stride", stride, rank())),
      dilation_(or_ones("dilation", dilation, rank())), before_(rank(), 0), after_(before_), last_(last) {
    if (lengths_.empty())
        fail("the window must have at least one dimension");
    if (std::ranges::all_of(lengths_, &expr::is_constant))
        expect_positive("lengths", this->lengths(), rank());
    if (padding.empty())
        return;
    if (padding.size() != rank() && padding.size() != 2 * rank())
        fail("'padding' is ", padding, " but must have ", rank(), " or ", 2 * rank(), " values");
    before_ = sublist(padding, 0, rank());
    after_ = sublist(padding, padding.size() - rank());
}

integer_list sliding_window::lengths() const {
    integer_list fixed(rank());
    std::ranges::transform(lengths_, fixed.begin(), &expr::constant);
    return fixed;
}

std::vector<expr> sliding_window::positions(const shape& input) const {
    std::vector<expr> counts;
    for (std::size_t k = 0; k < rank(); ++k) {
        const expr to_end = before_[k] + input.dims()[leading + k];
        const expr room = to_end + after_[k] - span(k);
        const std::int64_t stride = stride_[k];
        const expr count = (last_ == last_window::never ? room / stride : ceil_div(room, stride)) + 1;
        counts.push_back(last_ == last_window::if_it_starts_inside ? min(count, ceil_div(to_end, stride)) : count);
    }
    return counts;
}

std::vector<expr> sliding_window::checked_positions(const input_shapes& inputs) const {
    expect_rank(inputs, 0, leading + rank());
    for (const expr& amount : join(before_, after_))
        inputs.require(less_equal(0, amount), "the padding ", amount, " must not be negative");
    for (const expr& length : lengths_)
        inputs.require(less(0, length), "the window ", lengths_, " must not be empty");
    std::vector<expr> counts = positions(inputs[0]);
    for (const expr& count : counts)
        inputs.require(less(0, count), "the window ", lengths_, " does not fit in ", inputs[0], " and its padding");
    return counts;
}

std::vector<expr> sliding_window::same_padding(const std::vector<expr>& spatial_dims, bool more_after) const {
    if (spatial_dims.size() != rank())
        fail("the window ", lengths_, " does not have a length for each of ", spatial_dims);
    std::vector<expr> amounts(2 * rank());
    for (std::size_t k = 0; k < rank(); ++k) {
        const expr last_start = (ceil_div(spatial_dims[k], stride_[k]) - 1) * stride_[k];
        const expr total = max(last_start + span(k) - spatial_dims[k], 0);
        amounts[k] = more_after ? total / 2 : total - total / 2;
        amounts[rank() + k] = total - amounts[k];
    }
    return amounts;
}

integer_list sliding_window::offsets(const shape& input, const integer_list& place) const {
    const std::vector<expr> counts = positions(input);
    integer_list result{0};
    for (std::size_t k = 0; k < rank(); ++k) {
        const std::int64_t extent = input.dims()[leading + k].constant();
        const std::int64_t first = place[k] * dilation_[k] - before_[k].constant();
        integer_list extended;
        for (const std::int64_t outer : result) {
            for (std::int64_t position = 0; position < counts[k].constant(); ++position) {
                const std::int64_t at = first + position * stride_[k];
                if (outer == past_padding || at >= extent + after_[k].constant())
                    extended.push_back(past_padding);
                else
                    extended.push_back(outer == in_padding || at < 0 || at >= extent ? in_padding
                                                                                     : outer * extent + at);
            }
        }
        result = std::move(extended);
    }
    return result;
}

std::vector<expr> sliding_window::overhang(const shape& input) const {
    std::vector<expr> amounts(rank(), 0);
    if (last_ == last_window::never)
        return amounts;
    // An amount is negative where the last window ends within the padding, which is then cropped.
    const std::vector<expr> counts = positions(input);
    for (std::size_t k = 0; k < rank(); ++k)
        amounts[k] = (counts[k] - 1) * stride_[k] + span(k) - (before_[k] + input.dims()[leading + k] + after_[k]);
    return amounts;
}

instruction_ref sliding_window::padded(builder& b, instruction_ref x, double padding, double beyond) const {
    instruction_ref with_padding = pad_spatial(b, x, before_, after_, padding);
    return pad_spatial(b, with_padding, std::vector<expr>(rank(), 0), overhang(x->get_shape()), beyond);
}

instruction_ref sliding_window::unfolded(builder& b, instruction_ref x, double padding, double beyond) const {
    instruction_ref whole = padded(b, x, padding, beyond);
    return std::ranges::all_of(lengths_, &expr::is_constant) ? b.add(unfold{lengths(), stride_, dilation_}, whole)
                                                             : gathered(b, whole);
}

instruction_ref sliding_window::gathered(builder& b, instruction_ref padded) const {
    term windows{b, padded};
    integer_list order = identity_permutation(leading + (2 * rank()));
    for (std::size_t k = 0; k < rank(); ++k) {
        const std::size_t axis = leading + (2 * k);
        const std::vector<expr> dims{(padded->dims()[leading + k] - span(k)) / stride_[k] + 1, lengths_[k]};
        const term position{b, positions_along(b, dims, 0)};
        const term place{b, positions_along(b, dims, 1)};
        windows = windows.gather(axis, position * expr{stride_[k]} + place * expr{dilation_[k]});
        order[leading + k] = static_cast<std::int64_t>(axis);
        order[leading + rank() + k] = static_cast<std::int64_t>(axis + 1);
    }
    return b.transpose(windows.get(), order);
}

bool sliding_window::stays_inside(const shape& input) const { return all_zero(join(before_, after_, overhang(input))); }

} // namespace ingot::op
