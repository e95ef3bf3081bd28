#include <ingot/error.hpp>
#include <ingot/generate.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

using namespace ingot;

TEST_CASE("every code of the narrow floats reads and writes back, and ties round to even") {
    for (const element_type type :
         {half_type, bf16_type, fp8e4m3fn_type, fp8e5m2_type, fp8e4m3fnuz_type, fp8e5m2fnuz_type}) {
        int wrong = 0;
        double largest = 0;
        for (std::uint32_t code = 0; code < 1U << (8 * size_of(type)); ++code) {
            const double x = read_real(type, &code);
            if (!std::isfinite(x))
                continue;
            std::uint32_t again = 0;
            write_real(type, &again, x);
            wrong += static_cast<int>(again != code);
            largest = std::max(largest, x);
            const std::uint32_t next_code = code + 1;
            const double next = read_real(type, &next_code);
            if (x >= 0 && next > x && std::isfinite(next))
                wrong += static_cast<int>(round_to(type, (x + next) / 2) != (code % 2 == 0 ? x : next));
        }
        CHECK(wrong == 0);
        CHECK(largest == format_of(type).largest);
    }
}

TEST_CASE("overflow saturates only where it is asked to") {
    const auto unsaturated = [](element_type type, double x) {
        std::uint8_t code = 0;
        write_real(type, &code, x, false);
        return read_real(type, &code);
    };
    CHECK(round_to(fp8e4m3fn_type, INFINITY) == 448);
    CHECK(unsaturated(fp8e4m3fn_type, 464) == 448);
    CHECK(std::isnan(unsaturated(fp8e4m3fn_type, 465)));
    CHECK(unsaturated(fp8e5m2_type, -1e6) == -INFINITY);
    CHECK(round_to(half_type, 65520) == INFINITY);
    CHECK(round_to(int8_type, -1e9) == -128);
    CHECK(round_to(uint8_type, 255.9) == 255);
    CHECK(round_to(int32_type, NAN) == 0);
}

TEST_CASE("a large integer rounds once") {
    const std::int64_t just_above_tie = (std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1;
    const argument x = argument::from_values(shape{float_type}, std::vector{just_above_tie});
    CHECK(x.reals().at(0) == 0x1p60 + 0x1p37);
}

TEST_CASE("a strided view reads in row-major order") {
    std::vector<float> memory{0, 1, 2, 3, 4, 5};
    const argument view{shape{float_type, {3, 2}}, &memory[2], nullptr, {-1, 3}};
    CHECK(view.to_vector<int>() == std::vector{2, 5, 1, 4, 0, 3});
    CHECK_THROWS_AS(argument::from_values(shape{float_type, {2}}, memory), error);
}

TEST_CASE("generated values depend on the seed alone") {
    const shape s{half_type, {1000}};
    CHECK(generate_argument(s, 1) == generate_argument(s, 1));
    CHECK(generate_argument(s, 1) != generate_argument(s, 2));
    CHECK(std::ranges::all_of(generate_argument(s).reals(), [](double x) { return x >= -1 && x < 1; }));
}
