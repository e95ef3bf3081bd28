#include "src/provider/context_nodes.hpp"

#include "src/provider/graphs.hpp"

#include <algorithm>

namespace ingot::provider {
namespace {

namespace fs = std::filesystem;

template <class T>
T attribute_of(Ort::ConstNode node, const char* name, T otherwise) {
    Ort::ConstOpAttr attribute;
    if (node.GetAttributeByName(name, attribute).IsOK() && attribute != nullptr)
        Ort::ThrowOnError(attribute.GetValue(otherwise));
    return otherwise;
}

[[noreturn]] void ask_for_path() {
    fail("the model has no file, so its executables have no folder; set ep.context_file_path, or embed them with "
         "ep.context_embed_mode");
}

std::vector<std::string> names_of(const std::vector<tensor_info>& tensors) {
    std::vector<std::string> names;
    std::ranges::transform(tensors, std::back_inserter(names), &tensor_info::name);
    return names;
}

} // namespace

bool is_own_context(Ort::ConstNode node) {
    return op_of(node) == "com.microsoft.EPContext" && attribute_of<std::string>(node, "source", "") == provider_name;
}

executable load_context(Ort::ConstGraph graph, Ort::ConstNode node, const settings& given) {
    const auto content = attribute_of<std::string>(node, "ep_cache_context", "");
    const load_options options{.device = given.compiled_for.device_index()};
    if (attribute_of<std::int64_t>(node, "embed_mode", 1) != 0)
        return load_buffer(content, options);
    const fs::path model = graph.GetModelPath().empty() ? given.context.path : fs::path{graph.GetModelPath()};
    if (model.empty())
        ask_for_path();
    const fs::path file{content};
    if (file.is_absolute() || std::ranges::count(file, "..") != 0)
        fail("its executable '", content, "' must lie in or below the model's folder");
    return load(model.parent_path() / file, options);
}

Ort::Node save_context(Ort::ConstGraph graph, Ort::ConstNode fused, const executable& exe, const settings& given) {
    if (!exe.constant_inputs().empty())
        fail("an EPContext model cannot be written, since a rank or an axis arrives with the values ",
             exe.constant_inputs(), "; declare their shapes in the model's value_info, or make an axis a constant");
    std::string content;
    if (given.context.is_embedded) {
        content = exe.to_bytes();
        if (content.size() > static_cast<std::size_t>(std::numeric_limits<int>::max()))
            fail("an ONNX file cannot embed an executable of 2 GiB or more; set ep.context_embed_mode to 0");
    } else {
        const fs::path model = given.context.path.empty() ? fs::path{graph.GetModelPath()} : given.context.path;
        if (model.empty())
            ask_for_path();
        content = to_text(model.stem().string(), '_', fused.GetName(), ".ingot");
        exe.save(model.parent_path() / content);
    }

    std::vector<Ort::OpAttr> attributes;
    const auto add_text = [&](const char* name, std::string_view text) {
        attributes.emplace_back(name, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
    };
    add_text("source", provider_name);
    add_text("ep_cache_context", content);
    add_text("hardware_architecture", exe.target_name());
    const std::int64_t embed_mode = given.context.is_embedded ? 1 : 0;
    attributes.emplace_back("embed_mode", &embed_mode, 1, ORT_OP_ATTR_INT);
    return {"EPContext", "com.microsoft", fused.GetName(), names_of(exe.inputs()), names_of(exe.outputs()), attributes};
}

} // namespace ingot::provider
