#include "passes/simplify/factor_broadcasts.hpp"
#include "test/passes/rewrite.hpp"

#include <ingot/builder.hpp>

namespace {

using namespace ingot;
using namespace ingot::test;

/// A product of three parts, of which the middle one is broadcast.
struct joined_features {
    std::vector<expr> outer{2, 4, 6, 7};
    std::vector<expr> single{2, 32, 1, 1};
    std::vector<expr> middle{2, 32, 6, 7};
    std::int64_t axis = 1;
    std::vector<expr> weights{5, 40, 1, 1};
    operation op = make_op("convolution");
    bool returns_concat = false;

    program build() const {
        program p;
        module& m = *p.get_main_module();
        builder b{m};
        // Small whole numbers keep every sum exact.
        const auto numbers = [&](const std::vector<expr>& dims, std::size_t seed) {
            std::vector<double> all(product(dims).constant());
            for (std::size_t i = 0; i < all.size(); ++i)
                all[i] = 3 - static_cast<double>((i + seed) * i / 7 % 7);
            return b.constant(literal{shape{half_type, dims}, all});
        };
        instruction_ref joined = b.add(make_op("concat", {{"axis", axis}}), numbers(outer, 1),
                                       b.broadcast(numbers(single, 2), middle), numbers(outer, 3));
        instruction_ref result = b.add(op, joined, numbers(weights, 4));
        m.add_return(returns_concat ? std::vector{result, joined} : std::vector{result});
        return p;
    }
};

bool is_rewritten(const joined_features& how) {
    program p = how.build();
    run_passes(p, {passes::factor_broadcasts{}});
    CHECK((reference_results(p) == reference_results(how.build())));
    return to_text(p) != to_text(how.build());
}

} // namespace

TEST_CASE("features that are the same at every position are multiplied once") {
    CHECK(is_rewritten({}));
    CHECK(is_rewritten({.single = {32, 1, 1}, .op = make_op("convolution", {{"stride", {2, 1}}})}));
    CHECK(is_rewritten({{2, 40, 4}, {2, 1, 32}, {2, 40, 32}, -1, {2, 40, 3}, make_op("dot")}));
    CHECK(is_rewritten({{40, 4}, {32}, {40, 32}, 1, {40, 3}, make_op("dot")}));
}

TEST_CASE("a product keeps features that vary, or that a window sees beside padding") {
    CHECK_FALSE(is_rewritten({.single = {2, 32, 6, 1}}));
    CHECK_FALSE(is_rewritten({.weights = {5, 40, 3, 3}}));
    CHECK_FALSE(is_rewritten({.op = make_op("convolution", {{"padding", {1, 1}}})}));
    CHECK_FALSE(is_rewritten({.weights = {4, 20, 1, 1}, .op = make_op("convolution", {{"group", 2}})}));
    CHECK_FALSE(is_rewritten({.returns_concat = true}));
    CHECK_FALSE(is_rewritten({{4, 40}, {1, 40}, {32, 40}, 0, {40, 3}, make_op("dot")}));
}
