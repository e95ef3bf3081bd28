#include "targets/cuda/primitives.hpp"

#include <ingot/error.hpp>

namespace ingot::cuda {
namespace {

using kernel::buffer;
using kernel::function;
using kernel::value;

/// Appends the 32-bit registers that hold an operand of `mma.sync`. LLVM wants pairs of half, but bf16 as integers.
void append_registers(std::vector<kernel::intrinsic_operand>& operands, const value& fragment) {
    const value words = bitcast(fragment, int32_type);
    for (int i = 0; i < words.lanes(); ++i)
        operands.emplace_back(bitcast(extract(words, i), fragment.type() == half_type ? half_type : int32_type));
}

class nvvm_primitives final : public gpu::primitives {
public:
    value thread_index(function& f) const override {
        return f.intrinsic("llvm.nvvm.read.ptx.sreg.tid.x", {{int32_type}}, {}).front();
    }

    value block_index(function& f) const override {
        return f.intrinsic("llvm.nvvm.read.ptx.sreg.ctaid.x", {{int32_type}}, {}).front();
    }

    void barrier(function& f) const override {
        f.intrinsic("llvm.nvvm.barrier.cta.sync.aligned.all", {}, {f.integer(int32_type, 0)});
    }

    value shuffle_xor(const value& x, int mask) const override {
        function& f = x.owner();
        const value all_lanes = f.integer(int32_type, -1);
        const value last_lane = f.integer(int32_type, 31);
        return f
            .intrinsic("llvm.nvvm.shfl.sync.bfly.i32", {{int32_type}},
                       {all_lanes, x, f.integer(int32_type, mask), last_lane})
            .front();
    }

    void copy_async(const buffer& to, const buffer& from, int bytes, const value& valid) const override {
        if (bytes != 4 && bytes != 8 && bytes != 16)
            fail("an asynchronous copy moves 4, 8 or 16 bytes, not ", bytes);
        // Only copies of 16 bytes may bypass the L1 cache.
        const std::string name = to_text("llvm.nvvm.cp.async.", bytes == 16 ? "cg" : "ca", ".shared.global.", bytes);
        if (valid.defined())
            to.owner().intrinsic(name + ".s", {}, {to, from, select(valid, bytes, 0)});
        else
            to.owner().intrinsic(name, {}, {to, from});
    }

    void commit_copies(function& f) const override { f.intrinsic("llvm.nvvm.cp.async.commit.group", {}, {}); }

    void wait_copies(function& f, int pending) const override {
        f.intrinsic("llvm.nvvm.cp.async.wait.group", {}, {f.integer(int32_type, pending)});
    }

    value load_matrices(const buffer& row, int count, bool transposed) const override {
        if ((count != 1 && count != 2 && count != 4) || row.space() != kernel::memory_space::shared)
            fail("a matrix load takes 1, 2 or 4 matrices, from shared memory");
        const std::string name =
            to_text("llvm.nvvm.ldmatrix.sync.aligned.m8n8.x", count, transposed ? ".trans" : "", ".b16");
        const std::vector<kernel::value_type> words(count, {int32_type});
        return bitcast(concat(row.owner().intrinsic(name, words, {row})), row.type());
    }

    value multiply_accumulate(const gpu::matrix_instruction& instruction, const value& a, const value& b,
                              const value& c) const override {
        std::vector<kernel::intrinsic_operand> operands;
        append_registers(operands, a);
        append_registers(operands, b);
        for (int i = 0; i < c.lanes(); ++i)
            operands.emplace_back(extract(c, i));
        const std::string name = to_text("llvm.nvvm.mma.m", instruction.m, "n", instruction.n, "k", instruction.k,
                                         ".row.col.", instruction.operand == half_type ? "f32.f32" : "bf16");
        const std::vector<kernel::value_type> sums(c.lanes(), {float_type});
        return concat(c.owner().intrinsic(name, sums, operands));
    }
};

} // namespace

std::shared_ptr<const gpu::primitives> make_primitives() { return std::make_shared<nvvm_primitives>(); }

} // namespace ingot::cuda
