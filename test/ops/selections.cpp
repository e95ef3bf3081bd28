// The ops that choose or sample elements.

#include "test/ops/harness.hpp"

#include <algorithm>
#include <numeric>

namespace ingot::test {

TEST_CASE("topk gives values and positions, or the numbers that it is given for them") {
    const argument x = floats({4}, {3, 8, 1, 8});
    const std::vector<argument> largest = run_all(make_op("topk", {{"k", 3}}), {x});
    check_close(largest[0], {8, 8, 3});
    check_close(largest[1], {1, 3, 0});
    check_close(run_all(make_op("topk", {{"largest", 0}}), {x})[1], {2});
    check_close(run_all(make_op("topk", {{"k", 3}}), {x, ints({4}, {40, 30, 20, 10}, int32_type)})[1], {10, 30, 40});
    check_refusal(make_op("topk", {{"k", 5}}), {x.get_shape()}, "k is 5");
}

TEST_CASE("nonzero has a column for every element, and unique only what it finds") {
    CHECK_EQ(run(make_op("nonzero"), {floats({2, 2}, {0, 5, -1, 0})}), ints({2, 4}, {0, 1, 0, 0, 1, 0, 0, 0}));
    const std::vector<argument> found = run_all(make_op("unique", {{"sorted", false}}), {floats({4}, {7, 2, 7, 5})});
    check_close(found[0], {7, 2, 5});
    check_close(found[1], {0, 1, 3});
    check_close(found[2], {0, 1, 0, 2});
    check_close(found[3], {2, 1, 1});
    check_close(run_all(make_op("unique", {{"axis", 0}}), {floats({3, 2}, {4, 1, 0, 9, 4, 1})})[0], {0, 9, 4, 1});
}

TEST_CASE("non-maximum suppression keeps a score that equals the threshold") {
    const argument boxes = floats({1, 3, 4}, {0, 0, 2, 2, 0, 0, 2, 3, 5, 5, 6, 6});
    const auto kept = [&](bool cut, double least) {
        return run(make_op("nonmaxsuppression", {{"use_dyn_output", cut}}),
                   {boxes, floats({1, 1, 3}, {0.5, 0.75, 0.25}), ints({1}, {highest}), floats({1}, {0.5}),
                    floats({1}, {least})});
    };
    check_close(kept(true, 0.25), {0, 0, 1, 0, 0, 2});
    check_close(kept(true, 0.3), {0, 0, 1});
    check_close(kept(false, 0), {0, 0, 1, 0, 0, 2, 0, 0, 0});
    check_refusal(make_op("nonmaxsuppression"), {boxes.get_shape(), {float_type, {1, 1, 4}}}, "do not fit");
}

TEST_CASE("resize takes sizes or scales, as attributes or as an input") {
    const argument x = floats({2}, {0, 8});
    const operation linear = make_op("resize", {{"mode", "linear"}});
    check_close(run(linear.with_attributes({{"scales", 2.0}}), {x}), {0, 2, 6, 8});
    check_close(run(linear, {x, floats({1}, {2})}), {0, 2, 6, 8});
    check_close(run(linear, {x, ints({1}, {4})}), {0, 2, 6, 8});
    check_close(run(linear.with_attributes({{"sizes", 3}, {"coordinate_transformation_mode", "align_corners"}}), {x}),
                {0, 4, 8});
    // In double, 3 / 0.6F is just below 5.
    check_close(
        run(make_op("resize", {{"scales", 0.6}, {"coordinate_transformation_mode", "asymmetric"}}), {counting({7})}),
        {0, 1, 3, 4});
    check_refusal(linear, {x.get_shape()}, "either scales or sizes");
    check_refusal(linear.with_attributes({{"mode", "area"}}), {x.get_shape()}, "cubic");
}

TEST_CASE("roialign widens a region to one pixel") {
    // The image is 4y + x, so an average is the value at the region's centre.
    const auto pooled = [](const char* transform, const reals& region) {
        return run(make_op("roialign", {{"coordinate_transformation_mode", transform}}),
                   {counting({1, 1, 4, 4}), floats({1, 4}, region), ints({1}, {0})});
    };
    check_close(pooled("output_half_pixel", {0, 1, 2, 3}), {9});
    check_close(pooled("half_pixel", {1, 1, 3, 4}), {9.5});
    check_close(pooled("half_pixel", {1, 2, 1, 2}), {9});
    check_refusal(make_op("roialign"), {{float_type, {1, 1, 4, 4}}, {float_type, {1, 5}}, {int64_type, {1}}},
                  "4 columns");
}

TEST_CASE("random numbers follow from their seed, and multinomial skips classes with no weight") {
    const auto drawn = [](int seed, element_type type) {
        return run(make_op("random_uniform"), {ints({}, {seed}, uint64_type), noise({4000}, type)}).reals();
    };
    const reals numbers = drawn(1, float_type);
    CHECK_EQ(numbers, drawn(1, float_type));
    CHECK_NE(numbers, drawn(2, float_type));
    CHECK(std::ranges::all_of(numbers, [](double x) { return x >= 0 && x < 1; }));
    CHECK_LT(std::abs(std::reduce(numbers.begin(), numbers.end()) - 2000), 100);
    CHECK_EQ(std::ranges::min(drawn(1, int8_type)), -128);
    CHECK_GE(std::ranges::min(drawn(1, int32_type)), 0);
    CHECK_EQ(run(make_op("random_seed", {{"dtype", uint32_type}}), {}).get_shape(), shape{uint32_type});
    CHECK_EQ(run(make_op("multinomial"), {floats({1, 4}, {0, 1, 1, 4}), floats({1, 4}, {0, 0.2, 0.25, 0.9})}),
             ints({1, 4}, {1, 1, 3, 3}, int32_type));
}

} // namespace ingot::test
