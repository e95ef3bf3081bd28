#include "model.hpp"

#include "advice.hpp"
#include "conversion.hpp"
#include "cut.hpp"
#include "files.hpp"
#include "node_values.hpp"
#include "npy.hpp"
#include "pipeline.hpp"
#include "saved.hpp"

#include <ingot/onnx.hpp>
#include <ingot/refit.hpp>
#include <ingot/text.hpp>
#include <ingot/verify.hpp>

#include <algorithm>
#include <iostream>

#include <unistd.h>

namespace ingot::driver {
namespace {

/// What --test gives in place of a file.
constexpr std::string_view test_model = R"(a = @param "a" : float[4, 5]  b = @param "b" : float[5, 3]  c = dot(a, b))";

bool is_onnx(const options& given) {
    const std::string& path = given.model;
    // An ONNX file starts with the tag of its version, which is a control character. A pipe can be read only once.
    return given.has("--onnx") || path.ends_with(".onnx") || (is_regular_file(path) && read_file(path, 1) == "\x08");
}

/// --batch fixes the sizes that are left open, unless they get a range. It then only chooses those of the inputs.
onnx_options import_options(const options& given) {
    onnx_options settings = given.reading;
    if (given.has("--default-dyn-dim"))
        settings.default_dim_value = 0;
    return settings;
}

program read_text(const options& given, const text_options& settings) {
    try {
        return given.has("--test") ? parse_text(test_model, settings) : parse_text_file(given.model, settings);
    } catch (const error&) {
        if (const auto advice = is_regular_file(given.model) ? advice_for_file(given.model) : std::nullopt)
            fail(*advice);
        throw;
    }
}

/// The sizes that --batch asks of generated inputs. It must not pass in silence where it can change nothing.
symbol_values batch_sizes(const std::vector<tensor_info>& inputs, const options& given) {
    symbol_values sizes;
    const std::int64_t batch = given.reading.default_dim_value;
    if (batch == 0)
        return sizes;
    bool is_met = batch == 1;
    for (const tensor_info& input : inputs) {
        for (const expr& dim : input.type.dims()) {
            is_met = is_met || dim == expr{batch} || !dim.is_constant();
            for (const expr& symbol : dim.symbols())
                sizes.emplace(symbol.name(), batch);
        }
    }
    if (!is_met)
        fail("'", given.model, "' leaves no size open for --batch ", batch,
             "; --input-dim replaces an ONNX file's own");
    return sizes;
}

/// Fixing an input's sizes pins the symbols in them.
program load_text(const options& given) {
    for (const char* flag : {"--output-name", "--output-names", "--input-value", "--any-sizes", "--dyn-input-dim"})
        if (given.has(flag))
            fail(flag, " is for ONNX models, and '", given.model, "' is in the text form; change its text instead");
    text_options settings = text_options_of(given.reading);
    program p = read_text(given, settings);
    if (given.reading.map_input_dims.empty() && !given.has("--batch") && !given.has("--default-dyn-dim"))
        return p;
    const onnx_options sizes_given = import_options(given);
    const std::int64_t batch = sizes_given.default_dim_value;
    for (const auto& [name, input] : p.get_parameter_shapes())
        for (const expr& dim : input.dims())
            for (const expr& symbol : dim.symbols())
                if (symbol.range() == onnx_options{}.default_dyn_dim_value)
                    settings.dim_params.emplace(symbol.name(), batch != 0 ? interval{batch, batch}
                                                                          : sizes_given.default_dyn_dim_value);
    for (const auto& [name, sizes] : given.reading.map_input_dims) {
        const shape declared = p.get_parameter_shape(name);
        for (std::size_t i = 0; i < std::min(sizes.size(), declared.ndim()); ++i) {
            if (declared.dims()[i].is_symbol())
                settings.dim_params[declared.dims()[i].name()] = {sizes[i], sizes[i]};
        }
    }
    program pinned = read_text(given, settings);
    for (const auto& [name, sizes] : given.reading.map_input_dims) {
        if (const shape s = pinned.get_parameter_shape(name); s != shape{s.type(), sizes})
            fail("--input-dim gives ", sizes, " for the input '", name, "', which is ", p.get_parameter_shape(name),
                 " and with the sizes given ", s);
    }
    return pinned;
}

/// Both the name and the path may hold `=`, so the name is the shortest start that is an input's.
std::pair<tensor_info, std::string> split_input(const std::vector<tensor_info>& known, const std::string& assignment) {
    for (std::size_t at = assignment.find('='); at != std::string::npos; at = assignment.find('=', at + 1)) {
        if (const auto found = std::ranges::find(known, assignment.substr(0, at), &tensor_info::name);
            found != known.end())
            return {*found, assignment.substr(at + 1)};
    }
    std::vector<std::string> names;
    std::ranges::transform(known, std::back_inserter(names), &tensor_info::name);
    std::ranges::sort(names);
    fail("--input takes NAME=FILE, where NAME is one of ", names, ", not '", assignment, "'");
}

void show_progress(std::size_t done, std::size_t total) {
    std::cerr << "\r\033[K" << (done < total ? to_text("Building kernels: ", done, " of ", total) : "") << std::flush;
}

void show_calibration(std::size_t done, std::size_t total) {
    constexpr std::size_t width = 20;
    const std::string bar = std::string(width * done / total, '#') + std::string(width - width * done / total, ' ');
    std::cerr << "\r\033[K" << (done < total ? to_text("Calibrating: [", bar, "] ", 100 * done / total, '%') : "")
              << std::flush;
}

input_options read_inputs(const std::vector<tensor_info>& known, const options& given) {
    input_options settings{.preferred_sizes = batch_sizes(known, given)};
    const auto check_new = [&](const std::string& name) {
        if (settings.given.contains(name) || settings.fill.contains(name))
            fail("the input '", name, "' is given more than once");
    };
    std::map<std::string, std::vector<argument>> sequences;
    for (const std::string& assignment : given.inputs) {
        const auto [input, path] = split_input(known, assignment);
        check_new(input.name);
        if (!input.sequence) {
            const bool is_absent = input.optional && path.empty();
            settings.given[input.name] = is_absent ? argument::none() : read_tensor(path, input.type.type());
        } else if (std::vector<argument>& items = sequences[input.name]; !path.empty()) {
            items.push_back(read_tensor(path, input.type.type()));
        }
    }
    for (const tensor_info& input : known) {
        if (sequences.contains(input.name))
            settings.given[input.name] = argument::sequence(sequences.at(input.name));
        else if (input.sequence && !input.optional)
            fail("the input '", input.name, "' is a sequence, which cannot be generated; give --input ", input.name,
                 "=FILE for each of its tensors");
    }
    for (const double x : {0, 1}) {
        for (const std::string& name : x == 0 ? given.fill0 : given.fill1) {
            check_new(name);
            settings.fill[name] = x;
        }
    }
    return settings;
}

parameter_map announce_sizes(generated_inputs inputs, const options& given, report& r) {
    std::vector<std::string> sizes;
    const std::int64_t batch = given.reading.default_dim_value;
    for (const auto& [name, size] : inputs.chosen_sizes) {
        if (batch == 0)
            sizes.push_back(to_text(name, '=', size));
        else if (size != batch)
            fail("the model does not take --batch ", batch, " for the size '", name, "'; it would take ", size);
    }
    r.facts.push_back({{"default_sizes", sizes.empty() ? "" : "Default sizes (--dim-param sets others)"}, sizes});
    return std::move(inputs.values);
}

} // namespace

program load_model(const options& given) {
    if (is_saved(given.model))
        fail("'", given.model, "' is compiled already, and this needs the program; give the ONNX file instead");
    if (given.has("--migraphx") && is_onnx(given))
        fail("--migraphx is for files that Ingot has saved, and '", given.model, "' is an ONNX model");
    program p = is_onnx(given) ? parse_onnx(given.model, import_options(given)) : load_text(given);
    std::ranges::copy(p.source_files, std::back_inserter(files_read()));
    if (p.get_output_shapes().empty())
        fail("'", given.model, "' has no outputs; it must be an ONNX model or a program in text form");
    for (instruction_ref output : p.get_main_module()->get_returns()) {
        if (output->type() == tuple_type)
            fail(given.model, ": the output ", output->describe(), " has several results; pick with get_tuple_elem");
    }
    if (given.has("--batch"))
        batch_sizes(inputs_of(p), given);
    if (given.trim != 0)
        p = trim(std::move(p), given.trim, given.trim_size);
    if (given.replace_literals)
        replace_literals(p);
    std::vector<pass> passes;
    std::ranges::transform(given.passes, std::back_inserter(passes), make_pass);
    if (!passes.empty())
        run_passes(p, passes);
    if (!given.dump.empty()) {
        std::multimap<std::string, std::string> values;
        if (is_onnx(given))
            values = onnx_node_outputs(given.model);
        const compile_options settings = compile_options_of(p, given);
        add_dumped_values(p, given.dump, values, narrow_results(p, make_target(given.target), settings));
    }
    return p;
}

void check_target(const options& given) {
    if (!given.target.empty())
        make_target(given.target);
}

target choose_target(const options& given, report& r) {
    target t = make_target(given.target);
    r.facts.push_back({{"target", "Target"}, t.name()});
    return t;
}

compile_options compile_options_of(const program& p, const options& given) {
    compile_options settings = given.compiling;
    for (const auto& [name, folder] : given.sample_folders)
        for (const parameter_map& sample : read_samples(p, folder))
            add_sample(settings, name, sample);
    if (isatty(STDERR_FILENO) != 0)
        settings.progress = show_progress;
    disable_passes(settings, given);
    return settings;
}

executable compile_with_progress(const program& p, const target& t, const compile_options& settings) {
    return refitter{t, settings}.compile(p, settings.progress, settings.progress ? show_calibration : nullptr);
}

argument read_tensor(const std::string& path, element_type wanted) {
    if (path.ends_with(".pb"))
        return read_onnx_tensor(path, files_read());
    files_read().emplace_back(path);
    const std::string bytes = read_file(path);
    try {
        return decode_npy(bytes, wanted);
    } catch (const error& failure) {
        fail("cannot read '", path, "': ", failure.what());
    }
}

parameter_map make_inputs(const program& p, const options& given, report& r) {
    return announce_sizes(generate_inputs(p, read_inputs(inputs_of(p), given)), given, r);
}

prepared_call prepare_call(const options& given, report& r) {
    if (!is_saved(given.model)) {
        const target t = choose_target(given, r);
        const program p = load_model(given);
        parameter_map inputs = make_inputs(p, given, r);
        const compile_options settings = compile_options_of(p, given);
        const executable exe = compile_with_progress(p, t, settings);
        report_conversion(p, exe, settings, given, r);
        return {exe, std::move(inputs)};
    }
    const executable exe = load_saved(given, r);
    input_options settings = read_inputs(exe.inputs(), given);
    const symbol_values asked = sizes_asked_of(exe, given);
    for (const auto& [name, size] : asked)
        settings.preferred_sizes[name] = size;
    generated_inputs inputs = generate_inputs(exe, settings);
    expect_sizes_asked(exe, given, inputs.values);
    for (const auto& each : asked)
        inputs.chosen_sizes.erase(each.first);
    return {exe, announce_sizes(std::move(inputs), given, r)};
}

std::string summarize_ops(const kernel_info& kernel) {
    std::string summary;
    for (auto op = kernel.ops.begin(); op != kernel.ops.end(); ++op) {
        const auto count = std::ranges::count(kernel.ops, *op);
        if (std::ranges::find(kernel.ops, *op) == op && *op != "multibroadcast")
            summary += to_text(summary.empty() ? "" : ", ", count > 1 ? to_text(count, ' ') : "", *op);
    }
    return summary;
}

std::vector<label> tensor_columns(const std::string& heading, const std::vector<label>& more) {
    std::vector<label> columns{{"name", heading}, {"shape", "shape"}, {"type"}, {"dims"}};
    columns.insert(columns.end(), more.begin(), more.end());
    return columns;
}

std::vector<cell> tensor_cells(const std::string& name, const shape& s, const std::vector<cell>& more) {
    std::vector<std::string> dims;
    for (const expr& dim : s.dims())
        dims.push_back(to_text(dim));
    std::vector<cell> cells{name, to_text(s), to_text(s.type()), dims};
    cells.insert(cells.end(), more.begin(), more.end());
    return cells;
}

} // namespace ingot::driver
