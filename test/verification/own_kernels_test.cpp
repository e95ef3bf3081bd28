#include "test/own_ops.hpp"

#include <ingot/ingot.hpp>

#include <doctest/doctest.h>

namespace ingot::test {
namespace {

/// Its kernel has another factor than its evaluation.
struct miscoded {
    static constexpr std::string_view name = "miscoded";
    double factor = 2;

    shape compute_shape(const input_shapes& inputs) const { return inputs[0]; }
    argument evaluate(const shape& output, const input_values& inputs) const {
        return scale_and_add{}.evaluate(output, inputs);
    }
    void generate(kernel_builder& k) const { scale_and_add{factor}.generate(k); }
};

bool passes(double factor, element_type type) {
    program p;
    instruction_ref x = p.get_main_module()->add_parameter("x", {type, {300}});
    p.get_main_module()->add_instruction(miscoded{factor}, x, x);
    return verify(p, make_target("cpu"), generate_inputs(p).values).passed();
}

TEST_CASE("an own kernel is held to its evaluation, as closely as its type allows") {
    CHECK(passes(2, float_type));
    CHECK(passes(2, half_type));
    CHECK_FALSE(passes(2.0001, float_type));
    CHECK_FALSE(passes(2.02, half_type));
}

} // namespace
} // namespace ingot::test
