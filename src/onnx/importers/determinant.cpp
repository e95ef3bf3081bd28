// Gaussian elimination with partial pivoting, over all matrices of a batch at once.

#include "src/onnx/term.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::onnx {
namespace {

/// Matrices up to this size need no loop.
constexpr std::int64_t most_unrolled = 4;

/// [count, size, size], and the signed product of the pivots so far as [count, 1, 1].
struct elimination {
    term matrices;
    term determinant;

    elimination without_column(builder& b, const expr& number) const {
        const std::vector<expr>& dims = matrices.dims();
        const term k{b, sizes_as_tensor(b, shape{int64_type, {1}}, {number})};
        const term row = positions(b, dims[1]).placed_at(1, 3);
        const term best = where(row < k, -1, abs(matrices.gather(2, k))).then(make_op("argmax", {{"axis", 1}}));
        const term from = where(equal(row, k), best, where(equal(row, best), k, row)).broadcast(dims);
        const term swapped{b, b.add(make_op("gather_elements", {{"axis", 1}}), matrices.get(), from.get())};
        const term pivot_row = swapped.gather(1, k);
        const term pivot = pivot_row.gather(2, k);
        const term factor = where(equal(pivot, 0), 0, swapped.gather(2, k) / pivot);
        return {where(row > k, swapped - factor * pivot_row, swapped),
                determinant * where(equal(best, k), pivot, -pivot)};
    }
};

term import_det(node& n) {
    const std::vector<expr>& dims = n.input(0)->dims();
    if (dims.size() < 2 || refuted(equal(dims.back(), dims[dims.size() - 2])))
        fail(n.input(0)->get_shape(), " must hold square matrices");
    const std::vector<expr> batch = op::sublist(dims, 0, dims.size() - 2);
    const expr size = dims.back();
    const term x = real_input(n, 0).reshaped({product(batch), size, size});
    elimination now{x, term{n, n.scalar(x.type(), 1)}.broadcast({product(batch), 1, 1})};
    if (size.is_constant() && size.constant() <= most_unrolled) {
        for (std::int64_t k = 0; k < size.constant(); ++k)
            now = now.without_column(n, k);
    } else {
        op::loop_builder loop{n, n.new_size("column"), size};
        const elimination before{{loop, loop.carry(x.get())}, {loop, loop.carry(now.determinant.get())}};
        const elimination after = before.without_column(loop, loop.index());
        now.determinant = {n, loop.finish({after.matrices.get(), after.determinant.get()}, {}).at(1)};
    }
    return now.determinant.reshaped(batch).to(n.input(0)->type());
}

const importer_registration registered{{"Det", import_det}};

} // namespace
} // namespace ingot::onnx
