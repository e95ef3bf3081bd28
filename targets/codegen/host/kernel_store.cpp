#include "targets/codegen/host/kernel_store.hpp"

namespace ingot::codegen {

std::vector<std::vector<built_variant>> kernel_store::variants_of(std::vector<fused_kernel> kernels,
                                                                  const std::vector<std::string>& names,
                                                                  const backend& target,
                                                                  const compile_options& options) {
    std::vector<std::string> keys;
    std::vector<std::string> new_keys;
    std::vector<std::string> new_names;
    std::vector<fused_kernel> new_kernels;
    std::unique_lock lock(mutex_);
    for (std::size_t i = 0; i < kernels.size(); ++i) {
        // A kernel's name is in its binary.
        keys.push_back(to_text(names[i], ' ', kernels[i].share(), '\n', kernels[i].key()));
        if (!built_.contains(keys.back())) {
            new_keys.push_back(keys.back());
            new_names.push_back(names[i]);
            new_kernels.push_back(std::move(kernels[i]));
        }
    }
    lock.unlock();
    std::vector<std::vector<built_variant>> made = build_variants(new_kernels, new_names, target, options);
    lock.lock();
    for (std::size_t i = 0; i < made.size(); ++i)
        built_.try_emplace(std::move(new_keys[i]), std::move(made[i]));

    std::vector<std::vector<built_variant>> variants;
    variants.reserve(keys.size());
    for (const std::string& key : keys)
        variants.push_back(built_.at(key));
    return variants;
}

} // namespace ingot::codegen
