#pragma once

#include <ingot/error.hpp>

#include <optional>

namespace ingot::onnx {

/// What Ingot cannot import at any sizes. It refuses the model at once, while any other error in a branch of an If is
/// left for a call that takes that branch.
class unsupported : public error {
public:
    using error::error;
};

/// As `fail`, for what is `unsupported`.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
    throw unsupported(to_text(parts...));
}

/// Calls `work`, and puts `context` in front of the message of any error that it throws.
template <class Work>
auto in_context(const std::string& context, const Work& work) {
    try {
        return work();
    } catch (const unsupported& cause) {
        refuse(context, ": ", cause.what());
    } catch (const out_of_memory& cause) {
        throw out_of_memory(to_text(context, ": ", cause.what()));
    } catch (const error& cause) {
        fail(context, ": ", cause.what());
    }
}

/// Calls `work`, and gives the message of its error if that may be due to the sizes. Any other is thrown on.
template <class Work>
std::optional<std::string> failure_of(const Work& work) {
    try {
        work();
        return std::nullopt;
    } catch (const unsupported&) {
        throw;
    } catch (const out_of_memory&) {
        throw;
    } catch (const error& cause) {
        return cause.what();
    }
}

} // namespace ingot::onnx
