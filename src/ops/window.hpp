#pragma once

#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"

namespace ingot::op {

/// Whether a last stride that reaches beyond the padding gives a window.
enum class last_window : std::uint8_t { never, always, if_it_starts_inside };

/// How a window slides over the spatial dimensions of [batch, channels, spatial...], for convolution and pooling.
class sliding_window {
public:
    /// Takes the attributes as users write them. An empty list means no padding, or 1s. `padding` has one amount for
    /// both ends of each dimension, or all amounts before and then all amounts after.
    sliding_window(const integer_list& lengths, const std::vector<expr>& padding, const integer_list& stride,
                   const integer_list& dilation, last_window last = last_window::never);
    /// A convolution's window is as long as its weights, whose sizes may be symbolic.
    sliding_window(std::vector<expr> lengths, const std::vector<expr>& padding, const integer_list& stride,
                   const integer_list& dilation, last_window last = last_window::never);

    /// The number of windows along each spatial dimension of `input`.
    std::vector<expr> positions(const shape& input) const;
    /// `positions`, after checking that the input has the window's rank, and room for one.
    std::vector<expr> checked_positions(const input_shapes& inputs) const;
    /// The padding that gives a window for each stride of these dimensions, with an odd element before or after.
    std::vector<expr> same_padding(const std::vector<expr>& spatial_dims, bool more_after) const;
    /// They must be fixed.
    integer_list lengths() const;

    static constexpr std::int64_t in_padding = -1;
    /// In ceil mode, the last window may reach beyond the padding.
    static constexpr std::int64_t past_padding = -2;
    /// For one place in the window, its offset within a channel at each of the window's positions.
    integer_list offsets(const shape& input, const integer_list& place) const;

    /// `x` with `padding` and `beyond` at the places outside it that windows reach.
    instruction_ref padded(builder& b, instruction_ref x, double padding, double beyond) const;
    /// The windows of that, as [batch, channels, positions..., lengths...].
    instruction_ref unfolded(builder& b, instruction_ref x, double padding, double beyond) const;
    /// True if no window can leave the input.
    bool stays_inside(const shape& input) const;

private:
    std::size_t rank() const { return lengths_.size(); }
    expr span(std::size_t k) const { return (lengths_[k] - 1) * dilation_[k] + 1; }
    /// How far the last window reaches beyond the padding in each dimension.
    std::vector<expr> overhang(const shape& input) const;
    /// What `unfold`, which takes only fixed lengths, would give.
    instruction_ref gathered(builder& b, instruction_ref padded) const;

    std::vector<expr> lengths_;
    integer_list stride_;
    integer_list dilation_;
    std::vector<expr> before_;
    std::vector<expr> after_;
    last_window last_;
};

} // namespace ingot::op
