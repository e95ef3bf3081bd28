#include "src/runtime/program/executable_impl.hpp"
#include "src/runtime/program/host_program.hpp"

#include <ingot/verify.hpp>

#include <algorithm>
#include <sys/mman.h>
#include <unistd.h>

namespace ingot {
namespace {

/// A copy that ends where memory does, as nearly as its alignment allows, so that a CPU kernel which reads past it
/// crashes.
argument fenced(const argument& x) {
    const auto page = static_cast<std::size_t>(getpagesize());
    const std::size_t bytes = x.get_shape().bytes();
    const std::size_t usable = (bytes + page - 1) / page * page;
    void* start = mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        throw std::bad_alloc{};
    const std::shared_ptr<void> owner(start, [=](void* all) { munmap(all, usable + page); });
    if (mprotect(start, usable, PROT_READ | PROT_WRITE) != 0)
        throw std::bad_alloc{};
    char* data = static_cast<char*>(start) + (usable - bytes) / runtime::buffer_alignment * runtime::buffer_alignment;
    std::copy_n(x.data(), bytes, data);
    return {x.get_shape(), data, owner};
}

} // namespace

std::vector<argument> evaluate(const executable& exe, parameter_map inputs) {
    for (const tie_info& tie : exe.ties()) {
        const auto found = inputs.find(exe.inputs()[tie.input].name);
        if (found == inputs.end())
            continue;
        const argument original = found->second.contiguous();
        found->second = argument{original.get_shape()};
        std::copy_n(original.data(), original.get_shape().bytes(), found->second.data());
    }
    for (auto& [name, x] : inputs)
        if (exe.target_name().starts_with("cpu") && x.data() != nullptr && x.on_host() && x.is_contiguous())
            x = fenced(x);
    std::vector<argument> results = exe.outputs().size() != exe.impl().outputs.size()
                                        ? exe.impl().create_session({.device = exe.device_index()})->run(inputs)
                                        : exe.eval(inputs);
    std::ranges::transform(results, results.begin(), &argument::contiguous);
    return results;
}

} // namespace ingot
