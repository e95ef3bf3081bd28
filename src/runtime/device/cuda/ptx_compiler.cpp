#include "src/runtime/device/cuda/ptx_compiler.hpp"

#include "src/runtime/device/shared_object.hpp"

#include <ingot/error.hpp>

#include <array>

namespace ingot::runtime {
namespace {

/// The functions of nvPTXCompiler.h. A status of 0 is success.
struct ptx_compiler {
    shared_object library = shared_object::first_of(std::array<std::string, 1>{"libnvidia-ptxjitcompiler.so.1"});

    int (*create)(void**, std::size_t, const char*) = library.get<decltype(create)>("nvPTXCompilerCreate");
    int (*compile)(void*, int, const char* const*) = library.get<decltype(compile)>("nvPTXCompilerCompile");
    int (*get_size)(void*, std::size_t*) = library.get<decltype(get_size)>("nvPTXCompilerGetCompiledProgramSize");
    int (*get_image)(void*, void*) = library.get<decltype(get_image)>("nvPTXCompilerGetCompiledProgram");
    int (*destroy)(void**) = library.get<decltype(destroy)>("nvPTXCompilerDestroy");
};

std::optional<ptx_compiler> open_compiler() {
    try {
        return ptx_compiler{};
    } catch (const error&) {
        return std::nullopt;
    }
}

} // namespace

std::optional<std::string> compile_whole_program(const std::string& ptx, const std::string& chip) {
    // It is never closed, since a thread may still compile while the process exits.
    static const std::optional<ptx_compiler>& compiler = *new auto(open_compiler());
    void* state = nullptr;
    if (!compiler || compiler->create(&state, ptx.size(), ptx.c_str()) != 0)
        return std::nullopt;
    const std::shared_ptr<void> owner(state, [destroy = compiler->destroy](void* done) { destroy(&done); });

    const std::string option = "--gpu-name=" + chip;
    const std::array options = {option.c_str()};
    std::size_t bytes = 0;
    if (compiler->compile(state, options.size(), options.data()) != 0 || compiler->get_size(state, &bytes) != 0)
        return std::nullopt;
    std::string image(bytes, '\0');
    return compiler->get_image(state, image.data()) == 0 ? std::optional{std::move(image)} : std::nullopt;
}

} // namespace ingot::runtime
