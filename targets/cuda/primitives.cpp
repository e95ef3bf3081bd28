#include "targets/cuda/primitives.hpp"

#include "targets/kernel/vendor_ops.hpp"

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

value shuffle(const char* kind, const value& x, int lane) {
    function& f = x.owner();
    const value all_lanes = f.integer(int32_type, -1);
    const value last_lane = f.integer(int32_type, 31);
    return vendor_op(f, "nvvm.shfl.sync", {all_lanes, x, f.integer(int32_type, lane), last_lane},
                     to_text("kind = #nvvm<shfl_kind ", kind, ">"), {{int32_type}})
        .front();
}

class nvvm_primitives : public gpu::primitives {
public:
    value thread_index(function& f) const override {
        return vendor_op(f, "nvvm.read.ptx.sreg.tid.x", {}, "", {{int32_type}}).front();
    }

    value block_index(function& f) const override {
        return vendor_op(f, "nvvm.read.ptx.sreg.ctaid.x", {}, "", {{int32_type}}).front();
    }

    void barrier(function& f) const override { vendor_op(f, "nvvm.barrier0"); }
    void sync_warp(function& f) const override { vendor_op(f, "nvvm.bar.warp.sync", {f.integer(int32_type, -1)}); }
    value uniform(const value& x) const override { return shuffle("idx", x, 0); }
    value shuffle_xor(const value& x, int mask) const override { return shuffle("bfly", x, mask); }

    value any_lane(const value& x) const override {
        function& f = x.owner();
        return vendor_op(f, "nvvm.vote.sync", {f.integer(int32_type, -1), x}, "kind = #nvvm<vote_sync_kind any>",
                         {{bool_type}})
            .front();
    }

    value ballot(const value& x) const override {
        function& f = x.owner();
        return vendor_op(f, "nvvm.vote.sync", {f.integer(int32_type, -1), x}, "kind = #nvvm<vote_sync_kind ballot>",
                         {{uint32_type}})
            .front();
    }

    void copy_async(const buffer& to, const buffer& from, int bytes, const value& valid) const override {
        if (bytes != 4 && bytes != 8 && bytes != 16)
            fail("an asynchronous copy moves 4, 8 or 16 bytes, not ", bytes);
        // Only copies of 16 bytes may bypass the L1 cache.
        const char* cache = bytes == 16 ? "cg" : "ca";
        function& f = to.owner();
        // The op has only the form with a number of bytes to read, which takes several instructions more.
        if (valid.defined())
            f.assembly(to_text("cp.async.", cache, ".shared.global [$0], [$1], $2, $3;"), "r,l,n,b,~{memory}", {},
                       {to, from, f.integer(int32_type, bytes), !valid});
        else
            vendor_op(f, "nvvm.cp.async.shared.global", {to, from},
                      to_text("size = ", bytes, " : i32, modifier = #nvvm<load_cache_modifier ", cache, ">"));
    }

    void commit_copies(function& f) const override { vendor_op(f, "nvvm.cp.async.commit.group"); }

    void wait_copies(function& f, int pending) const override {
        vendor_op(f, "nvvm.cp.async.wait.group", {}, to_text("n = ", pending, " : i32"));
    }

    value load_matrices(const buffer& row, int count, bool transposed) const override {
        if ((count != 1 && count != 2 && count != 4) || row.space() != kernel::memory_space::shared)
            fail("a matrix load takes 1, 2 or 4 matrices, from shared memory");
        const std::string attributes = to_text("num = ", count, " : i32, ", matrix_move_attributes(transposed));
        const std::vector<kernel::value_type> words(count, {int32_type});
        return bitcast(concat(vendor_op(row.owner(), "nvvm.ldmatrix", {row}, attributes, words)), row.type());
    }

    value dot(const value& a, const value& b, const value& c) const override {
        return c.owner()
            .intrinsic(is_signed(a.type()) ? "llvm.nvvm.idp4a.s.s" : "llvm.nvvm.idp4a.u.u", {{c.type()}},
                       {bitcast(a, int32_type), bitcast(b, int32_type), c})
            .front();
    }

    value multiply_accumulate(const gpu::matrix_instruction& instruction, const value& a, const value& b,
                              const value& c) const override {
        std::vector<kernel::intrinsic_operand> operands;
        append_registers(operands, a);
        const std::size_t of_a = operands.size();
        append_registers(operands, b);
        const std::size_t of_b = operands.size() - of_a;
        // The FP8 instruction keeps only 13 bits of a sum. So it starts from zero, and its result is added in float32.
        const bool is_fp8 = instruction.operand == fp8e4m3fn_type || instruction.operand == fp8e5m2_type;
        for (int i = 0; i < c.lanes(); ++i)
            operands.emplace_back(is_fp8 ? c.owner().zero(c.type()) : extract(c, i));
        const std::vector<kernel::value_type> sums(c.lanes(), {c.type()});
        const char* type = ptx_name(instruction.operand);
        // LLVM has these only for a version of PTX that no other kernel needs; see `admit_fp8_products`.
        if (is_fp8)
            return c + concat(c.owner().assembly(
                           to_text("mma.sync.aligned.m16n8k32.row.col.f32.", type, ".", type,
                                   ".f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"),
                           "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f", sums, operands));
        // Volta's is named after one of its quarters.
        const int m = instruction.n == 16 ? 8 : instruction.m;
        const std::string attributes =
            to_text("shape = #nvvm.shape<m = ", m, ", n = 8, k = ", instruction.k,
                    ">, layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>",
                    ", multiplicandAPtxType = #nvvm.mma_type<", type, ">, multiplicandBPtxType = #nvvm.mma_type<", type,
                    ">, operandSegmentSizes = array<i32: ", of_a, ", ", of_b, ", ", c.lanes(), ">",
                    is_integer(c.type()) ? ", intOverflowBehavior = #nvvm.mma_int_overflow<wrapped>" : "");
        return concat(vendor_op(c.owner(), "nvvm.mma.sync", operands, attributes, sums));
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
        update("nvvm.mbarrier.init", mbarrier, arrivals);
    }

    void publish_mbarriers(function& f) const override { vendor_op(f, "nvvm.fence.mbarrier.init"); }
    void cluster_arrive(function& f) const override { vendor_op(f, "nvvm.cluster.arrive.relaxed"); }
    void cluster_wait(function& f) const override { vendor_op(f, "nvvm.cluster.wait"); }

    void arrive(const buffer& mbarrier) const override {
        vendor_op(mbarrier.owner(), "nvvm.mbarrier.arrive", {in_shared_memory(mbarrier)});
    }

    void arrive_at_peer(const buffer& mbarrier, const value& peer) const override {
        vendor_op(mbarrier.owner(), "nvvm.mbarrier.arrive", {in_peer(mbarrier, peer)});
    }

    void arrive_after_copies(const buffer& mbarrier) const override {
        vendor_op(mbarrier.owner(), "nvvm.cp.async.mbarrier.arrive", {in_shared_memory(mbarrier)}, "noinc = true");
    }

    void expect_bytes(const buffer& mbarrier, int bytes) const override {
        update("nvvm.mbarrier.arrive.expect_tx", mbarrier, bytes);
    }

    void wait_mbarrier(const buffer& mbarrier, const value& parity) const override {
        function& f = mbarrier.owner();
        // What arrives lies in this block's own shared memory. Acquiring at the cluster's scope would only add a flush
        // of the L1 cache, which that memory does not pass through.
        const auto is_pending = [&](const kernel::values&) {
            return !vendor_op(f, "nvvm.mbarrier.try_wait", {in_shared_memory(mbarrier), as_int32(parity, "a parity")},
                              "", {{bool_type}})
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
    static void update(const char* name, const buffer& mbarrier, int count) {
        function& f = mbarrier.owner();
        if (count < 0 || count >= (1 << 20))
            fail("an mbarrier cannot count ", count, " arrivals or bytes: it has 20 bits for each");
        vendor_op(f, name, {in_shared_memory(mbarrier), f.integer(int32_type, count)});
    }

    static buffer in_peer(const buffer& own, const value& peer) {
        return kernel::in_peer(in_shared_memory(own), as_int32(peer, "a peer's rank"));
    }
};

} // namespace

const char* ptx_name(element_type type) {
    static constexpr std::pair<element_type, const char*> known[] = {
        {half_type, "f16"}, {bf16_type, "bf16"},      {float_type, "tf32"},  {int8_type, "s8"},
        {uint8_type, "u8"}, {fp8e4m3fn_type, "e4m3"}, {fp8e5m2_type, "e5m2"}};
    for (const auto& [each, name] : known)
        if (each == type)
            return name;
    fail("no matrix instruction takes ", type);
}

std::string matrix_move_attributes(bool transposed) {
    return to_text("layout = #nvvm.mma_layout<", transposed ? "col" : "row",
                   ">, shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>");
}

std::shared_ptr<const gpu::primitives> make_primitives(int capability) {
    if (capability >= 90)
        return std::make_shared<cluster_primitives>();
    return std::make_shared<nvvm_primitives>();
}

} // namespace ingot::cuda
