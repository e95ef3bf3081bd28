#include "src/runtime/device/host_function.hpp"

#include <atomic>

namespace ingot::runtime {

host_function::call host_function::read(std::span<const std::uint64_t> arguments) const {
    call work{.fault_word = reinterpret_cast<std::uint32_t*>(arguments[0]),
              .fault = static_cast<std::uint32_t>(arguments[1])};
    arguments = arguments.subspan(2);
    for (const tensor& each : tensors) {
        const std::span lens = arguments.subspan(1, each.rank);
        (work.inputs.size() < inputs ? work.inputs : work.outputs)
            .emplace_back(shape{each.type, std::vector(lens.begin(), lens.end())},
                          reinterpret_cast<void*>(arguments[0]));
        arguments = arguments.subspan(1 + each.rank);
    }
    return work;
}

void host_function::operator()(const call& work) const noexcept {
    const auto report = [&](const char* reason) {
        const std::scoped_lock lock(mutex_);
        failures_[work.fault] = reason;
        std::atomic_ref(*work.fault_word).store(work.fault);
    };
    try {
        run(work.inputs, work.outputs);
    } catch (const std::exception& reason) {
        report(reason.what());
    } catch (...) {
        report("it threw what is no std::exception");
    }
}

std::string host_function::failure(std::uint32_t fault) const {
    const std::scoped_lock lock(mutex_);
    const auto found = failures_.find(fault);
    return found == failures_.end() ? std::string{} : found->second;
}

} // namespace ingot::runtime
