#include "test/kernel/test_kernel.hpp"

#include <cmath>
#include <limits>

namespace ingot::test {
namespace {

using namespace kernel;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double unwritten = test_kernel::unwritten;

std::vector<place> places() {
    std::vector<place> all = {on_host(), simulated("sm_80"), simulated("gfx942")};
    // AVX2 has no masked accesses of 8 or 16 bits.
    if (host_machine().vector_bytes == 64)
        all.push_back({"cpu", {.machine = {.processor = "haswell", .features = "+avx2,+f16c,+fma"}}});
    if (const std::vector<place> card = all_on_nvidia_card(); !card.empty())
        all.push_back(card.back());
    return all;
}

/// Runs one thread everywhere, and compares its outputs followed by the lanes of the values that it gives.
void check_results(const numbers& expected, const std::function<values(test_kernel&)>& body) {
    for (const place& where : places()) {
        INFO(where.name());
        test_kernel k(where);
        for (const value& x : body(k))
            k.output(x.type(), x.lanes()).store(0, x);
        CHECK(k.run() == expected);
    }
}

TEST_CASE("float arithmetic repeats scalars and numbers beside vectors") {
    for (const element_type type : {float_type, double_type})
        check_results({5, -2, 1, -6, 6, -8, 1.5, -2, -3, 4, 7, -7, 3, 4, 3, 4}, [&](test_kernel& k) -> values {
            const value x = k.loaded(type, {3, -4});
            const value y = k.loaded(type, {2});
            return {x + y, x - 2, y * x, x / 2.0, -x, fma(x, y, 1), abs(x), sqrt(x * x)};
        });
}

TEST_CASE("a product and a sum round apart, and fma rounds once") {
    check_results({0, -0x1p-26}, [](test_kernel& k) -> values {
        const value a = k.loaded(float_type, {1 + 0x1p-13});
        const value b = k.loaded(float_type, {1 - 0x1p-13});
        return {a * b - 1, fma(a, b, -1)};
    });
}

TEST_CASE("rounding to integers") {
    check_results({2, -2, 3, 3, -1, 4, 2, -2, 4}, [](test_kernel& k) -> values {
        const value x = k.loaded(float_type, {2.5, -1.5, 3.5});
        return {floor(x), ceil(x), nearbyint(x)};
    });
}

TEST_CASE("integer arithmetic follows the type's sign") {
    check_results({-3, -1, -4, 1, -7, 7, 7, -28, 124, 124, 0, 1, 249, 3, 9, 251, 6}, [](test_kernel& k) -> values {
        const value s = k.loaded(int8_type, {-7});
        const value u = bitcast(s, uint8_type);
        return {s / 2,  s % 2, s >> 1,    s < 1,  min(s, 1), abs(s), -s,     s << 2, u / 2,
                u >> 1, u < 1, min(u, 1), abs(u), u + 10,    u & 15, u | 10, u ^ 255};
    });
}

TEST_CASE("only != holds of NaN, and min and max pass it on") {
    check_results({0, 0, 0, 1, 0, 0, 0, 1, 0, 1, 1, 0, 1, 1, 0, 1, 1, 0}, [](test_kernel& k) -> values {
        const value x = k.loaded(float_type, {nan, 1});
        const value a = k.loaded(float_type, {nan, 1, 2});
        const value b = k.loaded(float_type, {1, nan, 3});
        return {x < 1, x <= 1, x > 1, x >= 1, x == 1, x != 1, min(a, b) != min(a, b), max(a, b) != max(a, b)};
    });
}

TEST_CASE("bools combine and select") {
    check_results({0, 1, 0, 0, 1, 1, 5, 7, 1, 2, 0.5, 2}, [](test_kernel& k) -> values {
        const value m = k.loaded(bool_type, {1, 0});
        const value x = k.loaded(half_type, {1, 2});
        return {!m, m & !m, m | !m, select(m, 5, 7), select(extract(m, 0), x, 0), select(m, 0.5, x)};
    });
}

TEST_CASE("casts among the wide types") {
    check_results({-2, 254, -2, 4294967294, -2, 1, 1, 1, -1, 200, 0.1F}, [](test_kernel& k) -> values {
        const value i = k.loaded(int32_type, {-2});
        const value truth = cast(i, bool_type);
        return {cast(i, int64_type),
                cast(i, uint8_type),
                cast(i, float_type),
                cast(cast(i, uint32_type), double_type),
                cast(cast(i, int8_type), int16_type),
                truth,
                cast(truth, int8_type),
                cast(truth, float_type),
                cast(k.loaded(float_type, {-1.9}), int32_type),
                cast(k.loaded(double_type, {200.5}), uint8_type),
                cast(k.loaded(double_type, {0.1}), float_type)};
    });
}

TEST_CASE("native casts to narrow floats round to nearest even") {
    const numbers given = {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11, 1e-7, 1e-39, -7e4, 3.4e38};
    for (const place& where : places()) {
        for (const element_type type : {half_type, bf16_type}) {
            test_kernel k(where);
            if (!k.converts_natively(type))
                continue;
            INFO(where.name(), " ", type);
            const value narrow = cast(k.loaded(float_type, given), type);
            k.output(type, 8).store(0, narrow);
            k.output(float_type, 8).store(0, cast(narrow, float_type));
            CHECK(k.run() == tabulate(16, [&](int i) { return round_to(type, round_to(float_type, given[i % 8])); }));
        }
    }
}

TEST_CASE("constants") {
    const double infinity = std::numeric_limits<double>::infinity();
    check_results({0.10009765625, 448, -infinity, 0x1p40, 1, -2, 3, 0, 0}, [&](test_kernel& k) -> values {
        return {k.real(bf16_type, 0.1),           k.real(fp8e4m3fn_type, 1000),       k.real(fp8e5m2_type, -infinity),
                k.integer(int64_type, 1LL << 40), k.integers(int16_type, {1, -2, 3}), k.zero(half_type, 2)};
    });
}

TEST_CASE("lanes move for every size of element") {
    for (const element_type type : {int8_type, fp8e4m3fn_type, bf16_type, float_type, int64_type})
        check_results({3, 2, 3, 5, 1, 4, 4, 4, 1, 2, 3, 6, 4, 5, 6, 3}, [&](test_kernel& k) -> values {
            const value a = k.loaded(type, {1, 2, 3});
            const value b = k.loaded(type, {4, 5});
            const value c = k.loaded(type, {6});
            return {extract(a, 2),           slice(a, 1, 2),    shuffle(a, b, {4, 0, 3}),
                    splat(extract(b, 0), 2), concat({a, c, b}), concat({c, shuffle(b, a, {4})})};
        });
}

TEST_CASE("a bitcast changes the number of lanes, low bytes first") {
    check_results({0x0201, 0x0403, 1, 2, 3, 4}, [](test_kernel& k) -> values {
        const value pairs = bitcast(k.loaded(uint8_type, {1, 2, 3, 4}), uint16_type);
        return {pairs, bitcast(bitcast(pairs, float_type), int8_type)};
    });
}

TEST_CASE("masked accesses touch only their lanes") {
    for (const element_type type : {uint8_type, half_type, bf16_type, float_type, double_type}) {
        const double left = round_to(type, unwritten);
        check_results({1, left, 3, left, 1, left, 3, 1, 0, 3, 0, 0, 0, 2, 3, 3, 0, 1, 0},
                      [&](test_kernel& k) -> values {
                          const buffer in = k.input(type, {1, 2, 3});
                          const value mask = k.loaded(bool_type, {1, 0, 1, 0});
                          const value x = in.load(0, 4, {.mask = mask});
                          const value offsets = k.loaded(int32_type, {2, 1000, 0, -1000});
                          k.output(type, 3).store(0, x, {.mask = mask});
                          const buffer out = k.output(type, 4);
                          out.scatter(offsets + 1, in.gather(offsets, mask), mask);
                          out.store(0, x, {.mask = extract(mask, 1)});
                          return {x, in.load(k.number(1LL << 40), 2, {.mask = extract(mask, 1)}),
                                  in.load(1, 2, {.mask = extract(mask, 0)}), in.gather(offsets, mask)};
                      });
    }
}

TEST_CASE("offsets keep their value when their constants are taken out") {
    check_results({13, 5, 20, 2, 7, 4}, [](test_kernel& k) -> values {
        const buffer in = k.input(int32_type, tabulate(32, [](int i) { return i; }));
        const value i = cast(k.number(3), int32_type);
        const value largest = cast(k.number(std::numeric_limits<std::int32_t>::max()), int32_type);
        in.prefetch(k.number(1LL << 40));
        return {in.load((2 * (i + 1)) + (2 + i)),       in.load(i + 4 + -2),
                in.load(cast((i + 2) * 4, int64_type)), in.at(10).load((0 - i - 6) + 1),
                in.load(largest + largest + 9),         in.as(uint8_type).load(16)};
    });
}

TEST_CASE("loops carry values, and may run no times") {
    check_results({3, 12, 1.5, 1.5, 5, 128}, [](test_kernel& k) -> values {
        const auto count = [](const value& i, const values& now) -> values { return {now[0] + 1, now[1] + i, now[2]}; };
        const values first = {k.zero(int32_type), k.zero(int64_type), splat(k.real(bf16_type, 1.5), 2)};
        values results = k.loop(1, k.number(8), 3, first, count);
        results.push_back(k.loop(k.number(4), 4, 1, first, count)[0] + 5);
        results.push_back(k.loop_while(
            {k.number(1)}, [](const values& now) { return now[0] < 100; },
            [](const values& now) { return values{now[0] * 2}; })[0]);
        return results;
    });
}

TEST_CASE("branches and local memory work inside loops") {
    check_results({-3, 20, unwritten, 0}, [](test_kernel& k) -> values {
        const buffer out = k.output(int32_type, 4);
        const buffer kept = k.local(int32_type, 4);
        const value end = cast(k.number(4), int32_type);
        k.loop(0, end, 1, [&](const value& i) {
            kept.store(i, k.branch((i & 1) == 0, [&] { return values{i * 10}; }, [&] { return values{-i}; })[0]);
        });
        k.loop(0, end, 1, [&](const value& i) { k.when(i != 2, [&] { out.store(i, kept.load(3 - i)); }); });
        return {};
    });
}

TEST_CASE("an intrinsic may have several results") {
    check_results({44, 1}, [](test_kernel& k) {
        return k.intrinsic("llvm.uadd.with.overflow", {{uint8_type}, {bool_type}},
                           {k.loaded(uint8_type, {200}), k.integer(uint8_type, 100)});
    });
}

TEST_CASE("a host kernel covers its range of blocks, and a loop that fills memory calls no library") {
    test_kernel k(on_host());
    const buffer out = k.output(uint8_type, 1000);
    k.loop(k.first_block(), k.end_block(), 1, [&](const value& i) { out.store(i, k.zero(uint8_type)); });
    CHECK(k.run(999) == tabulate(1000, [](int i) { return i < 999 ? 0 : unwritten; }));
}

} // namespace
} // namespace ingot::test
