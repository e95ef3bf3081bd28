#include "src/verify/choose_sizes.hpp"

#include <ingot/rewrite/check.hpp>
#include <ingot/text.hpp>

namespace ingot {
namespace {

program read(std::string_view text, std::string_view which) {
    try {
        program p = parse_text(text);
        p.get_main_module()->remove_dead_code();
        return p;
    } catch (const error& e) {
        fail("in the text ", which, " the pass: ", e.what());
    }
}

bool is_same_graph(program a, program b) { return a.sort() == b.sort(); }

std::string names_of(const std::vector<pass>& passes) {
    std::string names;
    for (const pass& each : passes)
        names += (names.empty() ? "" : ", then ") + each.name();
    return names;
}

void compare_results(const program& before, const program& after, const check_options& options) {
    const executable rewritten = after.compile(make_target("ref"));
    for (const symbol_values& sizes : verification::default_sizes(before)) {
        const generated_inputs inputs = generate_inputs(before, {.given = options.inputs, .preferred_sizes = sizes});
        const verify_report report = compare_with_ref(before, inputs.values, evaluate(rewritten, inputs.values),
                                                      {.tolerance = options.tolerance});
        if (report.passed())
            continue;
        std::string chosen;
        for (const auto& [name, size] : inputs.chosen_sizes)
            chosen += to_text(chosen.empty() ? " with " : ", ", name, " = ", size);
        fail("the results differ", chosen, ":\n", report);
    }
}

} // namespace

void check_pass(const std::vector<pass>& passes, std::string_view before, std::string_view after,
                const check_options& options) {
    if (passes.empty())
        fail("there is no pass to check");
    const program original = read(before, "before");
    const program expected = read(after, "after");
    program actual = original;
    run_passes(actual, passes);
    if (is_same_graph(original, expected) ? actual != expected : !is_same_graph(actual, expected))
        fail("the pass ", names_of(passes), actual == original ? " changed nothing:\n" : " gave:\n", actual,
             "\nbut this was expected:\n", expected);
    if (actual == original)
        return;
    try {
        compare_results(original, actual, options);
    } catch (const error& e) {
        fail("the pass ", names_of(passes), " gave the expected text, but on ref ", e.what());
    }
}

void check_pass(const pass& p, std::string_view before, std::string_view after, const check_options& options) {
    check_pass(std::vector{p}, before, after, options);
}

void check_pass_leaves(const std::vector<pass>& passes, std::string_view text) { check_pass(passes, text, text); }
void check_pass_leaves(const pass& p, std::string_view text) { check_pass(p, text, text); }

} // namespace ingot
