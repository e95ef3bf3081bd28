#include "src/onnx/importers/products.hpp"

#include "src/ops/shape_rules.hpp"

namespace ingot::onnx {
namespace {

using op::apply;
using op::join;
using op::pointwise_kind;
using op::sublist;

term import_matmul(node& n) { return matmul(n, n.input(0), n.input(1)); }

instruction_ref scaled(node& n, instruction_ref x, std::string_view attribute) {
    const double factor = n.real_or(attribute, 1);
    if (factor == 1)
        return x;
    if (!is_float(x->type()) && round_to(x->type(), factor) != factor)
        refuse("'", attribute, "' is ", factor, ", which is not supported for ", x->type(), " matrices");
    instruction_ref wide = op::widen(n, x);
    return n.convert(apply(n, pointwise_kind::mul, wide, n.scalar_like(wide, factor)), x->type());
}

instruction_ref import_gemm(node& n) {
    const auto oriented = [&](instruction_ref x, std::string_view transposed) {
        return n.flag(transposed) ? transposed_matrices(n, x) : x;
    };
    instruction_ref left = oriented(n.input(0), "transA");
    instruction_ref result = scaled(n, matmul(n, left, oriented(n.input_of_rank(1, 2), "transB")).get(), "alpha");
    // With a factor of 0, not even a NaN of the third input counts.
    if (n.real_or("beta", 1) == 0 || !n.has_input(2)) {
        n.ignore_input(2);
        return result;
    }
    return apply(n, pointwise_kind::add, result, n.broadcast(scaled(n, n.input(2), "beta"), result->dims()));
}

term import_grouped_matmul(node& n) {
    const term chosen = input_term(n, 2);
    const operation product = make_op("grouped_dot", {{"transposed", n.flag("transB")}, {"rounded", !n.has_input(3)}});
    const term y{n, n.add(product, n.input(0), n.input(1), chosen.get())};
    return (n.has_input(3) ? y + real_input(n, 3).gather(0, chosen).reshaped(y.dims()) : y).to(n.input(0)->type());
}

const importer_registration registered{
    {"Gemm", import_gemm}, {"GroupedMatMul", import_grouped_matmul}, {"MatMul", import_matmul}};

} // namespace

instruction_ref transposed_matrices(builder& b, instruction_ref x) {
    integer_list order = identity_permutation(x->dims().size());
    if (order.size() > 1)
        std::swap(order.back(), order[order.size() - 2]);
    return b.transpose(x, order);
}

term matmul(node& n, instruction_ref left, instruction_ref right) {
    return matmul(n, left, right,
                  [&](instruction_ref rows, instruction_ref columns) { return n.add(op::dot{}, rows, columns); });
}

term matmul(node& n, instruction_ref left, instruction_ref right,
            const std::function<instruction_ref(instruction_ref, instruction_ref)>& multiply) {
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
    const term result{n, multiply(left, right)};
    return added.empty() ? result : result.then(make_op("squeeze", {{"axes", added}}));
}

} // namespace ingot::onnx
