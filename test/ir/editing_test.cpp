// MIGraphX's calls on modules, instructions and programs.

#include "test/labelled.hpp"

#include <ingot/ingot.hpp>
#include <ingot/rewrite/dead_code_elimination.hpp>
#include <ingot/rewrite/ranges.hpp>

#include <doctest/doctest.h>

using namespace ingot;
using doctest::Contains;
using test::labelled;

namespace {

constexpr const char* diamond = R"(
    x = @param "x" : float[2]
    a = neg(x)
    b = abs(a)
    c = exp(x)
    d = add(b, c)
    @return(d as "y"))";

std::string order_of(const module& m) { return labelled::labels(m.instructions()); }
module module_of(const std::string& text) { return *parse_text(text).get_main_module(); }

std::vector<float> result_on_ref(const program& p, const parameter_map& inputs) {
    const argument result = p.compile(make_target("ref")).eval(inputs).at(0);
    return {result.at<float>(0), result.at<float>(1)};
}

struct running_another {
    static std::string name() { return "running_another"; }
    static void apply(module_pass_manager& manager) { manager.run_pass(make_pass("eliminate_common_subexpression")); }
};

} // namespace

TEST_CASE("migrating: iterator_for, std::next(ins), move_instruction") {
    const labelled g(diamond);
    CHECK(std::next(g["a"]) == g["b"]);
    CHECK(std::prev(g.m.end())->is_return());
    CHECK(std::distance(g.m.begin(), g["d"]) == 4);
    CHECK(std::count_if(g.m.begin(), g.m.end(), [](const instruction& it) { return it.inputs().size() == 1; }) == 4);
    CHECK_THROWS_WITH(++g.m.end(), Contains("after the end"));
    CHECK_THROWS_WITH(--g.m.begin(), Contains("before the first"));
    CHECK(labelled::labels(reverse_iterator_for(g.m)) == "@return d c b a x");

    std::string visited;
    for (instruction_ref ins : iterator_for(g.m)) {
        if (ins == g["a"])
            g.m.insert_instruction(g["d"], make_op("sin"), ins);
        visited += ins->name() + " ";
    }
    CHECK(visited == "@param neg abs exp sin add @return ");
    g.m.move_instruction(g["c"], g.m.begin());
    CHECK(std::next(g["x"]) == g["c"]);
}

TEST_CASE("instructions move") {
    const labelled g(diamond);
    g.m.move_instruction(g["c"], g.m.begin());
    CHECK(order_of(g.m) == "x c a b d @return");
    g.m.move_instructions(g["b"], g["c"]);
    CHECK(order_of(g.m) == "x a b c d @return");
    g.m.move_output_instructions_after(g["a"], g["c"]);
    CHECK(order_of(g.m) == "x a c b d @return");
    CHECK(g.m.validate() == g.m.end());
    CHECK_THROWS_WITH(g.m.move_instructions(g["d"], g["a"]), Contains("on which it depends"));
    g.m.move_instruction(g["d"], g["a"]);
    CHECK_THROWS_WITH(g.m.validate(), Contains("comes before its input"));
    CHECK(order_of(g.m.sort()) == "x a b c d @return");
}

TEST_CASE("instructions are changed and removed") {
    const labelled g(diamond);
    g["c"]->replace(make_op("sin"));
    instruction::replace_argument(g["d"], g["b"], g["x"]);
    CHECK_THROWS_WITH(g.m.remove_instructions(g["a"], g["b"]), Contains("uses it"));
    CHECK(g.m.remove_instructions(g["a"], g["c"]) == g["c"]);
    g.m.rename_parameter(g["x"], "in");
    CHECK(g.m == module_of(R"(x = @param "in" : float[2]  s = sin(x)  d = add(x, s)  @return(d as "y"))"));
    g.m.replace_return({g["c"]});
    CHECK(g.m.get_output_names() == std::vector<std::string>{"y"});
    g.m.replace_return({g["c"], g["d"]});
    CHECK(g.m.get_output_names() == std::vector<std::string>{"output0", "output1"});
}

TEST_CASE("migrating: dead_code_elimination") {
    const labelled g(diamond);
    g.m.replace_return({g["b"]});
    dead_code_elimination::apply(g.m);
    CHECK(order_of(g.m) == "x a b @return");
    g.m.replace_return({g["a"]});
    run_passes(g.m, {running_another{}});
    CHECK(order_of(g.m) == "x a @return");
}

TEST_CASE("equality sees ops, attributes, literals, inputs and outputs") {
    const auto with = [](const std::string& rest) { return module_of(R"(x = @param "x" : float[1, 1] )" + rest); };
    const module first = with("k = @literal float[1, 1] {1}  y = sub(x, k)  z = softmax{axis=0}(y)");
    CHECK(first == with("j = @literal float[1, 1] {1}  u = sub(x, j)  v = softmax{axis=0}(u)  @return(v)"));
    CHECK(first != with("k = @literal float[1, 1] {2}  y = sub(x, k)  z = softmax{axis=0}(y)"));
    CHECK(first != with("k = @literal float[1, 1] {1}  y = sub(k, x)  z = softmax{axis=0}(y)"));
    CHECK(first != with("k = @literal float[1, 1] {1}  y = sub(x, k)  z = softmax{axis=1}(y)"));
    CHECK(first != with("k = @literal float[1, 1] {1}  y = sub(x, k)  z = softmax{axis=0}(y)  @return(y)"));

    const module twice = with("a = neg(x)  b = neg(x)  c = neg(a)");
    const std::vector<instruction_ref> all = twice.instructions();
    CHECK(*all[1] == *all[2]);
    CHECK(*all[1] != *all[3]);
}

TEST_CASE("instructions are copied between modules") {
    const labelled g(diamond);
    module part;
    instruction_map copies;
    part.add_return(part.fuse({g["b"], g["d"]}, &copies));
    CHECK(labelled::labels(part.get_inputs(copies)) == "a c");
    CHECK(part == module_of(R"(p = @param "x0" : float[2]  q = @param "x1" : float[2]  b = abs(p)  d = add(b, q))"));

    const std::vector<instruction_ref> results = g.m.insert_inline(g.m.insert_end(), part, {g["d"], g["x"]});
    CHECK(results.at(0)->input(0)->input(0) == g["d"]);
    CHECK(results.at(0)->input(1) == g["x"]);
    CHECK_THROWS_WITH(g.m.insert_inline(g["d"], part, {g["x"]}), Contains("takes 2 inputs"));

    module whole;
    whole.add_return(whole.add_instructions(&part));
    CHECK(whole == part);
}

TEST_CASE("paths between instructions are found") {
    const labelled g(diamond);
    CHECK(reaches(g["a"], g["d"]));
    CHECK_FALSE(reaches(g["a"], g["c"]));
    CHECK(find_instructions_between(g["a"], g["d"], &g.m) == std::unordered_set{g["a"], g["b"], g["d"]});
    CHECK(find_instructions_between(g["d"], g["a"]).empty());
}

TEST_CASE("migrating: A submodule that uses its parent's values") {
    program p;
    module* m = p.get_main_module();
    instruction_ref which = m->add_parameter("which", {bool_type, {1}});
    instruction_ref x = m->add_parameter("x", {float_type, {2}});
    instruction_ref tens = m->add_literal(shape{float_type, {2}}, std::vector{10.0F, 20.0F});
    module* first = p.create_module("first");
    first->add_return({first->add_instruction(make_op("sub"), tens, x)});
    module* second = p.create_module("second");
    second->add_return({x});
    instruction_ref chosen = m->add_instruction(make_op("if"), {which}, {first, second});
    m->add_instruction(make_op("get_tuple_elem", {{"index", 0}}), chosen);

    CHECK((chosen->inputs() == std::vector{which, tens, x}));
    CHECK((p.get_modules() == std::vector{m, first, second}));
    CHECK(p.get_module("second") == second);
    CHECK(program{p} == p);
    const auto run = [&](int flag) {
        return result_on_ref(p, {{"which", argument::from_values({bool_type, {1}}, std::vector{flag})},
                                 {"x", argument::from_values({float_type, {2}}, std::vector{1.0F, 2.0F})}});
    };
    CHECK(run(1) == std::vector{9.0F, 18.0F});
    CHECK(run(0) == std::vector{1.0F, 2.0F});
    CHECK_THROWS_WITH(first->add_instruction(make_op("neg"), which), Contains("not a value of the module 'first'"));
    CHECK_THROWS_WITH(first->add_instruction(make_op("if"), {}, {first, first}), Contains("a submodule of itself"));
}

TEST_CASE("migrating: A module with no add_return") {
    module m;
    instruction_ref negated = m.add_instruction(make_op("neg"), m.add_parameter("x", {float_type, {2}}));
    CHECK(m.get_returns().at(0) == negated);
    instruction_ref one = m.add_literal(1.0F);
    CHECK(m.get_returns().at(0) == one);
}

TEST_CASE("migrating: run_passes") {
    program p = parse_text(R"(
        x = @param "x" : float[2]
        body = @module { p = @param "p" : float[2]  a = neg(p) }
        all = loop{trips=2, carried=1, defines=[i]}(x) [body]
        y = get_tuple_elem(all))");
    struct noting {
        std::vector<std::string>* seen;

        static std::string name() { return "noting"; }
        void apply(module& m) const { seen->push_back(m.name()); }
    };
    std::vector<std::string> seen;
    run_passes(p, {noting{&seen}});
    CHECK(seen == std::vector<std::string>{"main"});
}

TEST_CASE("a pass runs another, and a step repeats while it changes the module") {
    program p = parse_text(R"(x = @param "x" : float[2]  a = neg(x)  b = neg(x)  c = add(a, b))");
    run_passes(p, {running_another{}});
    CHECK(p.size() == 4);

    int rounds = 0;
    module& m = *p.get_main_module();
    m.repeat_while_changes(10, [&] {
        if (++rounds < 3)
            m.add_literal(1.0F);
    });
    CHECK(rounds == 3);
}

TEST_CASE("migrating: contains, range, all_of") {
    const std::vector numbers{1, 2, 3};
    const std::multimap<int, int> pairs{{1, 10}, {1, 11}, {2, 20}};
    CHECK((contains(numbers, 2) && !contains(numbers, 4) && contains(pairs, 2) && !contains(pairs, 10)));
    CHECK((contains(std::string("reduce_sum"), "sum") && contains({"add", "mul"}, std::string("mul"))));
    const auto is_odd = [](int n) { return n % 2 != 0; };
    CHECK((ingot::any_of(numbers, is_odd) && !ingot::all_of(numbers, is_odd) && !ingot::none_of(numbers, is_odd)));
    CHECK(std::ranges::distance(range(pairs.equal_range(1))) == 2);
    std::vector<std::ptrdiff_t> counted;
    ingot::copy(range(3), std::back_inserter(counted));
    CHECK(counted == std::vector<std::ptrdiff_t>{0, 1, 2});
    CHECK(invert_permutation({1, 2, 0}) == std::vector<std::int64_t>{2, 0, 1});
    CHECK((starts_with("reduce_sum", "reduce") && !ends_with("reduce_sum", "reduce")));
}
