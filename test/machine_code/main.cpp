// Compiles the verify programs for a GPU that need not be there, and checks their machine code.
#include "src/runtime/device/cuda/indirect_ptx.hpp"
#include "src/verify/verify_cases.hpp"
#include "src/verify/workers.hpp"
#include "targets/gpu/report/ptxas.hpp"
#include "test/machine_code/amd_waits.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <utility>

namespace {

using namespace ingot;

/// Writes what it finds, and gives false if that is a fault. A spill is none.
bool check_kernel(const target& t, const std::string& name, std::string_view assembly, std::ostream& out) {
    if (t.family() == "hip") {
        const std::vector<std::string> findings = test::check_amd_waits(assembly);
        if (!findings.empty())
            out << "    " << name << " has " << findings.size() << " faults; the first: " << findings[0] << '\n';
        return findings.empty();
    }
    const gpu::ptxas_report report = gpu::run_ptxas(std::string(assembly), t.chip());
    const bool is_good = report.is_accepted && !report.complains;
    if (!is_good)
        out << report.text;
    else if (report.spilled_bytes > 0)
        out << "SPILLS " << report.spilled_bytes << " bytes in " << name << '\n';
    return is_good;
}

/// The runtime may rewrite any kernel into its indirect twin.
bool check_twin(const target& t, const std::string& name, std::string_view ptx, std::ostream& out) {
    const std::optional<std::string> twin = runtime::with_indirect_arguments(ptx);
    if (!twin)
        out << "    " << name << " has no indirect twin\n";
    return twin && check_kernel(t, name + "'s twin", *twin, out);
}

bool check_program(const verify_case& each, const target& t) {
    std::ostringstream details;
    bool passed = true;
    // Every other kernel, to save time.
    bool takes_twin = true;
    compile_options options = verification::compile_options_of(each, t);
    options.emit = [&](const std::string& kernel, std::string_view form, std::string_view contents) {
        const std::string name = to_text(each.name, ": ", kernel);
        if (form == "asm")
            passed = check_kernel(t, name, contents, details) && passed;
        if (form == "asm" && t.family() == "cuda" && std::exchange(takes_twin, !takes_twin))
            passed = check_twin(t, name, contents, details) && passed;
    };
    static_cast<void>(each.create_program().compile(t, options));
    std::cout << to_text(passed ? "ok     " : "FAILED ", each.name, '\n', details.str());
    return passed;
}

int summarise(std::size_t all, std::size_t failed) {
    std::cout << all - failed << " passed, " << failed << " failed\n";
    return failed == 0 ? 0 : 1;
}

int check_files(const std::vector<std::string>& files, const target& t) {
    return summarise(files.size(), std::ranges::count_if(files, [&](const std::string& file) {
                         return !check_kernel(t, file, to_text(std::ifstream(file).rdbuf()), std::cout);
                     }));
}

int check_programs(const std::vector<verify_case>& cases, const target& t, std::size_t jobs) {
    const auto report_crash = [&](std::size_t i, const std::string& how) {
        std::cout << to_text("FAILED ", cases[i].name, "\n    ", how, '\n') << std::flush;
    };
    const auto check = [&](std::size_t i) { return check_program(cases[i], t); };
    return summarise(cases.size(), verification::run_in_workers(cases.size(), jobs, check, report_crash).size());
}

} // namespace

int main(int argc, char** argv) {
    verification::selection wanted;
    std::string target_name;
    std::vector<std::string> files;
    std::size_t jobs = verification::available_cores();

    CLI::App app{"Checks the waits in AMD's machine code, or has ptxas assemble NVIDIA's and reports its spills."};
    app.add_option("NAME", wanted.names, "Verify programs or sections, or glob patterns for them; all by default");
    app.add_option("--target", target_name, "A GPU's family and chip, such as hip:gfx942")->required();
    app.add_option("--files", files, "Check these files of `--emit asm` instead")->check(CLI::ExistingFile);
    app.add_option("--sample", wanted.sample, "Only this many of the selected programs");
    app.add_option("--seed", wanted.seed, "Picks the sample");
    app.add_option("-j,--jobs", jobs, "Programs at a time; one for each core by default")->check(CLI::Range(1, 1024));
    CLI11_PARSE(app, argc, argv);

    try {
        const target t = make_target(target_name);
        if (t.family() != "hip" && t.family() != "cuda")
            fail(t.name(), " has no machine code of a GPU");
        if (t.family() == "cuda" && !gpu::has_ptxas(t.chip())) {
            std::cout << "SKIPPED " << t.name() << ": no ptxas on the PATH knows it\n0 passed, 0 failed, 1 skipped\n";
            return 0;
        }
        return files.empty() ? check_programs(verification::select_cases(wanted), t, jobs) : check_files(files, t);
    } catch (const std::exception& failure) {
        std::cerr << "error: " << failure.what() << '\n';
        return 2;
    }
}
