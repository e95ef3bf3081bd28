#include "src/verify/verify_cases.hpp"
#include "src/verify/workers.hpp"

#include <CLI/CLI.hpp>

#include <iostream>

namespace ingot {

int verify_main(int argc, const char* const* argv) {
    verification::selection wanted;
    verification::run_settings settings{.jobs = verification::available_cores()};
    bool list = false;

    CLI::App app{"Runs the registered programs on a target, and compares the results with ref's."};
    app.add_option("NAME", wanted.names, "Programs or sections, or glob patterns for them; all by default");
    app.add_flag("--list", list, "Print the selected programs' names, and run nothing");
    app.add_option("--target", settings.target, "As for the driver; a GPU if there is one, else cpu");
    app.add_option("-o,--op", wanted.op, "Only the programs that use this op");
    auto* perf = app.add_flag("--perf", settings.perf, "Also time each kernel, one program at a time");
    app.add_flag("--compile-only", settings.compile_only, "Run nothing, so the GPU need not be present")
        ->excludes(perf);
    app.add_option("--disable-pass", settings.disabled_passes, "Leave the passes of this name out")
        ->allow_extra_args(false)
        ->delimiter(',');
    auto* sample = app.add_option("--sample", wanted.sample, "Only this many of the selected programs");
    app.add_option("--seed", wanted.seed, "Picks the sample")->needs(sample);
    app.add_option("-j,--jobs", settings.jobs, "Programs at a time; one for each core by default")
        ->check(CLI::Range(1, 1024));

    try {
        app.parse(argc, argv);
        const std::vector<verify_case> cases = verification::select_cases(wanted);
        if (!list)
            return verification::run_cases(cases, settings);
        for (const verify_case& each : cases)
            std::cout << each.name << '\n';
        return 0;
    } catch (const CLI::Success& help) {
        return app.exit(help);
    } catch (const std::exception& failure) {
        std::cerr << "error: " << failure.what() << '\n';
        return 2;
    }
}

} // namespace ingot
