// What the code of GPU map kernels looks like. The verify programs check what it computes.
#include <ingot/text.hpp>

#include <doctest/doctest.h>

namespace {

using namespace ingot;

/// The PTX of all variants of all kernels of a program, which may use the sizes a, b and c.
struct ptx {
    explicit ptx(const std::string& lines) {
        const auto collect = [&](const std::string&, std::string_view form, std::string_view contents) {
            text += form == "asm" ? contents : "";
        };
        const std::string symbols = "symbol a 0 1000000\nsymbol b 0 1000000\nsymbol c 0 1000000\n";
        static_cast<void>(
            parse_text("ingot 1\n" + symbols + lines).compile(make_target("cuda:sm_90a"), {.emit = collect}));
    }

    std::size_t count(std::string_view part) const {
        std::size_t found = 0;
        for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
            ++found;
        return found;
    }

    std::string text;
};

TEST_CASE("symbolic sizes need no divide instruction") {
    const ptx code{R"(
        x = @param "x" : half[a, b, c]
        y = @param "y" : half[a, 1]
        t = transpose{permutation=[2, 0, 1]}(x)
        w = multibroadcast{out_lens=[c, a, b]}(y)
        s = add(t, w)
        @return(s))"};
    CHECK(code.count("st.global") > 0);
    CHECK(code.count("div.") == 0);
    CHECK(code.count("rem.") == 0);
}

TEST_CASE("a transpose goes through shared memory, with 16 bytes in every access") {
    for (const std::string type : {"uint8", "half", "float", "double"}) {
        const ptx code{"x = @param \"x\" : " + type + "[4000, 2064]\nt = transpose{permutation=[1, 0]}(x)\n@return(t)"};
        for (const std::string access : {"ld.global", "st.shared", "ld.shared", "st.global"}) {
            INFO(type, ' ', access);
            CHECK(code.count(access) > 0);
            CHECK(code.count(access) == code.count(access + ".v4.b32") + code.count(access + ".v2.b64"));
        }
    }
}

TEST_CASE("a transpose is tiled even if a reshape merges its dimensions") {
    const ptx code{R"(
        x = @param "x" : half[4, 64, 128]
        t = transpose{permutation=[0, 2, 1]}(x)
        r = reshape{dims=[4, 8192]}(t)
        @return(r))"};
    CHECK(code.count("st.shared.v4.b32") == 8);
    CHECK(code.count("ld.global.b16") == 0);
}

TEST_CASE("a map needs no shared memory if its innermost dimension stays, or is short") {
    CHECK(ptx{"x = @param \"x\" : half[64, 64, 64]\nt = transpose{permutation=[1, 0, 2]}(x)\n@return(t)"}.count(
              "st.shared") == 0);
    CHECK(ptx{"x = @param \"x\" : half[4096, 3]\nt = transpose{permutation=[1, 0]}(x)\n@return(t)"}.count(
              "st.shared") == 0);
}

TEST_CASE("a thread takes one full access of the widest tensor at a time") {
    const ptx narrowing{"x = @param \"x\" : int32[4096]\ny = convert{target_type=int8_type}(x)\n@return(y)"};
    CHECK(narrowing.count("ld.global.v4.b32") == 4);
    CHECK(narrowing.count("st.global.b32") == 4);
    const ptx widening{"x = @param \"x\" : int8[4096]\ny = convert{target_type=int32_type}(x)\n@return(y)"};
    CHECK(widening.count("ld.global.b32") == 2);
    CHECK(widening.count("st.global.v4.b32") == 2);
}

TEST_CASE("only a kernel whose results are all narrow floats uses the quick functions") {
    const auto sigmoid = [](const std::string& type, const std::string& results) {
        return ptx{"x = @param \"x\" : " + type + "[64]\ns = sigmoid(x)\nw = convert{target_type=float_type}(s)\n" +
                   results};
    };
    const ptx narrow = sigmoid("bf16", "@return(s)");
    CHECK(narrow.count("ex2.approx") > 0);
    CHECK(narrow.count("rcp.approx") > 0);
    CHECK(sigmoid("float", "@return(s)").count(".approx") == 0);
    CHECK(sigmoid("half", "@return(w)").count(".approx") == 0);
    CHECK(ptx{"x = @param \"x\" : half[64]\nn = abs(x)\nq = div(n, x)\n@return(q)"}.count("rcp.approx") == 0);
}

} // namespace
