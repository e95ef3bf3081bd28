// MIGraphX's ops that are formulas of ours.

#include "test/verify/table.hpp"

namespace ingot::test {
namespace {

const expr batch = expr::symbol("batch", {1, 40});

tensor element(const tensor& tuple, int index) { return tuple.op("get_tuple_elem", {{"index", index}}); }

tensor numbers(const graph& g, const dims& sizes, const integers& values) {
    return g.constant(literal{shape{int64_type, sizes}, values});
}

void elementwise(const table& t) {
    t.add("activations", common_floats, [](const graph& g) {
        const tensor x = g.input({batch, 9});
        const tensor y = g.input({batch, 9});
        return tensors{x.op("elu", {{"alpha", 0.5}}), x.op("prelu", {}, {y}), x.op("sqdiff", {}, {y}),
                       x.op("abs").op("log2")};
    });
    t.add("log2_of_powers", single,
          [](const graph& g) {
              std::vector<double> powers;
              for (int k = -126; k < 128; ++k)
                  powers.push_back(std::ldexp(1.0, k));
              const tensor ones = g.input({powers.size()}).op("abs").op("floor") + 1;
              return (g.constant(literal{shape{float_type, dims{powers.size()}}, powers}) * ones).op("log2");
          },
          {.options = {.tolerance = tolerance{}}});
    t.add_combinations("clamp_and_nan", float_type, {-1e30, -300, 0.5, 7e4, HUGE_VAL, NAN}, 2, [](const tensors& x) {
        const auto clamped = [](const tensor& y, element_type to) {
            return y.op("convert", {{"target_type", to}, {"clamp", true}});
        };
        return tensors{clamped(x[0], half_type), clamped(x[0].to(int32_type), int8_type),
                       x[0].op("max", {{"propagate_nan", 0}}, {x[1]}), x[0].op("less", {{"keep_type", 1}}, {x[1]})};
    });
    t.add("int4_pairs", {int8_type, uint8_type}, [](const graph& g) {
        const tensor x = g.input({batch, 6, 10}) * 3;
        return tensors{x.op("pack_int4"), x.op("pack_int4", {{"axis", 1}}), x.op("unpack_int4", {{"axis", 1}})};
    });
    t.add("fp4_pairs", single, [](const graph& g) {
        return tensors{(g.input({5, 8}) * 8).op("pack_fp4"), (g.input({5, 8}, uint8_type) * 17).op("unpack_fp4")};
    });
}

void views(const table& t) {
    t.add("views", single, [](const graph& g) {
        const tensor x = g.input({batch, 4, 7});
        const tensor one = g.input({1});
        return tensors{x.op("reverse", {{"axes", {0, 2}}}).op("step", {{"axes", {0, 2}}, {"steps", {2, 3}}}),
                       x.op("layout", {{"permutation", {2, 0, 1}}}).op("reshape_lazy", {{"dims", {-1, 14}}}),
                       x.op("pad", {{"pads", {2, 0, 9, 1, -1, 3}}, {"mode", "reflect"}}),
                       x.op("fixed_pad"),
                       x.op("scan_slice", {{"axis", 1}, {"direction", 1}}, {numbers(g, {1}, {1})}),
                       one.op("fill", {}, {x}),
                       one.op("scalar", {{"scalar_bcst_dims", {batch, 2}}}),
                       g.input({2, 4}).op("broadcast_for_dot", {}, {x}),
                       g.input({7}).op("broadcast_with_dims", {}, {x.op("dimensions_of", {{"end", 3}})})};
    });
    t.add("onehot_and_range", single, [](const graph& g) {
        const tensor start = g.input({1}, int32_type);
        return tensors{g.input({batch, 3}, int32_type).op("onehot", {{"depth", 6}, {"axis", 1}}, {g.input({2})}),
                       start.op("dynamic_range", {}, {start + 20, start.number(3)})};
    });
}

void windows(const table& t) {
    t.add("windows", common_floats, [](const graph& g) {
        const tensor x = g.input({1, 6, 5, 5});
        const auto pooled = [&](const char* mode) {
            return x.op(
                "pooling",
                {{"mode", mode}, {"lengths", {2, 2}}, {"stride", {2, 2}}, {"padding", {1, 1}}, {"ceil_mode", 1}});
        };
        const tensor weights = g.input({6, 6, 2, 3});
        return tensors{pooled("max"),
                       pooled("average"),
                       pooled("lpnorm"),
                       x.op("lrn", {{"size", 4}, {"alpha", 0.5}}),
                       x.op("im2col", {}, {weights}),
                       x.op("convolution", {{"padding_mode", "same_lower"}}, {weights}),
                       x.op("convolution_backwards", {{"stride", {2, 1}}}, {weights})};
    });
    t.add("truth", {float_type, int8_type}, [](const graph& g) {
        const tensor x = g.input({batch, 3}).op("relu");
        return tensors{x.op("reduce_all", {{"axes", 1}}), x.op("reduce_any", {{"axes", 1}})};
    });
    for (const std::string mode : {"nearest", "linear", "cubic"})
        t.add("resize_" + mode, single, [=](const graph& g) {
            return g.input({batch, 5, 7}).op("resize", {{"mode", mode}, {"scales", {1.0, 2.0, 0.6}}});
        });
    t.add("roialign_with_two_samples", single, [](const graph& g) {
        return g.input({2, 3, 8, 9})
            .op("roialign", {{"output_height", 2}, {"output_width", 3}, {"sampling_ratio", 2}},
                {numbers(g, {2, 4}, {0, 1, 8, 6, 3, 3, 3, 7}).to(float_type), numbers(g, {2}, {1, 0})});
    });
    t.add("roialign", single, [](const graph& g) {
        return g.input({2, 3, 8, 9})
            .op("roialign", {{"output_height", 2}, {"output_width", 3}},
                {numbers(g, {2, 4}, {0, 1, 8, 6, 3, 3, 3, 7}).to(float_type), numbers(g, {2}, {1, 0})});
    });
}

void selections(const table& t) {
    t.add("topk", common_floats, [](const graph& g) {
        const tensor best =
            g.input({batch, 30}).op("topk", {{"k", 4}, {"axis", 1}}, {g.input({batch, 30}, int32_type)});
        return tensors{element(best, 0), element(best, 1)};
    });
    t.add("nonzero_and_unique", {int32_type}, [](const graph& g) {
        const tensor x = g.input({batch, 5}).op("relu");
        const tensor found = x.op("unique");
        return tensors{x.op("nonzero"), element(found, 0), element(found, 3)};
    });
    t.add("fast_fourier_transform", single, [](const graph& g) {
        return tensors{g.input({3, 120, 1}).op("dft", {{"onesided", true}}),
                       g.input({74, 2}).op("dft", {{"inverse", true}})};
    });
    for (const std::int64_t length : {64, 105, 400, 4096})
        t.add(to_text("fft_", length), {float_type}, [=](const graph& g) {
            return tensors{
                g.input({3, length, 1}).op("dft"), g.input({2, length, 2}).op("dft", {{"inverse", true}}),
                g.input({1, length, 2}).op("dft", {{"inverse", true}, {"onesided", true}, {"length", length}})};
        });
    t.add("suppression", single, [](const graph& g) {
        const tensor boxes = g.input({2, 9, 4});
        return boxes.op("nonmaxsuppression", {}, {g.input({2, 3, 9}), numbers(g, {1}, {4}), boxes.number(0.2)});
    });
    for (const std::string reduction : {"none", "add", "mul", "max", "min"})
        t.add("scatter_" + reduction, single, [=](const graph& g) {
            const tensor x = g.input({4, 3});
            return tensors{x.op("scatter_" + reduction, {{"skip_out_of_bounds", 1}},
                                {numbers(g, {2, 3}, {0, 9, -1, 0, 2, -7}), g.input({2, 3})}),
                           x.op("scatternd_" + reduction, {}, {numbers(g, {2, 1}, {3, 3}), g.input({2, 3})})};
        });
    t.add("sampling", single, [](const graph& g) {
        const tensor draws = g.input({}, uint64_type).op("random_uniform", {}, {g.input({3, 20})});
        return tensors{draws,
                       g.input({3, 6}).op("exp").op("prefix_scan_sum", {{"axis", 1}}).op("multinomial", {}, {draws})};
    });
}

void recurrent(const table& t) {
    for (const auto& [name, gates] : {std::pair{"rnn", 1}, {"gru", 3}, {"lstm", 4}})
        t.add(name, common_floats, [=](const graph& g) {
            const tensors rest{g.input({2, 6 * gates, 5}), g.input({2, 6 * gates, 6}), g.input({2, 12 * gates}),
                               numbers(g, {3}, {4, 1, 3})};
            const tensor all = g.input({4, 3, 5}).op(name, {{"hidden_size", 6}, {"direction", "bidirectional"}}, rest);
            return tensors{all, all.op(gates == 4 ? "rnn_last_cell_output" : "rnn_last_hs_output")};
        });
    t.add("unequal_lengths", single, [](const graph& g) {
        const tensors lengths{numbers(g, {3}, {4, 1, 3})};
        const tensor states = g.input({4, 2, 3, 5});
        return tensors{g.input({4, 3, 5}).op("rnn_var_sl_shift_sequence", {}, lengths),
                       states.op("rnn_var_sl_shift_output", {}, lengths),
                       states.op("rnn_var_sl_last_output", {}, lengths)};
    });
}

const table spellings{"spelling", {elementwise, views, windows, selections, recurrent}};

} // namespace
} // namespace ingot::test
