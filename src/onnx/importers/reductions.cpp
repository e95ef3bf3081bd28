#include "src/onnx/term.hpp"
#include "src/ops/shape_rules.hpp"

#include <limits>

namespace ingot::onnx {
namespace {

using op::apply;
using op::pointwise_kind;

instruction_ref honor_keepdims(node& n, instruction_ref reduced, const integer_list& axes) {
    return n.flag("keepdims", true) || axes.empty() ? reduced : n.add(make_op("squeeze", {{"axes", axes}}), reduced);
}

/// The axes are an input from opset `moved` on. None are given if there is nothing to reduce.
integer_list reduced_axes(node& n, std::int64_t moved = 18) {
    const integer_list axes = n.moved_list("axes", 1, moved);
    return !n.flag("noop_with_empty_axes") && axes.empty() ? identity_permutation(n.input(0)->dims().size()) : axes;
}

/// Reduces `x` as the node's attributes say.
instruction_ref reduce(node& n, std::string_view name, instruction_ref x, std::int64_t moved = 18) {
    const integer_list axes = reduced_axes(n, moved);
    return honor_keepdims(n, axes.empty() ? x : n.add(make_op(name, {{"axes", axes}}), x), axes);
}

importer reducing(std::string_view name, std::int64_t moved = 18) {
    return [=](node& n) { return reduce(n, name, n.input(0), moved); };
}

instruction_ref import_reduce_l1(node& n) { return reduce(n, "reduce_sum", apply(n, pointwise_kind::abs, n.input(0))); }

instruction_ref sum_of_squares(node& n) {
    instruction_ref x = op::widen(n, n.input(0));
    return reduce(n, "reduce_sum", apply(n, pointwise_kind::mul, x, x));
}

instruction_ref import_reduce_sum_square(node& n) { return n.convert(sum_of_squares(n), n.input(0)->type()); }

/// The input in a type in which roots and logarithms can be taken.
term as_real(node& n) { return is_integer(n.input(0)->type()) ? input_term(n, 0).to(double_type) : real_input(n, 0); }

instruction_ref import_reduce_l2(node& n) {
    const term x = as_real(n);
    return n.convert(apply(n, pointwise_kind::sqrt, reduce(n, "reduce_sum", (x * x).get())), n.input(0)->type());
}

/// ArgMax and ArgMin.
importer locating(std::string_view name) {
    return [name](node& n) {
        const std::int64_t axis = n.integer_or("axis", 0);
        const operation extreme = make_op(name, {{"axis", axis}, {"select_last_index", n.flag("select_last_index")}});
        return honor_keepdims(n, n.add(extreme, n.input(0)), {axis});
    };
}

term import_reduce_log_sum(node& n) {
    return log(term{n, reduce(n, "reduce_sum", as_real(n).get())}).to(n.input(0)->type());
}

instruction_ref import_reduce_log_sum_exp(node& n) {
    const term x = as_real(n);
    const integer_list axes = reduced_axes(n);
    if (axes.empty())
        return honor_keepdims(n, n.input(0), axes);
    const term largest = x.then(op::reduce{op::reduce_kind::max, axes});
    const term shift = where(abs(largest) < std::numeric_limits<double>::infinity(), largest, 0);
    return honor_keepdims(n, (log(exp(x - shift).sum(axes)) + shift).to(n.input(0)->type()).get(), axes);
}

const importer_registration registered{
    {"ArgMax", locating("argmax")},
    {"ArgMin", locating("argmin")},
    {"ReduceL1", import_reduce_l1},
    {"ReduceL2", import_reduce_l2},
    {"ReduceLogSum", import_reduce_log_sum},
    {"ReduceLogSumExp", import_reduce_log_sum_exp},
    {"ReduceMax", reducing("reduce_max")},
    {"ReduceMean", reducing("reduce_mean")},
    {"ReduceMin", reducing("reduce_min")},
    {"ReduceProd", reducing("reduce_prod")},
    {"ReduceSum", reducing("reduce_sum", 13)},
    {"ReduceSumSquare", import_reduce_sum_square},
};

} // namespace
} // namespace ingot::onnx
