#include "src/provider/settings.hpp"

#include <ingot/options.hpp>

#include <onnxruntime_session_options_config_keys.h>

#include <charconv>

namespace ingot::provider {
namespace {

void* as_address(const std::string& text) {
    std::uintptr_t address = 0;
    const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), address);
    if (status != std::errc{} || end != text.data() + text.size())
        fail("user_compute_stream must be a stream's address in decimal, not '", text, "'");
    return reinterpret_cast<void*>(address);
}

/// Python's side of ONNX Runtime writes a bool as `True`, and its own providers take 1 and 0.
std::string as_boolean(const std::string& text) {
    if (text == "1" || text == "True")
        return "true";
    return text == "0" || text == "False" ? "false" : text;
}

void set(settings& to, const std::string& name, const std::string& text) {
    if (name == "target") {
        if (to.device->is_gpu())
            fail("the option target is for the CPU's device; ", to.device->name, " compiles for its own chip");
        to.compiled_for = make_target(text);
    } else if (name == "user_compute_stream") {
        if (!to.device->is_gpu())
            fail("the option user_compute_stream is for a GPU's device");
        to.stream = as_address(text);
    } else if (name == "any_sizes") {
        set_option(to.import, {name, as_boolean(text)});
    } else if (name == "keep_fp32") {
        std::istringstream globs{text};
        for (std::string glob; std::getline(globs, glob, ',');)
            set_option(to.compile, {name, glob});
    } else {
        const std::vector<option_info>& known = list_options<compile_options>();
        const auto option = std::ranges::find(known, name, &option_info::name);
        if (option != known.end() && (option->kind == option_kind::name_map || option->kind == option_kind::samples))
            fail("the option ", name, " cannot be given through ONNX Runtime");
        const bool is_boolean = option != known.end() && option->kind == option_kind::boolean;
        set_option(to.compile, {name, is_boolean ? as_boolean(text) : text});
    }
}

} // namespace

settings read_settings(const offered_device& device, const OrtSessionOptions* options) {
    OrtKeyValuePairs* pairs = nullptr;
    Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(options, &pairs));
    std::unordered_map<std::string, std::string> entries = Ort::KeyValuePairs{pairs}.GetKeyValuePairs();

    settings result{.device = &device, .compiled_for = make_target(device.name)};
    constexpr std::string_view prefix = "ep.ingotexecutionprovider.";
    for (const auto& [key, text] : entries)
        if (key.starts_with(prefix))
            set(result, key.substr(prefix.size()), text);
    result.context = {.is_written = entries[kOrtSessionOptionEpContextEnable] == "1",
                      .is_embedded = entries[kOrtSessionOptionEpContextEmbedMode] == "1",
                      .path = entries[kOrtSessionOptionEpContextFilePath]};
    return result;
}

} // namespace ingot::provider
