#include "pipeline.hpp"

#include "model.hpp"
#include "saved.hpp"

#include <ingot/pipeline.hpp>

#include <algorithm>
#include <iomanip>
#include <set>

#include <fnmatch.h>

namespace ingot::driver {
namespace {

std::string text_of(const module& m) {
    std::ostringstream out;
    print_abbreviated(out, program{m});
    return out.str();
}

std::string milliseconds(double seconds) {
    std::ostringstream out;
    out << std::fixed << std::setprecision(3) << seconds * 1e3 << " ms";
    return out.str();
}

} // namespace

void disable_passes(compile_options& settings, const options& given) {
    if (given.disabled_passes.empty())
        return;
    settings.passes = get_passes(make_target(given.target), settings);
    for (const std::string& name : std::set(given.disabled_passes.begin(), given.disabled_passes.end()))
        remove_pass(*settings.passes, name);
}

void watch_passes(const options& given, std::ostream& out) {
    // For a saved file, the command itself refuses the flags.
    if ((!given.traced_passes && !given.time_passes) || is_saved(given.model))
        return;
    const target t = make_target(given.target);
    program p = load_model(given);
    compile_options settings = compile_options_of(p, given);
    const std::vector<pass> passes = get_passes(t, settings);
    const auto is_traced = [&](const std::string& name) {
        return given.traced_passes && fnmatch(given.traced_passes->c_str(), name.c_str(), 0) == 0;
    };
    if (given.traced_passes && std::ranges::none_of(passes, is_traced, &pass::name))
        fail("--trace-passes '", *given.traced_passes, "' matches no pass of ", t.name(), "; --time-passes lists them");

    p.get_main_module()->remove_dead_code();
    std::string before = text_of(*p.get_main_module());
    std::ostringstream times;
    double total = 0;
    settings.passes = observe_passes(passes, [&](const std::string& name, const module& m, double seconds) {
        std::string after = text_of(m);
        const bool changed = after != before;
        if (changed && is_traced(name))
            out << "# After " << name << " (" << milliseconds(seconds) << ")\n" << after << '\n' << std::flush;
        times << "# " << std::left << std::setw(32) << name << std::right << std::setw(12) << milliseconds(seconds)
              << (changed ? "  changed the program\n" : "\n");
        total += seconds;
        before = std::move(after);
    });
    static_cast<void>(p.optimize(t, settings));
    if (given.time_passes)
        out << times.str() << "# All passes took " << milliseconds(total) << "\n\n";
}

} // namespace ingot::driver
