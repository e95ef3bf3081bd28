#include <ingot/text.hpp>

#include <doctest/doctest.h>

using namespace ingot;

TEST_CASE("no integer negation reaches NVIDIA's compiler, which would lose it in a chain of minima") {
    for (const int bits : {16, 32}) {
        const program p =
            parse_text(to_text(R"(x = @param "x" : int)", bits, "[16, 12]  n = neg(x)  y = reduce_min{axes=[0]}(n)"));
        std::string ptx;
        const compile_options options{
            .emit = [&](const std::string&, std::string_view form, std::string_view contents) {
                if (form == "binary")
                    ptx += contents;
            }};
        CHECK(p.compile(make_target("cuda:sm_90a"), options).kernels().size() == 1);
        CHECK(ptx.find(to_text("min.s", bits)) != std::string::npos);
        CHECK(ptx.find(to_text("%ctaid.z; sub.s", bits)) != std::string::npos);
        CHECK(ptx.find("neg.s") == std::string::npos);
    }
}
