#pragma once

#include "src/provider/devices.hpp"

#include <ingot/onnx.hpp>

#include <filesystem>

namespace ingot::provider {

/// What the session's options say of EPContext models.
struct context_settings {
    bool is_written = false;
    bool is_embedded = false;
    /// Of the EPContext model, if the user has named it.
    std::filesystem::path path;
};

/// A session's provider options.
struct settings {
    const offered_device* device = nullptr;
    target compiled_for;
    onnx_options import;
    compile_options compile;
    void* stream = nullptr;
    context_settings context;
};

/// An error names an option that is unknown, or whose value is wrong.
settings read_settings(const offered_device& device, const OrtSessionOptions* options);

} // namespace ingot::provider
