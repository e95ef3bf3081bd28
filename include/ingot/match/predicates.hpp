#pragma once

#include <ingot/match/pattern.hpp>

#include <unordered_set>

/// Patterns that ask about one instruction.
namespace ingot::match {

extern const named_pattern any;
extern const named_pattern none;

// ---- Its op.

pattern name_in(std::vector<std::string> names);
/// The op has one of these names.
template <class... Names>
    requires(std::constructible_from<std::string, const Names&> && ...)
pattern name(const Names&... names) {
    return name_in({std::string(names)...});
}
pattern name(const std::unordered_set<std::string>& names);
pattern name_contains(std::string part);
/// The op's attribute of that name equals `expected`.
pattern has_op_value(std::string name, value expected);
/// The op is of a kind that `operation::attributes` lists, such as "commutative".
pattern has_attribute(std::string name);
/// It computes each element from the same element of its inputs.
extern const named_pattern pointwise;
/// A `reduce_*`, `argmin` or `argmax`.
extern const named_pattern reduce;
/// A `broadcast` or `multibroadcast`.
extern const named_pattern broadcast;

// ---- Its inputs and users.

pattern nargs(std::size_t count);
/// It has inputs, and all are one instruction.
extern const named_pattern same_inputs;
extern const named_pattern same_input_shapes;
/// Exactly one instruction uses the result, or none does and it is the module's output.
extern const named_pattern used_once;
extern const named_pattern is_unused;

// ---- Its values.

extern const named_pattern is_literal;
/// `instruction::can_eval` holds.
extern const named_pattern is_constant;
/// A literal whose elements are all equal.
extern const named_pattern has_same_value;
/// Moves behind any broadcasts and conversions, to a literal that satisfies the predicate.
pattern literal_value_checker(std::function<bool(const literal&)> predicate);
/// Likewise, to a literal whose every element is `x`. A float may be off by less than `atol + rtol * |x|` epsilons of
/// its type, so `has_value(x, 0, 0)` is the exact test.
pattern has_value(double x, std::size_t atol = 10, std::size_t rtol = 10);

// ---- Its shape.

pattern ndim(std::size_t rank);
/// It has that many elements in every call.
pattern nelements(std::size_t count);
extern const named_pattern not_tuple;
/// A dimension has a symbol.
extern const named_pattern dynamic_shape;
extern const named_pattern symbolic_shape;
extern const named_pattern static_shape;
extern const named_pattern not_dynamic_shape;
// A value has no layout until its kernel is made, so these four ask which views it comes through.
/// It is a broadcast that repeats elements, or a transpose, slice, squeeze or unsqueeze of one.
extern const named_pattern broadcast_shape;
/// It is a transpose that moves elements, or such a view of one.
extern const named_pattern transpose_shape;
/// It is a tensor, and neither of those.
extern const named_pattern standard_shape;
extern const named_pattern not_standard_shape;
/// It has one element, or is a broadcast of one.
extern const named_pattern scalar_shape;

} // namespace ingot::match
