// The CPU's ways around gathers, its windows and its sorts, with vectors of each width.
#include <ingot/generate.hpp>
#include <ingot/text.hpp>
#include <ingot/verify.hpp>

#include <doctest/doctest.h>

namespace {

using namespace ingot;

std::vector<std::string> processors() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return {"cpu", "cpu:x86-64-v3", "cpu:x86-64-v2"};
#endif
    return {"cpu"};
}

std::string input(const std::string& name, const std::string& type) {
    return to_text(name, R"( = @param ")", name, R"(" : )", type, '\n');
}

/// Compares with `ref` at each of the sizes. `given` has the inputs that are not to be generated.
void check(const std::string& text, const std::vector<symbol_values>& all_sizes = {{}},
           const parameter_map& given = {}) {
    const program p = parse_text(text);
    for (const std::string& processor : processors()) {
        const executable compiled = p.compile(make_target(processor), {.guard_memory = true});
        for (const symbol_values& sizes : all_sizes) {
            parameter_map inputs = given;
            for (const auto& [name, s] : p.get_parameter_shapes())
                if (!inputs.contains(name))
                    inputs[name] = generate_argument(s.substitute(sizes), inputs.size());
            const verify_report report = compare_with_ref(p, inputs, compiled.eval(inputs));
            INFO(to_text(processor, ": ", text, report));
            CHECK(report.passed());
        }
    }
}

/// Of the kernels whose names start so.
void check_without_gathers(const std::string& text, std::string_view kernels = "") {
    check(text);
    std::string code;
    const auto collect = [&](const std::string& name, std::string_view form, std::string_view contents) {
        code += form == "llvm" && name.starts_with(kernels) ? contents : "";
    };
    static_cast<void>(parse_text(text).compile(make_target("cpu"), {.emit = collect}));
    INFO(text);
    CHECK_FALSE(code.empty());
    CHECK(code.find("masked.gather") == std::string::npos);
    CHECK(code.find("masked.scatter") == std::string::npos);
}

argument tabulated(const shape& s, const std::function<double(std::size_t)>& element) {
    std::vector<double> values(s.elements());
    for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = element(i);
    return argument::from_reals(s, values);
}

} // namespace

TEST_SUITE("cpu kernels") {
    TEST_CASE("a transposing map takes tiles, full or not") {
        for (const std::string type : {"float", "half", "bool", "int64"})
            check_without_gathers(input("x", type + "[2, 37, 270]") + "y = transpose{permutation=[0, 2, 1]}(x)");
        check(input("x", "float[2, h, w, c]") + R"(t = transpose{permutation=[0, 3, 1, 2]}(x)
            p = pad{pads=[0, 0, 1, 2, 0, 0, 0, 1], value=3}(t)  y = exp(p)  z = isnan(p)  @return(y, z))",
              {{{"h", 3}, {"w", 19}, {"c", 17}}, {{"h", 0}, {"w", 1}, {"c", 1}}, {{"h", 2}, {"w", 2}, {"c", 0}}});
    }

    TEST_CASE("short strides are loaded and stored as whole vectors") {
        for (const int step : {2, 3, 4, -1, -3})
            check_without_gathers(input("x", "float[3, 149]") +
                                  to_text("y = slice{axes=[1], starts=[", step > 0 ? 1 : 148, "], ends=[",
                                          step > 0 ? 149 : 0, "], steps=[", step, "]}(x)"));
        check(input("x", "uint8[2, 149]") + "y = slice{axes=[1], starts=[0], ends=[149], steps=[3]}(x)");
        check(input("x", "float[n, 3]") + "y = softmax{axis=1}(x)", {{{"n", 1}}, {{"n", 71}}});
    }

    TEST_CASE("a gather is right whether its elements lie close together or not") {
        const argument places =
            tabulated(shape{int64_type, {150}}, [](std::size_t i) { return i < 90 ? i / 3 : i * 37 % 31; });
        for (const std::string type : {"float", "half", "int8"})
            check(input("x", type + "[m, n]") + input("i", "int64[150]") + "y = gather{axis=1}(x, i)",
                  {{{"m", 1}, {"n", 31}}, {{"m", 3}, {"n", 33}}}, {{"i", places}});
    }

    TEST_CASE("a line is walked in pieces between its seams") {
        const std::string parts =
            input("a", "float[3, 21]") + input("b", "float[3, 2]") + input("c", "float[3, 17000]");
        check_without_gathers(parts + "j = concat{axis=1}(a, b, c)  y = pad{pads=[1, 3, 0, -5], value=2}(j)");
        check(input("a", "half[n, 3, 7, 5]") + input("b", "half[n, 4, 7, 5]") + "y = concat{axis=1}(a, b, a)",
              {{{"n", 0}}, {{"n", 2}}});
        check(input("x", "float[4, 45]") + "e = extend{axis=1, before=19, after=3, reflects=1}(x)" +
              "y = extend{axis=0, before=1, after=2}(e)");
    }

    TEST_CASE("a convolution of few filters to a group is direct") {
        check_without_gathers(input("x", "float[2, 12, 5, 41]") + input("w", "float[12, 4, 3, 3]") +
                              "y = convolution{padding=[1, 2, 0, 1], stride=[1, 2], group=3}(x, w)");
        check_without_gathers(input("x", "float[1, 3, 9, 41]") + input("w", "float[4, 3, 3, 3]") +
                                  "e = extend{axis=3, before=1, after=1, reflects=1}(x)  y = convolution(e, w)",
                              "reduce");
        check(input("x", "half[1, 6, n]") + input("w", "half[13, 6, 5]") + "y = convolution{dilation=[2]}(x, w)",
              {{{"n", 9}}, {{"n", 78}}});
    }

    TEST_CASE("a depthwise convolution gathers in neither layout") {
        const std::string rest = R"(k = iota{length=171}()  f = convert{target_type=float_type}(k)
            w = reshape{dims=[19, 1, 3, 3]}(f)  y = convolution{padding=[1, 1], group=19}(x, w))";
        check_without_gathers(input("x", "float[1, 19, 5, 35]") + rest);
        check(input("v", "float[1, 5, 35, 19]") + "x = transpose{permutation=[0, 3, 1, 2]}(v)" + rest);
    }

    TEST_CASE("neighbouring pixels share a depthwise filter, also where their last block overlaps") {
        for (const int width : {1, 5, 6, 7, 13})
            check(input("v", to_text("float[2, 3, ", width, ", 19]")) + input("w", "float[19, 1, 3, 5]") +
                  R"(x = transpose{permutation=[0, 3, 1, 2]}(v)  c = convolution{padding=[1, 2], group=19}(x, w)
                     y = add(c, x))");
    }

    TEST_CASE("copies and tiles end their lines without a gather") {
        for (const std::string type : {"uint8", "half", "float", "int64"}) {
            const std::string x = input("x", type + "[n, 197]");
            const std::string tiled = R"(r = reshape{dims=[n, 1, 197]}(x)  b = multibroadcast{out_lens=[n, 3, 197]}(r)
                y = reshape{dims=[n, 591]}(b))";
            check(x + tiled, {{{"n", 1}}, {{"n", 5}}});
            check(x + "y = slice{axes=[1], starts=[2], ends=[197]}(x)", {{{"n", 0}}, {{"n", 3}}});
            check_without_gathers(input("x", type + "[3, 197]") + "y = slice{axes=[1], starts=[2], ends=[197]}(x)");
        }
    }

    TEST_CASE("sums share a pass unless one needs the other") {
        check(input("x", "float[m, n]") + R"(q = mul(x, x)  a = reduce_sum{axes=[1]}(x)  b = reduce_sum{axes=[1]}(q)
            e = exp(x)  c = reduce_sum{axes=[1]}(e)  w = multibroadcast{out_lens=[m, n]}(c)  p = div(e, w)
            d = reduce_sum{axes=[1]}(p)  y = add(b, d)  @return(a, y, p))",
              {{{"m", 9}, {"n", 5}}, {{"m", 2}, {"n", 70001}}});
    }

    TEST_CASE("a batch of single rows streams its matrices") {
        check(input("x", "float[n, 1, 37]") + input("w", "float[n, 37, 75]") + "y = dot(x, w)",
              {{{"n", 1}}, {{"n", 4}}});
    }

    TEST_CASE("no kernel has an instruction of SSE4a, which AVX is slow beside") {
        std::string code;
        const auto collect = [&](const std::string&, std::string_view form, std::string_view contents) {
            code += form == "asm" ? contents : "";
        };
        const program p =
            parse_text(input("x", "float[n, 4, 53, 53]") + "y = pooling{lengths=[5, 1], padding=[2, 0]}(x)");
        static_cast<void>(p.compile(make_target("cpu"), {.emit = collect}));
        CHECK_FALSE(code.empty());
        CHECK(code.find("extrq") == std::string::npos);
    }

    TEST_CASE("a large window is pooled along one dimension after another") {
        for (const std::string mode : {"max", "average"})
            check(input("x", "half[1, 2, 13, 20]") + R"(y = pooling{mode=")" + mode +
                  R"(", lengths=[7, 6], padding=[3, 2, 1, 0], stride=[2, 1], dilations=[1, 2], ceil_mode=1}(x))");
    }

    TEST_CASE("a top-k is right in each of its ways") {
        std::vector<symbol_values> sizes;
        for (const auto& [m, n, k] : std::initializer_list<std::array<std::int64_t, 3>>{
                 {19, 50, 7}, {9, 3, 3}, {2, 1001, 9}, {1, 700, 700}, {2, 5, 0}, {1, 40000, 40000}, {1, 70000, 33000}})
            sizes.push_back({{"m", m}, {"n", n}, {"k", k}});
        check(input("x", "float[m, n]") + input("z", "bool[k]") + "y = topk_indices{axis=1, k=k}(x)", sizes);
        check(input("x", "int8[300, 21]") + "y = topk_indices{axis=0, k=5, largest=0}(x)");
        check(input("x", "double[900]") + "y = topk_indices{k=40}(x)");
    }

    TEST_CASE("a selection tightens a bound that too many elements reach") {
        const shape row{half_type, {3001}};
        for (const auto& element : std::initializer_list<std::function<double(std::size_t)>>{
                 [](std::size_t) { return 1; }, [](std::size_t i) { return i % 32 < 3 ? i : 0; },
                 [](std::size_t i) { return i % 500 == 7 ? std::nan("") : -0.0 * static_cast<double>(i % 2); }})
            check(input("x", "half[3001]") + "y = topk_indices{k=10}(x)", {{}}, {{"x", tabulated(row, element)}});
    }

    TEST_CASE("a scatter is shared out by ranges of its result") {
        const argument targets =
            tabulated(shape{int64_type, {300, 1}}, [](std::size_t i) { return static_cast<double>(i * i % 2003) - 1; });
        for (const std::string reduction : {"none", "add"})
            check(input("x", "float[2000, 70]") + input("i", "int64[300, 1]") + input("u", "float[300, 70]") +
                      R"(y = scatter_along{reduction=")" + reduction + R"("}(x, i, u))",
                  {{}}, {{"i", targets}});
    }
}
