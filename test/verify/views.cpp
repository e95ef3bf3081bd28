#include "test/verify/table.hpp"

#include <cmath>

namespace ingot::test {
namespace {

void transposes_and_reshapes(const table& t) {
    t.add("transpose_matrix", widths, [](const graph& g) { return g.input({65, 129}).transpose({1, 0}); });
    for (const integers& order : {integers{0, 2, 1, 3}, integers{0, 2, 3, 1}, integers{3, 2, 1, 0}})
        t.add("transpose_" + label(order), common_floats,
              [=](const graph& g) { return g.input({2, 7, 5, 16}).transpose(order); });
    t.add("transpose_empty", single, [](const graph& g) { return g.input({3, 0, 5}).transpose({2, 0, 1}); });
    t.add("add_own_transpose", common_floats, [](const graph& g) {
        const tensor x = g.input({33, 33}).op("exp");
        return x + x.transpose({1, 0});
    });
    t.add("reshape_of_transpose", common_floats,
          [](const graph& g) { return g.input({6, 10, 7}).transpose({2, 0, 1}).reshape({15, 28}) + g.input({28}); });
    t.add("channel_shuffle", common_floats, [](const graph& g) {
        return g.input({2, 12, 5, 5}).reshape({2, 3, 4, 25}).transpose({0, 2, 1, 3}).reshape({2, 12, 5, 5});
    });
    t.add("stored_and_viewed", single, [](const graph& g) {
        const tensor y = g.input({4, 9}).op("neg");
        return tensors{y, y.op("pad", {{"pads", {1, 0, 1, 0}}})};
    });
    t.add("transposes_cancel", single,
          [](const graph& g) { return g.input({3, 4, 5}).transpose({1, 2, 0}).op("neg").transpose({2, 0, 1}); });
    t.add("same_elements", single, [](const graph& g) {
        const tensor x = g.input({3, 1, 5}).op("squeeze", {{"axes", {1}}}).op("unsqueeze", {{"axes", {0, 3}}});
        return x.op("identity").transpose({2, 1, 0, 3}).op("contiguous").op("flatten", {{"axis", 1}});
    });
    t.add("broadcast_at_axis", single, [](const graph& g) {
        return g.input({5}).op("broadcast", {{"axis", 1}, {"out_lens", {2, 5, 9}}}) + g.input({2, 5, 9});
    });
    t.add("repeat_heads", common_floats,
          [](const graph& g) { return g.input({2, 3, 1, 7, 8}).broadcast({2, 3, 4, 7, 8}).reshape({2, 12, 7, 8}); });
}

void slices(const table& t) {
    t.add("slice_unaligned", widths, [](const graph& g) { return g.input({9, 64}).slice(1, 3, 35); });
    t.add("slice_aligned", common_floats, [](const graph& g) { return g.input({9, 64}).slice(1, 16, 48) * 2; });
    t.add("slice_strided", common_floats, [](const graph& g) { return g.input({9, 65}).slice(1, 1, 99, 3); });
    t.add("slice_reversed", widths, [](const graph& g) { return g.input({9, 64}).slice(1, -1, -99, -1); });
    t.add("slice_empty", single, [](const graph& g) { return g.input({9, 64}).slice(0, 5, 2); });
    t.add("slice_of_slice", single,
          [](const graph& g) { return g.input({31, 17}).slice(0, 29, 2, -2).slice(0, 1, -1, 3).slice(1, -5, 17); });
    t.add("gate_halves", common_floats, [](const graph& g) {
        const tensor x = g.input({7, 96});
        return x.slice(1, 0, 48).op("sigmoid") * x.slice(1, 48, 96);
    });
    t.add("neighbours", single, [](const graph& g) {
        const tensor x = g.input({130}).op("exp");
        return x.slice(0, 1, 130) - x.slice(0, 0, 129);
    });
    t.add("unfold", common_floats, [](const graph& g) {
        return g.input({2, 11, 9}).op("unfold", {{"lengths", {3, 2}}, {"stride", {2, 1}}, {"dilation", {1, 3}}});
    });
}

void pads_and_concats(const table& t) {
    t.add("pad", widths, [](const graph& g) { return g.input({5, 13}).op("pad", {{"pads", {1, 2, 0, 4}}}); });
    t.add("pad_lowest", {half_type, int32_type},
          [](const graph& g) { return g.input({5, 16}).op("pad", {{"pads", {0, 8, 3, 8}}, {"value", -HUGE_VAL}}); });
    t.add("pad_crops", single, [](const graph& g) { return g.input({5, 13}).op("pad", {{"pads", {-1, 2, 3, -4}}}); });
    t.add("pad_past_half_a_vector", {double_type, float_type}, [](const graph& g) {
        const std::int64_t width = g.type() == double_type ? 5 : 9;
        const expr height = expr::symbol("height", {1, 40});
        return g.input({2, 5, height, width})
            .op("pad", {{"pads", {0, 2, 0, -1, 0, 2, -1, 1}}})
            .reshape({2, 9 * height - 9, width});
    });
    t.add("pad_empty", single,
          [](const graph& g) { return g.input({0, 3}).op("pad", {{"pads", {1, 1, 1, 1}}, {"value", 2.5}}); });
    t.add("pad_between_functions", common_floats,
          [](const graph& g) { return g.input({5, 13}).op("exp").op("pad", {{"pads", {1, 1, 1, 1}}}).op("cos"); });
    t.add("pad_of_pad", single, [](const graph& g) {
        return g.input({7}).op("pad", {{"pads", {1, 2}}, {"value", 1}}).op("pad", {{"pads", {2, 1}}, {"value", 2}});
    });
    for (const std::int64_t axis : {0, 1, 2}) {
        t.add(to_text("concat_axis_", axis), {half_type, float_type, int8_type}, [=](const graph& g) {
            const auto part = [&](int size) {
                dims sizes{3, 5, 8};
                sizes[axis] = size;
                return g.input(sizes);
            };
            return part(3).op("concat", {{"axis", axis}}, {part(0), part(1).op("neg"), part(17)});
        });
    }
    t.add("concat_many", single, [](const graph& g) {
        tensors rest;
        for (int i = 1; i < 40; ++i)
            rest.push_back(g.input({2, i % 3 + 1}));
        return g.input({2, 1}).op("concat", {{"axis", 1}}, rest);
    });
    t.add("rotate_half", common_floats, [](const graph& g) {
        const tensor x = g.input({3, 5, 32});
        const tensor turned = x.slice(2, 16, 32).op("neg").op("concat", {{"axis", -1}}, {x.slice(2, 0, 16)});
        return x * g.input({5, 32}) + turned * g.input({5, 32});
    });
    t.add("slice_of_concat", single, [](const graph& g) {
        const tensor both = g.input({4, 7}).op("concat", {{"axis", 1}}, {g.input({4, 9})});
        return tensors{both.slice(1, 7, 16), both.slice(1, 5, 9), both.transpose({1, 0}).reshape({8, 8})};
    });
}

void gathers(const table& t) {
    t.add("embedding", widths,
          [](const graph& g) { return g.weights({101, 48}).op("gather", {}, {g.input({3, 7}, int64_type)}); });
    t.add("gather_inner_axis", common_floats,
          [](const graph& g) { return g.input({5, 37}).op("gather", {{"axis", 1}}, {g.input({11}, int32_type)}); });
    t.add("gather_scalar_index", single,
          [](const graph& g) { return g.input({3, 5, 7}).op("gather", {{"axis", 1}}, {g.input({}, int64_type)}); });
    t.add("gather_no_indices", single,
          [](const graph& g) { return g.input({3, 5}).op("gather", {}, {g.input({0}, int64_type)}); });
    t.add("gather_negative_indices", single, [](const graph& g) {
        return g.input({5, 9}).op("gather", {}, {g.constant({shape{int64_type, {4}}, {-1, 0, -5, 4}})});
    });
    t.add("gather_of_gather", single, [](const graph& g) {
        const tensor indices = g.input({13}, int32_type).op("gather", {}, {g.input({21}, int64_type)});
        return g.input({29, 4}).op("exp").op("gather", {}, {indices});
    });
    t.add("gather_by_argmax", single, [](const graph& g) {
        return g.input({17, 6}).op("gather", {}, {g.input({5, 17}).op("argmax", {{"axis", 1}})});
    });
    t.add("gather_under_padding", single, [](const graph& g) {
        return g.input({9, 4}).op("gather", {}, {g.input({5}, int32_type)}).op("pad", {{"pads", {40, 0, 40, 1}}});
    });
    t.add("gather_elements", common_floats, [](const graph& g) {
        return g.input({7, 19}).op("gather_elements", {{"axis", 1}}, {g.input({6, 23}, int64_type)});
    });
    for (const int batch_dims : {0, 1})
        t.add(to_text("gathernd_batch_", batch_dims), single, [=](const graph& g) {
            return g.input({4, 5, 6, 3}).op("gathernd", {{"batch_dims", batch_dims}}, {g.input({4, 7, 2}, int64_type)});
        });
}

void rotary_embeddings(const table& t) {
    for (const bool interleaved : {false, true}) {
        const std::string order = interleaved ? "interleaved" : "halves";
        t.add("rotary_" + order, common_floats, [=](const graph& g) {
            return g.input({2, 3, 5, 20})
                .op("rotary_embedding", {{"interleaved", interleaved}}, {g.input({5, 8}), g.input({5, 8})});
        });
        t.add("gqa_rotary_partial_" + order, common_floats, [=](const graph& g) {
            return g.input({3, 8, 1, 20})
                .op("gqa_rotary_embedding", {{"num_heads", 4}, {"kv_num_heads", 2}, {"interleaved", interleaved}},
                    {g.input({3}, int32_type), g.input({11, 8}), g.input({11, 8})});
        });
    }
}

const table views{"views", {transposes_and_reshapes, slices, pads_and_concats, gathers, rotary_embeddings}};

} // namespace
} // namespace ingot::test
