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
        operands.emplace_back(bitcast(words.lanes() == 1 ? words : extract(words, i),
                                      fragment.type() == half_type ? half_type : int32_type));
}

const char* intrinsic_suffix(element_type operand) {
    if (is_integer(operand))
        return operand == int8_type ? "s8" : "u8";
    if (operand == float_type)
        return "tf32";
    return operand == half_type ? "f32.f32" : "bf16";
}

class nvvm_primitives : public gpu::primitives {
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

    void sync_warp(function& f) const override {
        f.intrinsic("llvm.nvvm.bar.warp.sync", {}, {f.integer(int32_type, -1)});
    }

    value uniform(const value& x) const override {
        function& f = x.owner();
        return f
            .intrinsic("llvm.nvvm.shfl.sync.idx.i32", {{int32_type}},
                       {f.integer(int32_type, -1), x, f.zero(int32_type), f.integer(int32_type, 31)})
            .front();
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
        const char* cache = bytes == 16 ? "cg" : "ca";
        function& f = to.owner();
        // LLVM knows only the form with a number of bytes to read, which takes several instructions more.
        if (valid.defined())
            f.assembly(to_text("cp.async.", cache, ".shared.global [$0], [$1], $2, $3;"), "r,l,n,b,~{memory}", {},
                       {to, from, f.integer(int32_type, bytes), !valid});
        else
            f.intrinsic(to_text("llvm.nvvm.cp.async.", cache, ".shared.global.", bytes), {}, {to, from});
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
        // The FP8 instruction keeps only 13 bits of a sum. So it starts from zero, and its result is added in float32.
        const bool is_fp8 = instruction.operand == fp8e4m3fn_type || instruction.operand == fp8e5m2_type;
        for (int i = 0; i < c.lanes(); ++i)
            operands.emplace_back(is_fp8 ? c.owner().zero(c.type()) : extract(c, i));
        const std::string shape = to_text("m", instruction.m, "n", instruction.n, "k", instruction.k, ".row.col.");
        const std::vector<kernel::value_type> sums(c.lanes(), {c.type()});
        if (!is_fp8)
            return concat(
                c.owner().intrinsic("llvm.nvvm.mma." + shape + intrinsic_suffix(instruction.operand), sums, operands));
        // LLVM has these only for a version of PTX that no other kernel needs; see `admit_fp8_products`.
        const char* types = instruction.operand == fp8e5m2_type ? "f32.e5m2.e5m2.f32" : "f32.e4m3.e4m3.f32";
        return c + concat(c.owner().assembly(
                       to_text("mma.sync.aligned.", shape, types,
                               " {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"),
                       "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f", sums, operands));
    }
};

buffer in_shared_memory(const buffer& address) {
    if (address.space() != kernel::memory_space::shared)
        fail("an mbarrier, and what is stored to a peer, must lie in shared memory");
    return address;
}

value as_int32(const value& x, const char* what) {
    if (x.type() != int32_type || x.lanes() != 1)
        fail(what, " must be one int32, not ", x.lanes(), " x ", x.type());
    return x;
}

class cluster_primitives final : public nvvm_primitives {
public:
    void init_mbarrier(const buffer& mbarrier, int arrivals) const override {
        update("mbarrier.init.shared::cta.b64 [$0], $1;", mbarrier, arrivals);
    }

    void publish_mbarriers(function& f) const override {
        f.intrinsic("llvm.nvvm.fence.mbarrier_init.release.cluster", {}, {});
    }

    void cluster_arrive(function& f) const override { f.intrinsic("llvm.nvvm.barrier.cluster.arrive.relaxed", {}, {}); }
    void cluster_wait(function& f) const override { f.intrinsic("llvm.nvvm.barrier.cluster.wait", {}, {}); }

    void arrive(const buffer& mbarrier) const override {
        mbarrier.owner().assembly("mbarrier.arrive.shared::cta.b64 _, [$0];", "r,~{memory}", {},
                                  {in_shared_memory(mbarrier)});
    }

    void arrive_at_peer(const buffer& mbarrier, const value& peer) const override {
        mbarrier.owner().assembly("mbarrier.arrive.shared::cluster.b64 _, [$0];", "r,~{memory}", {},
                                  {in_peer(mbarrier, peer)});
    }

    void arrive_after_copies(const buffer& mbarrier) const override {
        mbarrier.owner().assembly("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$0];", "r,~{memory}", {},
                                  {in_shared_memory(mbarrier)});
    }

    void expect_bytes(const buffer& mbarrier, int bytes) const override {
        update("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", mbarrier, bytes);
    }

    void wait_mbarrier(const buffer& mbarrier, const value& parity) const override {
        function& f = mbarrier.owner();
        // What arrives lies in this block's own shared memory. Acquiring at the cluster's scope would only add a flush
        // of the L1 cache, which that memory does not pass through.
        const auto is_pending = [&](const kernel::values&) {
            return !f.assembly("mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], $2;", "=b,r,r,~{memory}",
                               {{bool_type}}, {in_shared_memory(mbarrier), as_int32(parity, "a parity")})
                        .front();
        };
        f.loop_while({}, is_pending, [](const kernel::values& none) { return none; });
    }

    void store_to_peer(const buffer& to, const value& x, const buffer& mbarrier, const value& peer) const override {
        const std::size_t bytes = x.lanes() * size_of(x.type());
        if (x.type() != to.type() || x.type() == bool_type || (bytes != 4 && bytes != 8))
            fail("a store to a peer takes 4 or 8 bytes of its buffer's numbers, not ", x.lanes(), " x ", x.type());
        to.owner().assembly(
            to_text("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b", 8 * bytes, " [$0], $1, [$2];"),
            bytes == 4 ? "r,r,r,~{memory}" : "r,l,r,~{memory}", {},
            {in_peer(to, peer), bitcast(x, bytes == 4 ? int32_type : int64_type), in_peer(mbarrier, peer)});
    }

private:
    static void update(const char* text, const buffer& mbarrier, int count) {
        function& f = mbarrier.owner();
        if (count < 0 || count >= (1 << 20))
            fail("an mbarrier cannot count ", count, " arrivals or bytes: it has 20 bits for each");
        f.assembly(text, "r,r,~{memory}", {}, {in_shared_memory(mbarrier), f.integer(int32_type, count)});
    }

    static value in_peer(const buffer& own, const value& peer) {
        return own.owner()
            .assembly("mapa.shared::cluster.u32 $0, $1, $2;", "=r,r,r", {{int32_type}},
                      {in_shared_memory(own), as_int32(peer, "a peer's rank")})
            .front();
    }
};

} // namespace

std::shared_ptr<const gpu::primitives> make_primitives(int capability) {
    if (capability >= 90)
        return std::make_shared<cluster_primitives>();
    return std::make_shared<nvvm_primitives>();
}

} // namespace ingot::cuda
