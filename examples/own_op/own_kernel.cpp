// A user's own kernel, the pass that puts it to work, and a pipeline with that pass in it.

#include <ingot/ingot.hpp>
#include <ingot/own_kernel.hpp>
#include <ingot/pipeline.hpp>

#include <algorithm>
#include <cmath>

namespace match = ingot::match;
using ingot::kernel::value;

/// Divides each row by the sum of its magnitudes.
struct l1_normalize {
    static constexpr std::string_view name = "l1_normalize";

    ingot::shape compute_shape(const ingot::input_shapes& inputs) const {
        inputs.expect_count(1);
        if (inputs[0].ndim() != 2 || inputs[0].type() != ingot::float_type)
            ingot::fail("it takes a matrix of floats, not ", inputs[0]);
        return inputs[0];
    }

    ingot::argument evaluate(const ingot::shape& output, const ingot::input_values& inputs) const {
        const std::size_t length = output.lens()[1];
        std::vector<double> x = inputs[0].reals();
        std::vector<double> sums(output.lens()[0]);
        for (std::size_t i = 0; i < x.size(); ++i)
            sums[i / length] += std::abs(x[i]);
        for (std::size_t i = 0; i < x.size(); ++i)
            x[i] /= sums[i / length];
        return ingot::argument::from_values(output, x);
    }

    void generate(ingot::kernel_builder& k) const {
        const std::vector<ingot::expr>& dims = k.input_shapes()[0].dims();
        k.flops = 3 * dims[0] * dims[1];
        k.for_each_block(dims[0], [&](const value& row) {
            const value length = k.size(dims[1]);
            const auto magnitude = [&](const value& i) { return abs(k.load(0, row * length + i)); };
            const value sum = k.reduce(length, k.code().zero(ingot::float_type), magnitude, std::plus{});
            k.for_each_in_block(
                length, [&](const value& i) { k.store(0, row * length + i, k.load(0, row * length + i) / sum); });
        });
    }
};

/// x / broadcast(sum(|x|)), over the rows of a float matrix.
struct division_by_magnitudes {
    auto matcher() const {
        auto magnitudes = match::name("abs")(match::used_once(), match::arg(0).bind("x"));
        auto sum = match::name("reduce_sum")(match::used_once(), match::arg(0)(magnitudes)).bind("sum");
        auto divisor = match::name("multibroadcast")(match::used_once(), match::arg(0)(sum));
        return match::name("div")(match::arg(0).bind("x"), match::arg(1)(divisor));
    }
    void apply(ingot::module& m, const match::result& found) const {
        const ingot::operation& sum = found["sum"]->get_operator();
        const bool is_over_rows = sum == ingot::make_op("reduce_sum", {{"axes", {1}}}) ||
                                  sum == ingot::make_op("reduce_sum", {{"axes", {-1}}});
        if (is_over_rows && found["x"]->dims().size() == 2 && found["x"]->type() == ingot::float_type)
            m.replace_instruction(found.root, l1_normalize{}, found["x"]);
    }
};

struct find_l1_normalize {
    std::string name() const { return "find_l1_normalize"; }
    void apply(ingot::module& m) const { match::find_matches(m, division_by_magnitudes{}); }
};

/// The pass comes late, so that it finds the pattern however a model has spelled it.
std::vector<ingot::pass> own_pipeline(const ingot::target& t) {
    std::vector<ingot::pass> passes = ingot::get_passes(t);
    ingot::insert_pass_before(passes, "flatten_dots", find_l1_normalize{});
    return passes;
}

ingot::program normalized(int axis) {
    ingot::program p;
    ingot::builder b{*p.get_main_module()};
    auto x = p.get_main_module()->add_parameter("x", {ingot::float_type, {ingot::expr::symbol("rows"), 500}});
    auto sum = b.add(ingot::make_op("reduce_sum", {{"axes", {axis}}}), b.elementwise("abs", {x}));
    b.elementwise("neg", {b.elementwise("div", {x, sum})});
    return p;
}

/// An error unless the pipeline uses the kernel for rows, and only for those.
void check_pipeline(const ingot::target& t) {
    for (const int axis : {0, 1}) {
        const ingot::executable exe = normalized(axis).compile(t, {.passes = own_pipeline(t)});
        if (std::ranges::count(exe.kernels(), "own", &ingot::kernel_info::family) != axis)
            ingot::fail("the pass is wrong for axis ", axis, " on ", t.name());
    }
}

struct test_l1_normalize : verify_program<test_l1_normalize> {
    ingot::program create_program() const {
        ingot::program p;
        auto* m = p.get_main_module();
        const ingot::shape matrix{ingot::float_type, {ingot::expr::symbol("rows"), ingot::expr::symbol("length")}};
        m->add_instruction(l1_normalize{}, m->add_parameter("x", matrix));
        return p;
    }
};

struct test_own_pipeline : verify_program<test_own_pipeline> {
    ingot::program create_program() const { return normalized(1); }
    std::vector<ingot::pass> get_passes(const ingot::target& t) const {
        check_pipeline(t);
        return own_pipeline(t);
    }
};
