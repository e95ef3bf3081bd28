#include "advice.hpp"
#include "commands.hpp"
#include "files.hpp"
#include "option_flags.hpp"
#include "pipeline.hpp"

#include <ingot/error.hpp>
#include <ingot/threads.hpp>

#include <CLI/CLI.hpp>

#include <iostream>

namespace ingot::driver {
namespace {

using command = report (*)(const options&);

/// Takes the one file out of lists of names, whose first words cannot be it.
std::string take_model_from(std::initializer_list<std::vector<std::string>*> lists) {
    std::vector<std::string> files;
    std::vector<std::string> candidates;
    for (std::vector<std::string>* names : lists) {
        const auto rest = names->begin() + (names->empty() ? 0 : 1);
        candidates.insert(candidates.end(), rest, names->end());
        std::copy_if(rest, names->end(), std::back_inserter(files), is_file_or_pipe);
        names->erase(std::remove_if(rest, names->end(), is_file_or_pipe), names->end());
    }
    if (files.size() > 1)
        fail("any of ", files, " could be MODEL; give it ahead of the flags");
    if (files.empty())
        fail("MODEL is required",
             candidates.empty() ? "; see --help" : to_text(", and none of ", candidates, " is a file"));
    return files[0];
}

class command_line {
public:
    command_line() {
        app_.set_version_flag("-v,--version", INGOT_VERSION);
        app_.require_subcommand(0, 1);
        add_read(add_model_command("read", "Print the program", read_command));
        add_model_command("params", "List the inputs and outputs", params_command);
        add_compile(add_model_command("compile", "Compile, and list the kernels", compile_command));
        add_run(add_model_command("run", "Compile and run once", run_command));
        add_verify(add_model_command("verify", "Compare the results with a reference", verify_command));
        add_timing(add_model_command("time", "Time the model", time_command));
        add_perf(add_model_command("perf", "Time the model and each of its kernels", perf_command));
        add_model_command("machine-code", "Count the registers and instructions of a GPU's kernels",
                          machine_code_command);
        CLI::App& op = add_command("op", "List Ingot's ops, or the attributes of one", op_command);
        auto* list = op.add_flag("-l,--list")->description("List all, as with no NAME");
        op.add_option("NAME", given_.op_name, "An op")->excludes(list);
        add_command("onnx", "List the ONNX ops that can be imported", onnx_command).add_flag("-l,--list")->required();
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
            explain_foreign_words(arguments);
            const auto chosen = app_.get_subcommands();
            fail(misuse.what(), "; see ingot ", chosen.empty() ? "" : chosen[0]->get_name() + ' ', "--help");
        }
        if (chosen_ == nullptr)
            fail("a command is needed, such as run, verify or perf; see ingot --help");
        const bool takes_model = app_.get_subcommands()[0]->get_option_no_throw("MODEL") != nullptr;
        if (takes_model)
            settle_model();

        watch_passes(given_, given_.json ? std::cerr : std::cout);
        report r = chosen_(given_);
        if (takes_model)
            r.facts.push_back({{"options"}, describe_options(given_)});
        (given_.json ? print_json : print_text)(std::cout, r);
        if (!std::cout.flush())
            fail("cannot write to standard output");
        return r.exit_status;
    }

private:
    /// Fails if a word is one of MIGraphX's that has no meaning here, or a flag of another command.
    void explain_foreign_words(std::span<const char* const> arguments) const {
        const std::vector<CLI::App*> chosen = app_.get_subcommands();
        for (const std::string_view argument : arguments) {
            const std::string word{argument.substr(0, argument.find('='))};
            if (!chosen.empty() && (!word.starts_with('-') || chosen[0]->get_option_no_throw(word) != nullptr))
                continue;
            if (const auto advice = advice_for_word(word))
                fail(*advice);
            std::string owners;
            for (const CLI::App* other : app_.get_subcommands({}))
                if (word.starts_with('-') && other->get_option_no_throw(word) != nullptr)
                    owners += (owners.empty() ? "" : " and ") + ("ingot " + other->get_name());
            if (!chosen.empty() && !owners.empty())
                fail(word, " is a flag of ", owners, ", not of ", chosen[0]->get_name(),
                     owners == "ingot read" ? "; read --optimize prints the program as it is compiled" : "");
        }
    }

    /// A flag that takes several names also takes a MODEL that follows them, which is then the one that is a file.
    void settle_model() {
        const bool is_given = given_.has("MODEL");
        if (given_.has("--test") && is_given)
            fail("--test is a model of its own, so it takes no MODEL");
        if (given_.has("--test"))
            given_.model = "--test";
        else if (!is_given)
            given_.model = take_model_from({&given_.fill0, &given_.fill1, &given_.output_names});
        std::ranges::copy(given_.output_names, std::back_inserter(given_.reading.outputs));
        if (given_.has("--compiled-model"))
            std::swap(given_.model, given_.source);
    }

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
        app.add_option("MODEL", given_.model, "An ONNX file, a saved executable, or a program in text form");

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
        app.add_option("--fill0", given_.fill0, "Make these inputs all zeros")->type_name("NAME");
        app.add_option("--fill1", given_.fill1, "Make these inputs all ones")->type_name("NAME");
        add_changes(app);
        add_migraphx_flags(app);
        return app;
    }

    void add_pass_flags(CLI::App& app) {
        add_list(app, "--disable-pass", given_.disabled_passes, "NAME", "Leave the passes of this name out")
            ->delimiter(',');
        const auto trace = [this](const std::string& glob) { given_.traced_passes = glob.empty() ? "*" : glob; };
        app.add_option_function<std::string>("--trace-passes", trace,
                                             "Print the program after each pass that changes it")
            ->type_name("[GLOB]")
            ->expected(0, 1);
        app.add_flag("--time-passes", given_.time_passes, "List the passes, with their times");
    }

    void add_changes(CLI::App& app) {
        const CLI::Range count{0, std::numeric_limits<int>::max(), "N"};
        auto* trim = app.add_option("-t,--trim", given_.trim, "Drop the last instructions, of which the return is one")
                         ->check(count);
        app.add_option("-s,--trim-size", given_.trim_size, "Keep only the last of the rest")->check(count)->needs(trim);
        app.add_flag("--replace-literals", given_.replace_literals, "Make the weights inputs");
        add_list(app, "-p,--apply-pass", given_.passes, "NAME", "Run a pass first")->delimiter(',');
        app.add_flag("-O,--optimize", given_.optimize, "Run the target's passes, as every compile does");
    }

    void add_migraphx_flags(CLI::App& app) {
        const std::string group = "As in MIGraphX";
        app.add_option("--output-names", given_.output_names, "Several of --output-name")
            ->type_name("NAME")
            ->group(group);
        for (const auto& [name, help] : std::initializer_list<std::pair<const char*, std::string>>{
                 {"--test", "Take a small matrix product for MODEL"},
                 {"--onnx", "MODEL is an ONNX file, whatever its name"},
                 {"--migraphx", "MODEL is a file that Ingot has saved"},
                 {"--enable-offload-copy", "Time the copies to and from the device too"},
                 {"--disable-fast-math", "Changes nothing: there is no fast math to disable"},
                 {"--debug-symbols", "Changes nothing: instructions always keep their nodes' names"}})
            app.add_flag(name, help)->group(group);
        app.get_option("--onnx")->excludes("--migraphx", "--test");
    }

    /// Gives --binary.
    CLI::Option* add_output(CLI::App& app, const std::string& help) {
        auto* output = app.add_option("-o,--output", given_.output, help)->type_name("FILE");
        return app.add_flag("--binary", given_.binary, "In the form that loads again, as without it")->needs(output);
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
            if (flag.option->kind == option_kind::integer || flag.option->kind == option_kind::samples ||
                flag.option->kind == option_kind::range)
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
        std::vector<CLI::Option*> forms{add_output(app, "Write it to this file, in full")};
        const auto add_form = [&](const char* name, output_form form, const char* help) {
            auto* flag = app.add_flag_callback(name, [this, form] { given_.form = form; }, help);
            for (CLI::Option* other : forms)
                flag->excludes(other);
            return forms.emplace_back(flag);
        };
        add_form("--text", output_form::text, "In the text form, as by default");
        add_form("-g,--graphviz", output_form::graphviz, "In Graphviz's dot language");
        add_form("--cpp", output_form::cpp, "As C++ that builds it");
        add_form("--py,--python", output_form::python, "As Python that builds it");
        add_form("--netron", output_form::netron, "In ONNX's format, to look at in Netron")->needs("--output");
        app.add_flag("--full", given_.full, "With all of each literal, so that it can be read back")
            ->excludes("--graphviz", "--netron");
    }

    void add_compile(CLI::App& app) {
        add_output(app, "Save the executable in this file");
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
        auto* source =
            app.add_option("--source", given_.source, "For a saved executable: the model that it was compiled from");
        app.add_option("-c,--compiled-model", given_.source,
                       "Or the reverse: a saved executable that MODEL was compiled to")
            ->excludes(source);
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
        add_tolerance("--rms-tol", given_.rms_tolerance,
                      "A bound on the RMS error over the largest magnitude, likewise");
        auto* each = app.add_flag("-i,--per-instruction", given_.per_instruction, "Also verify each instruction alone");
        app.add_flag("-r,--reduce", given_.reduce, "Also verify the program up to each instruction")->excludes(each);
        app.add_flag("-b,--bisect", given_.bisect, "If the results differ, name the first pass that changes them");
        app.add_flag("--per-node", given_.per_node, "Give each node's range and error, and find the first NaN");
    }

    void add_timing(CLI::App& app) {
        add_inputs(app);
        app.add_option("-n,--iterations", given_.iterations, "Calls to time")
            ->check(CLI::Range(1, 100'000'000))
            ->capture_default_str();
    }

    void add_perf(CLI::App& app) {
        add_timing(app);
        app.add_flag("-d,--detailed")->description("Changes nothing: every kernel is always listed");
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
