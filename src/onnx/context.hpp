#pragma once

#include <ingot/error.hpp>

namespace ingot::onnx {

/// Calls `work`, and puts `context` in front of the message of any error that it throws.
template <class Work>
auto in_context(const std::string& context, const Work& work) {
    try {
        return work();
    } catch (const error& cause) {
        fail(context, ": ", cause.what());
    }
}

} // namespace ingot::onnx
