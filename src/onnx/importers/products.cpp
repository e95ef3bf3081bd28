#include "src/onnx/node.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::onnx {
namespace {

using op::apply;
using op::join;
using op::pointwise_kind;
using op::sublist;

/// By NumPy's rule: a vector counts as a matrix of one row on the left, and of one column on the right.
instruction_ref import_matmul(node& n) {
    instruction_ref left = n.input(0);
    instruction_ref right = n.input(1);
    if (left->dims().empty() || right->dims().empty())
        fail("the inputs are ", left->get_shape(), " and ", right->get_shape(), ", but neither may be a scalar");
    integer_list added;
    if (left->dims().size() == 1) {
        left = n.reshape(left, {1, left->dims()[0]});
        added.push_back(-2);
    }
    if (right->dims().size() == 1) {
        right = n.reshape(right, {right->dims()[0], 1});
        added.push_back(-1);
    }

    const auto batch_of = [](instruction_ref x) { return sublist(x->dims(), 0, x->dims().size() - 2); };
    const std::vector<expr> batch = broadcast_dims(batch_of(left), batch_of(right));
    for (instruction_ref* x : {&left, &right})
        *x = n.broadcast(*x, join(batch, sublist((*x)->dims(), (*x)->dims().size() - 2)));
    instruction_ref result = n.add(op::dot{}, left, right);
    return added.empty() ? result : n.add(make_op("squeeze", {{"axes", added}}), result);
}

instruction_ref scaled(node& n, instruction_ref x, std::string_view attribute) {
    const double factor = n.real_or(attribute, 1);
    if (factor == 1)
        return x;
    if (!is_float(x->type()) && round_to(x->type(), factor) != factor)
        fail("'", attribute, "' is ", factor, ", which is not supported for ", x->type(), " matrices");
    instruction_ref wide = op::widen(n, x);
    return n.convert(apply(n, pointwise_kind::mul, wide, n.scalar_like(wide, factor)), x->type());
}

instruction_ref import_gemm(node& n) {
    const auto matrix = [&](std::size_t i, std::string_view transposed) {
        instruction_ref x = n.input_of_rank(i, 2);
        return n.flag(transposed) ? n.transpose(x, {1, 0}) : x;
    };
    instruction_ref result = scaled(n, n.add(op::dot{}, {matrix(0, "transA"), matrix(1, "transB")}), "alpha");
    if (!n.has_input(2)) {
        n.ignore("beta");
        return result;
    }
    return apply(n, pointwise_kind::add, result, n.broadcast(scaled(n, n.input(2), "beta"), result->dims()));
}

const importer_registration registered{{"Gemm", import_gemm}, {"MatMul", import_matmul}};

} // namespace
} // namespace ingot::onnx
