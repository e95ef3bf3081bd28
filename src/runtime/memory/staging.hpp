#pragma once

#include "src/runtime/memory/tensors.hpp"
#include "src/runtime/program/call_plan.hpp"

namespace ingot::runtime {

/// Binds one call's tensors to the addresses that its kernels get. A tensor that kernels cannot use where it lies (on
/// the host, strided or misaligned) gets a place behind the call's scratch buffers, and is copied to or from there.
class staging {
public:
    explicit staging(const loaded_program& loaded);

    /// Checks the tensors, and gives the bytes that the call needs, its scratch buffers included. Queues nothing.
    /// The inputs are in the program's order and have the plan's sizes; the tensors must stay until `copy_out`.
    /// With a plan that has no outputs, it binds only the inputs.
    std::size_t lay_out(const call_plan& plan, std::span<const argument* const> inputs,
                        std::span<const argument> outputs, bool capturing);
    /// Gives the addresses of the call.
    const address_table& copy_in(char* memory, void* stream);
    /// Has `copy_out` skip an output whose tensor holds its result already.
    void leave_as_it_is(std::size_t output) { tensors_.at(input_count_ + output).offset.reset(); }
    void copy_out(void* stream);

    const address_table& addresses() const { return addresses_; }

private:
    struct bound_tensor {
        const tensor_info* info = nullptr;
        bool is_output = false;
        /// In the address table.
        std::size_t entry = 0;
        /// Set for both sides of a tie.
        const tied_buffer* tie = nullptr;

        const argument* given = nullptr;
        address_range extent;
        /// Where in the call's memory its stand-in is, if it has one.
        std::optional<std::size_t> offset;
        /// The length of its buffer along the axis of a tie that appends.
        std::optional<std::size_t> capacity;

        std::string name() const;
    };

    void check_place(const bound_tensor& tensor, bool capturing) const;
    void check_overlap(const bound_tensor& output) const;
    bool is_usable(const bound_tensor& tensor) const;
    /// The tensor as kernels see it.
    argument placed(const bound_tensor& tensor) const;
    /// True for the input of an update that lies in the output's memory already.
    bool is_in_output(const bound_tensor& input) const;
    const bound_tensor& output_of(const tied_buffer& tie) const { return tensors_[input_count_ + tie.output]; }
    void stage_input(const bound_tensor& input, char* to, void* stream);

    const loaded_program& loaded_;
    /// The inputs, then the outputs.
    std::vector<bound_tensor> tensors_;
    std::size_t input_count_;
    /// Those that the call has.
    std::span<bound_tensor> bound_;
    address_table addresses_;
    launch strided_copy_;
};

} // namespace ingot::runtime
