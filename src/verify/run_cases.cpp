#include "src/runtime/runtime.hpp"
#include "src/verify/choose_sizes.hpp"
#include "src/verify/verify_cases.hpp"
#include "src/verify/workers.hpp"

#include <ingot/make_op.hpp>

#include <algorithm>
#include <iostream>

namespace ingot::verification {
namespace {

void print_timings(std::ostream& out, const executable& exe, const parameter_map& inputs) {
    constexpr std::size_t iterations = 20;
    const std::vector<kernel_timing> timings = exe.create_session().profile(inputs, iterations);
    for (std::size_t i = 0; i < timings.size(); ++i)
        out << "    " << exe.kernels()[i].name << ": " << timings[i].seconds * 1e6 << " us\n";
}

/// So every verify program also tests that the file format keeps all of its executable.
executable saved_and_loaded(const executable& exe) {
    const bool calls_host = std::ranges::count(exe.kernels(), "host", &kernel_info::family) != 0;
    return runtime::program_of(exe) != nullptr && !calls_host ? load_buffer(exe.to_bytes()) : exe;
}

/// A program's options decide which passes it has, so a name need not be among them.
compile_options without_passes(compile_options options, const target& t, const std::vector<std::string>& names) {
    if (!names.empty()) {
        options.passes = get_passes(t, options);
        std::erase_if(*options.passes, [&](const pass& it) { return std::ranges::count(names, it.name()) != 0; });
    }
    return options;
}

bool run_case(const verify_case& each, const run_settings& settings, std::ostringstream& details) {
    const program p = each.create_program();
    const target t = make_target(settings.target);
    const compile_options options = without_passes(compile_options_of(each, t), t, settings.disabled_passes);
    const executable exe = saved_and_loaded(compile_guarded(p, t, options));
    if (settings.compile_only)
        return true;
    const parameter_map given = each.get_inputs ? each.get_inputs() : parameter_map{};
    for (const symbol_values& sizes : each.sizes.empty() ? default_sizes(p) : each.sizes) {
        const generated_inputs inputs = generate_inputs(p, {.given = given, .preferred_sizes = sizes});
        for (const auto& [name, size] : inputs.chosen_sizes)
            details << "    " << name << " = " << size << '\n';
        const verify_report report = compare_with_ref(p, inputs.values, evaluate(exe, inputs.values), each.options);
        if (!report.passed()) {
            details << report;
            return false;
        }
        if (settings.perf)
            print_timings(details, p.compile(t, options), inputs.values);
        else
            details.str("");
    }
    return true;
}

bool run_and_print(const verify_case& each, const run_settings& settings) {
    std::ostringstream details;
    bool passed = false;
    try {
        passed = run_case(each, settings, details);
    } catch (const std::exception& failure) {
        details << "    " << failure.what() << '\n';
    }
    // One write, so that the lines of several workers do not mix.
    std::cout << to_text(passed ? "ok     " : "FAILED ", each.name, '\n', details.str());
    return passed;
}

/// Says which target is used, or why it cannot be.
bool announce_target(const std::vector<verify_case>& cases, const run_settings& settings) {
    std::string advice;
    try {
        const target t = make_target(settings.target);
        for (const std::string& name : settings.disabled_passes) {
            const auto has_it = [&](const verify_case& each) {
                return std::ranges::count(get_passes(t, compile_options_of(each, t)), name, &pass::name) != 0;
            };
            if (std::ranges::none_of(cases, has_it))
                fail("none of these programs has a pass named '", name, "' on ", t.name());
        }
        if (!settings.compile_only) {
            program p;
            module* m = p.get_main_module();
            m->add_instruction(make_op("neg"), m->add_parameter("x", shape{float_type, {1}}));
            const executable exe = p.compile(t);
            advice = "; --compile-only compiles without running";
            exe.create_session();
        }
        std::cout << (settings.compile_only ? "Compiling for " : "Verifying on ") << t.name() << '\n';
        return true;
    } catch (const std::exception& failure) {
        std::cerr << "error: " << failure.what() << advice << '\n';
        return false;
    }
}

} // namespace

compile_options compile_options_of(const verify_case& each, const target& t) {
    compile_options options = each.options.compile;
    if (each.get_passes)
        options.passes = each.get_passes(t);
    return options;
}

int run_cases(const std::vector<verify_case>& cases, const run_settings& settings) {
    // Even this runs in a child, since a process that has opened a GPU cannot fork workers that use it.
    if (!run_in_child([&] { return announce_target(cases, settings); }, "error: opening the target"))
        return 2;
    const std::vector<std::size_t> failed = run_in_workers(
        cases.size(), settings.perf ? 1 : settings.jobs,
        [&](std::size_t i) { return run_and_print(cases[i], settings); },
        [&](std::size_t i, const std::string& how) {
            std::cout << to_text("FAILED ", cases[i].name, "\n    ", how, '\n') << std::flush;
        });
    std::cout << cases.size() - failed.size() << " passed, " << failed.size() << " failed\n";
    return failed.empty() ? 0 : 1;
}

} // namespace ingot::verification
