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
