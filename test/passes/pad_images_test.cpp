#include "targets/cpu/passes/pad_images.hpp"

#include "rewrite.hpp"

namespace ingot::test {
namespace {

std::string operands(const std::string& image, const std::string& filters) {
    return to_text(R"(x = @param "x" : float)", image, R"( w = @param "w" : float)", filters, ' ');
}

TEST_CASE("pad_images: an image of few channels is stored with its borders and its channels last") {
    check_exact_rewrite({passes::pad_images{}},
                        operands("[n, 3, 5, 6]", "[16, 3, 2, 3]") +
                            "y = convolution{padding=[1, 2, 0, 3], stride=[1, 2]}(x, w) z = neg(x) @return(y, z)",
                        operands("[n, 3, 5, 6]", "[16, 3, 2, 3]") + R"(
        padded = pad{pads=[0, 0, 1, 2, 0, 0, 0, 3]}(x)
        copy = stored_transpose{permutation=[0, 2, 3, 1]}(padded)
        image = transpose{permutation=[0, 3, 1, 2]}(copy)
        y = convolution{stride=[1, 2]}(image, w)
        z = neg(x)
        @return(y, z))");
}

TEST_CASE("pad_images: codes keep their channels apart, and each line of a window is whole words") {
    const std::string text = R"(x = @param "x" : uint8[n, 3, 7, 9]  w = @param "w" : uint8[16, 3, 2, 3]
        y = quant_convolution{padding=[1, 2, 0, 1], stride=[1, 2], dilation=[2, 1]}(x, w)  @return(y))";
    program p = parse_text(text);
    run_passes(p, {passes::pad_images{}});
    CHECK(to_text(p).find("uint8[16, 1, 3, 2, 4]") != std::string::npos);
    CHECK((reference_results(p) == reference_results(parse_text(text))));
}

TEST_CASE("pad_images: an image stays where a copy would not pay") {
    const auto stays = [](const std::string& image, const std::string& filters, const std::string& settings) {
        check_unchanged({passes::pad_images{}},
                        to_text(operands(image, filters), "y = convolution", settings, "(x, w) @return(y)"));
    };
    stays("[1, 8, 9, 9]", "[16, 8, 1, 1]", "");
    stays("[1, 3, 9, 9]", "[8, 3, 3, 3]", "");
    stays("[1, 3, 9, 9]", "[16, 3, 3, 1]", "");
    stays("[1, 3, 9, 9]", "[16, 3, 3, 3]", "{dilation=[1, 2]}");
    stays("[1, 4, 9, 9]", "[16, 2, 3, 3]", "{group=2}");
    stays("[0, 3, 9, 9]", "[16, 3, 3, 3]", "");
}

} // namespace
} // namespace ingot::test
