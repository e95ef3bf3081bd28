#pragma once

#include <ingot/error.hpp>
#include <ingot/executable.hpp>
#include <ingot/ingot.h>

struct ingot_tensor {
    ingot::argument held;
};

struct ingot_executable {
    ingot::executable held;
};

/// What both halves of the C API share.
namespace ingot::capi {

class invalid_argument : public error {
public:
    using error::error;
};

/// Inside a handler: keeps the exception's message for `ingot_last_error`, and gives its status.
ingot_status status_of_exception() noexcept;

template <class Work>
ingot_status guarded(const Work& work) noexcept {
    try {
        work();
        return INGOT_OK;
    } catch (...) {
        return status_of_exception();
    }
}

template <class T>
T* required(T* pointer, std::string_view name) {
    if (pointer == nullptr)
        throw invalid_argument(to_text("the argument '", name, "' is NULL"));
    return pointer;
}

template <class T>
std::span<T> list_of(T* first, std::size_t count, std::string_view name) {
    return {count == 0 ? first : required(first, name), count};
}

template <class T>
const T& item_of(const std::vector<T>& list, std::size_t index, std::string_view what) {
    if (index >= list.size())
        throw invalid_argument(to_text("there is no ", what, ' ', index, " among ", list.size(), ", counted from 0"));
    return list[index];
}

/// The caller's array, which must have a place for each output.
template <class T>
std::span<T> for_outputs(const executable& exe, T* first, std::size_t count) {
    if (count != exe.outputs().size())
        throw invalid_argument(to_text("output_count is ", count, ", and the executable has ", exe.outputs().size()));
    return list_of(first, count, "outputs");
}

inline std::string_view bytes_of(const void* bytes, std::size_t size) {
    return {list_of(static_cast<const char*>(bytes), size, "bytes").data(), size};
}

/// Makes a handle that holds what `make` gives.
template <class Handle, class Make>
ingot_status create(Handle** handle, const Make& make) noexcept {
    return guarded([&] {
        *required(handle, "the result") = nullptr;
        *handle = std::make_unique<Handle>(make()).release();
    });
}

element_type from_c(ingot_type type);
shape from_c(const ingot_shape* s);
parameter_map from_c(const ingot_input* inputs, std::size_t count);
ingot_shape to_c(const shape& s);

} // namespace ingot::capi
