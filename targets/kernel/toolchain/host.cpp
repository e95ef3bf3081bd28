#include "targets/kernel/state.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>

namespace ingot::kernel {
namespace {

machine detect_host() {
    // Sorted, because the text is part of the keys of cached kernels.
    std::vector<std::string> features;
    for (const auto& feature : llvm::sys::getHostCPUFeatures())
        features.push_back((feature.getValue() ? "+" : "-") + feature.getKey().str());
    std::ranges::sort(features);

    machine host{.processor = llvm::sys::getHostCPUName().str(), .features = llvm::join(features, ",")};
    if (has_feature(host, "avx512bw"))
        host.vector_bytes = 64;
    else if (has_feature(host, "avx"))
        host.vector_bytes = 32;
    if (host_is_aarch64 || host.vector_bytes == 64)
        host.vector_registers = 32;
    return host;
}

} // namespace

const machine& host_machine() {
    static const machine host = detect_host();
    return host;
}

} // namespace ingot::kernel
