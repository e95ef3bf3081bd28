#include "src/ir/op_registry.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

namespace ingot::op {
namespace {

/// (rows [M, K], matrices [groups, K, N], chosen [M, C]) gives [M, C, N]: each row times each matrix that it chose, as
/// in a mixture of experts. The result has the type in which it was summed.
struct grouped_dot {
    static constexpr std::string_view name = "grouped_dot";
    /// The matrices are [groups, N, K].
    bool transposed = false;

    static auto reflect(auto& self) { return fields(field("transposed", self.transposed)); }

    std::vector<expr> result_dims(const shape& rows, const shape& matrices, const shape& chosen) const {
        return {rows.dims()[0], chosen.dims()[1], matrices.dims()[transposed ? 1 : 2]};
    }

    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(3);
        const shape& rows = input_of(inputs, 0, type_class::floats);
        const shape& chosen = input_of(inputs, 2, type_class::integers);
        expect_same_type(inputs, 0, 1);
        expect_rank(inputs, 0, 2);
        expect_rank(inputs, 1, 3);
        expect_rank(inputs, 2, 2);
        inputs.require(equal(rows.dims()[1], inputs[1].dims()[transposed ? 2 : 1]), "the rows of ", rows,
                       " do not fit the matrices ", inputs[1]);
        inputs.require(equal(rows.dims()[0], chosen.dims()[0]), "the choices ", chosen, " must be for each row of ",
                       rows);
        return {compute_type(rows.type()), result_dims(rows, inputs[1], chosen)};
    }

    /// A sum over gathered matrices, which reads only the chosen ones and stores no copy of them.
    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const std::vector<expr> result =
            result_dims(inputs[0]->get_shape(), inputs[1]->get_shape(), inputs[2]->get_shape());
        const std::int64_t summed = transposed ? 3 : 2;
        const auto with_depth = [&](std::vector<expr> dims) {
            dims.insert(dims.begin() + summed, inputs[0]->dims()[1]);
            return dims;
        };
        const term rows{b, widen(b, inputs[0])};
        const term matrices{b, widen(b, b.add(gather{0}, inputs[1], inputs[2]))};
        const term products = rows.reshaped(with_depth({result[0], 1, 1})) * matrices.reshaped(with_depth(result));
        return products.sum({summed}).reshaped(result).get();
    }
};

const op_registration registered{grouped_dot{}};

} // namespace
} // namespace ingot::op
