#include "targets/codegen/host/kernel_cache.hpp"

#include "src/runtime/saved/disk_cache.hpp"

namespace ingot::codegen {

const std::string& compiler_identity() {
    static const std::string identity = runtime::library_identity(&identity);
    return identity;
}

kernel::code_cache kernel_cache(const compile_options& options) {
    if (!options.use_cache)
        return {};
    return [cache = runtime::disk_cache::of_user()](const std::string& key, const std::function<std::string()>& build) {
        return cache.get("kernel " + compiler_identity() + '\n' + key, build);
    };
}

void emit_forms(const compile_options& options, const std::string& entry, const kernel::compiled_kernel& forms) {
    if (!options.emit)
        return;
    options.emit(entry, "mlir", forms.mlir);
    options.emit(entry, "llvm", forms.llvm);
    options.emit(entry, "asm", forms.assembly);
    options.emit(entry, "binary", forms.code);
}

} // namespace ingot::codegen
