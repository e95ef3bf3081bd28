// The commands that describe a model or this build, and run nothing.

#include "commands.hpp"
#include "model.hpp"
#include "saved.hpp"

#include <ingot/make_op.hpp>
#include <ingot/onnx.hpp>
#include <ingot/verify.hpp>

#include <algorithm>

namespace ingot::driver {
namespace {

report list_of_ops(const std::vector<std::string>& names, const options& given) {
    report r{.facts = {{{"ops"}, names}}};
    for (const std::string& name : names)
        r.text += given.json ? "" : name + '\n';
    return r;
}

/// The full name of a target, or why there is none such here.
std::string resolve(std::string_view name) {
    try {
        return make_target(name).name();
    } catch (const error& absent) {
        return absent.what();
    }
}

/// Not every processor has every level's features.
bool processor_runs(const std::string& level) {
    program p;
    p.get_main_module()->add_parameter("x", shape{float_type, {1}});
    try {
        p.compile(make_target(level)).create_session();
        return true;
    } catch (const device_error&) {
        return false;
    }
}

table tensor_table(const std::string& key, const std::string& heading, const std::vector<tensor_info>& tensors) {
    table result{key, tensor_columns(heading)};
    for (const tensor_info& tensor : tensors)
        result.rows.push_back(tensor_cells(tensor.name, tensor.type));
    return result;
}

} // namespace

report params_command(const options& given) {
    if (report r; is_saved(given.model)) {
        const executable exe = load_saved(given, r);
        r.tables = {tensor_table("inputs", "input", exe.inputs()), tensor_table("outputs", "output", exe.outputs())};
        return r;
    }
    check_target(given);
    const program p = load_model(given);
    return {
        .tables = {tensor_table("inputs", "input", inputs_of(p)), tensor_table("outputs", "output", outputs_of(p))}};
}

report op_command(const options& given) {
    if (!given.has("NAME"))
        return list_of_ops(op_names(), given);
    const operation op = make_op(given.op_name);
    table defaults{"attributes", {{"name", "attribute"}, {"default", "default"}}};
    for (const auto& [name, content] : op.get_attributes())
        defaults.rows.push_back({name, to_text(content)});
    return {{{{"op", "Op"}, std::string{op.name()}}}, {defaults}};
}

report onnx_command(const options& given) { return list_of_ops(onnx_op_names(), given); }

report targets_command(const options&) {
    const std::string cuda = resolve("cuda");
    const std::string hip = resolve("hip");
    table targets{"targets", {{"name", "target"}, {"runs_here", "runs here"}}};
    for (const std::string& name : target_names()) {
        const std::string resolved = resolve(name);
        const bool on_host = name == "ref" || name == "cpu" || name.starts_with("sim:") ||
                             (name.starts_with("cpu:") && processor_runs(name));
        const bool is_present =
            (resolved == cuda && cuda.starts_with("cuda:")) || (resolved == hip && hip.starts_with("hip:"));
        targets.rows.push_back({name, on_host || is_present});
    }
    return {{{{"default", "Default"}, make_target().name()}, {{"cuda", "NVIDIA"}, cuda}, {{"hip", "AMD"}, hip}},
            {targets}};
}

} // namespace ingot::driver
