#include "targets/codegen/division.hpp"

#include "src/base/expr_node.hpp"
#include "test/kernel/elementwise.hpp"

#include <doctest/doctest.h>

#include <random>

namespace {

using namespace ingot;
using integers = std::vector<std::int64_t>;

/// Pairs of small numbers, and multiples of all magnitudes with their neighbours, up to `most`.
struct cases {
    explicit cases(std::int64_t most) {
        for (std::int64_t divisor = 1; divisor <= 70; ++divisor)
            for (std::int64_t dividend = 0; dividend <= 300; ++dividend)
                add(dividend, divisor);
        std::mt19937_64 random{static_cast<std::uint64_t>(most)};
        const auto up_to = [&](std::int64_t last) {
            return std::uniform_int_distribution<std::int64_t>{1, last}(random);
        };
        for (std::int64_t top = most; top > 0; top /= 2) {
            for (int i = 0; i < 200; ++i) {
                const std::int64_t divisor = i < 3 ? std::min(top + i, most) : up_to(top);
                const std::int64_t multiple = up_to(most / divisor) * divisor;
                for (const std::int64_t dividend : {multiple - 1, multiple, most / divisor * divisor, most})
                    add(dividend, divisor);
            }
        }
    }

    void add(std::int64_t dividend, std::int64_t divisor) {
        dividends.insert(dividends.end(), {dividend, -dividend - 1});
        divisors.insert(divisors.end(), 2, divisor);
    }

    integers dividends;
    integers divisors;
};

TEST_CASE("division by a multiplier gives the quotient rounded down, and its remainder") {
    for (const element_type type : {int32_type, int64_type}) {
        const cases all{(std::int64_t{1} << (type == int32_type ? 31 : 62)) - 1};
        const expr multiplier = codegen::multiplier_for(expr::symbol("d", {1, interval{}.high}), type);
        integers multipliers;
        for (const std::int64_t divisor : all.divisors)
            multipliers.push_back(multiplier.evaluate({{"d", divisor}}));

        for (const test::vector_unit& unit : test::vector_units()) {
            const std::vector<argument> results =
                test::run_elementwise(unit,
                                      {test::padded_list(type, all.dividends), test::padded_list(type, all.divisors),
                                       test::padded_list(int64_type, multipliers)},
                                      [](const kernel::values& x) {
                                          const codegen::division any = codegen::divide_signed(x[0], x[1], x[2]);
                                          return kernel::values{any.quotient, any.remainder,
                                                                codegen::divide_natural(x[0], x[1], x[2]).remainder};
                                      });
            const integers quotients = results[0].to_vector<std::int64_t>();
            const integers remainders = results[1].to_vector<std::int64_t>();
            const integers natural_remainders = results[2].to_vector<std::int64_t>();
            std::size_t wrong = 0;
            for (std::size_t i = 0; i < all.dividends.size(); ++i) {
                const std::int64_t quotient = floor_divide(all.dividends[i], all.divisors[i]);
                const std::int64_t rest = all.dividends[i] - quotient * all.divisors[i];
                wrong += static_cast<std::size_t>(quotients[i] != quotient || remainders[i] != rest ||
                                                  (all.dividends[i] >= 0 && natural_remainders[i] != rest));
            }
            CHECK(wrong == 0);
        }
    }
}

} // namespace
