#include "src/runtime/device/shared_object.hpp"

#include "src/base/files.hpp"

#include <ingot/error.hpp>

#include <atomic>
#include <vector>

#include <dlfcn.h>
#include <link.h>

namespace ingot::runtime {
namespace {

/// The loader takes a path that it knows for the library that it already has, and descriptors are used again once
/// closed. So each path is spelled differently, with the bits of a counter as `./` and `/`.
std::string unique_path(int descriptor) {
    static std::atomic<std::uint64_t> loaded = 0;
    std::string path = "/proc/self/fd/";
    for (std::uint64_t bits = ++loaded; bits != 0; bits >>= 1U)
        path += (bits & 1U) != 0 ? "./" : "/";
    return path + std::to_string(descriptor);
}

std::string loader_error() {
    const char* reason = dlerror();
    return reason != nullptr ? reason : "no reason given";
}

} // namespace

shared_object shared_object::from_bytes(std::string_view image) {
    const descriptor file = make_memory_file(image);
    void* handle = dlopen(unique_path(file.get()).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr)
        fail("cannot load a kernel's code: ", loader_error());
    return {std::shared_ptr<void>(handle, dlclose), "a kernel's code"};
}

shared_object shared_object::first_of(std::span<const std::string> names) {
    std::string first_reason;
    for (const std::string& name : names) {
        if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE))
            return {std::shared_ptr<void>(handle, dlclose), name};
        if (first_reason.empty())
            first_reason = loader_error();
    }
    fail(first_reason);
}

void* shared_object::find(const std::string& symbol) const { return dlsym(handle_.get(), symbol.c_str()); }

void* shared_object::require(const std::string& symbol) const {
    void* address = find(symbol);
    if (address == nullptr)
        fail(name_, " has no function ", symbol);
    return address;
}

std::optional<std::string> find_loaded_library(std::string_view prefix) {
    std::vector<std::string> paths;
    const auto list = [](dl_phdr_info* library, std::size_t /*bytes*/, void* to) {
        static_cast<std::vector<std::string>*>(to)->emplace_back(library->dlpi_name);
        return 0;
    };
    dl_iterate_phdr(list, &paths);
    for (const std::string& path : paths)
        if (path.substr(path.rfind('/') + 1).starts_with(prefix))
            return path;
    return std::nullopt;
}

} // namespace ingot::runtime
