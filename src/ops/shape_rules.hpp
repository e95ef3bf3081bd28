#pragma once

#include <ingot/operation.hpp>

/// The checks that the ops' shape rules share.
namespace ingot::op {

/// The element types that an input may have.
enum class type_class : std::uint8_t { any, numbers, floats, integers, booleans };

/// The shape of input `i`; an error if its type is not of that class, or it is a tuple.
const shape& input_of(const input_shapes& inputs, std::size_t i, type_class types = type_class::any);
/// The shape of the one input that there must be.
const shape& only_input(const input_shapes& inputs, type_class types = type_class::any);
/// The shape that all inputs from `first` on must share.
const shape& common_input(const input_shapes& inputs, type_class types, std::size_t first = 0);

void expect_same_type(const input_shapes& inputs, std::size_t a, std::size_t b);
void expect_rank(const input_shapes& inputs, std::size_t i, std::size_t rank);
/// An error unless the attribute `name` has `count` values, all at least 1.
void expect_positive(std::string_view name, const std::vector<std::int64_t>& values, std::size_t count);

void require_not_negative(const input_shapes& inputs, const std::vector<expr>& dims);
/// Requires that NumPy's rule takes `from` to exactly `to`.
void require_broadcast(const input_shapes& inputs, const std::vector<expr>& from, const std::vector<expr>& to);

/// For each of `rank` dimensions, whether `axes` names it. An error if an axis is out of range or repeated.
std::vector<bool> axis_mask(const std::vector<std::int64_t>& axes, std::size_t rank);

/// The items from `first` up to, not including, `last` or the end.
template <class T>
std::vector<T> sublist(const std::vector<T>& items, std::size_t first, std::size_t last = SIZE_MAX) {
    return {items.begin() + static_cast<std::ptrdiff_t>(first),
            items.begin() + static_cast<std::ptrdiff_t>(std::min(last, items.size()))};
}

/// The lists, one after another.
template <class T, class... Rest>
std::vector<T> join(std::vector<T> first, const Rest&... rest) {
    (first.insert(first.end(), rest.begin(), rest.end()), ...);
    return first;
}

} // namespace ingot::op
