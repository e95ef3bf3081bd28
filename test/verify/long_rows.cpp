// Rows that take more than a warp: a block, a cluster, several turns of a block, or a split into two kernels.
#include "test/verify/table.hpp"

#include <cmath>

namespace ingot::test {
namespace {

tensor layer_norm(const graph& g, const tensor& x, const expr& length) {
    return x.op("layer_norm", {}, {g.input({length}), g.input({length})});
}

/// -inf in the columns before `open`.
tensor masked(const graph& g, const tensor& x, const expr& length, double open) {
    const tensor column = g.source("iota", {{"length", length}}).to(float_type);
    return column.with("less", {column.number(open)}).with("where", {x.number(-HUGE_VAL), x});
}

void shared_rows(const table& t) {
    for (const int length : {4096, 9001, 40000, 70003}) {
        t.add(to_text("softmax_", length), {bf16_type},
              [=](const graph& g) { return (g.input({3, length}) * 8).softmax(); });
        t.add(to_text("layer_norm_", length), single,
              [=](const graph& g) { return layer_norm(g, g.input({2, length}) + 100, length); });
    }
    t.add("residual_and_rms_norm", {half_type}, [](const graph& g) {
        const tensor sum = g.input({3, 20011}) + g.input({3, 20011});
        return tensors{sum, sum.op("rms_norm", {}, {g.input({20011})})};
    });
    t.add("argmax", {half_type, int8_type},
          [](const graph& g) { return g.input({2, 40009}).op("argmax", {{"axis", 1}}); });
    t.add("sum", {uint8_type, int64_type, double_type},
          [](const graph& g) { return g.input({2, 30001}).reduce("sum", {1}); });
    for (const int open : {69990, 70000})
        t.add(to_text("softmax_masked_to_", open), single, [=](const graph& g) {
            return masked(g, g.input({2, 70000}), 70000, open).op("logsoftmax", {{"axis", 1}});
        });
}

/// Enough rows that a cluster takes several.
void rows_in_turn(const table& t) {
    t.add("layer_norm_in_turns", {bf16_type},
          [](const graph& g) { return layer_norm(g, g.input({1061, 8203}) + 4, 8203); });
    t.add("softmax_in_turns", single, [](const graph& g) { return g.input({1057, 4104}).softmax(); });
    t.add("variance_of_many_rows", single, [](const graph& g) {
        const tensor x = g.input({133, 4501}) + 1000;
        const tensor deviations = x - x.reduce("mean", {1});
        return (deviations * deviations).reduce("mean", {1});
    });
}

void split_rows(const table& t) {
    t.add("softmax", single,
          [](const graph& g) { return masked(g, g.input({1, 1100003}), 1100003, 300000).softmax(); });
    t.add("all_of_a_tensor", {half_type, bool_type},
          [](const graph& g) { return g.input({3, 401, 1000}).reduce("max", {}); });
    t.add("columns", common_floats, [](const graph& g) { return g.input({5003, 40}).reduce("sum", {0}); });
}

/// Rows that lie side by side, as the channels of a channels-last image do.
void interleaved_rows(const table& t) {
    const auto image = [](const graph& g, const expr& batch, const expr& pixels, const expr& channels) {
        return (g.input({batch, pixels, channels}) + 30).transpose({0, 2, 1});
    };
    const auto group_norm = [=](const graph& g, int batch, int pixels, int channels, int groups) {
        return image(g, batch, pixels, channels)
            .op("group_norm", {{"num_groups", groups}}, {g.input({channels}), g.input({channels})});
    };
    t.add("instance_norm_channels_last", {half_type}, [=](const graph& g) { return group_norm(g, 2, 1003, 24, 24); });
    t.add("instance_norm_in_parts", single, [=](const graph& g) { return group_norm(g, 1, 9000, 16, 16); });
    t.add("group_norm_channels_last", {half_type}, [=](const graph& g) { return group_norm(g, 2, 8192, 64, 16); });
    t.add("group_norm_in_uneven_parts", single, [=](const graph& g) { return group_norm(g, 1, 35023, 30, 3); });
    t.add("maxima_of_groups", {half_type, int8_type},
          [](const graph& g) { return g.input({44003, 6, 4}).reduce("max", {0, 2}); });
    t.add("softmax_of_columns", common_floats, [](const graph& g) { return (g.input({1501, 40}) * 8).softmax(0); });
    t.add("logsoftmax_of_columns", single,
          [](const graph& g) { return (g.input({2, 1501, 12}) * 8).op("logsoftmax", {{"axis", 1}}); });
    t.add("any_of_columns", {bool_type}, [](const graph& g) { return g.input({700, 48}).reduce("min", {0}); });
}

const table registered{"long_rows", {shared_rows, rows_in_turn, split_rows, interleaved_rows}};

} // namespace
} // namespace ingot::test
