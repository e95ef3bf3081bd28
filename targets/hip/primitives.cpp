#include "targets/hip/primitives.hpp"

#include "targets/kernel/vendor_ops.hpp"

#include <ingot/error.hpp>

namespace ingot::hip {
namespace {

using gpu::lacks;
using kernel::buffer;
using kernel::function;
using kernel::value;

/// The type as which the op takes its operands.
element_type passed_type(const gpu::matrix_instruction& instruction, bool is_mfma) {
    if (size_of(instruction.operand) == 1)
        return is_mfma && instruction.k == 32 ? int64_type : int32_type;
    return instruction.operand == bf16_type && instruction.k == 16 ? int16_type : instruction.operand;
}

std::string type_suffix(const gpu::matrix_instruction& instruction, bool is_mfma) {
    const element_type type = instruction.operand;
    // The names of the oldest instructions have no dot.
    const bool is_old = is_mfma && instruction.k == 16;
    if (is_integer(type))
        return is_mfma ? to_text(is_old ? "" : ".", "i8") : ".iu8";
    if (size_of(type) == 1) {
        const char* name = type == fp8e4m3fn_type || type == fp8e4m3fnuz_type ? "fp8" : "bf8";
        return to_text(".", name, is_mfma ? "." : "_", name);
    }
    if (type == bf16_type)
        return is_old ? "bf16.1k" : ".bf16";
    return type == float_type ? ".xf32" : to_text(is_old ? "" : ".", "f16");
}

class amdgpu_primitives final : public gpu::primitives {
public:
    amdgpu_primitives(int wave_size, int lds_load_bytes) : wave_size_(wave_size), lds_load_bytes_(lds_load_bytes) {}

    value thread_index(function& f) const override {
        return vendor_op(f, "rocdl.workitem.id.x", {}, "", {{int32_type}}).front();
    }

    value block_index(function& f) const override {
        return vendor_op(f, "rocdl.workgroup.id.x", {}, "", {{int32_type}}).front();
    }

    void barrier(function& f) const override {
        f.fence(kernel::ordering::release);
        vendor_op(f, "rocdl.s.barrier");
        f.fence(kernel::ordering::acquire);
    }

    void sync_warp(function& f) const override {
        f.fence(kernel::ordering::release, kernel::fence_scope::warp);
        f.intrinsic("llvm.amdgcn.wave.barrier", {}, {});
        f.fence(kernel::ordering::acquire, kernel::fence_scope::warp);
    }

    value uniform(const value& x) const override {
        return vendor_op(x.owner(), "rocdl.readfirstlane", {x}, "", {{int32_type}}).front();
    }

    value any_lane(const value& x) const override {
        return vendor_op(x.owner(), "rocdl.ballot", {x}, "", {{wave_size_ == 64 ? int64_type : int32_type}}).front() !=
               0;
    }

    value shuffle_xor(const value& x, int mask) const override {
        function& f = x.owner();
        // The instruction names a lane by the address of its register's first byte.
        const value source = ((thread_index(f) ^ mask) & (wave_size_ - 1)) * 4;
        return vendor_op(f, "rocdl.ds_bpermute", {source, x}, "", {{int32_type}}).front();
    }

    void copy_async(const buffer& to, const buffer&, int, const value&) const override {
        lacks(to.owner(), "asynchronous copies by one thread");
    }

    // LLVM 22 miscompiles the other form, `global_load_lds`: it counts one among the loads from LDS, and folds
    // constants into an offset that moves both addresses.
    void load_to_lds(const buffer& to, const value& offset, const buffer& from, const value& source, int bytes,
                     const value& valid) const override {
        function& f = to.owner();
        if ((bytes != 4 && bytes != 16) || bytes > lds_load_bytes_)
            lacks(f, "loads to LDS of that size");
        const value inside = cast(source, int32_type) * size_of(from.type());
        const value none = f.zero(int32_type);
        // What lies outside a resource reads as zeros. The last three are two more offsets, and the cache policy.
        vendor_op(f, "rocdl.raw.ptr.buffer.load.lds",
                  {kernel::buffer_resource(from), to.at(uniform(cast(offset, int32_type))),
                   f.integer(int32_type, bytes),
                   valid.defined() ? select(valid, inside, kernel::buffer_resource_bytes) : inside, none, none, none});
    }

    // The hardware counts a wave's loads, not groups, and LLVM adds loads of its own. So the only count that is known
    // is 0, and a wait is for all groups.
    void commit_copies(function& f) const override { require_copies(f); }
    void wait_copies(function& f, int) const override {
        require_copies(f);
        // The count for LDS is 14. At 15, which means no wait, LLVM would still take all older accesses for complete.
        constexpr int no_loads_from_memory = 0x0E70;
        vendor_op(f, "rocdl.s.waitcnt", {}, to_text("bitfield = ", no_loads_from_memory, " : i32"));
    }

    value load_matrices(const buffer& row, int, bool) const override { lacks(row.owner(), "matrix loads"); }

    value multiply_accumulate(const gpu::matrix_instruction& instruction, const value& a, const value& b,
                              const value& c) const override {
        function& f = c.owner();
        const element_type type = instruction.operand;
        const bool is_mfma = wave_size_ == 64;
        const element_type passed = passed_type(instruction, is_mfma);
        std::vector<kernel::intrinsic_operand> operands{bitcast(a, passed), bitcast(b, passed), c};
        // No lanes or blocks are broadcast.
        if (is_mfma)
            operands.insert(operands.end(), 3, f.integer(int32_type, 0));
        const std::string name = to_text("rocdl.", is_mfma ? "mfma." : "wmma.", is_integer(type) ? "i32" : "f32",
                                         ".16x16x", instruction.k, type_suffix(instruction, is_mfma));
        const char* signs = !is_mfma && type == int8_type ? "signA = true, signB = true" : "";
        return vendor_op(f, name, operands, signs, {{c.type(), c.lanes()}}).front();
    }

private:
    void require_copies(const function& f) const {
        if (lds_load_bytes_ == 0)
            lacks(f, "asynchronous copies");
    }

    int wave_size_;
    int lds_load_bytes_;
};

} // namespace

std::shared_ptr<const gpu::primitives> make_primitives(int wave_size, int lds_load_bytes) {
    return std::make_shared<amdgpu_primitives>(wave_size, lds_load_bytes);
}

} // namespace ingot::hip
