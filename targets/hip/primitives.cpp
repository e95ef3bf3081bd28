#include "targets/hip/primitives.hpp"

#include "targets/kernel/vendor_ops.hpp"

#include <ingot/error.hpp>

#include <array>

namespace ingot::hip {
namespace {

using gpu::lacks;
using kernel::buffer;
using kernel::function;
using kernel::value;

/// Of the instruction that has operands as long, and 16 rows.
int depth_at_16(const gpu::matrix_instruction& instruction) { return instruction.k * instruction.m / 16; }

/// The type as which the op takes its operands.
element_type passed_type(const gpu::matrix_instruction& instruction, bool is_mfma) {
    if (size_of(instruction.operand) == 1)
        return is_mfma && depth_at_16(instruction) == 32 ? int64_type : int32_type;
    return instruction.operand == bf16_type && depth_at_16(instruction) <= 16 ? int16_type : instruction.operand;
}

std::string type_suffix(const gpu::matrix_instruction& instruction, bool is_mfma) {
    const element_type type = instruction.operand;
    // The names of the oldest instructions have no dot.
    const char* dot = is_mfma && depth_at_16(instruction) <= 16 ? "" : ".";
    if (is_integer(type))
        return is_mfma ? to_text(dot, "i8") : ".iu8";
    if (size_of(type) == 1) {
        const char* name = type == fp8e4m3fn_type || type == fp8e4m3fnuz_type ? "fp8" : "bf8";
        return to_text(".", name, is_mfma ? "." : "_", name);
    }
    if (type == bf16_type)
        return to_text(dot, "bf16", is_mfma && depth_at_16(instruction) == 16 ? ".1k" : "");
    return instruction.is_tf32 ? ".xf32" : to_text(dot, "f", 8 * size_of(type));
}

/// Moves a value within each row of 16 lanes. LLVM makes that a part of the instruction that uses it.
value dpp(const value& x, int control) {
    function& f = x.owner();
    const value all = f.integer(int32_type, 0xF);
    return f
        .intrinsic("llvm.amdgcn.update.dpp", {{int32_type}},
                   {f.zero(int32_type), x, f.integer(int32_type, control), all, all, f.integer(bool_type, 1)})
        .front();
}

/// Before RDNA, DPP can only permute each four lanes, mirror eight, and rotate the row.
value xor_by_parts(value x, int mask) {
    constexpr int rotate_by_8 = 0x128;
    constexpr int mirror_each_8 = 0x141;
    constexpr int same_quad = 0b11'10'01'00;
    if ((mask & 8) != 0)
        x = dpp(x, rotate_by_8);
    if ((mask & 4) != 0) {
        x = dpp(x, mirror_each_8);
        mask ^= 3;
    }
    return mask % 4 == 0 ? x : dpp(x, same_quad ^ (mask % 4 * 0b01'01'01'01));
}

void schedule_group(function& f, int kinds, int count) {
    vendor_op(f, "rocdl.sched.group.barrier", {},
              to_text("mask = ", kinds, " : i32, size = ", count, " : i32, groupId = 0 : i32"));
}

/// In bytes. What lies outside a resource reads as zeros.
value offset_in_resource(const buffer& from, const value& own, const value& valid) {
    const value inside = own * size_of(from.type());
    return valid.defined() ? select(valid, inside, kernel::buffer_resource_bytes) : inside;
}

class amdgpu_primitives final : public gpu::primitives {
public:
    explicit amdgpu_primitives(const gpu::chip& described)
        : wave_size_(described.warp_size), lds_load_bytes_(described.lds_load_bytes),
          has_bare_barriers_(described.bare_barriers) {}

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

    value any_lane(const value& x) const override { return ballot(x) != 0; }

    value ballot(const value& x) const override {
        return vendor_op(x.owner(), "rocdl.ballot", {x}, "", {{wave_size_ == 64 ? uint64_type : uint32_type}}).front();
    }

    value shuffle_xor(const value& x, int mask) const override {
        constexpr int row_xor = 0x160;
        function& f = x.owner();
        if (mask < 16)
            return is_rdna() ? dpp(x, row_xor + mask) : xor_by_parts(x, mask);
        if (is_rdna()) {
            // For each lane, four bits name the one to read in the other row.
            const std::int64_t flips = mask % 16 * std::int64_t{0x11111111};
            const value no = f.integer(bool_type, 0);
            return f
                .intrinsic("llvm.amdgcn.permlanex16", {{int32_type}},
                           {x, x, f.integer(int32_type, 0x76543210 ^ flips), f.integer(int32_type, 0xFEDCBA98 ^ flips),
                            no, no})
                .front();
        }
        // The instruction names a lane by the address of its register's first byte.
        const value source = ((thread_index(f) ^ mask) & (wave_size_ - 1)) * 4;
        return vendor_op(f, "rocdl.ds_bpermute", {source, x}, "", {{int32_type}}).front();
    }

    void keep_order(function& f) const override { vendor_op(f, "rocdl.sched.barrier", {}, "mask = 0 : i32"); }

    void schedule_next(function& f, gpu::instruction_kind kind, int count) const override {
        // LLVM's masks for MFMA, vector memory and reads from LDS.
        constexpr std::array masks{0x8, 0x10, 0x100};
        schedule_group(f, masks.at(static_cast<std::size_t>(kind)), count);
    }

    value load_from_buffer(const buffer& from, const value& own, const value& common, int lanes,
                           const value& valid) const override {
        function& f = from.owner();
        const auto bytes = static_cast<int>(lanes * size_of(from.type()));
        if (bytes != 4 && bytes != 8 && bytes != 16)
            fail("a buffer load moves 4, 8 or 16 bytes, not ", bytes);
        // The last operand is the cache policy.
        const value words = vendor_op(f, "rocdl.raw.ptr.buffer.load",
                                      {kernel::buffer_resource(from, is_rdna()), offset_in_resource(from, own, valid),
                                       common * size_of(from.type()), f.zero(int32_type)},
                                      "", {{int32_type, bytes / 4}})
                                .front();
        return bitcast(words, from.type());
    }

    void copy_async(const buffer& to, const buffer&, int, const value&) const override {
        lacks(to.owner(), "asynchronous copies by one thread");
    }

    // LLVM 22 miscompiles the other form, `global_load_lds`: it counts one among the loads from LDS, and folds
    // constants into an offset that moves both addresses.
    void load_to_lds(const buffer& to, const buffer& from, const value& own, const value& common, int bytes,
                     const value& valid) const override {
        function& f = to.owner();
        if ((bytes != 4 && bytes != 16) || bytes > lds_load_bytes_)
            lacks(f, "loads to LDS of that size");
        // The last two are one more offset, and the cache policy.
        vendor_op(f, "rocdl.raw.ptr.buffer.load.lds",
                  {kernel::buffer_resource(from, is_rdna()), to, f.integer(int32_type, bytes),
                   offset_in_resource(from, own, valid), common * size_of(from.type()), f.zero(int32_type),
                   f.zero(int32_type)});
    }

    // The hardware counts a wave's loads, not groups, so this waits for all. `wait_for_lds` takes a count of loads.
    void commit_copies(function& f) const override { require_copies(f); }
    void wait_copies(function& f, int) const override {
        require_copies(f);
        // The count for LDS is 14. At 15, which means no wait, LLVM would still take all older accesses for complete.
        constexpr int no_loads_from_memory = 0x0E70;
        vendor_op(f, "rocdl.s.waitcnt", {}, to_text("bitfield = ", no_loads_from_memory, " : i32"));
    }

    // Loads end in their order. So any others among them, such as LLVM's reloads, only make this wait for more.
    void wait_for_lds(function& f, std::optional<int> pending_loads) const override {
        require_bare_barriers(f);
        if (pending_loads && (*pending_loads < 0 || *pending_loads > most_pending_loads))
            fail("a wait leaves from 0 to ", most_pending_loads, " loads in flight, not ", *pending_loads);
        // `vmcnt` is in bits 0 to 3, 14 and 15, and its largest value means no wait. `lgkmcnt` is 0.
        const int loads = pending_loads.value_or(most_pending_loads + 1);
        constexpr int any_exports = 0x70;
        f.fence(kernel::ordering::release, kernel::fence_scope::warp);
        vendor_op(f, "rocdl.s.waitcnt", {},
                  to_text("bitfield = ", (loads / 16 << 14) | any_exports | (loads % 16), " : i32"));
    }

    // At a fence for the block, LLVM waits for every load to LDS. These only keep it from moving accesses across.
    void bare_barrier(function& f) const override {
        require_bare_barriers(f);
        f.fence(kernel::ordering::release, kernel::fence_scope::warp);
        vendor_op(f, "rocdl.s.barrier");
        f.fence(kernel::ordering::acquire, kernel::fence_scope::warp);
    }

    void set_priority(function& f, int priority) const override {
        require_bare_barriers(f);
        vendor_op(f, "rocdl.s.setprio", {}, to_text("priority = ", priority, " : i16"));
    }

    // A group that takes no kind of instruction does nothing, but LLVM prints it as a comment.
    void declare_ring(function& f, int barriers) const override {
        require_bare_barriers(f);
        keep_order(f);
        schedule_group(f, 0, barriers);
        keep_order(f);
    }

    value load_matrices(const buffer& row, int, bool) const override { lacks(row.owner(), "matrix loads"); }

    value load_transposed(const buffer& piece) const override {
        if (size_of(piece.type()) != 2 || piece.space() != kernel::memory_space::shared)
            fail("a transposing read takes elements of 16 bits from shared memory");
        return bitcast(vendor_op(piece.owner(), "rocdl.ds.read.tr16.b64", {piece}, "", {{int16_type, 4}}).front(),
                       piece.type());
    }

    value dot(const value& a, const value& b, const value& c) const override {
        function& f = c.owner();
        const value saturates = f.integer(bool_type, 0);
        if (a.type() == half_type)
            return f.intrinsic("llvm.amdgcn.fdot2", {{float_type}}, {a, b, c, saturates}).front();
        return f
            .intrinsic(is_signed(a.type()) ? "llvm.amdgcn.sdot4" : "llvm.amdgcn.udot4", {{c.type()}},
                       {bitcast(a, int32_type), bitcast(b, int32_type), c, saturates})
            .front();
    }

    value multiply_accumulate(const gpu::matrix_instruction& instruction, const value& a, const value& b,
                              const value& c) const override {
        function& f = c.owner();
        const element_type type = instruction.operand;
        const bool is_mfma = !is_rdna();
        const element_type passed = passed_type(instruction, is_mfma);
        std::vector<kernel::intrinsic_operand> operands{bitcast(a, passed), bitcast(b, passed), c};
        // No lanes or blocks are broadcast.
        if (is_mfma)
            operands.insert(operands.end(), 3, f.integer(int32_type, 0));
        const std::string name =
            to_text("rocdl.", is_mfma ? "mfma." : "wmma.", is_integer(type) ? 'i' : 'f', 8 * size_of(c.type()), ".",
                    instruction.m, "x", instruction.n, "x", instruction.k, type_suffix(instruction, is_mfma));
        const char* signs = !is_mfma && type == int8_type ? "signA = true, signB = true" : "";
        return vendor_op(f, name, operands, signs, {{c.type(), c.lanes()}}).front();
    }

private:
    bool is_rdna() const { return wave_size_ == 32; }

    void require_copies(const function& f) const {
        if (lds_load_bytes_ == 0)
            lacks(f, "asynchronous copies");
    }

    void require_bare_barriers(const function& f) const {
        if (!has_bare_barriers_)
            lacks(f, "bare barriers");
    }

    int wave_size_;
    int lds_load_bytes_;
    bool has_bare_barriers_;
};

} // namespace

std::shared_ptr<const gpu::primitives> make_primitives(const gpu::chip& described) {
    return std::make_shared<amdgpu_primitives>(described);
}

} // namespace ingot::hip
