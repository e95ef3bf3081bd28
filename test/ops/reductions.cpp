#include "test/ops/harness.hpp"

namespace ingot::test {

TEST_CASE("reductions keep their axes as 1") {
    const argument x = counting({2, 3});
    const argument sums = run(make_op("reduce_sum", {{"axes", -2}}), {x});
    CHECK_EQ(sums.get_shape(), shape{float_type, {1, 3}});
    check_close(sums, {3, 5, 7});
    check_close(run(make_op("reduce_prod", {{"axes", 1}}), {x}), {0, 60});
    check_close(run(make_op("reduce_max"), {x}), {5});
    check_close(run(make_op("reduce_mean", {{"axes", 1}}), {x}), {1, 4});
    check_close(run(make_op("reduce_min"), {floats({3}, {1, nan, 0})}), {nan});
    check_close(run(make_op("reduce_mean"), {ints({2}, {-100, -101}, int8_type)}), {-100});
    check_refusal(make_op("reduce_sum", {{"axes", {1, -1}}}), {x.get_shape()}, "twice");
    check_refusal(make_op("reduce_sum"), {shape{bool_type, {2}}}, "number");
}

TEST_CASE("a reduction of nothing is its identity") {
    const auto of_nothing = [](const char* name, element_type type) { return run(make_op(name), {noise({0}, type)}); };
    check_close(of_nothing("reduce_sum", float_type), {0});
    check_close(of_nothing("reduce_prod", int32_type), {1});
    check_close(of_nothing("reduce_max", half_type), {-inf});
    check_close(of_nothing("reduce_min", int8_type), {127});
    check_close(of_nothing("reduce_max", bool_type), {0});
    check_close(of_nothing("reduce_min", bool_type), {1});
    check_decomposition(make_op("reduce_mean"), {noise({0})});
}

TEST_CASE("sums are rounded once") {
    const argument ones = fill_argument(shape{half_type, {1, 4096}}, 1);
    check_close(run(make_op("reduce_sum"), {ones}), {4096});
    check_close(run(make_op("dot"), {ones, ones.reshape(shape{half_type, {4096, 1}})}), {4096});
}

TEST_CASE("long sums of equal doubles do not drift") {
    constexpr std::int64_t count = 1 << 17;
    const argument tenths = fill_argument(shape{double_type, {count}}, 0.1);
    check_close(run(make_op("reduce_sum"), {tenths}), {0.1 * count}, 0);
    check_close(run(make_op("layer_norm"), {tenths}), reals(count, 0), 0);
    check_close(run(make_op("rms_norm", {{"epsilon", 0.0}}), {tenths}), reals(count, 1), 4e-16);
    check_close(run(make_op("reduce_sum"), {floats({3}, {1, inf, 1}, double_type)}), {inf});
}

TEST_CASE("argmax and argmin take the first or last extreme, and NaN above all") {
    const argument x = floats({2, 4}, {1, 3, 3, 1, 5, nan, nan, 0});
    const auto along_rows = [](const char* name, bool last) {
        return make_op(name, {{"axis", 1}, {"select_last_index", last}});
    };
    check_close(run(along_rows("argmax", false), {x}), {1, 1});
    check_close(run(along_rows("argmax", true), {x}), {2, 2});
    check_close(run(along_rows("argmin", true), {x}), {3, 2});
    check_refusal(make_op("argmax"), {shape{float_type, {0, 2}}}, "empty");
    for (const char* name : {"argmax", "argmin"})
        for (const bool last : {false, true})
            for (const argument& input : {x, noise({2, 9, 3}, int8_type), noise({2, 9}, half_type)})
                check_decomposition(along_rows(name, last), {input});
}

TEST_CASE("softmax and the norms have their textbook values") {
    const argument x = floats({2, 2}, {1000, 1000 + std::log(3.0), -inf, 0}, double_type);
    check_close(run(make_op("softmax"), {x}), {0.25, 0.75, 0, 1});
    check_close(run(make_op("logsoftmax"), {x}), {std::log(0.25), std::log(0.75), -inf, 0});
    check_close(
        run(make_op("layer_norm", {{"epsilon", 0}}), {floats({2}, {1, 5}), floats({2}, {2, 3}), floats({}, {1})}),
        {-1, 4});
    check_close(run(make_op("rms_norm", {{"epsilon", 0}}), {floats({2}, {1, 7})}), {0.2, 1.4});
    check_refusal(make_op("layer_norm"), {shape{float_type, {2, 3}}, shape{float_type, {2}}}, "cannot broadcast");
}

TEST_CASE("means, softmax and the norms match their decompositions") {
    for (const element_type type : {float_type, half_type, bf16_type}) {
        const argument x = noise({2, 3, 5}, type);
        for (const std::int64_t axis : {0, 1, -1}) {
            check_decomposition(make_op("softmax", {{"axis", axis}}), {x});
            check_decomposition(make_op("logsoftmax", {{"axis", axis}}), {x});
            check_decomposition(make_op("reduce_mean", {{"axes", axis}}), {x});
            check_decomposition(make_op("layer_norm", {{"axis", axis}}), {x, noise({3, 5}, type), noise({5}, type)});
            check_decomposition(make_op("rms_norm", {{"axis", axis}}), {x, noise({5}, type)});
        }
    }
    // The squares and the sum would overflow in half.
    const argument large = floats({3}, {60000, 50000, 1000}, half_type);
    for (const char* name : {"layer_norm", "rms_norm", "reduce_mean"})
        check_decomposition(make_op(name), {large});
    check_decomposition(make_op("reduce_mean"), {ints({3}, {-100, -101, -90}, int8_type)});
}

TEST_CASE("dot multiplies each matrix of a batch") {
    check_close(run(make_op("dot"), {counting({2, 1, 2}), counting({2, 2, 2})}), {2, 3, 26, 31});
    check_close(run(make_op("dot"), {counting({10, 1}), floats({1, 1}, {2})}), {0, 2, 4, 6, 8, 10, 12, 14, 16, 18});
    check_close(run(make_op("dot"), {counting({1, 0}), counting({0, 2})}), {0, 0});
    check_close(run(make_op("dot"), {ints({1, 2}, {-3, 2}, int32_type), ints({2, 1}, {5, 1}, int32_type)}), {-13});
    const shape x{float_type, {2, 3, 4}};
    check_refusal(make_op("dot"), {x, x}, "columns");
    check_refusal(make_op("dot"), {x, x.with_dims({1, 4, 2})}, "batch");
    check_refusal(make_op("dot"), {x, x.with_dims({4, 2})}, "same number of dimensions");
}

} // namespace ingot::test
