#include "commands.hpp"
#include "option_flags.hpp"
#include "pipeline.hpp"

#include <ingot/error.hpp>
#include <ingot/threads.hpp>

#include <CLI/CLI.hpp>

#include <iostream>

namespace ingot::driver {
namespace {

using command = report (*)(const options&);

class command_line {
public:
    command_line() {
        app_.set_version_flag("--version", INGOT_VERSION);
        app_.require_subcommand(0, 1);
        add_read(add_model_command("read", "Print the program", read_command));
        add_model_command("params", "List the inputs and outputs", params_command);
        add_compile(add_model_command("compile", "Compile, and list the kernels", compile_command));
        add_run(add_model_command("run", "Compile and run once", run_command));
        add_verify(add_model_command("verify", "Compare the results with a reference", verify_command));
        add_perf(add_model_command("perf", "Time the model and each of its kernels", perf_command));
        add_command("op", "List Ingot's ops", op_command).add_flag("--list")->required();
        add_command("onnx", "List the ONNX ops that can be imported", onnx_command).add_flag("--list")->required();
        add_command("targets", "List the targets, and say which run here", targets_command);
    }

    int run(std::span<const char* const> arguments) {
        std::vector<std::string> words = join_size_groups(arguments);
        std::ranges::reverse(words);
        try {
            app_.parse(words);
        } catch (const CLI::Success& help) {
            return app_.exit(help);
        } catch (const CLI::ParseError& misuse) {
            const auto chosen = app_.get_subcommands();
            fail(misuse.what(), "; see ingot ", chosen.empty() ? "" : chosen[0]->get_name() + ' ', "--help");
        }
        if (chosen_ == nullptr)
            fail("a command is needed, such as run, verify or perf; see ingot --help");

        watch_passes(given_, given_.json ? std::cerr : std::cout);
        report r = chosen_(given_);
        if (!given_.model.empty())
            r.facts.push_back({{"options"}, describe_options(given_)});
        (given_.json ? print_json : print_text)(std::cout, r);
        if (!std::cout.flush())
            fail("cannot write to standard output");
        return r.exit_status;
    }

private:
    /// A flag that may be repeated, with one value each time.
    static CLI::Option* add_list(CLI::App& app, const std::string& name, std::vector<std::string>& values,
                                 const std::string& type, const std::string& help) {
        return app.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
    }

    CLI::App& add_command(const std::string& name, const std::string& help, command action) {
        CLI::App& app = *app_.add_subcommand(name, help);
        app.callback([this, action, &app] {
            chosen_ = action;
            for (const CLI::Option* flag : app.parse_order())
                given_.flags.push_back(flag->get_name());
        });
        app.add_flag("--json", given_.json, "Print the result as JSON");
        return app;
    }

    CLI::App& add_model_command(const std::string& name, const std::string& help, command action) {
        CLI::App& app = add_command(name, help, action);
        app.add_option("MODEL", given_.model, "An ONNX file, a saved executable, or a program in text form")
            ->required();

        std::vector<CLI::Option*> targets{app.add_option(
            "--target", given_.target, "See ingot targets; cuda:1 is GPU 1. By default GPU 0, else cpu")};
        for (const std::string target : {"gpu", "cpu", "ref"}) {
            auto* flag = app.add_flag_callback(
                "--" + target, [this, target] { given_.target = target; }, "The same as --target " + target);
            for (CLI::Option* other : targets)
                flag->excludes(other);
            targets.push_back(flag);
        }

        add_table_flags(app);
        add_pass_flags(app);
        app.add_option_function<std::int64_t>("--threads", set_threads, "Threads for CPU kernels and for compiling")
            ->type_name("N");
        add_list(app, "--fill0", given_.fill0, "NAME", "Make an input all zeros");
        add_list(app, "--fill1", given_.fill1, "NAME", "Make an input all ones");
        return app;
    }

    void add_pass_flags(CLI::App& app) {
        add_list(app, "--disable-pass", given_.disabled_passes, "NAME", "Leave the passes of this name out")
            ->delimiter(',');
        const auto trace = [this](const std::string& glob) { given_.traced_passes = glob.empty() ? "*" : glob; };
        app.add_option_function<std::string>("--trace-passes", trace, "Print the program after each pass that changes it")
            ->type_name("[GLOB]")
            ->expected(0, 1);
        app.add_flag("--time-passes", given_.time_passes, "List the passes, with their times");
    }

    void add_table_flags(CLI::App& app) {
        for (const table_flag& flag : table_flags()) {
            const std::string help{flag.spelling.help};
            if (flag.spelling.takes.empty()) {
                app.add_flag_callback(flag.spelling.name, [this, &flag] { flag.apply(given_, {}); }, help);
                continue;
            }
            const auto apply_all = [this, &flag](const std::vector<std::string>& arguments) {
                for (const std::string& argument : arguments)
                    flag.apply(given_, argument);
            };
            // The parser adds dots of its own to a flag that may be repeated.
            const std::string takes{flag.spelling.takes.substr(0, flag.spelling.takes.find("..."))};
            auto* added = app.add_option_function<std::vector<std::string>>(flag.spelling.name, apply_all, help)
                              ->type_name(takes)
                              ->default_str(flag.option->default_text)
                              ->allow_extra_args(false);
            if (flag.option->kind == option_kind::integer || flag.option->kind == option_kind::samples)
                added->expected(1)->multi_option_policy(CLI::MultiOptionPolicy::Throw);
        }
        for (const table_flag& flag : table_flags())
            if (!flag.spelling.needs.empty())
                app.get_option(flag.spelling.name)->needs(std::string{flag.spelling.needs});
    }

    CLI::Option* add_inputs(CLI::App& app) {
        return add_list(app, "--input", given_.inputs, "NAME=FILE",
                        "Read an input from a .npy or .pb file; repeat it for the tensors of a sequence");
    }

    void add_read(CLI::App& app) {
        app.add_flag("--optimize", given_.optimize, "As the target's passes leave it");
        add_list(app, "--apply-pass", given_.passes, "NAME", "Run a pass first")->delimiter(',');
        auto* graphviz = app.add_flag("--graphviz", given_.graphviz, "In Graphviz's dot language");
        app.add_flag("--full", given_.full, "With all of each literal, so that it can be read back")
            ->excludes(graphviz);
    }

    void add_compile(CLI::App& app) {
        app.add_option("-o,--output", given_.output, "Save the executable in this file")->type_name("FILE");
        auto* emit = add_list(app, "--emit", given_.emit, "FORM", "Write each kernel in this form")
                         ->delimiter(',')
                         ->check(CLI::IsMember({"mlir", "llvm", "asm", "binary", "tuning"}));
        emit->needs(app.add_option("--output-dir", given_.output_dir, "Where --emit writes")->needs(emit));
    }

    void add_run(CLI::App& app) {
        add_inputs(app);
        app.add_option("--output-dir", given_.output_dir, "Write a .npy file for each output here");
        add_list(app, "--dump", given_.dump, "GLOB", "Also give the results of the nodes or values of these names");
    }

    void add_verify(CLI::App& app) {
        auto* inputs = add_inputs(app);
        auto* against = app.add_option("--against", given_.against, "The target that gives the expected results")
                            ->capture_default_str();
        app.add_option("--test-data", given_.test_data, "A folder of inputs and expected outputs in ONNX's layout")
            ->excludes(inputs, against)
            ->excludes("--fill0", "--fill1");
        app.add_option("--source", given_.source, "For a saved executable: the model that it was compiled from");
        const auto add_tolerance = [&](const char* flag, std::optional<double>& bound, const char* help) {
            const auto set = [flag, &bound](double x) {
                if (!std::isfinite(x) || x < 0)
                    fail(flag, " must be finite and not negative");
                bound = x;
            };
            app.add_option_function<double>(flag, set, help);
        };
        add_tolerance("--atol", given_.atol, "A fixed absolute tolerance, in place of the derived one");
        add_tolerance("--rtol", given_.rtol, "A fixed relative tolerance, likewise");
        app.add_flag("--bisect", given_.bisect, "If the results differ, name the first pass that changes them");
        app.add_flag("--per-node", given_.per_node, "Give each node's range and error, and find the first NaN");
    }

    void add_perf(CLI::App& app) {
        add_inputs(app);
        app.add_option("-n,--iterations", given_.iterations, "Calls to time")
            ->check(CLI::Range(1, 100'000'000))
            ->capture_default_str();
        app.add_option("--trace", given_.trace, "Write the kernels' times to this file, for Perfetto");
        app.add_option("--report", given_.page, "Write an HTML page with the kernels, their graph and a roofline");
        app.add_option("--roofline", given_.roofline, "The device's GB/s and TFLOP/s, in place of measured ones")
            ->expected(2)
            ->allow_extra_args(false)
            ->type_name("NUMBER")
            ->check(CLI::Range(1e-6, 1e9));
    }

    CLI::App app_{"Ingot compiles neural networks to fused kernels for GPUs and CPUs.", "ingot"};
    options given_;
    command chosen_ = nullptr;
};

} // namespace
} // namespace ingot::driver

int main(int argc, char** argv) {
    try {
        return ingot::driver::command_line().run({argv + std::min(argc, 1), argv + argc});
    } catch (const std::bad_alloc&) {
        std::cerr << "error: out of memory; try smaller sizes\n";
    } catch (const std::exception& failure) {
        std::cerr << "error: " << failure.what() << '\n';
    }
    return 2;
}
