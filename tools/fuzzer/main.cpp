#include "fuzzer.hpp"

#include "src/verify/workers.hpp"

#include <ingot/verify.hpp>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <iostream>

namespace ingot::fuzzer {
namespace {

struct settings {
    std::string target;
    std::uint64_t first_seed = 0;
    std::size_t count = 100;
    std::size_t jobs = verification::available_cores();
    std::size_t most_shrunk = 5;
    bool edits_pipelines = false;
    bool makes_groups = false;
};

std::vector<generated_inputs> inputs_for(const program& p) {
    std::vector<generated_inputs> all;
    for (const symbol_values& sizes :
         {symbol_values{{"n", 5}, {"m", 33}}, symbol_values{{"n", 1}, {"m", 8}}, symbol_values{{"n", 0}, {"m", 1}}}) {
        all.push_back(generate_inputs(p, {.preferred_sizes = sizes}));
        if (all.back().chosen_sizes.empty())
            break;
    }
    return all;
}

/// What is wrong with the program on the target; empty if nothing.
std::string find_problem(const program& p, const std::string& target, std::optional<std::uint64_t> pipeline = {}) {
    std::string passes;
    std::string where;
    try {
        compile_options options;
        if (pipeline) {
            options.passes = random_pipeline(*pipeline, make_target(target));
            for (const pass& each : *options.passes)
                passes += each.name() + ' ';
            where = passes += '\n';
        }
        const executable exe = compile_guarded(p, make_target(target), options);
        for (const generated_inputs& inputs : inputs_for(p)) {
            where = passes;
            for (const auto& [name, size] : inputs.chosen_sizes)
                where += to_text(name, " = ", size, '\n');
            // A random program's output may be nothing but amplified rounding, which is no fault of the target's.
            const verify_report report =
                compare_with_ref(p, inputs.values, exe.eval(inputs.values), {.unbounded = true});
            if (!report.passed())
                return to_text(where, report);
        }
        return {};
    } catch (const std::exception& failure) {
        return to_text(where, failure.what(), '\n');
    }
}

/// Shrinking can cut a symbol off from the inputs, or an index from its range.
bool is_valid(const program& p) {
    std::vector<expr> whole;
    for (const auto& [name, s] : p.get_parameter_shapes())
        whole.insert(whole.end(), s.dims().begin(), s.dims().end());
    const auto is_bound = [&](const expr& dim) {
        return std::ranges::all_of(dim.symbols(), [&](const expr& s) { return std::ranges::count(whole, s) > 0; });
    };
    return std::ranges::all_of(whole, is_bound) && find_problem(p, "ref").empty();
}

std::string find_problem(const program& p, std::uint64_t seed, const settings& given) {
    try {
        return find_problem(given.makes_groups ? with_random_group(p, seed, make_target(given.target)) : p,
                            given.target, given.edits_pipelines ? std::optional{seed} : std::nullopt);
    } catch (const error& failure) {
        return to_text(failure.what(), '\n');
    }
}

void print_shrunk(std::uint64_t seed, const settings& given) {
    using verification::run_in_child;
    const program small = shrink(random_program(seed), [&](const program& candidate) {
        return !run_in_child([&] { return !is_valid(candidate) || find_problem(candidate, seed, given).empty(); });
    });
    std::cout << "\n# Seed " << seed << ", shrunk:\n" << small;
    run_in_child([&] { return (std::cout << find_problem(small, seed, given)).good(); }, "It");
}

int fuzz(const settings& given) {
    // This process never opens the target, so that it can go on forking.
    const auto announce = [&] {
        try {
            std::cout << to_text("Fuzzing ", make_target(given.target).name(), '\n');
            return true;
        } catch (const error& failure) {
            std::cerr << "error: " << failure.what() << '\n';
            return false;
        }
    };
    if (!verification::run_in_child(announce))
        return 2;

    const auto report = [&](std::size_t i, const std::string& problem) {
        std::cout << to_text("FAILED seed ", given.first_seed + i, ": ", problem) << std::flush;
    };
    const std::vector<std::size_t> failed = verification::run_in_workers(
        given.count, given.jobs,
        [&](std::size_t i) {
            const std::string problem = find_problem(random_program(given.first_seed + i), given.first_seed + i, given);
            if (!problem.empty())
                report(i, problem);
            return problem.empty();
        },
        [&](std::size_t i, const std::string& how) { report(i, how + '\n'); });
    for (std::size_t i = 0; i < std::min(failed.size(), given.most_shrunk); ++i)
        print_shrunk(given.first_seed + failed[i], given);
    std::cout << given.count - failed.size() << " passed, " << failed.size() << " failed\n";
    return failed.empty() ? 0 : 1;
}

} // namespace
} // namespace ingot::fuzzer

int main(int argc, char** argv) {
    ingot::fuzzer::settings given;
    CLI::App app{"Compares a target with ref on random programs, and shrinks those that differ."};
    app.option_defaults()->always_capture_default();
    app.add_option("--target", given.target, "As for the driver; a GPU if there is one, else cpu");
    app.add_option("--seed", given.first_seed, "The seed of the first program; the others follow it");
    app.add_option("-n,--count", given.count, "How many programs")->check(CLI::Range(1, 100'000'000));
    app.add_option("-j,--jobs", given.jobs, "Programs at a time")->check(CLI::Range(1, 1024));
    app.add_option("--shrink", given.most_shrunk, "How many of the failures to shrink and print");
    CLI::Option* groups = app.add_flag("--groups", given.makes_groups, "Also force some ops into one kernel");
    app.add_flag("--pipelines", given.edits_pipelines, "Also leave out, repeat and reorder passes at random")
        ->excludes(groups);
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& misuse) {
        return app.exit(misuse) == 0 ? 0 : 2;
    }
    return ingot::fuzzer::fuzz(given);
}
