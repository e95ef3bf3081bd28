#include "src/verify/verify_cases.hpp"
#include "src/verify/workers.hpp"

#include <ingot/text.hpp>

#include <doctest/doctest.h>

namespace ingot::verification {
namespace {

struct plain : verify_program<plain> {
    static program create_program() { return parse_text(R"(x = @param "x" : float[2] y = neg(x))"); }
};

template <element_type Type>
struct typed : verify_program<typed<Type>> {
    program create_program() const { return parse_text(to_text(R"(x = @param "x" : )", Type, "[n] y = exp(x)")); }
    std::string section() const { return "templates"; }
    std::size_t get_tolerance() const { return 80; }
    compile_options get_compile_options() const { return {.precision = bf16_type}; }
    std::vector<symbol_values> get_sizes() const { return {{{"n", 3}}}; }
};
template struct typed<half_type>;
template struct typed<bf16_type>;

std::vector<std::string> names_of(const selection& wanted) {
    std::vector<std::string> names;
    for (const verify_case& each : select_cases(wanted))
        names.push_back(each.name.substr(each.name.rfind(':') + 1));
    return names;
}

TEST_CASE("registry: structs and template instances register themselves, with their settings") {
    CHECK(names_of({}) == std::vector<std::string>{"plain", "typed<bf16>", "typed<half>"});
    const verify_case found = select_cases({{"*<half>"}}).at(0);
    CHECK(found.options.tolerance->epsilons == 80);
    CHECK(found.options.compile.precision == bf16_type);
    CHECK(found.sizes.size() == 1);
    CHECK(found.create_program().get_parameter_shape("x").type() == half_type);
}

TEST_CASE("registry: programs are selected by section, op and sample") {
    CHECK(names_of({{"templates"}}).size() == 2);
    CHECK(names_of({.op = "neg"}) == std::vector<std::string>{"plain"});
    CHECK(names_of({.sample = 2, .seed = 5}).size() == 2);
    CHECK_THROWS_WITH(names_of({{"plian"}}), doctest::Contains("matches 'plian'"));
    CHECK_THROWS_WITH(names_of({.op = "dot"}), doctest::Contains("uses the op 'dot'"));
}

TEST_CASE("migrating: verify_program<T>") {
    const std::array arguments{"test", "*plain", "--target", "cpu", "-j", "1"};
    CHECK(verify_main(arguments.size(), arguments.data()) == 0);
}

TEST_CASE("workers: neither a failure nor a crash stops the other jobs") {
    std::vector<std::string> crashes;
    const auto job = [](std::size_t i) {
        if (i == 2)
            std::_Exit(9);
        return i != 4;
    };
    CHECK(run_in_workers(9, 2, job, [&](std::size_t i, const std::string& how) {
              crashes.push_back(to_text(i, ' ', how));
          }) == std::vector<std::size_t>{2, 4});
    CHECK(crashes == std::vector<std::string>{"2 exited with status 9"});
}

} // namespace
} // namespace ingot::verification
