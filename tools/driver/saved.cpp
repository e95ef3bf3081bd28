#include "saved.hpp"

#include "files.hpp"
#include "model.hpp"
#include "option_flags.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <charconv>
#include <set>

namespace ingot::driver {
namespace {

/// Every other flag needs the program.
const std::set<std::string> flags_for_saved = {"MODEL",
                                               "--json",
                                               "--target",
                                               "--gpu",
                                               "--cpu",
                                               "--ref",
                                               "--input-dim",
                                               "--dim-param",
                                               "--fill0",
                                               "--fill1",
                                               "--input",
                                               "--output-dir",
                                               "--output",
                                               "--iterations",
                                               "--trace",
                                               "--report",
                                               "--source",
                                               "--against",
                                               "--test-data",
                                               "--atol",
                                               "--rtol",
                                               "--roofline",
                                               "--threads",
                                               "--batch",
                                               "--binary",
                                               "--migraphx",
                                               "--enable-offload-copy",
                                               "--disable-fast-math",
                                               "--debug-symbols",
                                               "--detailed",
                                               "--text",
                                               "--rms-tol",
                                               "--compiled-model"};

/// Such a flag says how the file was compiled, which the tolerance depends on.
bool changes_results(const std::string& name) {
    return std::ranges::any_of(table_flags(), [&](const table_flag& flag) {
        return flag.spelling.name == name && flag.option->changes_results;
    });
}

/// The 1 of `cuda:1`.
std::optional<int> device_named(const std::string& target) {
    const std::size_t colon = target.find(':');
    int index = 0;
    const char* end = target.data() + target.size();
    const bool is_index = colon != std::string::npos &&
                          std::from_chars(&target[colon + 1], end, index) == std::from_chars_result{end, std::errc{}};
    return is_index ? std::optional{index} : std::nullopt;
}

/// A family or a GPU is asked for without looking at the machine, which the first session does.
bool is_for(const executable& exe, const std::string& wanted) {
    const std::string& name = exe.target_name();
    const std::string family = wanted.substr(0, wanted.find(':'));
    if (wanted.empty() || wanted == name)
        return true;
    if (wanted != family && !device_named(wanted))
        return make_target(wanted).name() == name;
    if (family == "gpu")
        return name.starts_with("cuda:") || name.starts_with("hip:");
    return name.starts_with(family + ':');
}

const shape& declared_shape(const executable& exe, const std::string& name) {
    const auto found = std::ranges::find(exe.inputs(), name, &tensor_info::name);
    if (found == exe.inputs().end())
        fail("--input-dim names '", name, "', which is not an input");
    if (found->sequence)
        fail("--input-dim names '", name, "', which is a sequence");
    return found->type;
}

program outline_of(const executable& exe) {
    program p;
    module& m = *p.get_main_module();
    for (const tensor_info& input : exe.inputs())
        m.add_parameter(input.name, input.type);
    std::vector<instruction_ref> outputs;
    std::vector<std::string> names;
    for (const tensor_info& output : exe.outputs()) {
        outputs.push_back(m.add_literal(literal(argument(shape(output.type.type())))));
        names.push_back(output.name);
    }
    m.add_return(outputs, names);
    return p;
}

} // namespace

bool is_saved(const std::string& path) {
    return path.ends_with(".ingot") || (is_regular_file(path) && read_file(path, 6) == "\x89INGOT");
}

executable load_saved(const options& given, report& r) {
    if (given.has("--onnx"))
        fail("--onnx is for ONNX models, and '", given.model, "' is a saved executable");
    const executable exe = load(given.model, {.device = device_named(given.target).value_or(0)});
    for (const std::string& flag : given.flags) {
        if (!flags_for_saved.contains(flag) && (given.source.empty() || !changes_results(flag)))
            fail(flag, " needs the program, and '", given.model, "' is compiled already; give the ONNX file instead");
    }
    if (!is_for(exe, given.target))
        fail("'", given.model, "' was compiled for ", exe.target_name(), ", not for ", given.target,
             "; leave out the target, or compile the model again");
    files_read().emplace_back(given.model);
    r.facts.push_back({{"target", "Target"}, exe.target_name()});
    return exe;
}

symbol_values sizes_asked_of(const executable& exe, const options& given) {
    symbol_values sizes;
    for (const auto& [name, range] : text_options_of(given.reading).dim_params)
        sizes[name] = range.low;
    for (const auto& [name, lens] : given.reading.map_input_dims) {
        const std::vector<expr>& dims = declared_shape(exe, name).dims();
        for (std::size_t i = 0; i < std::min(lens.size(), dims.size()); ++i) {
            if (dims[i].is_symbol())
                sizes.emplace(dims[i].name(), lens[i]);
        }
    }
    return sizes;
}

void expect_sizes_asked(const executable& exe, const options& given, const parameter_map& inputs) {
    for (const auto& [name, lens] : given.reading.map_input_dims) {
        if (const shape& s = inputs.at(name).get_shape(); s != shape{s.type(), lens})
            fail("--input-dim gives ", lens, " for the input '", name, "', which '", given.model, "' takes as ",
                 declared_shape(exe, name), " and the other sizes make ", s);
    }
    symbol_values sizes;
    for (const tensor_info& input : exe.inputs()) {
        if (!inputs.contains(input.name))
            continue;
        const std::vector<expr>& actual = inputs.at(input.name).get_shape().dims();
        for (std::size_t i = 0; i < std::min(actual.size(), input.type.ndim()); ++i) {
            if (input.type.dims()[i].is_symbol())
                sizes.emplace(input.type.dims()[i].name(), actual[i].constant());
        }
    }
    for (const auto& [name, range] : text_options_of(given.reading).dim_params) {
        if (!sizes.contains(name))
            fail("'", given.model, "' has no size named '", name, "' that is left open; see ingot params");
        if (sizes.at(name) != range.low)
            fail("'", given.model, "' does not take ", range.low, " for the size '", name, "' with these inputs");
    }
}

program source_of(const executable& exe, const options& given, verify_options& settings) {
    if (!given.source.empty()) {
        options of_source = given;
        of_source.model = given.source;
        return load_model(of_source);
    }
    if (given.test_data.empty())
        fail("'", given.model, "' is compiled, so there is nothing to compare it with; give its model with --source, ",
             "or expected outputs with --test-data");
    if (!settings.tolerance)
        settings.tolerance = tolerance{.rtol = 1e-3, .epsilons = 8};
    return outline_of(exe);
}

} // namespace ingot::driver
