#include "commands.hpp"
#include "files.hpp"
#include "model.hpp"

#include <algorithm>
#include <chrono>

namespace ingot::driver {
namespace {

std::string_view extension_of(std::string_view form, const target& t) {
    if (form == "mlir")
        return ".mlir";
    if (form == "tuning")
        return ".txt";
    if (form == "llvm")
        return ".ll";
    // NVIDIA's driver is given the assembly itself.
    if (t.family() == "cuda")
        return ".ptx";
    if (form == "asm")
        return ".s";
    return t.family() == "hip" ? ".hsaco" : ".so";
}

} // namespace

report compile_command(const options& given) {
    report r;
    const target t = choose_target(given, r);
    const program p = load_model(given);

    compile_options settings = compile_options_of(given);
    std::optional<output_folder> folder;
    table files{"files", {{"path", "wrote"}}};
    if (!given.emit.empty()) {
        if (t.family() == "ref")
            fail("the target ref has no kernels for --emit to write");
        folder.emplace(given.output_dir);
        settings.emit = [&](const std::string& kernel, std::string_view form, std::string_view contents) {
            if (std::ranges::find(given.emit, form) != given.emit.end())
                files.rows.push_back({folder->write(kernel, extension_of(form, t), contents)});
        };
    }
    const auto start = std::chrono::steady_clock::now();
    const executable exe = p.compile(t, settings);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

    table kernels{"kernels", {{"name", "kernel"}, {"family", "family"}, {"", "fused ops"}, {"ops"}, {"nodes"}}};
    for (const kernel_info& kernel : exe.kernels())
        kernels.rows.push_back({kernel.name, kernel.family, summarize_ops(kernel), kernel.ops, kernel.nodes});
    std::ranges::sort(files.rows);
    r.facts.push_back({{"compile_seconds", "Compile time (s)"}, taken.count()});
    r.tables = {kernels, files};
    return r;
}

} // namespace ingot::driver
