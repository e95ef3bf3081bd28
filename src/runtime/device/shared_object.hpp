#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ingot::runtime {

/// A loaded shared library. Copies share it.
class shared_object {
public:
    /// Loads the bytes of a library's file, which never reach a disk.
    static shared_object from_bytes(std::string_view image);
    /// Loads the first of these files that the system's loader can, for as long as the process lives.
    /// An error gives the loader's reason for the first.
    static shared_object first_of(std::span<const std::string> names);

    /// Null if there is no such symbol.
    void* find(const std::string& symbol) const;

    /// An error if there is no such symbol.
    template <class Pointer>
    Pointer get(const std::string& symbol) const {
        return reinterpret_cast<Pointer>(require(symbol));
    }

private:
    shared_object(std::shared_ptr<void> handle, std::string name)
        : handle_(std::move(handle)), name_(std::move(name)) {}
    void* require(const std::string& symbol) const;

    std::shared_ptr<void> handle_;
    std::string name_;
};

/// The path of the first library in the process whose file's name starts so.
std::optional<std::string> find_loaded_library(std::string_view prefix);

} // namespace ingot::runtime
