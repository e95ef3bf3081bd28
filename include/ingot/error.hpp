#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace ingot {

/// Every failure that Ingot reports. The message is one sentence for the user, in the user's names.
class error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// The host or a GPU has no room for an allocation. The call has had no effect, and the process can go on.
class out_of_memory : public error {
public:
    using error::error;
};

/// A saved executable cannot be read or written, is damaged, or has a newer format.
class file_error : public error {
public:
    using error::error;
};

/// A device is absent, or cannot run what an executable was compiled for.
class device_error : public error {
public:
    using error::error;
};

class value;

namespace detail {
template <class T>
void write_text(std::ostream& out, const T& part) {
    if constexpr (
        std::is_convertible_v<T, std::string_view> || requires { part.c_str(); } || std::is_same_v<T, value> ||
        !requires { part.begin(); }) {
        out << part;
    } else {
        const char* separator = "";
        out << '[';
        for (const auto& item : part) {
            out << separator;
            write_text(out, item);
            separator = ", ";
        }
        out << ']';
    }
}
} // namespace detail

/// Joins its arguments as a stream would print them; a range becomes `[a, b]`.
template <class... Parts>
std::string to_text(const Parts&... parts) {
    std::ostringstream out;
    (detail::write_text(out, parts), ...);
    return out.str();
}

/// Throws an `error` whose message is `to_text(parts...)`.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
    throw error(to_text(parts...));
}

} // namespace ingot
