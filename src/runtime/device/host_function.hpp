#pragma once

#include <ingot/argument.hpp>

#include <functional>
#include <mutex>

namespace ingot::runtime {

/// A user's function in the place of a kernel.
///
/// Its launch has as arguments the fault word and the number of its fault, and then for each tensor the address and the
/// dimensions. The inputs come first.
class host_function {
public:
    struct tensor {
        element_type type;
        std::size_t rank;
    };

    std::function<void(const std::vector<argument>& inputs, const std::vector<argument>& outputs)> run;
    std::vector<tensor> tensors;
    std::size_t inputs = 0;

    /// One run, on tensors in the host's memory.
    struct call {
        std::vector<argument> inputs;
        std::vector<argument> outputs;
        std::uint32_t* fault_word = nullptr;
        std::uint32_t fault = 0;
    };
    call read(std::span<const std::uint64_t> arguments) const;
    /// What the function throws becomes a fault.
    void operator()(const call& work) const noexcept;
    /// What it threw when it last reported that fault; empty if it never has.
    std::string failure(std::uint32_t fault) const;

private:
    mutable std::mutex mutex_;
    mutable std::map<std::uint32_t, std::string> failures_;
};

} // namespace ingot::runtime
