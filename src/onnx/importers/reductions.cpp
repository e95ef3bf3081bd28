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

instruction_ref import_reduce_l2(node& n) {
    return n.convert(apply(n, pointwise_kind::sqrt, sum_of_squares(n)), n.input(0)->type());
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
    return log(term{n, reduce(n, "reduce_sum", real_input(n, 0).get())}).to(n.input(0)->type());
}

instruction_ref import_reduce_log_sum_exp(node& n) {
    const term x = real_input(n, 0);
    const integer_list axes = reduced_axes(n);
    if (axes.empty())
        return honor_keepdims(n, n.input(0), axes);
    const term largest = x.then(op::reduce{op::reduce_kind::max, axes});
    const term shift = where(abs(largest) < std::numeric_limits<double>::infinity(), largest, 0);
    return honor_keepdims(n, (log(exp(x - shift).sum(axes)) + shift).to(n.input(0)->type()).get(), axes);
}

/// Running sums or products along the middle axis of [outer, length, inner], as masked reductions.
struct running_total {
    /// Elements are combined within blocks of this length, and then the blocks, so that the masks stay small.
    static constexpr std::int64_t block = 128;
    builder* b;
    op::reduce_kind kind;

    double identity() const { return kind == op::reduce_kind::sum ? 0 : 1; }

    term directly(const term& x, bool exclusive) const {
        const std::vector<expr>& dims = x.dims();
        const term place = positions(*b, dims[1]);
        const term counted = place.placed_at(2, 4) < (exclusive ? place : place + 1).placed_at(1, 4);
        const term chosen = where(counted, x.reshaped({dims[0], 1, dims[1], dims[2]}), identity());
        return chosen.then(op::reduce{kind, {2}}).reshaped(dims);
    }

    term operator()(const term& x, bool exclusive) const {
        const std::vector<expr>& dims = x.dims();
        if (proved(less_equal(dims[1], 2 * block)))
            return directly(x, exclusive);
        const expr count = ceil_div(dims[1], block);
        const term blocks = x.then(op::pad{{0, 0, 0, 0, count * block - dims[1], 0}, identity()})
                                .reshaped({dims[0] * count, block, dims[2]});
        const term totals = blocks.then(op::reduce{kind, {1}}).reshaped({dims[0], count, dims[2]});
        const term before = directly(totals, true).reshaped({dims[0] * count, 1, dims[2]});
        const term within = directly(blocks, exclusive);
        const term all = (kind == op::reduce_kind::sum ? before + within : before * within);
        return all.reshaped({dims[0], count * block, dims[2]}).then(op::pad{{0, 0, 0, 0, dims[1] - count * block, 0}});
    }
};

/// CumSum and CumProd.
importer accumulating(op::reduce_kind kind) {
    return [kind](node& n) {
        const term x{n, op::widen(n, n.input(0))};
        const std::vector<expr>& dims = x.dims();
        const std::size_t axis = normalize_axis(n.size(1).constant(), dims.size());
        const auto oriented = [&](const term& rows) {
            return n.flag("reverse") ? rows.gather(1, (dims[axis] - 1) - positions(n, dims[axis])) : rows;
        };
        const term rows =
            x.reshaped({product(op::sublist(dims, 0, axis)), dims[axis], product(op::sublist(dims, axis + 1))});
        const term totals = running_total{&n, kind}(oriented(rows), n.flag("exclusive"));
        return oriented(totals).reshaped(dims).to(n.input(0)->type());
    };
}

const importer_registration registered{
    {"ArgMax", locating("argmax")},
    {"ArgMin", locating("argmin")},
    {"CumProd", accumulating(op::reduce_kind::prod)},
    {"CumSum", accumulating(op::reduce_kind::sum)},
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
