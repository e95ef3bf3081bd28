#include "targets/cpu/passes/pack_weights.hpp"

#include <ingot/builder.hpp>
#include <ingot/generate.hpp>
#include <ingot/program.hpp>

#include <doctest/doctest.h>

namespace {

using namespace ingot;
using dims = std::vector<expr>;

struct packing {
    program p;
    module& m = *p.get_main_module();
    builder b{m};
    std::int64_t word = 1;

    instruction_ref input(const dims& sizes) { return m.add_parameter(to_text("x", m.size()), {int32_type, sizes}); }
    instruction_ref weight(const dims& sizes) { return m.add_literal(generate_literal({int32_type, sizes})); }
    instruction_ref dot(instruction_ref left, instruction_ref right) { return b.add(make_op("dot"), left, right); }

    std::vector<argument> results() const {
        parameter_map inputs;
        for (instruction_ref x : m.get_parameters())
            inputs[x->parameter_name()] = generate_argument(x->get_shape().substitute({{"n", 3}}), 1);
        return p.compile(make_target("ref")).eval(inputs);
    }

    /// Packs in panels of 4, checks that the results stay, and gives the dimensions of the literals.
    std::string literals_after_packing(const std::vector<instruction_ref>& outputs) {
        m.add_return(outputs);
        const std::vector<argument> before = results();
        run_passes(p, {pack_weights{[&](instruction_ref) { return panel_shape{4, word}; }}});
        CHECK((results() == before));
        std::string text;
        for (instruction_ref ins : m.instructions())
            text += ins->is_literal() ? to_text(ins->dims()) : "";
        return text;
    }
};

} // namespace

TEST_SUITE("pack_weights") {
    TEST_CASE_FIXTURE(packing, "a weight becomes panels, and zeros fill the last") {
        instruction_ref w = m.add_literal(literal{{int32_type, {2, 5}}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}});
        CHECK(literals_after_packing({dot(input({3, 2}), w)}) == "[2, 2, 4]");
        for (instruction_ref ins : m.instructions())
            if (ins->is_literal())
                CHECK(ins->get_literal().to_vector<int>() ==
                      std::vector{1, 2, 3, 4, 6, 7, 8, 9, 5, 0, 0, 0, 10, 0, 0, 0});
    }

    TEST_CASE_FIXTURE(packing, "neighbours along K become words, and zeros fill the last") {
        word = 2;
        instruction_ref w = m.add_literal(literal{{int32_type, {3, 3}}, {1, 2, 3, 4, 5, 6, 7, 8, 9}});
        CHECK(literals_after_packing({dot(input({3, 3}), w)}) == "[1, 2, 4, 2]");
        for (instruction_ref ins : m.instructions())
            if (ins->is_literal())
                CHECK(ins->get_literal().to_vector<int>() ==
                      std::vector{1, 4, 2, 5, 3, 6, 0, 0, 7, 0, 8, 0, 9, 0, 0, 0});
    }

    TEST_CASE_FIXTURE(packing, "codes are packed as they are, for all their users") {
        instruction_ref codes = m.add_literal(generate_literal({int8_type, {6, 3}}));
        instruction_ref w = b.transpose(b.convert(codes, int32_type), {1, 0});
        CHECK(literals_after_packing({dot(input({2, 3}), w), codes}) == "[2, 3, 4]");
    }

    TEST_CASE_FIXTURE(packing, "codes whose scale is an input are left alone") {
        instruction_ref codes = b.convert(m.add_literal(generate_literal({int8_type, {3, 8}})), int32_type);
        CHECK(literals_after_packing({dot(input({2, 3}), b.elementwise("mul", {codes, input({8})}))}) == "[3, 8]");
    }

    TEST_CASE_FIXTURE(packing, "a weight is packed through its views") {
        instruction_ref w = b.slice(b.transpose(b.reshape(weight({9, 2, 3}), {9, 6}), {1, 0}), 1, 1, 9);
        CHECK(literals_after_packing({dot(input({3, 6}), w)}) == "[2, 6, 4]");
    }

    TEST_CASE_FIXTURE(packing, "each matrix of a batch is packed, but a broadcast is not spelled out") {
        const expr n = expr::symbol("n");
        instruction_ref w = b.broadcast(weight({2, 3, 7}), {n, 2, 3, 7});
        CHECK(literals_after_packing({dot(input({n, 2, 5, 3}), w)}) == "[2, 2, 3, 4]");
    }

    TEST_CASE_FIXTURE(packing, "products share one packed copy, and another user keeps the original") {
        instruction_ref w = weight({3, 8});
        const std::string literals =
            literals_after_packing({dot(input({2, 3}), w), dot(input({5, 3}), w), dot(w, input({8, 2}))});
        CHECK((literals == "[3, 8][2, 3, 4]" || literals == "[2, 3, 4][3, 8]"));
    }

    TEST_CASE_FIXTURE(packing, "a weight that is one panel already is left alone") {
        CHECK(literals_after_packing({dot(input({2, 3}), weight({3, 4}))}) == "[3, 4]");
    }

    TEST_CASE_FIXTURE(packing, "a weight that would be half padding is left alone") {
        CHECK(literals_after_packing({dot(input({2, 3}), weight({3, 2}))}) == "[3, 2]");
    }

    TEST_CASE_FIXTURE(packing, "a broadcast within the matrix is left alone") {
        CHECK(literals_after_packing({dot(input({2, 3}), b.broadcast(weight({1, 8}), {3, 8}))}) == "[1, 8]");
    }

    TEST_CASE_FIXTURE(packing, "a weight that is cut at a symbolic size is left alone") {
        const expr n = expr::symbol("n", {1, 6});
        CHECK(literals_after_packing({dot(input({2, n}), b.slice(weight({6, 8}), 0, 0, n))}) == "[6, 8]");
    }

    TEST_CASE_FIXTURE(packing, "an operand that is computed from a weight is left alone") {
        CHECK(literals_after_packing({dot(input({2, 3}), b.add(make_op("neg"), weight({3, 8})))}) == "[3, 8]");
    }
}
