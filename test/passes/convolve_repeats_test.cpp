#include "targets/gpu/passes/convolve_repeats.hpp"
#include "test/passes/rewrite.hpp"

#include <ingot/builder.hpp>

namespace {

using namespace ingot;
using namespace ingot::test;

struct upsampling {
    std::vector<expr> single{2, 32, 3, 1, 4, 1};
    std::vector<expr> repeated{2, 32, 3, 2, 4, 2};
    std::vector<expr> filters{32, 32, 3, 3};
    attributes values{{"padding", {1, 0, 2, 1}}};
    /// Small whole numbers keep every sum exact.
    double largest_weight = 3;
    element_type type = float_type;

    program build() const {
        program p;
        module& m = *p.get_main_module();
        builder b{m};
        const auto numbers = [&](const std::vector<expr>& dims, double largest) {
            std::vector<double> all(product(dims).constant());
            for (std::size_t i = 0; i < all.size(); ++i)
                all[i] = largest - static_cast<double>(i * i / 7 % 7);
            return b.constant(literal{shape{type, dims}, all});
        };
        instruction_ref x = b.broadcast(b.reshape(numbers({2, 32, 3, 4}, 3), single), repeated);
        x = b.reshape(x, {2, 32, repeated[2] * repeated[3], repeated[4] * repeated[5]});
        m.add_return({b.add(make_op("convolution", values), x, numbers(filters, largest_weight))});
        return p;
    }
};

bool is_rewritten(const upsampling& how) {
    program p = how.build();
    run_passes(p, {passes::convolve_repeats{}});
    CHECK((reference_results(p) == reference_results(how.build())));
    return to_text(p) != to_text(how.build());
}

} // namespace

TEST_CASE("a convolution behind a nearest upsampling reads the small image") {
    CHECK(is_rewritten({}));
    CHECK(is_rewritten({.repeated = {2, 32, 3, 1, 4, 4}, .filters = {32, 32, 2, 5}}));
    CHECK(is_rewritten({.values = {}}));
    CHECK(is_rewritten({.values = {{"padding", {3, 1}}}}));
}

TEST_CASE("a convolution stays where its taps do not merge") {
    CHECK_FALSE(is_rewritten({.single = {2, 32, 1, 3, 1, 4}, .repeated = {2, 32, 2, 3, 2, 4}}));
    CHECK_FALSE(is_rewritten({.filters = {32, 32, 3, 4}}));
    CHECK_FALSE(is_rewritten({.filters = {32, 32, 1, 1}}));
    CHECK_FALSE(is_rewritten({.filters = {8, 32, 3, 3}}));
    CHECK_FALSE(is_rewritten({.filters = {32, 16, 3, 3}, .values = {{"group", 2}}}));
    CHECK_FALSE(is_rewritten({.values = {{"stride", {1, 2}}}}));
    CHECK_FALSE(is_rewritten({.values = {{"dilation", {2, 1}}}}));
    CHECK_FALSE(is_rewritten({.largest_weight = 40000, .type = half_type}));
}
