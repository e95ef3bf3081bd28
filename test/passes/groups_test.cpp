// Subgraphs and groups. test/verify/groups.cpp runs the kernels of groups.

#include "test/labelled.hpp"

#include <ingot/pipeline.hpp>
#include <ingot/rewrite/check.hpp>
#include <ingot/rewrite/fused_group.hpp>
#include <ingot/rewrite/subgraph.hpp>

#include <doctest/doctest.h>

using namespace ingot;
using doctest::Contains;
using test::labelled;

namespace {

/// Makes one group of all ops with these names.
struct grouping {
    std::set<std::string> ops;

    static std::string name() { return "grouping"; }
    void apply(module& m) const {
        std::vector<instruction_ref> members = reverse_iterator_for(m);
        std::erase_if(members, [&](instruction_ref ins) { return !ops.contains(ins->name()); });
        fuse_group(m, members);
    }
};

struct taking_branch {
    std::size_t branch;

    static std::string name() { return "taking_branch"; }
    void apply(module& m) const { inline_body(m, match::find_match(m, match::name("if")).root, branch); }
};

constexpr const char* layer = R"(
    x = @param "x" : float[n, 8]
    w = @param "w" : float[8, 8]
    b = @param "b" : float[8]
    bent = tanh(x)
    product = dot(bent, w)
    rows = multibroadcast{out_lens=[n, 8]}(b)
    sum = add(product, rows)
    y = exp(sum)
    @return(y))";

std::size_t kernels_of(const std::string& text, const compile_options& options) {
    return parse_text(text).compile(make_target("cpu"), options).kernels().size();
}

} // namespace

TEST_CASE("a subgraph is extracted with its boundary") {
    const labelled g(layer);
    const program before = g.p;
    const subgraph part = extract_subgraph({g["sum"], g["product"]});
    CHECK(labelled::labels(part.inputs) == "bent w rows");
    CHECK(labelled::labels(part.results) == "sum");
    CHECK(labelled::labels(extract_subgraph({g["sum"], g["bent"]}, true).inputs) == "x product b");
    CHECK(labelled::labels(extract_subgraph({g["sum"], g["bent"]}, true).results) == "bent sum");
    CHECK(g.p == before);

    g.m.replace_instruction(g["sum"], g.m.insert_inline(g["y"], part.body, part.inputs).at(0));
    g.m.remove_dead_code();
    CHECK(g.p.validate() == g.m.end());
    CHECK(program{g.p}.sort() == program{before}.sort());

    CHECK_THROWS_WITH(extract_subgraph({}), Contains("at least one op"));
    CHECK_THROWS_WITH(extract_subgraph({g["x"]}), Contains("computes nothing"));
    CHECK_THROWS_WITH(extract_subgraph({g["y"], labelled(layer)["y"]}), Contains("of one module"));
}

TEST_CASE("a group takes the views and scalars that it reads, and is followed by its users") {
    const std::string before = R"(
        x = @param "x" : float[n, 2]
        a = exp(x)
        turned = transpose{permutation=[1, 0]}(a)
        early = sin(turned)
        two = @literal float[] {2}
        twos = multibroadcast{out_lens=[2, n]}(two)
        b = mul(turned, twos)
        @return(early, b))";
    const std::string after = R"(
        x = @param "x" : float[n, 2]
        body = @module {
            p = @param "x0" : float[n, 2]
            a = exp(p)
            turned = transpose{permutation=[1, 0]}(a)
            two = @literal float[] {2}
            twos = multibroadcast{out_lens=[2, n]}(two)
            b = mul(turned, twos)
            @return(a, b)
        }
        both = group(x) [body]
        a = get_tuple_elem{index=0}(both)
        b = get_tuple_elem{index=1}(both)
        turned = transpose{permutation=[1, 0]}(a)
        early = sin(turned)
        @return(early, b))";
    check_pass(grouping{{"exp", "mul"}}, before, after);
    check_pass(make_pass("open_groups"), after, R"(
        x = @param "x" : float[n, 2]
        a = exp(x)
        inside = transpose{permutation=[1, 0]}(a)
        two = @literal float[] {2}
        twos = multibroadcast{out_lens=[2, n]}(two)
        b = mul(inside, twos)
        outside = transpose{permutation=[1, 0]}(a)
        early = sin(outside)
        @return(early, b))");
    check_pass_leaves(make_pass("decompose"), after);
}

TEST_CASE("a group that would need its own result is refused, and nothing changes") {
    const labelled g(layer);
    const program before = g.p;
    CHECK_THROWS_WITH(fuse_group(g.m, {g["bent"], g["sum"]}), Contains("node 'product' (dot) lies between"));
    CHECK(g.p == before);

    const labelled sized(R"(
    k = @param "k" : int64[]
    less = abs(k)
    known = read_sizes{defines=[n]}(less)
    list = iota{length=n}())");
    CHECK_THROWS_WITH(fuse_group(sized.m, {sized["less"], sized["list"]}), Contains("(read_sizes) lies between"));
}

TEST_CASE("a group is one kernel, and nothing joins it") {
    CHECK(kernels_of(layer, {}) == 2);
    CHECK(kernels_of(layer, {.extra_passes = {grouping{{"tanh", "dot", "add", "exp"}}}}) == 1);
    CHECK(kernels_of(layer, {.extra_passes = {grouping{{"add"}}}}) == 4);

    std::vector<pass> passes = get_passes(make_target("cpu"), {.extra_passes = {grouping{{"tanh", "dot", "add"}}}});
    remove_pass(passes, "fuse");
    CHECK(kernels_of(layer, {.passes = passes}) == 2);
    CHECK(kernels_of(layer, {.extra_passes = {grouping{{"add"}}, make_pass("open_groups")}}) == 2);
}

TEST_CASE("a group that cannot be one kernel says which it needs") {
    const char* text =
        R"(x = @param "x" : float[4, 8]  w = @param "w" : float[8, 8]  p = dot(x, w)  y = reduce_max(p))";
    CHECK_THROWS_WITH(kernels_of(text, {.extra_passes = {grouping{{"dot", "reduce_max"}}}}),
                      Contains("group of [dot, reduce_max] cannot be one kernel: it needs 2: [a contract kernel of "
                               "[dot], a reduce kernel of [reduce_max]]"));
}

TEST_CASE("a branch is inlined") {
    const std::string before = R"(
        x = @param "x" : float[2]
        yes = @literal bool[] {1}
        first = @module { p = @param "p" : float[2]  q = neg(p) }
        second = @module { p = @param "p" : float[2]  q = exp(p) }
        chosen = if(yes, x) [first, second]
        y = get_tuple_elem(chosen))";
    check_pass(taking_branch{0}, before, R"(x = @param "x" : float[2]  y = neg(x))");
    CHECK_THROWS_WITH(check_pass(taking_branch{1}, before, R"(x = @param "x" : float[2]  y = exp(x))"),
                      Contains("the results differ"));
    CHECK_THROWS_WITH(check_pass_leaves(taking_branch{2}, before), Contains("no submodule number 2"));
    const labelled g(layer);
    CHECK_THROWS_WITH(inline_body(g.m, g["y"]), Contains("only a group"));
}
