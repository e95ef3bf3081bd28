// A user's own op, pass and verify tests. The program takes the arguments of test_verify.

#include <ingot/ingot.hpp>

#include <algorithm>

namespace match = ingot::match;

/// scale * max(x, 0)^2. The decomposition is all that a target needs; the evaluation is what it is checked against.
struct squared_relu {
    static constexpr std::string_view name = "squared_relu";
    double scale = 1;

    static auto reflect(auto& self) { return ingot::fields(ingot::field("scale", self.scale)); }

    ingot::shape compute_shape(const ingot::input_shapes& inputs) const {
        inputs.expect_count(1);
        return inputs[0];
    }

    ingot::argument evaluate(const ingot::shape& output, const ingot::input_values& inputs) const {
        std::vector<double> values = inputs[0].reals();
        for (double& x : values)
            x = scale * std::max(x, 0.0) * std::max(x, 0.0);
        return ingot::argument::from_values(output, values);
    }

    ingot::instruction_ref decompose(ingot::builder& b, const std::vector<ingot::instruction_ref>& inputs) const {
        auto positive = b.elementwise("relu", inputs);
        return b.elementwise("mul", {b.elementwise("mul", {positive, positive}), b.scalar_like(positive, scale)});
    }
};

/// Both operands are bound to one name, so they must be the same instruction.
struct product_of_relu {
    auto matcher() const {
        return match::name("mul")(match::arg(0)(match::name("relu").bind("relu")), match::arg(1).bind("relu"));
    }
    void apply(ingot::module& m, const match::result& found) const {
        m.replace_instruction(found.root, squared_relu{}, found["relu"]->input(0));
    }
};

struct find_squared_relu {
    std::string name() const { return "find_squared_relu"; }
    void apply(ingot::module& m) const { match::find_matches(m, product_of_relu{}); }
};

struct test_squared_relu : verify_program<test_squared_relu> {
    ingot::program create_program() const {
        ingot::program p;
        auto* m = p.get_main_module();
        auto x = m->add_parameter("x", {ingot::float_type, {ingot::expr::symbol("rows"), 100}});
        m->add_instruction(ingot::make_op("squared_relu", {{"scale", 0.5}}), x);
        return p;
    }
};

struct test_find_squared_relu : verify_program<test_find_squared_relu> {
    ingot::program create_program() const {
        return ingot::parse_text(R"(x = @param "x" : half[4, 64]  r = relu(x)  y = mul(r, r))");
    }
    ingot::compile_options get_compile_options() const { return {.extra_passes = {find_squared_relu{}}}; }
};

int main(int argc, char** argv) {
    ingot::register_op(squared_relu{});

    ingot::program p = test_find_squared_relu{}.create_program();
    ingot::run_passes(p, {find_squared_relu{}});
    if (p.get_main_module()->get_returns()[0]->name() != squared_relu::name)
        ingot::fail("the pass did not fire on\n", p);

    return ingot::verify_main(argc, argv);
}
