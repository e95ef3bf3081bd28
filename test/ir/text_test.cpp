#include <ingot/make_op.hpp>
#include <ingot/text.hpp>

#include <doctest/doctest.h>

#include <cstring>

namespace ingot {
namespace {

/// Takes any attribute and any submodules, and gives its first input's shape.
struct probe {
    static constexpr std::string_view name = "text_probe";
    std::vector<expr> sizes;
    double real = 0;
    std::string note;
    element_type type = float_type;

    static auto reflect(auto& self) {
        return fields(field("sizes", self.sizes), field("real", self.real), field("note", self.note),
                      field("type", self.type));
    }
    static shape compute_shape(const input_shapes& inputs) { return inputs[0]; }
};

struct oddly_named {
    static constexpr std::string_view name = "my.domain::pair";
    static shape compute_shape(const input_shapes& inputs) { return shape{inputs.all()}; }
};

program parse(std::string_view text, const text_options& options = {}) {
    static const bool registered = (register_op(probe{}), register_op(oddly_named{}), true);
    REQUIRE(registered);
    return parse_text(text, options);
}

std::string error_of(std::string_view text, const text_options& options = {}) {
    try {
        parse(text, options);
    } catch (const error& failure) {
        return failure.what();
    }
    return "no error";
}

instruction_ref output_of(const program& p) { return p.get_main_module()->get_returns().at(0); }

probe probe_of(const std::string& attribute) {
    return output_of(parse("x = @param \"x\" : float[] y = text_probe{" + attribute + "}(x)"))->as<probe>();
}

void check_literal_survives(const argument& values) {
    program p;
    p.get_main_module()->add_literal(literal{values});
    CHECK(output_of(parse(to_text(p)))->get_literal() == literal{values});
}

TEST_CASE("text: printing is canonical and parses back") {
    const std::string printed = R"(ingot 1
metadata "a \"key\"" "two\x0alines"
symbol 'past + 1' 0 7
symbol seq 1 512
v0 = @param "x" : half[batch, seq, 'past + 1']
v1 = @literal float[2] {2, 0.1} from "weight"
m0 = @module "body" {
    v0 = @param "inner" : int32[seq]
    @return(v0)
}
v2 = 'my.domain::pair'(v0, v1) [m0, m0] : (half[batch, seq, 'past + 1'], float[2]) from "/layer.0/Pair"
@return(v2 as "result", v0)
)";
    CHECK(to_text(parse(printed)) == printed);
    CHECK(to_text(parse("\xEF\xBB\xBFsymbol seq 1 512 # a comment\r\nsymbol 'past + 1' 0 7\r\n"
                        R"(metadata "a \"key\"" "two\x0Alines"
                           body = @module { i = @param "inner" : int32[seq] }
                           symbol = @literal float[2] {2.0, 1e-1,} from "weight"
                           from = @param "x" : half[batch, seq, 'past + 1']
                           y = 'my.domain::pair'(from, symbol) [body, body] from "/layer.0/Pair"
                           @return(y as "result", from))")) == printed);
    CHECK(to_text(parse("")) == "ingot 1\n");
}

TEST_CASE("text: the last statement is the output where there is no return") {
    CHECK(output_of(parse(R"(x = @param "x" : float[2] y = @literal int8[] {3})"))->is_literal());
}

TEST_CASE("text: expressions have the usual precedence, and print as they parse") {
    const expr a = expr::symbol("a");
    const expr b = expr::symbol("b");
    const expr keyword = expr::symbol("min");
    const std::vector<std::pair<std::string, expr>> cases{
        {"1 + 2*a - b", 2 * a - b + 1},
        {"a - b - 1", a - b - 1},
        {"-a / 2", -a / 2},
        {"-(a / 2)", -(a / 2)},
        {"3 * (a / 2)", 3 * (a / 2)},
        {"b - a % 3", b - a % 3},
        {"b * (a % 3)", b * (a % 3)},
        {"a / (2*b)", a / (2 * b)},
        {"a * b / 7 % 5", a * b / 7 % 5},
        {"-7 / 2", -4},
        {"min(a, max(b, 'min'))", min(a, max(b, keyword))},
        {"select(a == 1, b, a)", select(equal(a, 1), b, a)},
        {"(a < b) + (a >= 3) + (b <= 4) * (b > a)", less(a, b) + less_equal(3, a) + less_equal(b, 4) * less(a, b)},
        {"-9223372036854775808", std::numeric_limits<std::int64_t>::min()},
    };
    for (const auto& each : cases) {
        CAPTURE(each.first);
        CHECK(probe_of("sizes=[" + each.first + "]").sizes.at(0) == each.second);
        CHECK(probe_of(to_text("sizes=[", each.second, "]")).sizes.at(0) == each.second);
    }
}

TEST_CASE("text: attributes of each kind") {
    CHECK(probe_of("type=bf16_type").type == bf16_type);
    CHECK(probe_of(R"(note="a # \\ \x00")").note == std::string("a # \\ \0", 7));
    CHECK(probe_of("real=3").real == 3);
    for (const double real :
         {0.1, -0.0, 1e300, 5e-324, -std::numeric_limits<double>::infinity(), std::numeric_limits<double>::quiet_NaN()})
        CHECK(value(probe_of(to_text("real=", value(real))).real) == value(real));
}

TEST_CASE("text: literals survive bit for bit") {
    for (int t = bool_type; t < tuple_type; ++t) {
        const auto type = static_cast<element_type>(t);
        CAPTURE(type);
        const std::size_t count = size_of(type) == 2 ? 65536 : 4096;
        const argument values(shape{type, {count}});
        for (std::size_t i = 0; i < count; ++i) {
            // An odd multiplier reaches every pattern of the narrow types, and spreads over the wide ones.
            const std::uint64_t bits = i * 0x9e3779b97f4a7c15ULL;
            std::memcpy(values.data() + i * size_of(type), &bits, size_of(type));
        }
        check_literal_survives(values);
    }
    check_literal_survives(argument::from_values<float>(shape{float_type, {3}}, {7.038531e-26F, -0.0F, 0.0F}));
    check_literal_survives(argument(shape{float_type, {0, 3}}));
}

TEST_CASE("text: one element fills a literal, and long ones are cut short for people") {
    const program p =
        parse("a = @literal half[2, 2] {0.1} b = @literal int8[9] {1, 2, 3, 4, 5, 6, 7, 8, 9} @return(a, b)");
    CHECK(output_of(p)->get_literal().to_vector<double>() == std::vector<double>(4, round_to(half_type, 0.1)));
    std::ostringstream out;
    print_abbreviated(out, p);
    CHECK(out.str() == "ingot 1\nv0 = @literal half[2, 2] {0.1}\n"
                       "v1 = @literal int8[9] {1, 2, 3, 4, 5, 6, 7, 8, ...}\n@return(v0, v1)\n");
}

TEST_CASE("text: options pin symbols and narrow their ranges") {
    const std::string text = R"(symbol n 1 64 x = @param "x" : float[n, m])";
    const shape s = parse(text, {{{"n", {8, 8}}, {"m", {2, 5}}}}).get_parameter_shape("x");
    CHECK(s.dims()[0] == expr{8});
    CHECK(s.dims()[1].range() == interval{2, 5});
    CHECK(error_of(text, {{{"k", {1, 1}}}}) == "there is no size named 'k'; the program has [m, n]");
    CHECK(error_of(text, {{{"n", {65, 65}}}}).find("declared from 1 to 64") != std::string::npos);
}

TEST_CASE("text: errors give the line and column") {
    const std::string x = "x = @param \"x\" : float[2]\n";
    const std::vector<std::pair<std::string, std::string>> cases{
        {"# a\r# b\r\n# c\n?", "line 4, column 1: expected a statement"},
        {"ingot 2", "line 1, column 1: this is version 2"},
        {x + "y = text_probe(z)", "line 2, column 16: no value 'z'"},
        {x + "y = text_probe(x) : float[3]", "line 2, column 21: text_probe gives float[2], not float[3]"},
        {x + "y = text_probe(x", "line 2, column 17: expected ',' or ')', but the text ends"},
        {x + "y = no_such_op(x)", "line 2, column 5: "},
        {x + "y = text_probe{real=1, real=2}(x)", "line 2, column 24: the attribute 'real' is given twice"},
        {x + "y = text_probe()", "line 2, column 1: "},
        {x + x, "line 2, column 1: 'x' is already defined"},
        {x + "@return(x) y = text_probe(x)", "line 2, column 12: expected the end of the text"},
        {x + "m = @module { y = text_probe(x) }", "line 2, column 30: no value 'x'"},
        {"x = @param \"x\" : real[2]", "line 1, column 18: expected an element type"},
        {"x = @param \"x", "line 1, column 12: the quote is not closed"},
        {R"(x = @param "\q")", "line 1, column 12: unknown escape"},
        {"x = @param \"x\" : float[n]\nsymbol n 1 2", "line 2, column 1: the symbol 'n' must be declared once"},
        {"symbol n 2 1", "line 1, column 1: the range of 'n' is empty"},
        {"x = @literal int8[] {128}", "line 1, column 22: 128 does not fit in int8"},
        {"x = @literal uint64[] {-1}", "line 1, column 24: -1 does not fit in uint64"},
        {"x = @literal half[] {1e6}", "line 1, column 22: 1e6 does not fit in half"},
        {"x = @literal float[3] {1, 2}", "line 1, column 23: float[3] needs 3 elements"},
        {"x = @literal float[n] {1}", "line 1, column 23: a literal must be one tensor with fixed sizes"},
        {"\x08\x07", "line 1, column 1: the byte 8"},
    };
    for (const auto& [text, start] : cases)
        CHECK(error_of(text).substr(0, start.size()) == start);
    CHECK_THROWS_WITH(parse_text_file("no/such/file"), "cannot read 'no/such/file': No such file or directory");
}

TEST_CASE("text: nesting is bounded") {
    const auto repeated = [](const std::string& part) {
        std::string result;
        for (int i = 0; i < 100000; ++i)
            result += part;
        return result;
    };
    for (const std::string& text : {"x = @param \"x\" : " + repeated("("), "x = @param \"x\" : float[" + repeated("-("),
                                    "x = @param \"x\" : float[a" + repeated("%b/c"),
                                    "x = text_probe{sizes=" + repeated("["), repeated("m = @module {")})
        CHECK(error_of(text).find("nested more than") != std::string::npos);
}

TEST_CASE("text: graphviz has a node for each instruction and an edge for each use") {
    std::ostringstream out;
    print_graphviz(out, parse(R"(x = @param "a\"b" : float[2] y = 'my.domain::pair'(x, x) from "node")"));
    CHECK(out.str() == R"dot(digraph program {
n0 [shape=ellipse, label="a\"b\nfloat[2]"];
n1 [shape=box, label="node\nmy.domain::pair\n(float[2], float[2])"];
n0 -> n1;
n0 -> n1;
n2 [shape=ellipse, label="output0"];
n1 -> n2;
}
)dot");
}

} // namespace
} // namespace ingot
