#include "test/verify/table.hpp"

namespace ingot::test {
namespace {

const expr batch = expr::symbol("batch");
const expr height = expr::symbol("height", {1, 100});
const expr width = expr::symbol("width", {1, 100});

void windows(const table& t) {
    const types floats{float_type, half_type, bf16_type, double_type, fp8e4m3fn_type};
    t.add("sum_and_its_windows", floats, [](const graph& g) {
        const dims sizes{expr::symbol("batch"), 9, 6, 24};
        const tensor sum = g.input(sizes) + g.input(sizes);
        return tensors{sum.op("win_part", {{"window", 4}}), sum, g.input({3}) + 1};
    });
    t.add("part", floats, [](const graph& g) { return g.input({2, 9, 6, 24}).op("win_part", {{"window", 4}}); });
    t.add("unpart", floats, [](const graph& g) {
        return g.input({12, 4, 4, 24}).op("win_unpart", {{"window", 4}, {"height", 9}, {"width", 6}});
    });
    t.add("symbolic_round_trip", common_floats, [](const graph& g) {
        const tensor parts = g.input({batch, height, width, 5}).op("win_part", {{"window", 3}});
        return tensors{parts, (parts + 1).op("win_unpart", {{"window", 3}, {"height", height}, {"width", width}})};
    });
    for (const integers& sizes : {integers{7, 7, 13}, integers{6, 10, 19}, integers{9, 4, 30}})
        t.add("get_rel_pos_" + label(sizes), floats, [=](const graph& g) {
            return g.input({sizes[2], 16}).op("get_rel_pos", {{"q_size", sizes[0]}, {"k_size", sizes[1]}});
        });
    t.add("add_rel_pos", floats, [](const graph& g) {
        return g.input({batch, 12, 40}).op("add_rel_pos", {}, {g.input({batch, 3, 4, 5}), g.input({batch, 3, 4, 8})});
    });
}

void group_norms(const table& t) {
    for (const dims& sizes : {dims{2, 12, 7, 9}, dims{3, 4}, dims{1, 8, 64, 72}, dims{batch, 8, height, width}})
        t.add("group_norm_" + label(sizes), matrix_floats, [=](const graph& g) {
            return g.input(sizes).op("group_norm", {{"num_groups", 4}}, {g.input({sizes[1]}), g.input({sizes[1]})});
        });
}

void losses(const table& t) {
    for (const dims& sizes : {dims{33, 1}, dims{9, 256}, dims{3, 50257}, dims{batch, width}})
        t.add("cross_entropy_" + label(sizes), matrix_floats, [=](const graph& g) {
            return g.input(sizes).op("cross_entropy", {{"reduction", "none"}}, {g.input({sizes[0]}, int64_type)});
        });
    // One class is so far ahead that the others vanish in a sum with its term, so only a relative error is allowed.
    for (const dims& sizes : {dims{3, 40}, dims{2, 40000}, dims{1, 1100000}})
        t.add("confident_" + label(sizes), single,
              [=](const graph& g) {
                  const tensor place = g.source("iota", {{"length", sizes[1]}}).to(float_type);
                  const tensor logits = g.input(sizes) + place.with("equal", {place.number(33)}).to(float_type) * 40;
                  const tensor targets = g.constant(literal{shape{int64_type}, {33}}).broadcast({sizes[0]});
                  return logits.op("cross_entropy", {{"reduction", "none"}}, {targets});
              },
              {.options = {.tolerance = tolerance{0, 1e-4}}});
    for (const std::string name : {"cross_entropy", "nll_loss"})
        t.add(name + "_weighted_mean", common_floats, [=](const graph& g) {
            const tensors rest{g.input({6, 11}, int32_type), g.input({5}).op("abs")};
            return g.input({6, 5, 11}).op(name, {{"ignore_index", {2}}}, rest);
        });
}

const table window_ops{"window", {windows}};
const table groups_and_losses{"reduce", {group_norms, losses}};

} // namespace
} // namespace ingot::test
