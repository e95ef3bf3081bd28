// MIGraphX's ops with submodules, and its rewrites of a whole program.

#include "test/ops/harness.hpp"

namespace ingot::test {
namespace {

const shape one_float{float_type};

/// Gives `op(b, a)` of its parameters, which are declared in that order.
module_ref difference(program& p, const shape& s, const char* op = "sub") {
    module_ref body = p.create_module(to_text(op, s));
    instruction_ref b = body->add_parameter("b", s);
    body->add_return({body->add_instruction(make_op(op), b, body->add_parameter("a", s))});
    return body;
}

} // namespace

TEST_CASE("pointwise binds its parameters by name, and takes only elementwise ops") {
    program p;
    module& m = *p.get_main_module();
    const std::vector inputs{m.add_literal(literal{counting({3})}), m.add_literal(literal{floats({3}, {5, 5, 5})})};
    m.add_instruction(make_op("pointwise"), inputs, {difference(p, one_float)});
    check_close(p.compile(make_target("ref")).eval({})[0], {5, 4, 3});

    module_ref body = p.create_module("sum");
    body->add_instruction(make_op("reduce_sum"), body->add_parameter("x", one_float));
    CHECK_THROWS_WITH(m.add_instruction(make_op("pointwise"), {inputs[0]}, {body}),
                      doctest::Contains("not elementwise"));
    CHECK_THROWS_WITH(m.add_instruction(make_op("pointwise"), inputs, {body}), doctest::Contains("an input for each"));
}

TEST_CASE("an if binds its parameters in order, or by name") {
    for (const bool by_name : {false, true}) {
        program p;
        module& m = *p.get_main_module();
        const shape list{float_type, {1}};
        instruction_ref chosen =
            m.add_instruction(make_op("if", {{"by_name", by_name}}),
                              {m.add_parameter("c", bool_type), m.add_literal(2.0F), m.add_literal(7.0F)},
                              {difference(p, list), difference(p, list, "div")});
        m.add_instruction(make_op("get_tuple_elem"), chosen);
        const executable exe = p.compile(make_target("ref"));
        check_close(exe.eval({{"c", ints({}, {1}, bool_type)}})[0], {by_name ? 5.0 : -5.0});
        check_close(exe.eval({{"c", ints({}, {0}, bool_type)}})[0], {by_name ? 3.5 : 2.0 / 7});
    }
}

TEST_CASE("select_module runs the submodule that has the call's sizes") {
    program p;
    module& m = *p.get_main_module();
    instruction_ref x = m.add_parameter("x", {float_type, {expr::symbol("n", {1, 3})}});
    instruction_ref chosen =
        m.add_instruction(make_op("select_module"), {x, m.add_instruction(make_op("neg"), x)},
                          {difference(p, {float_type, {1}}), difference(p, {float_type, {3}}, "mul")});
    m.add_instruction(make_op("get_tuple_elem"), chosen);
    const executable exe = p.compile(make_target("ref"));
    check_close(exe.eval({{"x", floats({1}, {3})}})[0], {-6});
    check_close(exe.eval({{"x", counting({3})}})[0], {0, -1, -4});
    CHECK_THROWS_WITH(exe.eval({{"x", counting({2})}}), doctest::Contains("no submodule takes"));
}

TEST_CASE("a loop with max_iterations fills its stacks with zeros, and may use outer values") {
    program p;
    module& m = *p.get_main_module();
    const shape number{int64_type};
    instruction_ref limit = m.add_parameter("limit", number);
    module_ref body = p.create_module("body");
    instruction_ref iteration = body->add_parameter("iteration", number);
    body->add_parameter("goes_on", bool_type);
    instruction_ref total = body->add_instruction(make_op("add"), body->add_parameter("total", number), iteration);
    body->add_return({body->add_instruction(make_op("less"), total, limit), total, total, total});
    instruction_ref loop = m.add_instruction(
        make_op("loop", {{"max_iterations", 4}, {"scan_output_directions", {0, 1}}}),
        {m.add_parameter("trips", number), m.add_literal(true), m.add_literal(std::int64_t{10})}, {body});
    std::vector<instruction_ref> results;
    for (const int i : {0, 1, 2})
        results.push_back(m.add_instruction(make_op("get_tuple_elem", {{"index", i}}), loop));
    m.add_return(results);
    const executable exe = p.compile(make_target("ref"));
    const auto call = [&](int trips, int most) {
        return exe.eval({{"trips", ints({}, {trips})}, {"limit", ints({}, {most})}});
    };
    check_close(call(3, 99)[0], {13});
    check_close(call(3, 99)[1], {10, 11, 13, 0});
    check_close(call(4, 99)[2], {16, 13, 11, 10});
    check_close(call(50, 11)[1], {10, 11, 0, 0});
    check_close(call(0, 99)[0], {10});
    CHECK_THROWS_WITH(call(5, 99), doctest::Contains("max_iterations"));
}

TEST_CASE("quantize_fp16 and quantize_bf16 narrow the named ops, whose inputs saturate") {
    const auto result = [](const std::function<void(program&)>& narrow) {
        program p;
        module& m = *p.get_main_module();
        instruction_ref x = m.add_literal(literal{floats({2}, {2049, 1e6})});
        m.add_instruction(make_op("add"), m.add_instruction(make_op("neg"), x), x);
        narrow(p);
        CHECK_EQ(p.get_output_shapes()[0], shape{float_type, {2}});
        return p.compile(make_target("ref")).eval({})[0];
    };
    check_close(result([](program& p) { quantize_fp16(p, {"neg"}); }), {1, 1e6 - 65504}, 0);
    check_close(result([](program& p) { quantize_bf16(p, {"neg"}); }), {1, 1e6 - 999424}, 0);
    check_close(result([](program& p) { quantize_fp16(p); }), {0, 0}, 0);
}

} // namespace ingot::test
