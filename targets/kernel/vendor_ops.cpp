#include "targets/kernel/vendor_ops.hpp"

#include "targets/kernel/state.hpp"

namespace ingot::kernel {

values vendor_op(function& f, const std::string& name, const std::vector<intrinsic_operand>& operands,
                 const std::string& attributes, const std::vector<value_type>& results) {
    return f.get_state().ir.operation(name, attributes, results, operands);
}

buffer in_cluster(const buffer& own) {
    // The two have the same number, and an address space cast would go through a generic address.
    builder& ir = builder_of(own);
    const value number = ir.operation("llvm.ptrtoint", "", {{int32_type}}, {own}).front();
    return ir.address("llvm.inttoptr", {number}, cluster_address_space, own);
}

buffer in_peer(const buffer& own, const value& rank) {
    // Addresses that differ by a constant share one mapping.
    const auto [base, bytes] = builder_of(own).split_offset(own);
    return builder_of(own)
        .address("nvvm.mapa", {base, rank}, cluster_address_space, own)
        .as(uint8_type)
        .at(bytes)
        .as(own.type());
}

buffer buffer_resource(const buffer& base, bool is_rdna) {
    constexpr int words_of_32_bits = 0x27000;
    // RDNA wants bit 24 set, and has to be told to compare only the offset with the size.
    constexpr int checks_offsets = 0x31000000;
    function& f = base.owner();
    const value stride = f.zero(int16_type);
    return builder_of(base).address("rocdl.make.buffer.rsrc",
                                    {base, stride, f.integer(int64_type, buffer_resource_bytes),
                                     f.integer(int32_type, words_of_32_bits | (is_rdna ? checks_offsets : 0))},
                                    buffer_resource_address_space, base);
}

} // namespace ingot::kernel
