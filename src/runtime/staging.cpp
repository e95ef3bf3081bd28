#include "src/runtime/staging.hpp"

#include <ingot/device.hpp>
#include <ingot/error.hpp>

#include <utility>

namespace ingot::runtime {

std::string staging::bound_tensor::name() const { return to_text(is_output ? "output '" : "input '", info->name, "'"); }

staging::staging(const loaded_program& loaded) : loaded_(loaded), addresses_(loaded.program()) {
    const host_program& program = loaded.program();
    for (std::size_t i = 0; i < program.inputs.size(); ++i)
        tensors_.push_back({&program.inputs[i], false, address_table::input(i)});
    for (std::size_t i = 0; i < program.outputs.size(); ++i)
        tensors_.push_back({&program.outputs[i], true, address_table::output(program, i)});
}

std::size_t staging::lay_out(const call_plan& plan, std::span<const argument* const> inputs,
                             std::span<const argument> outputs, bool capturing) {
    if (outputs.size() != plan.outputs.size())
        fail("the program has ", plan.outputs.size(), " outputs, but ", outputs.size(), " tensors were given for them");

    std::size_t bytes = plan.scratch_bytes;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
        bound_tensor& tensor = tensors_[i];
        tensor.given = tensor.is_output ? &outputs[i - inputs.size()] : inputs[i];
        const argument& given = *tensor.given;
        if (tensor.is_output && given.get_shape() != plan.outputs[i - inputs.size()])
            fail(tensor.name(), " is ", plan.outputs[i - inputs.size()], " for these inputs, but the tensor for it is ",
                 given.get_shape());

        tensor.extent = extent_of(given);
        tensor.offset.reset();
        if (tensor.extent.empty())
            continue;
        check_place(tensor, capturing);
        if (tensor.is_output)
            check_overlap(tensor);
        if (!lies_on(given, loaded_.get_device().id()) || !given.is_contiguous() ||
            address_of(given.data()) % buffer_alignment != 0)
            tensor.offset = std::exchange(bytes, align_up(bytes + given.get_shape().bytes()));
    }
    return bytes;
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
    if (tensor.is_output && !given.is_contiguous())
        fail(tensor.name(), " has strides ", given.strides(), ", but an output must be row-major");
}

/// Compares with the tensors before it, which are all the inputs and the earlier outputs.
void staging::check_overlap(const bound_tensor& output) const {
    for (const bound_tensor* other = tensors_.data(); other != &output; ++other)
        if (output.extent.overlaps(other->extent) && output.given->on_host() == other->given->on_host())
            fail(output.name(), " overlaps ", other->name(), " in memory; give each output memory of its own");
}

const address_table& staging::copy_in(char* memory, void* stream) {
    addresses_[address_table::scratch] = address_of(memory);
    for (const bound_tensor& tensor : tensors_) {
        char* place = tensor.extent.empty() ? memory : tensor.given->data();
        if (tensor.offset) {
            place = memory + *tensor.offset;
            if (!tensor.is_output)
                stage_input(tensor, place, stream);
        }
        addresses_[tensor.entry] = address_of(place);
    }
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
    for (const bound_tensor& tensor : tensors_)
        if (tensor.is_output && tensor.offset)
            loaded_.get_device().copy(tensor.given->data(), pointer_to(addresses_[tensor.entry]),
                                      tensor.given->get_shape().bytes(), stream);
}

} // namespace ingot::runtime
