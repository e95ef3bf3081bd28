#include "test/passes/rewrite.hpp"

namespace ingot::test {
namespace {

std::size_t count_of(const module& m, std::string_view name) {
    std::size_t count = 0;
    for (instruction_ref ins : m.instructions())
        count += ins->name() == name ? 1 : 0;
    for (module_ref body : m.get_sub_modules())
        count += count_of(*body, name);
    return count;
}

const std::string two_reads = R"(
    x = @param "x" : float[4]
    k = @param "k" : uint8[1]
    e = exp(x)
    wide = multibroadcast{out_lens=[2, 4]}(e)
    first = abs(k)
    one = read_sizes{defines=[m]}(first)
    a = slice{axes=[1], starts=[0], ends=[m]}(wide)
    second = mul(k, k)
    two = read_sizes{defines=[n]}(second)
    b = slice{axes=[1], starts=[0], ends=[n]}(wide)
    @return(a, b))";

TEST_CASE("sizes that do not depend on each other are read after one stage, and other work waits for its users") {
    program p = parse_text(two_reads);
    run_passes(p, {make_pass("split_stages")});
    const std::vector<module_ref> stages = p.get_main_module()->get_sub_modules();
    REQUIRE(stages.size() == 2);
    CHECK(count_of(*stages[0], "exp") == 0);
    CHECK(count_of(*stages[1], "exp") == 1);
    CHECK((reference_results(p) == reference_results(parse_text(two_reads))));
    check_unchanged({make_pass("split_stages")}, to_text(p));
}

TEST_CASE("a program with no control flow has no stages") {
    check_unchanged({make_pass("split_stages")}, R"(x = @param "x" : float[n]  y = exp(x))");
}

TEST_CASE("a read stays as long as its size is used") {
    const std::string start = R"(k = @param "k" : int64[]  r = read_sizes{defines=[n]}(k) )";
    check_unchanged({}, start + "y = iota{length=n}()");
    check_rewrite({}, start + "y = neg(k)", R"(k = @param "k" : int64[]  y = neg(k))");
}

TEST_CASE("a size is in scope only after its definition, and not outside its branch") {
    const auto compile = [](const std::string& text) { return parse_text(text).compile(make_target("ref")); };
    CHECK_THROWS_WITH(compile(R"(k = @param "k" : int64[]  y = iota{length=n}()  r = read_sizes{defines=[n]}(k)
                                 @return(y))"),
                      doctest::Contains("uses the size n"));
    CHECK_THROWS_WITH(compile(R"(k = @param "k" : int64[n]  r = define_sizes{defines=[n], values=[1]}()  @return(k))"),
                      doctest::Contains("has a value already"));
    CHECK_THROWS_WITH(compile(R"(b = @module { r = define_sizes{defines=[n], values=[1]}()  y = iota{length=n}() }
                                 t = if{when=[1]}() [b, b])"),
                      doctest::Contains("one symbol for each dimension"));
}

} // namespace
} // namespace ingot::test
