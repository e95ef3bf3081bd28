#include "src/base/expr_node.hpp"
#include "src/base/expr_table.hpp"

#include <ingot/error.hpp>
#include <ingot/index_map.hpp>

#include <doctest/doctest.h>

#include <random>

namespace {

using namespace ingot;

expr batch() { return expr::symbol("batch"); }
expr seq() { return expr::symbol("seq"); }

/// A random expression, and its plain value at each of a list of points.
struct sample {
    expr e;
    std::vector<std::int64_t> plain;
};

class sampler {
public:
    explicit sampler(unsigned seed) : engine_(seed) {
        for (std::int64_t n = 1; n <= 3; ++n)
            for (std::int64_t s = -2; s <= 2; s += 2)
                for (std::int64_t i = 0; i < 2 * n; ++i)
                    for (std::int64_t lane = 0; lane < 4; ++lane)
                        points.push_back({{"n", n}, {"s", s}, {"i", i}, {"lane", lane}});
    }

    sample make(int depth) {
        if (depth == 0)
            return leaf();
        const sample a = make(depth - 1);
        const sample b = make(pick(depth));
        switch (pick(11)) {
        case 0:
        case 1:
            return combine(a, b, a.e + b.e, std::plus<>{});
        case 2:
            return combine(a, b, a.e - b.e, std::minus<>{});
        case 3:
        case 4: {
            const sample scale = positive();
            return combine(a, scale, a.e * scale.e, std::multiplies<>{});
        }
        case 5:
        case 6: {
            const sample divisor = positive();
            return combine(a, divisor, a.e / divisor.e, floor_divide);
        }
        case 7:
        case 8: {
            const sample divisor = positive();
            return combine(a, divisor, a.e % divisor.e, [](auto x, auto y) { return (x % y + y) % y; });
        }
        case 9:
            if (pick(2) == 0)
                return combine(a, b, min(a.e, b.e), [](auto x, auto y) { return std::min(x, y); });
            return combine(a, b, max(a.e, b.e), [](auto x, auto y) { return std::max(x, y); });
        default:
            if (pick(2) == 0)
                return combine(a, b, less(a.e, b.e), std::less<>{});
            return combine(a, b, select(equal(a.e, b.e), b.e + 1, a.e),
                           [](auto x, auto y) { return x == y ? y + 1 : x; });
        }
    }

    std::vector<symbol_values> points;

private:
    int pick(int count) { return static_cast<int>(engine_() % static_cast<unsigned>(count)); }

    sample evaluated(const expr& e) const {
        sample result{e, {}};
        for (const symbol_values& point : points)
            result.plain.push_back(e.evaluate(point));
        return result;
    }

    sample leaf() {
        const expr i = expr::index("i", 2 * n_);
        const expr lane = expr::index("lane", 4);
        const std::vector<expr> leaves{n_, expr::symbol("s", {-2, 2}), i, lane, 4 * i + lane, pick(13) - 4};
        return evaluated(leaves[pick(6)]);
    }

    sample positive() {
        const std::vector<expr> choices{2, 3, 4, 8, 12, n_, 2 * n_, 8 * n_, n_ + 1, 2 * n_ + 2};
        return evaluated(choices[pick(10)]);
    }

    template <class Plain>
    static sample combine(const sample& a, const sample& b, const expr& e, Plain plain) {
        sample result{e, {}};
        for (std::size_t i = 0; i < a.plain.size(); ++i)
            result.plain.push_back(plain(a.plain[i], b.plain[i]));
        return result;
    }

    std::mt19937 engine_;
    expr n_ = expr::symbol("n", {1, 3});
};

bool holds_everywhere(const sample& made, const std::vector<symbol_values>& points) {
    const expr joined = recombine(made.e);
    const interval range = made.e.range();
    const bool nonnegative = is_nonnegative(made.e);
    for (std::size_t i = 0; i < points.size(); ++i) {
        const std::int64_t x = made.plain[i];
        if (made.e.evaluate(points[i]) != x || joined.evaluate(points[i]) != x || x < range.low || x > range.high ||
            (nonnegative && x < 0))
            return false;
    }
    return made.e.substitute(points.back()) == made.plain.back();
}

} // namespace

TEST_CASE("a bound on a quotient is free of the lane where whole vectors lie on either side") {
    const expr lane = expr::index("lane", 8);
    const expr plane = (expr::index("v", 4000) * 8 + lane) / 45;
    for (const expr& channel : {plane, plane % 48}) {
        for (const int bound : {23, 24}) {
            const expr is_first = less(channel, bound);
            CHECK(is_first.depends_on(lane) == (bound == 23));
            int wrong = 0;
            for (int i = 0; i < 6000; ++i) {
                const symbol_values at{{"v", i / 8}, {"lane", i % 8}};
                wrong += static_cast<int>((is_first.evaluate(at) != 0) != (channel.evaluate(at) < bound));
            }
            CHECK(wrong == 0);
        }
    }
}

TEST_CASE("a quotient and a remainder recombine after the remainder has dropped an inner one") {
    const expr channel = expr::index("t", 4000) % 40 * 8 + expr::index("lane", 8);
    CHECK(recombine(channel / 10 * 10 + channel % 10) == channel);
    CHECK(recombine(channel / 10 * 10 + (channel + 1) % 10) != channel);
}

TEST_CASE("simplified expressions, their ranges and proofs agree with brute force") {
    sampler random(7);
    for (int trial = 0; trial < 4000; ++trial) {
        const sample made = random.make(2 + trial % 4);
        REQUIRE_MESSAGE(holds_everywhere(made, random.points), "trial ", trial, ": ", to_text(made.e));
    }
}

TEST_CASE("a table gives each of its expressions the value that it has alone") {
    sampler random(11);
    expr_table table;
    std::vector<std::pair<expr_table::id, sample>> entries;
    for (int trial = 0; trial < 300; ++trial) {
        const sample made = random.make(2 + trial % 4);
        entries.emplace_back(table.add(made.e), made);
    }
    for (std::size_t i = 0; i < random.points.size(); ++i) {
        expr_table::values values{table, random.points[i]};
        for (const auto& [id, made] : entries)
            REQUIRE(values[id] == made.plain[i]);
    }
}

TEST_CASE("a size that is cut again and again keeps one clamp") {
    expr length = seq();
    for (int step = 0; step < 100; ++step)
        length = max(length - 2, 0);
    CHECK(length == max(seq() - 200, 0));
    CHECK(min(min(seq(), 9) + 1, 4) == min(seq() + 1, 4));
    CHECK(max(max(seq() - 3, 0) + 1, 0) == max(seq() - 3, 0) + 1);
}

TEST_CASE("the head and the tail of a size add up to it") {
    CHECK(min(seq(), 3) + max(seq() - 3, 0) == seq());
    CHECK(2 * min(seq(), batch()) + 2 * max(seq(), batch()) == 2 * seq() + 2 * batch());
    CHECK((min(seq(), 3) + max(seq() - 4, 0)).evaluate({{"seq", 9}}) == 8);
    CHECK((2 * min(seq(), 3) + max(seq() - 3, 0)).evaluate({{"seq", 9}}) == 12);
}

TEST_CASE("equal polynomials have one form") {
    CHECK((batch() + seq()) * (batch() - seq()) == batch() * batch() - seq() * seq());
    CHECK(to_text(2 * batch() + 1 - seq() / 2) == "2*batch - seq / 2 + 1");
    CHECK(to_text(-((seq() + 1) % 3) * expr::symbol("a b")) == "-'a b'*((seq + 1) % 3)");
}

TEST_CASE("an index is known to be below its symbolic extent") {
    for (const expr& extent : {seq(), seq() + expr::symbol("past"), seq() + 1, 8 * seq()}) {
        const expr row = expr::index("row", batch());
        const expr column = expr::index("column", extent);
        CHECK((row * extent + column) / extent == row);
        CHECK((row * extent + column) % extent == column);
        CHECK(proved(less(row * extent + column, batch() * extent)));
    }
}

TEST_CASE("the lane leaves quotients and bounds that are the same for a whole vector") {
    const expr v = expr::index("v", 100);
    const expr lane = expr::index("lane", 8);
    CHECK((8 * v + lane) / 64 == v / 8);
    CHECK((8 * v + lane) % 64 == 8 * (v % 8) + lane);
    CHECK(less(8 * v + lane, 32) == less(v, 4));
    CHECK(less(8 * v + lane, 30).depends_on(lane));
}

TEST_CASE("a reshape and its inverse cancel") {
    for (const std::vector<expr>& dims : {std::vector<expr>{5, 3, 1, 4}, std::vector<expr>{batch(), 12, seq(), 32}}) {
        const expr flat = expr::index("flat", product(dims) / 4) * 4 + expr::index("lane", 4);
        CHECK(linearize(delinearize(flat, dims), dims) == flat);
        const tensor_index index = index_symbols("i", dims);
        const std::vector<expr> merged{dims[0] * dims[1], dims[2] * dims[3]};
        CHECK(reshape_index(reshape_index(index, dims, merged), merged, dims) == index);
    }
}

TEST_CASE("limits at the ends of int64 clamp without overflow") {
    constexpr interval all{};
    CHECK(min(all.high, seq()) == seq());
    CHECK(max(all.low, seq()) == seq());
    CHECK(proved(less(all.low, seq())));
    CHECK(min(min(seq(), 512), seq()) == min(seq(), 512));
    CHECK_THROWS_AS(expr{all.high} + 1, error);
}

TEST_CASE("sizes broadcast to the simplest form that is right") {
    const auto broadcast = [](const expr& a, const expr& b) { return broadcast_dims({&a, 1}, {&b, 1}).at(0); };
    CHECK(broadcast(seq(), 1) == seq());
    CHECK(broadcast(seq(), 7) == 7);
    CHECK(broadcast(min(seq(), 512), seq()) == seq());
    const expr open = broadcast(batch(), seq());
    CHECK(open == broadcast(seq(), batch()));
    CHECK(broadcast(open, seq()) == open);
    CHECK(open.evaluate({{"batch", 1}, {"seq", 0}}) == 0);
    CHECK(open.evaluate({{"batch", 5}, {"seq", 1}}) == 5);
    CHECK_THROWS_AS(broadcast(2, 3), error);
}
