// Cases for the rows of the C++ tables in docs/migrating.md, named for their first cells. See test_migrating.py.

#include <ingot/export.hpp>
#include <ingot/ingot.hpp>

#include <doctest/doctest.h>

#include <filesystem>

#include <unistd.h>

namespace migraphx = ingot;

namespace {

const migraphx::shape pair{migraphx::shape::float_type, {2}};
const std::vector<float> negated{-1, 2};

migraphx::program negation() {
    migraphx::program p;
    auto* mm = p.get_main_module();
    mm->add_instruction(migraphx::make_op("neg"), mm->add_parameter("x", pair));
    return p;
}

migraphx::parameter_map inputs() { return {{"x", migraphx::literal{pair, {1, -2}}.get_argument()}}; }

} // namespace

TEST_CASE("migrating: p.compile(t), then p.eval(...)") {
    const migraphx::program p = negation();
    const migraphx::executable exe = p.compile(migraphx::make_target("cpu"));
    CHECK(exe.eval(inputs())[0].to_vector<float>() == negated);
    CHECK(p == negation());
}

TEST_CASE("migrating: save(p, file), load(file)") {
    const std::string file = std::filesystem::temp_directory_path() / migraphx::to_text("migrated-", getpid(), ".mxr");
    negation().compile(migraphx::make_target("cpu")).save(file);
    const migraphx::executable exe = migraphx::load(file);
    std::filesystem::remove(file);
    CHECK(exe.eval(inputs())[0].to_vector<float>() == negated);
}

TEST_CASE("migrating: compile_options::offload_copy") {
    const migraphx::executable exe = negation().compile(migraphx::make_target());
    CHECK(exe.eval(inputs())[0].to_vector<float>() == negated);
    migraphx::session session = exe.create_session();
    const migraphx::argument y = session.allocate(pair);
    const migraphx::parameter_map on_device{{"x", session.to_device(inputs().at("x"))}};
    session.run_async(on_device, {y});
    CHECK(session.to_host(y).to_vector<float>() == negated);
}

TEST_CASE("migrating: p.print_cpp(out), p.print_py(out)") {
    std::ostringstream cpp;
    std::ostringstream python;
    migraphx::print_cpp(cpp, negation());
    migraphx::print_python(python, negation());
    CHECK(cpp.str().find(R"(m->add_instruction(ingot::make_op("neg"), {v0}))") != std::string::npos);
    CHECK(python.str().find(R"(m.add_instruction(ingot.make_op("neg"), [v0]))") != std::string::npos);
}

TEST_CASE("migrating: make_op(\"lstm\") and its other ops") {
    migraphx::module m;
    const auto input = [&](const char* name, int rows) {
        return m.add_parameter(name, {migraphx::float_type, {1, rows, 2}});
    };
    auto states =
        m.add_instruction(migraphx::make_op("lstm", {{"hidden_size", 2}}), input("x", 3), input("w", 8), input("r", 8));
    CHECK(states->get_shape() == migraphx::shape{migraphx::float_type, {1, 1, 3, 2}});
    CHECK(states->name() != "lstm");
}

TEST_CASE("migrating: convert saturates, and less gives its inputs' type") {
    migraphx::module m;
    auto x = m.add_literal(300);
    const auto narrow = migraphx::make_op("convert", {{"target_type", migraphx::int8_type}, {"clamp", true}});
    CHECK(m.add_instruction(narrow, x)->eval().at<int>() == 127);
    CHECK(m.add_instruction(migraphx::make_op("less", {{"keep_type", true}}), x, x)->type() == x->type());
}

TEST_CASE("migrating: shape{type, lens, strides}") {
    const migraphx::shape by_column{migraphx::float_type, {2, 2}, {1, 2}};
    std::vector<float> memory{1, 2, 3, 4};
    migraphx::program p;
    auto* mm = p.get_main_module();
    auto x = mm->add_parameter("x", by_column);
    CHECK(x->get_shape().standard());
    mm->add_instruction(migraphx::make_op("reshape", {{"dims", {4}}}), x);
    const auto results = p.compile(migraphx::make_target("ref")).eval({{"x", {by_column, memory.data()}}});
    CHECK(results[0].to_vector<float>() == std::vector<float>{1, 3, 2, 4});
}

TEST_CASE("migrating: shape{type, {{1, 4}, {3, 3}}}") {
    const migraphx::shape ranged{migraphx::float_type, {{1, 4}, {3, 3}}};
    CHECK(ranged.max_lens() == std::vector<std::size_t>{4, 3});
    CHECK(ranged == migraphx::shape{migraphx::float_type, ranged.dyn_dims()});
    CHECK(ranged != migraphx::shape{migraphx::float_type, {{1, 4}, {3, 3}}});
}

TEST_CASE("migrating: shape{type}, whose lens() are {1}") {
    migraphx::module m;
    auto x = m.add_parameter("x", migraphx::shape{migraphx::float_type});
    CHECK(x->get_shape().lens().empty());
    CHECK(m.add_instruction(migraphx::make_op("add"), x, m.add_literal(1.0F))->get_shape().lens().size() == 1);
}
