#include "src/ops/shape_rules.hpp"

#include <algorithm>

namespace ingot::op {
namespace {

/// What the type should have been, or nothing if it is of the class.
std::string_view unmet(type_class types, element_type type) {
    if (types != type_class::any && is_storage_only(type))
        return "a type that has arithmetic";
    switch (types) {
    case type_class::numbers:
        return is_float(type) || is_integer(type) ? "" : "a number type";
    case type_class::floats:
        return is_float(type) ? "" : "a floating-point type";
    case type_class::integers:
        return is_integer(type) ? "" : "an integer type";
    case type_class::booleans:
        return type == bool_type ? "" : "the type bool";
    case type_class::any:
        break;
    }
    return "";
}

} // namespace

const shape& input_of(const input_shapes& inputs, std::size_t i, type_class types) {
    const shape& input = inputs[i];
    if (input.type() == tuple_type)
        fail("input ", i, " has several results; pick one with get_tuple_elem");
    if (const std::string_view wanted = unmet(types, input.type()); !wanted.empty())
        fail("input ", i, " is ", input, " but must have ", wanted, "; convert it first");
    return input;
}

const shape& only_input(const input_shapes& inputs, type_class types) {
    inputs.expect_count(1);
    return input_of(inputs, 0, types);
}

const shape& common_input(const input_shapes& inputs, type_class types, std::size_t first) {
    const shape& result = input_of(inputs, first, types);
    for (std::size_t i = first + 1; i < inputs.size(); ++i) {
        expect_same_type(inputs, first, i);
        inputs.require_same_dims(first, i);
    }
    return result;
}

void expect_same_type(const input_shapes& inputs, std::size_t a, std::size_t b) {
    if (inputs[a].type() != inputs[b].type())
        fail("inputs ", a, " and ", b, " must have one type, but are ", inputs[a], " and ", inputs[b]);
}

void expect_rank(const input_shapes& inputs, std::size_t i, std::size_t rank) {
    if (input_of(inputs, i).ndim() != rank)
        fail("input ", i, " is ", inputs[i], " but must have ", rank, " dimensions");
}

void expect_positive(std::string_view name, const std::vector<std::int64_t>& values, std::size_t count) {
    if (values.size() != count || std::ranges::any_of(values, [](std::int64_t x) { return x < 1; }))
        fail("'", name, "' is ", values, " but must be ", count, " positive numbers");
}

void require_not_negative(const input_shapes& inputs, const std::vector<expr>& dims) {
    for (const expr& dim : dims)
        inputs.require(less_equal(0, dim), "the size ", dim, " must not be negative");
}

void require_broadcast(const input_shapes& inputs, const std::vector<expr>& from, const std::vector<expr>& to) {
    if (from.size() > to.size())
        fail("cannot broadcast ", from, " to ", to, ", which has fewer dimensions");
    const std::size_t added = to.size() - from.size();
    for (std::size_t d = 0; d < from.size(); ++d)
        inputs.require(either(equal(from[d], to[added + d]), equal(from[d], 1)), "cannot broadcast ", from, " to ", to);
}

std::vector<bool> axis_mask(const std::vector<std::int64_t>& axes, std::size_t rank) {
    std::vector<bool> mask(rank);
    for (const std::int64_t axis : axes) {
        const std::size_t d = normalize_axis(axis, rank);
        if (mask[d])
            fail("the axes ", axes, " name dimension ", d, " twice");
        mask[d] = true;
    }
    return mask;
}

} // namespace ingot::op
