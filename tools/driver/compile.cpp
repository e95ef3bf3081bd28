#include "commands.hpp"
#include "conversion.hpp"
#include "files.hpp"
#include "model.hpp"
#include "saved.hpp"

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

executable compile_model(const options& given, report& r, table& files) {
    const target t = choose_target(given, r);
    program p = load_model(given);
    // Python's `load` then offers MIGraphX's calls, with or without parameters for the outputs.
    if (given.binary || given.has("--enable-offload-copy"))
        p.metadata["migraphx.offload_copy"] = given.has("--enable-offload-copy") ? "true" : "false";

    compile_options settings = compile_options_of(p, given);
    expect_not_a_source(given.output, files_read());
    std::optional<output_folder> folder;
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
    const executable exe = compile_with_progress(p, t, settings);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    r.facts.push_back({{"compile_seconds", "Compile time (s)"}, taken.count()});
    settings.emit = {};
    report_conversion(p, exe, settings, given, r);
    return exe;
}

} // namespace

void add_slow_paths(const executable& exe, const options& given, report& r) {
    table paths{"slow_paths", {{"nodes"}, {"reason"}, {"advice"}}};
    for (const slow_path& path : exe.slow_paths()) {
        if (!given.json)
            r.text += to_text(paths.rows.empty() ? "\nSlow paths:\n" : "", "  ", text_of(to_text(path)), '\n');
        paths.rows.push_back({path.nodes, path.reason, path.advice});
    }
    r.tables.push_back(std::move(paths));
}

report compile_command(const options& given) {
    report r;
    table files{"files", {{"path", "wrote"}}};
    const executable exe = is_saved(given.model) ? load_saved(given, r) : compile_model(given, r, files);
    std::ranges::sort(files.rows);
    if (given.has("--output")) {
        exe.save(given.output);
        files.rows.push_back({given.output});
    }

    table kernels{"kernels", {{"name", "kernel"}, {"family", "family"}, {"", "fused ops"}, {"ops"}, {"nodes"}}};
    for (const kernel_info& kernel : exe.kernels())
        kernels.rows.push_back({kernel.name, kernel.family, summarize_ops(kernel), kernel.ops, kernel.nodes});
    r.tables.insert(r.tables.begin(), {kernels, files});
    add_slow_paths(exe, given, r);
    return r;
}

} // namespace ingot::driver
