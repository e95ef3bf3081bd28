#pragma once

#include "src/base/files.hpp"

#include <google/protobuf/message_lite.h>

namespace ingot::onnx {

/// `what` names the kind of message in an error: a model or a tensor.
void parse_message(google::protobuf::MessageLite& message, const byte_source& source, std::string_view what);

/// Throws the error for bytes that are not that kind of message, and says what they look like.
[[noreturn]] void refuse_message(const byte_source& source, std::string_view what);

} // namespace ingot::onnx
