// Views that cost no kernel of their own, and maps that move data in other ways than as one list.

#include "test/verify/table.hpp"

namespace ingot::test {
namespace {

const expr a = expr::symbol("a");
const expr b = expr::symbol("b");

tensor pad(const tensor& x, const dims& amounts, double value = 0) {
    return x.op("pad", {{"pads", amounts}, {"value", value}});
}

tensor join(std::int64_t axis, const tensors& parts) {
    return parts[0].op("concat", {{"axis", axis}}, {parts.begin() + 1, parts.end()});
}

/// Windows of 3, as an exporter spells them.
tensor to_windows(const tensor& x) {
    const dims& size = x.ins->dims();
    const expr rows = ceil_div(size[1], 3);
    const expr columns = ceil_div(size[2], 3);
    return pad(x, {0, 0, 0, 0, 0, rows * 3 - size[1], columns * 3 - size[2], 0})
        .reshape({size[0], rows, 3, columns, 3, size[3]})
        .transpose({0, 1, 3, 2, 4, 5})
        .reshape({size[0] * rows * columns, 3, 3, size[3]});
}

/// From 2 by 3 windows of 3 to an image of 5 by 7.
tensor from_windows(const tensor& x, const expr& batch) {
    const expr channels = x.ins->dims().back();
    return x.reshape({batch, 2, 3, 3, 3, channels})
        .transpose({0, 1, 3, 2, 4, 5})
        .reshape({batch, 6, 9, channels})
        .slice(1, 0, 5)
        .slice(2, 0, 7);
}

void tiles(const table& t) {
    for (const dims& size :
         {dims{128, 256}, dims{80, 144}, dims{67, 136}, dims{136, 67}, dims{18, 2100}, dims{2064, 48}})
        t.add("transpose_" + label(size), widths, [=](const graph& g) { return g.input(size).transpose({1, 0}); });
    t.add("transpose_bool", {bool_type}, [](const graph& g) { return g.input({48, 33}).transpose({1, 0}); });
    t.add("transpose_symbolic", widths, [](const graph& g) { return g.input({2, a, b}).transpose({0, 2, 1}); },
          {.sizes = {{{"a", 72}, {"b", 136}}, {{"a", 131}, {"b", 17}}, {{"a", 8}, {"b", 64}}, {{"a", 0}, {"b", 32}}}});
    t.add("transpose_outer_axis", common_floats,
          [](const graph& g) { return g.input({24, 3, 5, 40}).transpose({3, 1, 2, 0}); });
    t.add("transpose_then_merge", common_floats,
          [](const graph& g) { return g.input({a, 24, 40}).transpose({0, 2, 1}).reshape({a, 960}) + g.input({960}); });
    t.add("transposes_in_a_body", common_floats, [](const graph& g) {
        const tensor x = g.input({40, 72}).op("exp").transpose({1, 0});
        const tensor narrow = g.input({40, 72}, int8_type).transpose({1, 0});
        const tensor sum = x * g.input({40, 72}).transpose({1, 0}) + g.input({72, 40}) + g.input({40});
        return tensors{sum + narrow.to(g.type()), x};
    });
    t.add("transpose_and_narrow", single,
          [](const graph& g) { return g.input({136, 144}).transpose({1, 0}).to(fp8e4m3fn_type); });
    t.add("transpose_of_pad_and_slice", common_floats,
          [](const graph& g) { return pad(g.input({37, 70}).slice(1, 3, 66), {2, 1, 1, 0}, 5).transpose({1, 0}); });
}

void shifts(const table& t) {
    t.add("windows_of_norm", common_floats,
          [](const graph& g) { return to_windows(g.input({2, 5, 7, 24}).op("layer_norm")); });
    t.add("windows_of_norm_symbolic", common_floats,
          [](const graph& g) { return to_windows(g.input({2, a, b, 16}).op("rms_norm")); });
    t.add("norm_from_windows", common_floats, [](const graph& g) {
        return from_windows(g.input({a * 6, 3, 3, 24}).op("layer_norm"), a) + g.input({a, 1, 1, 1});
    });
    t.add("residual_from_windows", common_floats, [](const graph& g) {
        return from_windows(g.input({108, 16}).dot(g.weights({16, 24})), 2) + g.input({2, 5, 7, 24});
    });
    t.add("pad_of_product", common_floats,
          [](const graph& g) { return pad(g.input({a, 16}).dot(g.weights({16, 24})), {1, 3, 2, 8}, -1); });
    t.add("pad_of_rows", single,
          [](const graph& g) { return pad(g.input({a, b}).reduce("sum", {1}), {2, 1, 1, 0}, 7); });
    t.add("pad_of_long_rows", {bf16_type},
          [](const graph& g) { return pad(g.input({2, 70000}).softmax(), {1, 0, 0, 8}); });
    t.add("functions_of_holes", common_floats, [](const graph& g) {
        const tensor x = g.input({5, 12}).softmax();
        const tensor padded = pad(x, {1, 2, 0, 2}, 0.5).op("exp");
        return tensors{x, (padded + g.input({16})).slice(1, 1, 15).transpose({1, 0}), padded, pad(x, {0, 0, 3, 0})};
    });
    t.add("pad_of_slice", single,
          [](const graph& g) { return pad(g.input({6, 20}).softmax().slice(1, 3, 17), {0, 3, 0, 3}, 2); });
    t.add("pad_and_its_transpose", single, [](const graph& g) {
        const tensor x = pad(g.input({1, 9}).reduce("max", {1}), {1, 1, 1, 1}) + g.input({3, 3});
        return x + x.transpose({1, 0});
    });
    t.add("slices_of_product", common_floats, [](const graph& g) {
        const tensor x = g.input({a, 16}).dot(g.weights({16, 40}));
        return tensors{x.slice(1, 0, 16), x.slice(1, 19, 20) * 2, x.slice(0, -1, a), x.slice(1, 0, 40, 2)};
    });
    t.add("lookup_behind_slice", single, [](const graph& g) {
        return g.input({9, 8}).softmax().slice(0, 2, 5) + g.input({4, 8}).op("gather", {}, {g.input({3}, int32_type)});
    });
}

void concats(const table& t) {
    t.add("concat_of_convolutions", common_floats, [](const graph& g) {
        const tensor x = g.input({a, 8, 5, 5});
        const auto convolve = [&](const tensor& image, const expr& channels) {
            return image.op("convolution", {{"padding", {1, 1}}}, {g.weights({channels, image.ins->dims()[1], 3, 3})})
                .op("relu");
        };
        const tensor first = convolve(x, 8);
        const tensor inner = join(1, {first, convolve(first, 3)});
        return convolve(join(1, {x.op("tanh"), inner, convolve(inner, 5)}), 8);
    });
    t.add("concat_as_output", common_floats, [](const graph& g) {
        const tensor x = g.input({a, b});
        const tensor norm = x.softmax();
        return tensors{join(1, {x.reduce("max", {1}), norm, x.dot(g.input({b, 5}))}), norm.reduce("sum", {0})};
    });
    t.add("concats_share_a_part", single, [](const graph& g) {
        const tensor shared = g.input({3, 8}).softmax();
        return tensors{join(0, {shared, g.input({2, 8}).softmax()}), join(0, {g.input({4, 8}).softmax(), shared})};
    });
    t.add("concat_beside_its_part", single, [](const graph& g) {
        const tensor loose = g.input({4, 8}).op("exp");
        const tensor whole = join(1, {loose, pad(g.input({4, 6}).softmax(), {0, 1, 0, 1})});
        return whole.dot(g.weights({16, 8})) + loose;
    });
}

void launches(const table& t) {
    t.add("independent_maps", common_floats, [](const graph& g) {
        return tensors{g.input({3, 701}).op("exp"), g.input({a, 5}, int8_type).op("neg"),
                       g.input({0}).op("abs"),      g.input({20, 24}).transpose({1, 0}),
                       g.input({}).op("cos"),       g.input({9, 4}).op("gather", {}, {g.input({b}, int32_type)})};
    });
    t.add("maps_around_a_product", single, [](const graph& g) {
        const tensor product = g.input({5, 8}).op("exp").dot(g.input({8, 7}).op("sin"));
        return tensors{product.slice(1, 0, 7, 2), product.slice(0, 0, 5, 2), g.input({11}).op("erf")};
    });
}

const table data_movement{"data_movement", {tiles, shifts, concats, launches}};

} // namespace
} // namespace ingot::test
