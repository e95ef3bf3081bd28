#include "targets/cuda/hopper_primitives.hpp"

#include "targets/cuda/primitives.hpp"
#include "targets/gpu/arch/tma.hpp"
#include "targets/gpu/arch/wgmma.hpp"
#include "targets/kernel/vendor_ops.hpp"

#include <ingot/error.hpp>

#include <bit>

namespace ingot::cuda {
namespace {

using gpu::wgmma_operand;
using kernel::buffer;
using kernel::function;
using kernel::value;
using kernel::values;
using operands = std::vector<kernel::intrinsic_operand>;

/// Collects the operands of one instruction of assembly. Each of its functions gives the operand's place in the text.
/// The simulator knows an instruction by its first word, so all else that it needs is an operand, even where the text
/// does not use it.
class instruction {
public:
    /// `tied` are both its results and its last operands.
    explicit instruction(function& f, values tied = {}) : code_(&f), tied_(std::move(tied)) {}

    std::string tied() const {
        std::string list;
        for (std::size_t i = 0; i < tied_.size(); ++i)
            list += to_text(i == 0 ? "{$" : ", $", i);
        return list + "}";
    }

    std::string constant(int x) { return add("n", code_->integer(int32_type, x)); }
    std::string scalar(const value& x) { return add(constraint_of(x), x); }

    std::string words(const values& all) {
        std::string list;
        for (const value& x : all)
            list += (list.empty() ? "{" : ", ") + scalar(x);
        return list + "}";
    }

    /// Operands are numbered in the order of the calls, so `parts` is a braced list.
    values emit(std::initializer_list<std::string> parts) {
        std::string text;
        for (const std::string& part : parts)
            text += part;
        std::string results;
        std::vector<kernel::value_type> types;
        for (std::size_t i = 0; i < tied_.size(); ++i) {
            results += to_text("=", constraint_of(tied_[i]), ",");
            types.push_back({tied_[i].type()});
            add(std::to_string(i), tied_[i]);
        }
        return code_->assembly(text, results + constraints_ + "~{memory}", types, operands_);
    }

private:
    static const char* constraint_of(const value& x) {
        static constexpr std::pair<element_type, const char*> known[] = {
            {float_type, "f"}, {int32_type, "r"}, {int64_type, "l"}, {bool_type, "b"}};
        for (const auto& [type, constraint] : known)
            if (x.type() == type && x.lanes() == 1)
                return constraint;
        fail("an instruction of a warpgroup cannot take ", x.lanes(), " x ", x.type(), " in one register");
    }

    std::string add(const std::string& constraint, const kernel::intrinsic_operand& x) {
        constraints_ += constraint + ",";
        operands_.push_back(x);
        return to_text("$", tied_.size() + operands_.size() - 1);
    }

    function* code_;
    values tied_;
    std::string constraints_;
    operands operands_;
};

values words_of(const value& x) {
    const value all = bitcast(x, int32_type);
    values words;
    for (int i = 0; i < all.lanes(); ++i)
        words.push_back(all.lanes() == 1 ? all : extract(all, i));
    return words;
}

/// PTX's matrix descriptor. In units of 16 bytes it has the address, the distance between panels along the rows, or
/// with no swizzle along K, and that between each 8 lines; and the swizzle.
value describe(const wgmma_operand& operand) {
    const auto size = static_cast<int>(size_of(operand.start.type()));
    const int line = operand.k_major ? operand.row : operand.k;
    const int along = operand.k_major ? operand.k : operand.row;
    if (!operand.k_major && size != 2)
        fail("a warpgroup takes ", operand.start.type(), " only with lines along K");
    const bool is_swizzled = operand.line_bytes > 16;
    if (is_swizzled ? operand.pitch != 8 : !operand.k_major)
        fail("a warpgroup takes lines of 16 bytes only along K, and no others at a pitch of ", operand.pitch);
    if ((is_swizzled && line % 8 != 0) ||
        along * size % (operand.k_major ? gpu::wgmma_k_bytes : operand.line_bytes) != 0)
        fail("an operand of a warpgroup cannot begin at row ", operand.row, " and k ", operand.k);
    const int panel_bytes = operand.lines * operand.line_bytes;
    const int offset =
        along * size / operand.line_bytes * panel_bytes + line * operand.line_bytes + along * size % operand.line_bytes;

    function& f = operand.start.owner();
    const value address = f.assembly("mov.u32 $0, $1;", "=r,r", {{int32_type}}, {operand.start}).front();
    const int leading = operand.k_major && is_swizzled ? 1 : panel_bytes / 16;
    const value low = ((address & 0x3FFFF) >> 4) + (offset / 16 + (leading << 16));
    const std::uint32_t swizzle = is_swizzled ? 8 - std::countr_zero(static_cast<unsigned>(operand.line_bytes)) : 0;
    const auto high =
        static_cast<std::int32_t>((swizzle << 30U) | static_cast<unsigned>(operand.pitch * operand.line_bytes / 16));
    return bitcast(kernel::concat({low, f.integer(int32_type, high)}), int64_type);
}

class nvvm_tma final : public gpu::tma_primitives {
public:
    explicit nvvm_tma(bool names_own_memory) : names_own_memory_(names_own_memory) {}

    void fence_async_proxy(function& f) const override {
        vendor_op(f, "nvvm.fence.proxy", {}, "kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>");
    }

    void store_matrices(const buffer& row, const value& x, bool transposed) const override {
        if (size_of(x.type()) != 2 || (x.lanes() != 2 && x.lanes() != 4 && x.lanes() != 8))
            fail("a matrix store takes 2, 4 or 8 elements of 16 bits, not ", x.lanes(), " x ", x.type());
        vendor_op(row.owner(), "nvvm.stmatrix", followed_by({row}, words_of(x)), matrix_move_attributes(transposed));
    }

    // Given a generic address, LLVM 22 finds the space by itself, and then emits both forms.
    void prefetch(const buffer& map) const override {
        vendor_op(map.owner(), "nvvm.prefetch", {map}, "tensormap, in_param_space");
    }

    void load(const buffer& to, const buffer& map, const values& corner, const buffer& mbarrier,
              int blocks) const override {
        function& f = to.owner();
        if (to.space() != kernel::memory_space::shared)
            fail("a box must lie in shared memory");
        const bool is_own = names_own_memory_ && blocks == 1;
        operands all = followed_by({is_own ? to : in_cluster(to), map}, corner);
        all.emplace_back(mbarrier);
        if (blocks > 1)
            all.emplace_back(f.integer(int16_type, (1 << blocks) - 1));
        vendor_op(f, "nvvm.cp.async.bulk.tensor.shared.cluster.global", all,
                  to_text("operandSegmentSizes = array<i32: 1, 1, ", corner.size(), ", 1, 0, ", blocks > 1 ? 1 : 0,
                          ", 0, 0>", is_own ? ", isCTAOnly = true" : ""));
    }

    void store(const buffer& map, const values& corner, const buffer& from) const override {
        vendor_op(map.owner(), "nvvm.cp.async.bulk.tensor.global.shared.cta", followed_by({map, from}, corner),
                  to_text("operandSegmentSizes = array<i32: 1, 1, ", corner.size(), ", 0, 0>"));
    }

    void commit_stores(function& f) const override { vendor_op(f, "nvvm.cp.async.bulk.commit.group"); }

    void wait_stores(function& f, int pending) const override {
        vendor_op(f, "nvvm.cp.async.bulk.wait_group", {}, to_text("group = ", pending, " : i32, read"));
    }

private:
    static operands followed_by(operands first, const values& rest) {
        first.insert(first.end(), rest.begin(), rest.end());
        return first;
    }

private:
    bool names_own_memory_;
};

class nvvm_wgmma final : public gpu::wgmma_primitives {
public:
    void release_registers(function& f, int count) const override { set_registers(f, "decrease", count); }
    void claim_registers(function& f, int count) const override { set_registers(f, "increase", count); }

    void sync_named_barrier(const value& barrier, int threads) const override {
        function& f = barrier.owner();
        vendor_op(f, "nvvm.barrier", {barrier, f.integer(int32_type, threads)},
                  "operandSegmentSizes = array<i32: 1, 1, 0>");
    }

    void arrive_at_named_barrier(const value& barrier, int threads) const override {
        function& f = barrier.owner();
        vendor_op(f, "nvvm.barrier.arrive", {barrier, f.integer(int32_type, threads)});
    }

    values fence(function& f, const values& accumulators) const override {
        values held = pin(f, "//to_wgmma", accumulators);
        vendor_op(f, "nvvm.wgmma.fence.aligned");
        return held;
    }

    values multiply(const wgmma_operand& left, const wgmma_operand& right, const values& accumulators,
                    const value& adds) const override {
        instruction it(adds.owner(), accumulators);
        it.constant(0);
        const std::string operand = it.scalar(describe(left));
        return product(it, left.start.type(), operand, left.k_major ? ", 0" : ", 1", right, accumulators, adds);
    }

    values multiply(const value& left, const wgmma_operand& right, const values& accumulators,
                    const value& adds) const override {
        if (left.lanes() * size_of(left.type()) != 16)
            fail("a left operand in registers has 16 bytes, not ", left.lanes(), " x ", left.type());
        instruction it(adds.owner(), accumulators);
        it.constant(1);
        const std::string operand = it.words(words_of(left));
        return product(it, left.type(), operand, "", right, accumulators, adds);
    }

    void commit(function& f) const override { vendor_op(f, "nvvm.wgmma.commit.group.sync.aligned"); }

    values wait(function& f, int pending, const values& accumulators) const override {
        vendor_op(f, "nvvm.wgmma.wait.group.sync.aligned", {}, to_text("group = ", pending, " : i64"));
        return pin(f, "//from_wgmma", accumulators);
    }

private:
    static void set_registers(function& f, const char* action, int count) {
        vendor_op(f, "nvvm.setmaxregister", {},
                  to_text("action = #nvvm<action ", action, ">, regCount = ", count, " : i32"));
    }

    /// Passes registers through a comment, so that LLVM cannot move their other uses in among the products.
    static values pin(function& f, const char* comment, const values& accumulators) {
        instruction it(f, accumulators);
        it.constant(static_cast<int>(accumulators.size()));
        return it.emit({comment});
    }

    /// `nvvm.wgmma.mma_async` takes no left operand from registers, and `adds` only as a constant.
    static values product(instruction& it, element_type type, const std::string& left, const std::string& left_turn,
                          const wgmma_operand& right, const values& accumulators, const value& adds) {
        const std::size_t n = 2 * accumulators.size();
        const element_type other = right.start.type();
        if (n == 0 || n > 256 || n % (is_float(type) ? 8 : 16) != 0 ||
            accumulators[0].type() != gpu::wgmma_accumulator_type(type))
            fail("a warpgroup's product of ", type, " cannot have these ", accumulators.size(),
                 " accumulators in each thread");
        if (type != other && (size_of(type) != 1 || size_of(other) != 1 || !is_float(type) || !is_float(other)))
            fail("a warpgroup cannot multiply ", type, " by ", other);
        const std::string name =
            to_text("wgmma.mma_async.sync.aligned.m64n", n, "k", gpu::wgmma_k_bytes / size_of(type),
                    is_float(type) ? ".f32." : ".s32.", ptx_name(type), ".", ptx_name(other), " ");
        const std::string descriptor = it.scalar(describe(right));
        const std::string scale = it.scalar(adds);
        it.constant(left_turn == ", 1" ? 1 : 0);
        const std::string right_turn = it.constant(right.k_major ? 0 : 1);
        return it.emit({name, it.tied(), ", ", left, ", ", descriptor, ", ", scale, is_float(type) ? ", 1, 1" : "",
                        size_of(type) == 2 ? left_turn + ", " + right_turn : "", ";"});
    }
};

} // namespace

std::shared_ptr<const gpu::tma_primitives> make_tma(bool names_own_memory) {
    return std::make_shared<nvvm_tma>(names_own_memory);
}
std::shared_ptr<const gpu::wgmma_primitives> make_wgmma() { return std::make_shared<nvvm_wgmma>(); }

} // namespace ingot::cuda
