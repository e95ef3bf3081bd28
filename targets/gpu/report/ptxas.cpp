#include "targets/gpu/report/ptxas.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace ingot::gpu {
namespace {

bool succeeds(const std::string& command) {
    return std::system(command.c_str()) == 0; // NOLINT(bugprone-command-processor)
}

/// The number that stands before `words`, or 0.
int number_before(const std::string& text, std::string_view words) {
    const std::size_t end = text.find(words);
    return end == std::string::npos ? 0 : std::stoi(text.substr(text.rfind(' ', end - 1) + 1));
}

} // namespace

bool has_ptxas(const std::string& chip) {
    return succeeds(to_text("ptxas -arch ", chip, " --version >/dev/null 2>&1"));
}

ptxas_report run_ptxas(const std::string& ptx, const std::string& chip) {
    std::string folder = std::filesystem::temp_directory_path() / "ingot-ptxas-XXXXXX";
    if (folder.find('\'') != std::string::npos || mkdtemp(folder.data()) == nullptr)
        fail("cannot make the folder ", folder, " for ptxas");
    const std::string stem = folder + "/kernel";
    std::ofstream(stem + ".ptx") << ptx;
    ptxas_report report;
    report.is_accepted =
        succeeds(to_text("ptxas -v -arch ", chip, " -o /dev/null '", stem, ".ptx' >'", stem, ".log' 2>&1"));
    report.text = to_text(std::ifstream(stem + ".log").rdbuf());
    std::filesystem::remove_all(folder);
    report.registers = number_before(report.text, " registers");
    report.spilled_bytes = number_before(report.text, " bytes spill stores");
    report.complains =
        std::ranges::any_of(std::array{"Potential Performance Loss", "setmaxnreg", "wgmma", "injected", "warning"},
                            [&](const char* word) { return report.text.find(word) != std::string::npos; });
    return report;
}

} // namespace ingot::gpu
