#pragma once

#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

/// Steps that decompositions and importers share.
namespace ingot::op {

using input_refs = std::vector<instruction_ref>;

/// Adds an elementwise op whose inputs already have the same dimensions.
template <class... Inputs>
instruction_ref apply(builder& b, pointwise_kind kind, Inputs... inputs) {
    return b.add(pointwise{kind}, inputs...);
}

/// `x` in the type in which its arithmetic is done, so that several steps round only once.
instruction_ref widen(builder& b, instruction_ref x);

/// The value of `size` everywhere, in the type and dimensions of `like`.
instruction_ref size_like(builder& b, instruction_ref like, const expr& size);

/// An instruction that gives `values` in the shape `s`: a literal, unless they have symbols.
instruction_ref sizes_as_tensor(builder& b, const shape& s, const std::vector<expr>& values);

/// The int64 tensor of `dims` whose elements are their own positions along `axis`.
instruction_ref positions_along(builder& b, const std::vector<expr>& dims, std::size_t axis);

/// Reduces `x`, and broadcasts the result back to its dimensions.
instruction_ref reduce_and_spread(builder& b, const operation& reduction, instruction_ref x);

/// Adds zeros at the end of each dimension, up to `dims`.
instruction_ref pad_to(builder& b, instruction_ref x, const std::vector<expr>& dims);
/// Keeps the start of each dimension, up to `dims`, which must not exceed those of `x`.
instruction_ref crop_to(builder& b, instruction_ref x, const std::vector<expr>& dims);

/// `first`, `first + 1` and so on, up to but not including `last`.
std::vector<std::int64_t> axes_between(std::size_t first, std::size_t last);

} // namespace ingot::op
