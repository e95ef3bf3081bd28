#include "conversion.hpp"

#include "files.hpp"
#include "model.hpp"

#include <ingot/precision.hpp>

#include <algorithm>

namespace ingot::driver {
namespace {

bool is_tensor_file(const std::string& path) { return path.ends_with(".npy") || path.ends_with(".pb"); }

parameter_map read_sample(const program& p, const std::string& folder) {
    parameter_map sample;
    for (const std::string& name : p.get_parameter_names()) {
        std::string stem = name;
        std::ranges::replace(stem, '/', '_');
        const std::vector<std::string> paths{to_text(folder, '/', stem, ".npy"), to_text(folder, '/', stem, ".pb"),
                                             to_text(folder, "/input_", sample.size(), ".pb")};
        const auto found = std::ranges::find_if(paths, is_regular_file);
        if (found == paths.end())
            fail("the calibration sample '", folder, "' lacks the input '", name, "'; save it as '", paths[0], "'");
        sample[name] = read_tensor(*found, p.get_parameter_shape(name).type());
    }
    return sample;
}

bool runs_here(const executable& exe) {
    try {
        static_cast<void>(exe.create_session());
        return true;
    } catch (const error&) {
        return false;
    }
}

} // namespace

std::vector<parameter_map> read_samples(const program& p, const std::string& path) {
    const std::vector<std::string> names = p.get_parameter_names();
    std::vector<std::string> entries = list_folder(path, "");
    std::erase_if(entries, [](const std::string& entry) {
        const std::string_view name = std::string_view{entry}.substr(entry.rfind('/') + 1);
        return name.starts_with('.') || name.starts_with("output_");
    });
    std::vector<parameter_map> samples;
    for (const std::string& entry : entries)
        if (!is_regular_file(entry))
            samples.push_back(read_sample(p, entry));
    if (samples.empty() && names.size() == 1)
        for (const std::string& entry : entries)
            if (is_tensor_file(entry))
                samples.push_back({{names[0], read_tensor(entry, p.get_parameter_shape(names[0]).type())}});
    if (samples.empty())
        samples.push_back(read_sample(p, path));
    return samples;
}

program take_quantization(const program& p, compile_options& settings) {
    program result = quantize(p, settings);
    settings.quantize = quantization::none;
    settings.int8_activations = false;
    if (settings.passes)
        std::erase_if(*settings.passes, [](const pass& each) {
            return each.name() == "quantize" || each.name() == "quantize_activations";
        });
    return result;
}

void report_conversion(const program& p, const executable& converted, const compile_options& settings,
                       const options& given, report& r) {
    if (settings.precision == float_type && settings.quantize == quantization::none && !settings.int8_activations &&
        !settings.fp8_attention)
        return;
    const bool is_here = runs_here(converted);
    const target t =
        is_here ? make_target(converted.target_name()).on_device(converted.device_index()) : make_target("cpu");
    compile_options quiet = settings;
    quiet.emit = nullptr;
    quiet.passes.reset();
    quiet.exhaustive_tune = false;
    const label heading{"conversion_measured", "Error against the original"};
    table errors{"conversion_errors",
                 {{"name", "converted output"},
                  {"largest_error", "largest error"},
                  {"relative_error", "relative error"},
                  {"cosine", "cosine"}}};
    try {
        report unused;
        const std::vector<parameter_map> samples =
            settings.calibration.empty() ? std::vector{make_inputs(p, given, unused)} : settings.calibration;
        const executable original = p.compile(t, {.progress = settings.progress, .use_cache = settings.use_cache});
        for (const conversion_error& each :
             measure_conversion(original, is_here ? converted : p.compile(t, quiet), samples))
            errors.rows.push_back({each.output, each.largest, each.relative, each.cosine});
    } catch (const error& failure) {
        // The command's own work is done, and must not be lost because the original does not fit or run.
        r.facts.push_back({heading, to_text("not measured: ", failure.what())});
        return;
    }
    const std::string inputs = given.inputs.empty() ? "generated inputs" : "the given inputs";
    r.facts.push_back({heading, to_text("on ", t.name(), ", with ",
                                        settings.calibration.empty() ? inputs : "the calibration samples")});
    r.tables.push_back(errors);
}

} // namespace ingot::driver
