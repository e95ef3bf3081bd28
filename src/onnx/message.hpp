#pragma once

#include "src/base/files.hpp"

#include <google/protobuf/message_lite.h>

namespace ingot::onnx {

/// Reads a whole file as one message. `what` names its kind in an error: a model or a tensor.
void parse_message(google::protobuf::MessageLite& message, const mapped_file& source, std::string_view what);

/// Throws the error for bytes that are not that kind of message, and says what they look like.
[[noreturn]] void refuse_message(std::string_view bytes, std::string_view what);

} // namespace ingot::onnx
