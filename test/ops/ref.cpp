#include "targets/ref/ref.hpp"
#include "src/ops/primitives.hpp"
#include "test/ops/harness.hpp"

#include <ingot/builder.hpp>

namespace ingot::test {
namespace {

/// A user's op with a decomposition and no evaluation.
struct square {
    static constexpr std::string_view name = "square";

    static shape compute_shape(const input_shapes& inputs) { return inputs[0]; }
    static instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) {
        return b.add(make_op("mul"), inputs[0], inputs[0]);
    }
};

const shape list{float_type, {expr::symbol("n")}};

} // namespace

TEST_CASE("ref puts each call's sizes into the ops") {
    module m;
    const expr n = m.add_parameter("x", list)->dims()[0];
    m.add_return({m.add_instruction(op::iota{n + 1}), m.add_instruction(op::sizes{{n, 2 * n}})});
    const executable exe = ref::make_executable(m, {});
    CHECK_EQ(exe.eval({{"x", counting({2})}})[0].integers(), integers{0, 1, 2});
    CHECK_EQ(exe.eval({{"x", counting({3})}})[1].integers(), integers{3, 6});
}

TEST_CASE("ref evaluates an op through its decomposition") { check_close(run(square{}, {counting({3})}), {0, 1, 4}); }

TEST_CASE("ref runs fused bodies") {
    module m;
    module_ref body = m.create_module("body");
    instruction_ref x = body->add_parameter("x", list);
    body->add_return({body->add_instruction(make_op("neg"), x), body->add_instruction(make_op("add"), x, x)});
    instruction_ref input = m.add_parameter("x", list);
    instruction_ref kernel = m.add_instruction(op::fused{}, {input}, {body});
    m.add_return({m.add_instruction(op::get_tuple_elem{1}, kernel)});
    check_close(ref::make_executable(m, {}).eval({{"x", counting({3})}})[0], {0, 2, 4});

    CHECK_THROWS_WITH(m.add_instruction(op::get_tuple_elem{2}, kernel), doctest::Contains("no result number 2"));
    CHECK_THROWS_WITH(m.add_instruction(op::fused{.layouts = {{0}}}, {input}, {body}), doctest::Contains("layouts"));
    CHECK_THROWS_WITH(m.add_instruction(op::fused{}, {m.add_parameter("y", list.with_dims({3}))}, {body}),
                      doctest::Contains("the body takes"));
}

TEST_CASE("ref names the node whose check fails or whose index is out of range") {
    module m;
    instruction_ref pairs = builder{m, "pair_up"}.reshape(m.add_parameter("x", list), {-1, 2});
    builder{m, "pick"}.add(op::gather{}, pairs, m.add_parameter("i", shape{int64_type}));
    const executable exe = ref::make_executable(m, {});
    check_close(exe.eval({{"x", counting({4})}, {"i", ints({}, {1})}})[0], {2, 3});
    CHECK_THROWS_WITH(exe.eval({{"x", counting({3})}, {"i", ints({}, {0})}}), doctest::Contains("'pair_up'"));
    CHECK_THROWS_WITH(exe.eval({{"x", counting({4})}, {"i", ints({}, {2})}}), doctest::Contains("'pick'"));
}

TEST_CASE("ref reads strided inputs, and its outputs share no memory with them") {
    module m;
    m.add_return({m.add_parameter("x", list)});
    session s = ref::make_executable(m, {}).create_session();
    const argument x = counting({4});
    CHECK_NE(static_cast<void*>(s.run({{"x", x}})[0].data()), static_cast<void*>(x.data()));

    const argument out = s.allocate(list.with_dims({2}));
    s.run_async({{"x", argument{out.get_shape(), x.data(), nullptr, {2}}}}, {out});
    s.synchronize();
    check_close(out, {0, 2});
    CHECK_THROWS_WITH(s.run_async({{"x", x}}, {out}), doctest::Contains("must be a row-major float[4]"));
}

} // namespace ingot::test
