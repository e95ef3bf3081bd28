#include "commands.hpp"
#include "files.hpp"
#include "model.hpp"
#include "saved.hpp"

#include <ingot/export.hpp>
#include <ingot/text.hpp>

namespace ingot::driver {
namespace {

std::string printed(const program& p, const options& given) {
    std::ostringstream out;
    switch (given.form) {
    case output_form::graphviz:
        print_graphviz(out, p);
        break;
    case output_form::cpp:
        print_cpp(out, p);
        break;
    case output_form::python:
        print_python(out, p);
        break;
    case output_form::netron:
        write_netron(out, p);
        break;
    case output_form::text:
        // A file is for reading back.
        if (given.full || given.has("--output"))
            out << p;
        else
            print_abbreviated(out, p);
    }
    return std::move(out).str();
}

std::string comment(const options& given, const std::string& text) {
    if (given.form == output_form::netron)
        return {};
    return (given.form == output_form::graphviz || given.form == output_form::cpp ? "// " : "# ") + text + '\n';
}

std::string contents(const options& given) {
    if (report r; is_saved(given.model)) {
        if (given.binary)
            fail("'", given.model, "' is compiled already; ingot compile -o writes it again");
        return to_text(load_saved(given, r));
    }
    if (given.compiling.precision != float_type && !given.optimize)
        fail("--fp16 and --bf16 change the program only with --optimize");
    if (!given.disabled_passes.empty() && !given.optimize)
        fail("--disable-pass changes the program only with --optimize");
    check_target(given);
    const program p = load_model(given);
    if (!given.optimize)
        return printed(p, given);
    const target t = make_target(given.target);
    return comment(given, "Target: " + t.name()) + printed(p.optimize(t, compile_options_of(p, given)), given);
}

} // namespace

report read_command(const options& given) {
    if (!given.has("--output"))
        return {.text = contents(given)};
    if (given.json)
        fail("--json is for what the driver prints, and programs are not kept as JSON; -o alone writes the text form");
    write_file(given.output, contents(given));
    return {.tables = {{"files", {{"path", "wrote"}}, {{given.output}}}}};
}

} // namespace ingot::driver
