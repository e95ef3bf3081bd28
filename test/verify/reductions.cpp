#include "test/verify/table.hpp"

#include <cmath>

namespace ingot::test {
namespace {

void plain_reductions(const table& t) {
    for (const integers& axes : {integers{0}, integers{1}, integers{2}, integers{0, 2}, integers{1, 2}, integers{}})
        t.add("sum_axes_" + label(axes), common_floats,
              [=](const graph& g) { return g.input({5, 37, 24}).reduce("sum", axes); });
    for (const int length : {0, 1, 7, 33, 257, 1024, 4099, 70001}) {
        t.add(to_text("rows_", length), common_floats, [=](const graph& g) {
            const tensor x = g.input({3, length});
            return tensors{x.reduce("sum", {1}), x.reduce("max", {1})};
        });
    }
    for (const dims& sizes : {dims{0, 5}, dims{4099, 3}, dims{130, 257}, dims{3, 4096}, dims{5, 0}})
        t.add("columns_" + label(sizes), single, [=](const graph& g) { return g.input(sizes).reduce("sum", {0}); });
    for (const int channels : {2, 3, 4})
        t.add(to_text("softmax_of_columns_", channels), common_floats,
              [=](const graph& g) { return g.input({2, 331, channels}).op("softmax", {{"axis", 1}}); });
    t.add("many_short_rows", common_floats, [](const graph& g) { return g.input({10007, 3}).reduce("sum", {1}); });
    t.add("sum_of_one_sign", matrix_floats,
          [](const graph& g) { return g.input({2, 50021}).op("abs").reduce("sum", {1}); });
    for (const std::string kind : {"sum", "max", "min", "mean", "prod"})
        t.add(kind, {bf16_type, double_type, int8_type, uint32_type, int64_type},
              [=](const graph& g) { return g.input({67, 9}).reduce(kind, {1}); });
    t.add("prod", common_floats, [](const graph& g) { return (g.input({5, 70}) * 0.25 + 1).reduce("prod", {1}); });
    t.add("extremes_of_negations", {int32_type, int16_type, int64_type, int8_type, uint16_type}, [](const graph& g) {
        const tensor x = g.input({16, 12}).op("neg");
        return tensors{x.reduce("min", {0}), x.reduce("max", {0}), x.reduce("min", {1})};
    });
    t.add("extremes_of_magnitudes", {int32_type, int16_type, int8_type}, [](const graph& g) {
        const tensor x = g.input({16, 12});
        return tensors{x.op("abs").reduce("min", {0}), (x.number(-1) - x).reduce("max", {0})};
    });
    t.add("any_and_all", {bool_type}, [](const graph& g) {
        const tensor x = g.input({41, 3});
        return tensors{x.reduce("max", {1}), x.reduce("min", {1})};
    });
    t.add_combinations("special_values", float_type, {1, -2, HUGE_VAL, -HUGE_VAL, NAN}, 2, [](const tensors& x) {
        const tensor pairs = x[0].reshape({25, 1}).op("concat", {{"axis", 1}}, {x[1].reshape({25, 1})});
        return tensors{pairs.reduce("sum", {1}), pairs.reduce("max", {1}), pairs.reduce("min", {1}),
                       pairs.op("argmax", {{"axis", 1}}), pairs.softmax()};
    });
    for (const std::string name : {"argmax", "argmin"}) {
        t.add(name, {float_type, half_type, int32_type}, [=](const graph& g) {
            const tensor x = g.input({9, 301});
            return tensors{x.op(name, {{"axis", 1}}), x.op(name, {{"axis", 0}, {"select_last_index", true}})};
        });
    }
}

void fused_reductions(const table& t) {
    t.add("producer_and_consumer", matrix_floats, [](const graph& g) {
        const tensor x = g.input({7, 130}) * g.input({130});
        return (x * x).reduce("sum", {1}).op("sqrt") + g.input({7, 1});
    });
    t.add("of_transpose", common_floats,
          [](const graph& g) { return g.input({33, 5, 18}).transpose({2, 0, 1}).reduce("sum", {2}); });
    t.add("of_broadcast", single, [](const graph& g) { return g.input({5, 1}).broadcast({5, 99}).reduce("sum", {1}); });
    t.add("of_padding", single, [](const graph& g) {
        return g.input({5, 30}).op("exp").op("pad", {{"pads", {0, 3, 1, 3}}, {"value", 0.5}}).reduce("min", {1});
    });
    t.add("of_concat", single, [](const graph& g) {
        return g.input({5, 30}).op("concat", {{"axis", 1}}, {g.input({5, 41})}).reduce("sum", {1});
    });
    t.add("of_reduction", common_floats,
          [](const graph& g) { return g.input({6, 35, 17}).reduce("max", {2}).op("exp").reduce("sum", {1}); });
    t.add("rows_and_columns", single, [](const graph& g) {
        const tensor x = g.input({35, 35});
        return x - x.reduce("mean", {0}) - x.reduce("mean", {1});
    });
    t.add("spread_along_other_axis", single, [](const graph& g) {
        const tensor x = g.input({35, 35});
        return x - x.reduce("max", {1}).reshape({1, 35});
    });
    t.add("argmax_of_sum", common_floats,
          [](const graph& g) { return (g.input({65, 500}) + g.input({500})).op("argmax", {{"axis", 1}}); });
    t.add("count", single, [](const graph& g) {
        const tensor x = g.input({9, 300});
        return x.with("greater", {x.reduce("mean", {1})}).to(int32_type).reduce("sum", {1});
    });
    t.add("masked_mean_pool", common_floats, [](const graph& g) {
        const tensor mask = g.input({3, 19, 1}, bool_type).to(g.type());
        return (g.input({3, 19, 48}) * mask).reduce("sum", {1}) / (mask.reduce("sum", {1}) + 1);
    });
    t.add("cross_entropy", common_floats, [](const graph& g) {
        const tensor scores = (g.input({7, 1003}) * 8).op("logsoftmax", {{"axis", 1}});
        return scores.op("gather_elements", {{"axis", 1}}, {g.input({7, 1}, int64_type)}).op("neg");
    });
}

void softmaxes(const table& t) {
    for (const int length : {0, 1, 5, 64, 129, 1000, 8200, 40009})
        t.add(to_text("softmax_", length), common_floats,
              [=](const graph& g) { return (g.input({3, length}) * 6).softmax(); });
    t.add("softmax", {bf16_type, double_type}, [](const graph& g) { return g.input({11, 77}).softmax(); });
    for (const int axis : {0, 1})
        t.add(to_text("softmax_axis_", axis), common_floats,
              [=](const graph& g) { return g.input({13, 21, 40}).softmax(axis); });
    t.add("softmax_of_large_values", single, [](const graph& g) { return (g.input({5, 99}) * 300).softmax(); });
    t.add("logsoftmax", matrix_floats,
          [](const graph& g) { return g.input({5, 259}).op("logsoftmax", {{"axis", 1}}); });
    t.add("softmax_masked", matrix_floats, [](const graph& g) {
        const tensor x = g.input({2, 3, 33, 33}) * 0.125;
        const tensor key = g.source("iota", {{"length", 33}});
        return key.with("greater", {key.reshape({33, 1})}).with("where", {x.number(-HUGE_VAL), x}).softmax();
    });
    t.add("softmax_all_masked", single, [](const graph& g) {
        const tensor x = g.input({9, 40});
        return g.input({9, 1}, bool_type).with("where", {x.number(-HUGE_VAL), x}).softmax();
    });
    t.add("softmax_spelled_out", common_floats, [](const graph& g) {
        const tensor x = g.input({9, 140});
        const tensor weights = (x - x.reduce("max", {1})).op("exp");
        return weights / weights.reduce("sum", {1});
    });
    t.add("softmax_then_transpose", common_floats,
          [](const graph& g) { return (g.input({4, 9, 40}).softmax() * g.input({40})).transpose({2, 0, 1}); });
}

void norms(const table& t) {
    for (const std::string name : {"layer_norm", "rms_norm"}) {
        for (const int length : {1, 31, 384, 4097})
            t.add(to_text(name, '_', length), common_floats, [=](const graph& g) {
                return g.input({5, length}).op(name, {}, {g.weights({length}), g.weights({length})});
            });
        t.add(name + "_two_axes", {bf16_type, double_type},
              [=](const graph& g) { return g.input({3, 7, 11}).op(name, {{"axis", 1}}); });
        t.add(name + "_with_residual", matrix_floats, [=](const graph& g) {
            const tensor sum = g.input({2, 9, 768}) + g.input({2, 9, 768}) + g.weights({768});
            return tensors{sum.op(name, {}, {g.weights({768})}), sum};
        });
    }
    t.add("layer_norm_large_mean", single, [](const graph& g) { return (g.input({5, 512}) + 1000).op("layer_norm"); });
    t.add("rms_norm_large_values", {half_type},
          [](const graph& g) { return (g.input({5, 512}) * 2e4).op("rms_norm"); });
    t.add("embedding_layer_norm", common_floats, [](const graph& g) {
        const tensor words = g.weights({53, 96}).op("gather", {}, {g.input({2, 11}, int64_type)});
        return (words + g.weights({11, 96})).op("layer_norm", {}, {g.weights({96}), g.weights({96})});
    });
    t.add("group_norm", common_floats, [](const graph& g) {
        const tensor groups = g.input({2, 12, 7, 7}).reshape({2, 4, 147}).op("layer_norm");
        return (groups.reshape({2, 12, 7, 7}) * g.weights({12, 1, 1})).op("relu");
    });
}

void poolings(const table& t) {
    for (const std::string mode : {"max", "average"}) {
        const auto add = [&](const std::string& name, const dims& sizes, const attributes& values) {
            t.add(to_text(mode, "_pool_", name), common_floats, [=](const graph& g) {
                const tensor x = g.input(sizes);
                const operation op = make_op("pooling", values).with_attributes({{"mode", mode}});
                return tensor{x.owner, x.owner->add_instruction(op, x.ins)};
            });
        };
        add("padded", {2, 5, 15, 14}, {{"lengths", {3, 3}}, {"stride", {2, 2}}, {"padding", {1, 1}}});
        add("global", {2, 35, 7, 7}, {{"lengths", {7, 7}}});
        add("ceil", {1, 3, 10, 11},
            {{"lengths", {3, 2}}, {"stride", {2, 2}}, {"padding", {1, 0}}, {"ceil_mode", 1}, {"count_include_pad", 1}});
        add("dilated_1d", {2, 3, 41}, {{"lengths", {4}}, {"dilations", {3}}});
        add("3d", {1, 2, 5, 6, 7}, {{"lengths", {2, 2, 3}}, {"stride", {1, 2, 2}}});
    }
}

const table reductions{"reduce", {plain_reductions, fused_reductions, softmaxes, norms, poolings}};

} // namespace
} // namespace ingot::test
