// Editing the list of passes. `ingot_fuzz --pipelines` and `test_verify --disable-pass` check many more values.

#include <ingot/ingot.hpp>
#include <ingot/pipeline.hpp>

#include <doctest/doctest.h>

namespace ingot {
namespace {

using doctest::Contains;
using names = std::vector<std::string>;

struct own_pass {
    std::string title;
    std::function<void(module&)> work;

    const std::string& name() const { return title; }
    void apply(module& m) const { work(m); }
};

names names_of(const std::vector<pass>& passes) {
    names all;
    std::ranges::transform(passes, std::back_inserter(all), &pass::name);
    return all;
}

compile_options without(const target& t, const names& removed, compile_options options = {}) {
    options.passes = get_passes(t, options);
    for (const std::string& name : removed)
        remove_pass(*options.passes, name);
    return options;
}

/// Small whole numbers, so that every target gives the same bits.
parameter_map whole_inputs(const program& p) {
    parameter_map inputs;
    for (const auto& [name, s] : p.get_parameter_shapes()) {
        std::vector<int> values(s.elements());
        for (std::size_t i = 0; i < values.size(); ++i)
            values[i] = static_cast<int>(((i * i) + inputs.size()) % 7) - 3;
        inputs[name] = argument::from_values(s, values);
    }
    return inputs;
}

std::vector<argument> on_ref(const program& p) { return p.compile(make_target("ref")).eval(whole_inputs(p)); }

const program chain = parse_text(R"(x = @param "x" : float[3, 5]  a = neg(x)  b = mul(a, x)  c = relu(b)  d = abs(a)
                                    e = add(c, d))");
const program two_convolutions = parse_text(R"(x = @param "x" : float[1, 4, 6, 6]  w = @param "w" : float[4, 4, 3, 3]
                                               a = convolution(x, w)  b = neg(a)  c = convolution(a, w)
                                               d = convolution(b, w)  e = sub(c, d))");

TEST_CASE("a compile runs exactly the passes that it is given") {
    for (const char* name : {"ref", "cpu", "sim:sm_90a"}) {
        const target t = make_target(name);
        std::vector<pass> passes = get_passes(t);
        insert_pass_after(passes, "expose_products", own_pass{"mine", [](module&) {}});
        names seen;
        const auto note = [&](const std::string& pass_name, const module&, double) { seen.push_back(pass_name); };
        const executable exe = chain.compile(t, {.passes = observe_passes(passes, note)});
        CHECK(seen == names_of(passes));
        CHECK(seen.at(std::ranges::find(seen, "expose_products") - seen.begin() + 1) == "mine");
        CHECK((exe.eval(whole_inputs(chain)) == on_ref(chain)));
    }
}

TEST_CASE("the list has the target's own passes, and those of the options") {
    const names gpu = names_of(
        get_passes(make_target("hip:gfx942"), {.precision = half_type, .quantize = quantization::int4_weights}));
    for (const char* name : {"quantize", "lower_precision", "find_attention", "split_rows", "use_fnuz", "merge_maps"})
        CHECK(std::ranges::count(gpu, name) == 1);
    std::vector<pass> cpu = get_passes(make_target("cpu"));
    CHECK(std::ranges::count(cpu, "pack_weights", &pass::name) == 1);
    insert_pass_before(cpu, "simplify_views", own_pass{"first"});
    insert_pass_after(cpu, "simplify_views", own_pass{"last"});
    remove_pass(cpu, "simplify_views");
    const auto after = [&](const char* name) { return std::ranges::find(cpu, name, &pass::name)[1].name(); };
    CHECK(after("nest_concats") == "first");
    CHECK(after("flatten_dots") == "last");
    CHECK_THROWS_WITH(remove_pass(cpu, "simplify_views"), Contains("no pass named 'simplify_views'; it has [expose_"));
}

TEST_CASE("an op that no pass has fused is a kernel of its own") {
    for (const char* name : {"cpu", "sim:gfx1100"}) {
        const target t = make_target(name);
        CHECK(chain.compile(t).kernels().size() == 1);
        const executable exe = chain.compile(t, without(t, {"fuse"}));
        CHECK(exe.kernels().size() == 5);
        CHECK((exe.eval(whole_inputs(chain)) == on_ref(chain)));
    }
}

TEST_CASE("what code generation needs is an error that names it") {
    const target t = make_target("cpu");
    const auto compile = [&](const program& p, const compile_options& options) { return p.compile(t, options); };
    CHECK_THROWS_WITH(compile(two_convolutions, without(t, {"decompose"})), Contains("needs the pass decompose"));
    CHECK_THROWS_WITH(compile(two_convolutions, {.passes = std::vector<pass>{}}), Contains("needs the pass decompose"));
    const program primitive = parse_text(R"(x = @param "x" : float[4]  y = neg(x))");
    CHECK((compile(primitive, {.passes = std::vector<pass>{}}).eval(whole_inputs(primitive)) == on_ref(primitive)));
}

TEST_CASE("an option whose pass is missing, and a pass for another target, are errors") {
    const target t = make_target("cpu");
    const auto compile = [&](const compile_options& options) { return two_convolutions.compile(t, options); };
    CHECK_THROWS_WITH(compile({.precision = half_type, .passes = get_passes(t)}),
                      Contains("needs the pass lower_precision"));
    CHECK_THROWS_WITH(compile({.quantize = quantization::int4_weights, .passes = get_passes(t)}),
                      Contains("needs the pass quantize"));
    CHECK_THROWS_WITH(compile({.extra_passes = {own_pass{"mine"}}, .passes = get_passes(t)}),
                      Contains("needs the pass mine"));
    CHECK_THROWS_WITH(compile({.passes = get_passes(make_target("cuda:sm_80"))}),
                      Contains("made for cuda:sm_80, not cpu"));
}

TEST_CASE("a pass behind fusion may drop a result, return an inner value, and add ops") {
    for (const char* name : {"cpu", "sim:sm_80"}) {
        const target t = make_target(name);
        const program p = parse_text(R"(x = @param "x" : float[1, 4, 6, 6]  w = @param "w" : float[4, 4, 3, 3]
                                        a = convolution(x, w)  b = mul(a, a)  c = convolution(a, w)
                                        d = convolution(b, w)  e = sub(c, d)  f = abs(a)  @return(f, e))");
        const program wanted = parse_text(R"(x = @param "x" : float[1, 4, 6, 6]  w = @param "w" : float[4, 4, 3, 3]
                                             a = convolution(x, w)  b = mul(a, a))");
        for (const bool adds_ops : {false, true}) {
            const auto return_square = [&](module& m) {
                for (instruction_ref ins : m.instructions()) {
                    if (ins->name() != "get_tuple_elem")
                        continue;
                    const auto number = ins->get_operator().get_attributes().at(0).content.to<std::size_t>();
                    if (ins->input(0)->module_inputs().at(0)->get_returns().at(number)->name() != "mul")
                        continue;
                    instruction_ref square = adds_ops ? m.add_instruction(make_op("abs"), ins) : ins;
                    m.replace_instruction(m.get_returns()[0], square);
                    return;
                }
                FAIL("no kernel stores the square");
            };
            compile_options options{.passes = get_passes(t)};
            options.passes->emplace_back(own_pass{"return_square", return_square});
            const std::vector<argument> results = p.compile(t, options).eval(whole_inputs(p));
            CHECK(results[0] == on_ref(wanted)[0]);
            CHECK(results[1] == on_ref(p)[1]);
        }
    }
}

TEST_CASE("a user's pass sees each straight stage, unless it asks for the control flow") {
    const program p = parse_text(R"(x = @param "x" : float[9]  k = @param "k" : int32[]  a = abs(k)
                                    known = read_sizes{defines=[m]}(a)  y = slice{axes=[0], starts=[0], ends=[m]}(x))");
    struct whole : own_pass {
        static pass_traits traits() { return {.sees_control_flow = true}; }
    };
    int stages = 0;
    int wholes = 0;
    const target t = make_target("cpu");
    compile_options options{.passes = get_passes(t)};
    insert_pass_before(*options.passes, "fuse", own_pass{"staged", [&](module&) { ++stages; }});
    insert_pass_before(*options.passes, "fuse", whole{{"whole", [&](module&) { ++wholes; }}});
    CHECK((p.compile(t, options).eval(whole_inputs(p)) == on_ref(p)));
    CHECK(stages > 1);
    CHECK(wholes == 1);
}

TEST_CASE("a tied cache is right without the passes that keep it in place") {
    const program p = parse_text(R"(cache = @param "cache" : float[1, 8, 2]  rows = @param "rows" : float[1, 2, 2]
                                    starts = @literal int32[1] {3}  y = write_rows{axis=1}(cache, rows, starts))");
    const target t = make_target("cpu");
    const compile_options tied{.tie = {{"output0", "cache"}}};
    for (const names& removed :
         {names{}, {"fuse"}, {"keep_tied_updates"}, {"keep_tied_updates", "store_in_tied_caches"}})
        CHECK((p.compile(t, without(t, removed, tied)).eval(whole_inputs(p)) == on_ref(p)));
    CHECK_THROWS_WITH(static_cast<void>(p.compile(t, without(t, {"store_in_tied_caches"}, tied))),
                      Contains("needs the pass store_in_tied_caches"));
}

} // namespace
} // namespace ingot
