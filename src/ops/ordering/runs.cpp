// `sort_runs` and `merge_runs`, which sort an axis piece by piece.
#include "src/ops/expansion.hpp"
#include "src/ops/ordering/ordering.hpp"

namespace ingot::op {
namespace {

/// `sort_runs` cuts the axis into runs of `run` elements, and gives for each the int64 positions on the axis that sort
/// it. `merge_runs` takes those as a second input, and gives the same for runs of twice as many.
template <bool Merges>
struct sorted_runs {
    static constexpr std::string_view name = Merges ? "merge_runs" : "sort_runs";
    std::int64_t axis = 0;
    expr run = 1;
    bool descending = false;

    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("run", self.run), field("descending", self.descending));
    }

    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(Merges ? 2 : 1);
        const shape& x = input_of(inputs, 0);
        if constexpr (Merges) {
            input_of(inputs, 1, type_class::integers);
            inputs.require_same_dims(0, 1);
        }
        normalize_axis(axis, x.ndim());
        inputs.require(less(0, run), "'run' must be at least 1");
        return x.with_type(int64_type);
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const std::vector<expr> dims = inputs[0]->dims();
        const std::size_t along = normalize_axis(axis, dims.size());
        const expr outer = product(sublist(dims, 0, along));
        const expr inner = product(sublist(dims, along + 1));
        const term x = term{b, inputs[0]}.reshaped({outer, dims[along], inner});
        const auto sorted = [&](const expr& first, const expr& count, const expr& length) {
            const term runs =
                term{b, crop_to(b, x.slice(1, first, dims[along]).get(), {outer, count * length, inner})}.reshaped(
                    {outer, count, length, inner});
            const term starts = positions(b, count).placed_at(1, 4) * length + first;
            return (runs.then(topk_indices{2, length, descending}) + starts).reshaped({outer, count * length, inner});
        };
        const expr size = max(Merges ? 2 * run : run, 1);
        const expr whole = dims[along] / size;
        return b.reshape(
            b.add(concat{1}, sorted(0, whole, size).get(), sorted(whole * size, 1, dims[along] % size).get()), dims);
    }
};

const op_registration registered{sorted_runs<false>{}, sorted_runs<true>{}};

} // namespace
} // namespace ingot::op
