// Running totals, sorting and scattering.

#include "src/ops/ordering/ordering.hpp"
#include "src/onnx/term.hpp"
#include "src/ops/attention/caches.hpp"

namespace ingot::onnx {
namespace {

/// CumSum and CumProd.
importer accumulating(op::scan_kind kind) {
    return [kind](node& n) {
        const integer_list axis = n.integers(1);
        if (axis.size() != 1)
            fail("the axis must be one number, not ", axis);
        return n.add(op::scan{kind, axis[0], n.flag("exclusive"), n.flag("reverse")}, n.input(0));
    };
}

instruction_ref import_log_cum_sum_exp(node& n) {
    return n.add(op::scan{op::scan_kind::log_sum_exp, n.integer_or("axis", 0)}, n.input(0));
}

outputs import_top_k(node& n) {
    // The results are in order either way.
    n.ignore("sorted");
    const std::int64_t axis = n.integer_or("axis", -1);
    const expr k = n.opset() < 10 ? n.required<std::int64_t>("k") : n.length(1);
    instruction_ref indices = n.add(op::topk_indices{axis, k, n.flag("largest", true)}, n.input(0));
    return op::input_refs{n.add(make_op("gather_elements", {{"axis", axis}}), n.input(0), indices), indices};
}

/// Along an axis, or with none by coordinates.
instruction_ref scattered(node& n, const integer_list& axis) {
    const std::string reduction = n.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
    if (reduction != "mean") {
        const operation scatter =
            axis.empty() ? make_op("scatternd") : make_op("scatter_elements", {{"axis", axis[0]}});
        return n.add(scatter.with_attributes({{"reduction", reduction}}), n.input(0), n.input(1), n.input(2));
    }
    // The sum of narrow integers must not wrap.
    const element_type type = n.input(0)->type();
    const element_type wide = is_float(type) || type == uint64_type ? type : int64_type;
    const op::input_refs inputs{n.convert(n.input(0), wide), n.input(1), n.convert(n.input(2), wide)};
    return n.convert(n.add(make_op("scatter_mean", {{"axis", axis}}), inputs), type);
}

instruction_ref import_scatter_elements(node& n) { return scattered(n, {n.integer_or("axis", 0)}); }

term import_tensor_scatter(node& n) {
    const term cache = input_term(n, 0);
    const std::size_t rank = cache.dims().size();
    const std::size_t axis = normalize_axis(n.integer_or("axis", -2), rank);
    const auto along = static_cast<std::int64_t>(axis);
    const term starts{n,
                      n.has_input(2) ? n.input_of_rank(2, 1) : n.broadcast(n.scalar(int64_type, 0), {cache.dims()[0]})};
    // In either mode, this checks the shapes.
    instruction_ref written = n.add(op::write_rows{along}, cache.get(), n.input(1), starts.get());
    if (n.choice("mode", {"linear", "circular"}) == "linear")
        return {n, written};

    // Each row of the cache looks up which row of the update, if any, replaces it.
    const expr capacity = cache.dims()[axis];
    const term own = positions(n, capacity).placed_at(axis, rank);
    const term row = (own - starts.placed_at(0, rank)) % capacity;
    const term source = where(row < n.input(1)->dims()[axis], row + capacity, own).broadcast(cache.dims());
    return {n, n.add(make_op("gather_elements", {{"axis", along}}), n.add(op::concat{along}, cache.get(), n.input(1)),
                     source.get())};
}

const importer_registration registered{
    {"CumProd", accumulating(op::scan_kind::prod)}, {"CumSum", accumulating(op::scan_kind::sum)},
    {"LogCumSumExp", import_log_cum_sum_exp},       {"Scatter", import_scatter_elements},
    {"ScatterElements", import_scatter_elements},   {"ScatterND", [](node& n) { return scattered(n, {}); }},
    {"TensorScatter", import_tensor_scatter},       {"TopK", import_top_k},
};

} // namespace
} // namespace ingot::onnx
