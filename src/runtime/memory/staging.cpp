#include "src/runtime/memory/staging.hpp"

#include "src/runtime/session/tied_tensors.hpp"

#include <ingot/device.hpp>
#include <ingot/error.hpp>

#include <ranges>
#include <utility>

namespace ingot::runtime {

std::string staging::bound_tensor::name() const { return to_text(is_output ? "output '" : "input '", info->name, "'"); }

staging::staging(const loaded_program& loaded)
    : loaded_(loaded), input_count_(loaded.program().inputs.size()), addresses_(loaded.program()) {
    const host_program& program = loaded.program();
    for (std::size_t i = 0; i < program.inputs.size(); ++i)
        tensors_.push_back({&program.inputs[i], false, address_table::input(i)});
    for (std::size_t i = 0; i < program.outputs.size(); ++i)
        tensors_.push_back({&program.outputs[i], true, address_table::output(program, i)});
    for (const tied_buffer& tie : program.ties)
        tensors_.at(tie.input).tie = tensors_.at(input_count_ + tie.output).tie = &tie;
}

std::size_t staging::lay_out(const call_plan& plan, std::span<const argument* const> inputs,
                             std::span<const argument> outputs, bool capturing) {
    if (outputs.size() != plan.outputs.size())
        fail("the program has ", plan.outputs.size(), " outputs, but ", outputs.size(), " tensors were given for them");

    std::size_t bytes = plan.scratch_bytes;
    bound_ = std::span{tensors_}.first(inputs.size() + outputs.size());
    for (std::size_t i = 0; i < bound_.size(); ++i) {
        bound_tensor& tensor = bound_[i];
        tensor.given = tensor.is_output ? &outputs[i - inputs.size()] : inputs[i];
        const argument& given = *tensor.given;
        if (tensor.is_output && given.get_shape() != plan.outputs[i - inputs.size()])
            fail(tensor.name(), " is ", plan.outputs[i - inputs.size()], " for these inputs, but the tensor for it is ",
                 given.get_shape());

        tensor.extent = extent_of(given);
        tensor.offset.reset();
        tensor.capacity.reset();
        if (tensor.extent.empty())
            continue;
        check_place(tensor, capturing);
        if (tensor.is_output)
            check_overlap(tensor);
        if (tensor.is_output && tensor.tie != nullptr && tensor.tie->capacity)
            tensor.capacity = tensor.tie->capacity->evaluate(plan.sizes);
    }
    // The outputs come first, as an input that lies in its output needs no place of its own.
    for (bound_tensor& tensor : std::views::reverse(bound_)) {
        if (tensor.extent.empty() || is_usable(tensor) || is_in_output(tensor))
            continue;
        const shape& s = tensor.given->get_shape();
        const std::size_t needed =
            tensor.capacity ? bytes_with_capacity(s, tensor.tie->axis, *tensor.capacity) : s.bytes();
        tensor.offset = std::exchange(bytes, align_up(bytes + needed));
    }
    return bytes;
}

bool staging::is_usable(const bound_tensor& tensor) const {
    const argument& given = *tensor.given;
    if (!lies_on(given, loaded_.get_device().id()) || address_of(given.data()) % buffer_alignment != 0 ||
        !(tensor.capacity ? has_capacity(given, tensor.tie->axis, *tensor.capacity) : given.is_contiguous()))
        return false;
    if (!tensor.is_output || tensor.tie == nullptr || tensor.tie->how == tied_buffer::method::overwritten)
        return true;
    const bound_tensor& input = tensors_[tensor.tie->input];
    return !tensor.extent.overlaps(input.extent) ||
           (tensor.tie->how == tied_buffer::method::updated && lies_within(*input.given, given));
}

bool staging::is_in_output(const bound_tensor& input) const {
    if (input.is_output || input.tie == nullptr || input.tie->how != tied_buffer::method::updated)
        return false;
    const bound_tensor& output = output_of(*input.tie);
    return !output.offset && lies_within(*input.given, *output.given);
}

argument staging::placed(const bound_tensor& tensor) const {
    const shape& s = tensor.given->get_shape();
    return {s, pointer_to(addresses_[tensor.entry]), nullptr,
            tensor.capacity ? strides_with_capacity(s, tensor.tie->axis, *tensor.capacity)
                            : std::vector<std::int64_t>{},
            loaded_.get_device().id()};
}

void staging::check_place(const bound_tensor& tensor, bool capturing) const {
    const argument& given = *tensor.given;
    const device_id here = loaded_.get_device().id();
    if (given.data() == nullptr)
        fail(tensor.name(), " is a null pointer");
    if (!given.on_host() && !lies_on(given, here))
        fail(tensor.name(), " is on ", given.device(), ", but this session runs on ", here, "; move it there");
    if (given.on_host() && capturing)
        fail(tensor.name(), " is on the host, which a call inside a graph capture cannot use; move it to ", here);
    if (tensor.is_output && tensor.tie == nullptr && !given.is_contiguous())
        fail(tensor.name(), " has strides ", given.strides(), ", but an output must be row-major");
}

/// Compares with the tensors before it, which are all the inputs and the earlier outputs.
void staging::check_overlap(const bound_tensor& output) const {
    for (const bound_tensor* other = tensors_.data(); other != &output; ++other)
        if (output.extent.overlaps(other->extent) && output.given->on_host() == other->given->on_host() &&
            (output.tie == nullptr || output.tie != other->tie))
            fail(output.name(), " overlaps ", other->name(), " in memory; give each output memory of its own");
}

const address_table& staging::copy_in(char* memory, void* stream) {
    addresses_[address_table::scratch] = address_of(memory);
    for (const bound_tensor& tensor : bound_) {
        char* place = tensor.extent.empty() ? memory : tensor.given->data();
        if (tensor.offset) {
            place = memory + *tensor.offset;
            if (!tensor.is_output)
                stage_input(tensor, place, stream);
        }
        addresses_[tensor.entry] = address_of(place);
    }
    for (const bound_tensor& input : bound_.first(input_count_))
        if (input.tie != nullptr && input.tie->how == tied_buffer::method::updated && !input.extent.empty() &&
            !is_in_output(input))
            copy_elements(loaded_.get_device(), placed(output_of(*input.tie)), placed(input), stream);
    return addresses_;
}

void staging::stage_input(const bound_tensor& input, char* to, void* stream) {
    const argument& given = *input.given;
    const shape& s = given.get_shape();
    device& where = loaded_.get_device();
    if (given.is_contiguous()) {
        where.copy(to, given.data(), s.bytes(), stream);
        return;
    }
    if (given.on_host()) {
        // A driver has read pageable memory by the time that it returns, so the temporary may go.
        where.copy(to, given.contiguous().data(), s.bytes(), stream);
        return;
    }

    const host_program& program = loaded_.program();
    if (!program.strided_copy || address_of(given.data()) % size_of(s.type()) != 0 ||
        !describe_strided_copy(given, to, program.binaries[*program.strided_copy].threads, strided_copy_))
        fail(input.name(), " cannot be read with strides ", given.strides(), " at its address; make it row-major");
    strided_copy_.kernel = loaded_.kernel(*program.strided_copy);
    where.run(strided_copy_, stream);
}

void staging::copy_out(void* stream) {
    device& where = loaded_.get_device();
    for (const bound_tensor& output : bound_.subspan(input_count_)) {
        if (!output.offset)
            continue;
        if (output.tie != nullptr && (output.capacity || !output.given->is_contiguous()))
            copy_elements(where, *output.given, placed(output), stream);
        else
            where.copy(output.given->data(), pointer_to(addresses_[output.entry]), output.given->get_shape().bytes(),
                       stream);
    }
}

} // namespace ingot::runtime
