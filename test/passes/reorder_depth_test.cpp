#include "targets/gpu/passes/reorder_depth.hpp"
#include "test/passes/rewrite.hpp"

#include <ingot/builder.hpp>

namespace {

using namespace ingot;
using namespace ingot::test;

struct flattening {
    /// Of an input of [20, 2, 3, 4].
    std::vector<std::int64_t> order{0, 3, 1, 2};
    std::int64_t depth = 24;
    bool has_constant_weights = true;
    bool returns_weights = false;

    program build() const {
        program p;
        module& m = *p.get_main_module();
        builder b{m};
        std::vector<double> numbers(depth * 5);
        for (std::size_t i = 0; i < numbers.size(); ++i)
            numbers[i] = static_cast<double>(i * i % 11);
        const shape matrix{float_type, {depth, 5}};
        instruction_ref w = has_constant_weights ? b.constant(literal{matrix, numbers}) : m.add_parameter("w", matrix);
        // Whole numbers keep every sum exact.
        instruction_ref x = b.convert(m.add_parameter("x", {int8_type, {20, 2, 3, 4}}), float_type);
        instruction_ref y = b.add(make_op("dot"), b.reshape(b.transpose(x, order), {480 / depth, depth}), w);
        m.add_return(returns_weights ? std::vector{y, w} : std::vector{y});
        return p;
    }
};

bool is_rewritten(const flattening& how) {
    program p = how.build();
    run_passes(p, {passes::reorder_depth{}});
    CHECK((reference_results(p) == reference_results(how.build())));
    return to_text(p) != to_text(how.build());
}

} // namespace

TEST_CASE("a product takes a flattened image with its channels last") {
    CHECK(is_rewritten({}));
    CHECK(is_rewritten({.order = {0, 1, 3, 2}, .depth = 12}));
    CHECK(is_rewritten({.order = {0, 1, 3, 2}}));
}

TEST_CASE("a product keeps its depth where another order gains nothing") {
    CHECK_FALSE(is_rewritten({.order = {0, 2, 1, 3}}));
    CHECK_FALSE(is_rewritten({.depth = 6}));
    CHECK_FALSE(is_rewritten({.depth = 8}));
    CHECK_FALSE(is_rewritten({.has_constant_weights = false}));
    CHECK_FALSE(is_rewritten({.returns_weights = true}));
}
