#include "src/runtime/runtime.hpp"

#include <doctest/doctest.h>

namespace ingot::runtime {
namespace {

using shapes = std::map<std::string, shape>;

executable make_example() {
    const expr batch = expr::symbol("batch");
    const expr seq = expr::symbol("seq", {1, 512});
    return make_executable({
        .family = "cpu",
        .inputs = {{"mask", shape(bool_type, {batch, seq * 2})}, {"x", shape(float_type, {batch, seq, 4})}},
        .outputs = {{"y", shape(half_type, {batch * seq, 2})}},
        .steps = {check_step{equal(seq % 2, 0), "the sequence must split into pairs"}},
    });
}

shapes inputs(std::vector<expr> mask, std::vector<expr> x, element_type type = float_type) {
    return {{"mask", shape(bool_type, std::move(mask))}, {"x", shape(type, std::move(x))}};
}

TEST_CASE("the outputs' shapes follow from the inputs'") {
    CHECK(make_example().output_shapes(inputs({3, 12}, {3, 6, 4})).at(0) == shape(half_type, {18, 2}));
    CHECK(make_example().output_shapes(inputs({0, 12}, {0, 6, 4})).at(0) == shape(half_type, {0, 2}));
}

TEST_CASE("an input that does not fit is named, with what was given and what is expected") {
    const executable exe = make_example();
    CHECK_THROWS_WITH(exe.output_shapes(inputs({3, 12}, {3, 6, 4}, double_type)),
                      "input 'x' is double[3, 6, 4], but float[batch, seq, 4] is expected: "
                      "convert its elements to float");
    CHECK_THROWS_WITH(exe.output_shapes(inputs({3, 12}, {3, 6})), doctest::Contains("its rank must be 3"));
    CHECK_THROWS_WITH(exe.output_shapes(inputs({3, 12}, {3, 6, 5})), doctest::Contains("axis 2 must have size 4"));
    CHECK_THROWS_WITH(exe.output_shapes(inputs({3, 0}, {3, 0, 4})), doctest::Contains("seq must be from 1 to 512"));
}

TEST_CASE("inputs at odds with each other are both named") {
    const executable exe = make_example();
    CHECK_THROWS_WITH(exe.output_shapes(inputs({2, 12}, {3, 6, 4})),
                      "input 'x' is float[3, 6, 4], but float[batch, seq, 4] is expected: axis 0 must have size 2; "
                      "batch is 2 from axis 0 of input 'mask' bool[2, 12]; in an ONNX model, any_sizes (--any-sizes) "
                      "lets sizes of one name differ");
    CHECK_THROWS_WITH(exe.output_shapes(inputs({3, 6}, {3, 6, 4})),
                      doctest::Contains("axis 1 must have size 12; seq is 6 from axis 1 of input 'x'"));
}

TEST_CASE("a failed check names the inputs that its symbols come from") {
    CHECK_THROWS_WITH(make_example().output_shapes(inputs({3, 10}, {3, 5, 4})),
                      "the sequence must split into pairs; seq is 5 from axis 1 of input 'x' float[3, 5, 4]");
}

TEST_CASE("a missing or unknown input is named") {
    shapes given = inputs({3, 12}, {3, 6, 4});
    given.emplace("z", shape(float_type));
    CHECK_THROWS_WITH(make_example().output_shapes(given), doctest::Contains("there is no input 'z'"));
    given.erase("z");
    given.erase("x");
    CHECK_THROWS_WITH(make_example().output_shapes(given), doctest::Contains("input 'x' is missing"));
}

} // namespace
} // namespace ingot::runtime
