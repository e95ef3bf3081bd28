#pragma once

#include <ingot/error.hpp>
#include <ingot/executable.hpp>

namespace ingot::python {

/// The tensors of a call that is repeated. Their types, sizes and strides stay, so a call gives only addresses.
class call_frame {
public:
    explicit call_frame(const std::vector<std::string>& names) {
        slots_.reserve(names.size());
        for (const std::string& name : names)
            slots_.push_back(&inputs_[name]);
    }
    call_frame(const call_frame&) = delete;
    call_frame& operator=(const call_frame&) = delete;
    ~call_frame() = default;

    void set_input(std::size_t number, const argument& like) { *slots_.at(number) = like; }

    /// Makes the outputs row-major tensors of the sizes that the inputs lead to, and gives those.
    std::vector<std::vector<std::size_t>> fit_outputs(const executable& owner, const argument& beside) {
        std::vector<std::vector<std::size_t>> sizes;
        outputs_.clear();
        for (const shape& s : owner.output_shapes(inputs_)) {
            sizes.push_back(s.lens());
            outputs_.emplace_back(s, nullptr, nullptr, std::vector<std::int64_t>{}, beside.device());
        }
        return sizes;
    }

    /// Inputs past the end of their list stay where they are.
    void move_to(const std::vector<std::uintptr_t>& inputs, const std::vector<std::uintptr_t>& outputs) {
        if (inputs.size() > slots_.size() || outputs.size() != outputs_.size())
            fail("the addresses do not fit the tensors of the call");
        for (std::size_t i = 0; i < inputs.size(); ++i)
            move(*slots_[i], inputs[i]);
        for (std::size_t i = 0; i < outputs.size(); ++i)
            move(outputs_[i], outputs[i]);
    }

    const parameter_map& inputs() const { return inputs_; }
    const std::vector<argument>& outputs() const { return outputs_; }

private:
    static void move(argument& tensor, std::uintptr_t address) {
        if (auto* data = reinterpret_cast<char*>(address); data != tensor.data())
            tensor = {tensor.get_shape(), data, nullptr, tensor.strides(), tensor.device()};
    }

    parameter_map inputs_;
    std::vector<argument*> slots_;
    std::vector<argument> outputs_;
};

} // namespace ingot::python
