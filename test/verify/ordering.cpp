#include "test/verify/table.hpp"
#include <limits>

namespace ingot::test {
namespace {

const expr batch = expr::symbol("batch");
const expr length = expr::symbol("length");
const expr count = expr::symbol("count");

verify_case with_sizes(const std::vector<symbol_values>& sizes) { return {.sizes = sizes}; }

void scans(const table& t) {
    for (const dims& sizes : {dims{70, 5}, dims{3, 2500}, dims{2, 37, 21}, dims{2, 9, 531}, dims{1, 17000}})
        t.add("sum_" + label(sizes), {float_type, int64_type},
              [=](const graph& g) { return g.input(sizes).op("prefix_scan_sum", {{"axis", 1}}); });
    t.add(
        "symbolic", {half_type, int32_type},
        [](const graph& g) {
            const tensor x = g.input({batch, length});
            return tensors{x.op("prefix_scan_sum", {{"axis", 1}, {"exclusive", true}, {"reverse", true}}),
                           x.op("prefix_scan_max", {{"axis", 0}})};
        },
        with_sizes({{{"batch", 0}, {"length", 3}}, {{"batch", 3}, {"length", 40}}, {{"batch", 35}, {"length", 2}}}));
    t.add("parts_reversed", {int32_type}, [](const graph& g) {
        return g.input({16500}).op("prefix_scan_sum", {{"exclusive", true}, {"reverse", true}});
    });
    for (const std::string kind : {"prod", "min", "log_sum_exp"})
        t.add(kind, {double_type},
              [=](const graph& g) { return g.input({3, 45}).op("prefix_scan_" + kind, {{"axis", 1}}); });
    t.add("fused", single, [](const graph& g) {
        const tensor x = g.input({50, 4}).transpose({1, 0});
        const tensor sums = x.op("exp").op("prefix_scan_sum", {{"axis", -1}});
        return tensors{(sums * x).transpose({1, 0}), sums.op("pad", {{"pads", {0, 1, 0, 2}}}), sums.slice(1, 49, 50)};
    });
}

void sorts(const table& t) {
    t.add("argsort", {float_type, half_type, uint8_type, int64_type, bool_type},
          [](const graph& g) { return g.input({3, 45}).op("argsort", {{"axis", 1}}); });
    t.add("top_5_of_columns", single,
          [](const graph& g) { return g.input({2, 70, 3}).op("topk_indices", {{"axis", 1}, {"k", 5}}); });
    t.add("long_with_ties", {int8_type},
          [](const graph& g) { return g.input({4500}).op("argsort", {{"descending", true}}); });
    t.add(
        "symbolic", single,
        [](const graph& g) {
            return g.input({batch, length}).op("topk_indices", {{"axis", 1}, {"k", min(length, 7)}});
        },
        with_sizes({{{"batch", 2}, {"length", 0}},
                    {{"batch", 2}, {"length", 9}},
                    {{"batch", 1}, {"length", 2100}},
                    {{"batch", 2}, {"length", 4200}}}));
    t.add("unbounded_length", single,
          [](const graph& g) { return g.input({batch, length}).reshape({batch * length}).op("argsort"); });
    t.add("runs", single, [](const graph& g) {
        const tensor x = g.input({2, 230});
        const tensor order = x.op("sort_runs", {{"axis", 1}, {"run", 50}});
        return tensors{order, x.op("merge_runs", {{"axis", 1}, {"run", 50}}, {order})};
    });
    t.add("full_block", {double_type}, [](const graph& g) { return g.input({4096}).op("argsort"); });
    t.add("radix", {float_type, bf16_type, double_type, int64_type, uint16_type, bool_type},
          [](const graph& g) { return g.input({4100, 2}).op("argsort", {{"descending", true}}); });
    t.add("radix_of_many_tiles", {int8_type}, [](const graph& g) { return g.input({131100}).op("argsort"); });
    t.add("radix_of_positions", single, [](const graph& g) {
        return g.input({1050, 9}).op("topk_indices", {{"axis", 1}, {"k", 4}}).reshape({4200}).op("argsort");
    });
    t.add("radix_of_special_values", {float_type, half_type}, [](const graph& g) {
        const tensor x = g.input({4200}).op("nearbyint");
        return (x / g.input({4200}).op("nearbyint")).op("argsort");
    });
    constexpr double infinity = std::numeric_limits<double>::infinity();
    t.add_combinations(
        "special_values", float_type, {1, std::numeric_limits<double>::quiet_NaN(), 0.0, -infinity, -0.0, infinity}, 2,
        [](const tensors& x) { return tensors{x[0].op("argsort"), x[1].op("argsort", {{"descending", true}})}; });
    t.add("search", {float_type, int8_type}, [](const graph& g) {
        const tensor x = g.input({3, 20});
        const tensor sorted = x.op("gather_elements", {{"axis", 1}}, {x.op("argsort", {{"axis", 1}})});
        return sorted.op("search_sorted", {{"axis", 1}}, {g.input({3, 9})});
    });
}

/// Valid indices along `extent`, with repeats and negative ones.
tensor indices(const graph& g, const dims& sizes, std::int64_t extent) {
    const tensor any = g.input(sizes, int8_type).to(int64_type);
    return any.with("fmod", {any.number(static_cast<double>(extent))});
}

void scatters(const table& t) {
    for (const std::string reduction : {"max", "min"})
        t.add("atomic_" + reduction, {half_type, double_type, int8_type, uint64_type}, [=](const graph& g) {
            return g.input({40, 3}).op("scatter_elements", {{"reduction", reduction}},
                                       {indices(g, {70, 3}, 40), g.input({70, 3})});
        });
    for (const std::string reduction : {"max", "min"})
        t.add("atomic_special_values_" + reduction, single, [=](const graph& g) {
            const tensor special = g.input({90}).op("nearbyint") / g.input({90}).op("nearbyint");
            return g.input({60}).op("scatter_elements", {{"reduction", reduction}}, {indices(g, {90}, 60), special});
        });
    t.add("sum_of_many_updates", {float_type, half_type, double_type, int16_type}, [](const graph& g) {
        return g.input({90}).op("scatter_elements", {{"reduction", "add"}}, {indices(g, {4300}, 90), g.input({4300})});
    });
    for (const std::string reduction : {"none", "add", "mul", "max", "min"})
        t.add("elements_" + reduction, single, [=](const graph& g) {
            return g.input({4, 6, 3}).op("scatter_elements", {{"axis", 1}, {"reduction", reduction}},
                                         {indices(g, {3, 9, 2}, 6), g.input({3, 9, 2})});
        });
    const auto within_rows = [&](std::int64_t row, std::int64_t updates, const types& each_type) {
        t.add(
            to_text("within_rows_", row, "_", updates), each_type,
            [=](const graph& g) {
                const tensor spread = indices(g, {batch, updates}, 128) * static_cast<double>(row) /
                                      g.constant(literal{shape{int64_type}, {128}});
                return g.input({batch, row}).op("scatter_elements", {{"axis", 1}}, {spread, g.input({batch, updates})});
            },
            with_sizes({{{"batch", 0}}, {{"batch", row < 100 ? 300 : 3}}}));
    };
    within_rows(17, 17, widths);
    within_rows(8, 50, {bf16_type, bool_type});
    within_rows(9000, 300, common_floats);
    t.add("mean", {half_type, int8_type}, [](const graph& g) {
        return g.input({4, 6}).op("scatter_mean", {{"axis", 1}}, {indices(g, {4, 9}, 6), g.input({4, 9})});
    });
    t.add("grouped_dot", {bf16_type}, [](const graph& g) {
        return g.input({5, 24}).op("grouped_dot", {}, {g.input({3, 24, 16}), indices(g, {5, 2}, 3)});
    });
    for (const std::string reduction : {"none", "add"}) {
        t.add("nd_" + reduction, {half_type, int32_type, bool_type}, [=](const graph& g) {
            return g.input({4, 5, 19})
                .op("scatternd", {{"reduction", reduction}}, {indices(g, {3, 7, 2}, 4), g.input({3, 7, 19})});
        });
        t.add(
            "symbolic_" + reduction, single,
            [=](const graph& g) {
                const tensor targets = indices(g, {count, 1}, 3).broadcast({count, length});
                return g.input({3, length})
                           .op("scatter_elements", {{"reduction", reduction}}, {targets, g.input({count, length})}) +
                       1;
            },
            with_sizes({{{"count", 0}, {"length", 3}}, {{"count", 11}, {"length", 8}}, {{"count", 2}, {"length", 0}}}));
    }
}

void choices(const table& t) {
    t.add(
        "true_positions", single,
        [](const graph& g) {
            const tensor x = g.input({length});
            return x.with("less", {x.number(0)}).op("true_positions", {{"count", 21}});
        },
        with_sizes({{{"length", 0}}, {{"length", 19}}, {{"length", 150}}}));
    for (const int wanted : {100, 19000})
        t.add("true_positions_of_chunks_" + std::to_string(wanted), single, [=](const graph& g) {
            const tensor x = g.input({20011});
            return x.with("less", {x.number(0)}).op("true_positions", {{"count", wanted}});
        });
    t.add("suppress_many", single, [](const graph& g) {
        const tensor corners = g.input({2, 1300});
        return corners.op("concat", {}, {corners + 0.03})
            .op("suppress_boxes", {{"most", 1300}},
                {g.constant(literal{shape{int64_type, {1}}, {0}}), corners.number(0.25)});
    });
    for (const int most : {5, 300})
        t.add("suppress_" + std::to_string(most), single, [=](const graph& g) {
            const tensor corners = g.input({2, 300});
            const tensor starts = g.constant(literal{shape{int64_type, {4}}, {0, 3, 3, 280}});
            return corners.op("concat", {}, {corners + 0.25})
                .op("suppress_boxes", {{"most", most}}, {starts, corners.number(0.25)});
        });
    // Large boxes suppress most others, so that a CPU sorts several batches. Many keys are equal.
    for (const int most : {5, 900})
        t.add("suppress_by_key_" + std::to_string(most), single, [=](const graph& g) {
            const tensor corners = g.input({2, 900});
            const tensor start = g.constant(literal{shape{int64_type, {1}}, {0}});
            return corners.op("concat", {}, {corners + 3})
                .op("suppress_by_key", {{"most", most}}, {start, corners.number(0.125), indices(g, {900}, 40)});
        });
    t.add("scatter_along", {float_type, int8_type}, [](const graph& g) {
        return g.input({2, 4, 3}).op("scatter_along", {{"axis", 1}, {"reduction", "max"}},
                                     {indices(g, {1, 9, 3}, 6), g.input({2, 9, 3})});
    });
}

const table choice_programs{"choice", {choices}};
const table scan_programs{"scan", {scans}};
const table sort_programs{"sort", {sorts}};
const table scatter_programs{"scatter", {scatters}};

} // namespace
} // namespace ingot::test
