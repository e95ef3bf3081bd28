#include "targets/sim/intrinsics.hpp"

#include "targets/sim/amd_intrinsics.hpp"
#include "targets/sim/cluster.hpp"
#include "targets/sim/global_memory.hpp"
#include "targets/sim/matrix_instructions.hpp"
#include "targets/sim/warp_roles.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>

namespace ingot::sim {
namespace {

using kernel::simulated_address;
using lanes = std::span<thread>;
constexpr std::size_t word = sizeof(std::int32_t);

/// `shfl.sync.bfly` takes the participating lanes, the value, the mask, and the limits of a segment.
void butterfly_shuffle(block&, lanes warp) {
    for (std::size_t lane = 0; lane < warp.size(); ++lane) {
        const thread& t = warp[lane];
        if (t.operand<std::int32_t>(0) != -1 || t.operand<std::int32_t>(3 * word) != 31)
            fail("thread ", t.index, " shuffles within part of a warp, which the simulator does not model");
        t.set_result(0, warp[(lane ^ t.operand<std::uint32_t>(2 * word)) % warp.size()].operand<std::int32_t>(word));
    }
}

float flush_subnormal(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

/// The hardware's result may differ from this one in its last two bits.
intrinsic approximation(float (*exact)(float)) {
    return for_one_thread("approximation", [=](block&, thread& t) {
        t.set_result(0, flush_subnormal(exact(flush_subnormal(t.operand<float>(0)))));
    });
}

/// `cp.async` takes the destination and the source first.
void start_copy(block& b, thread& t, std::uint32_t bytes, std::uint32_t source_bytes) {
    const auto from = t.operand<simulated_address>(sizeof(simulated_address));
    pending_copy copy = {.to = {t.index, t.operand<simulated_address>(0).address, bytes, bytes, true},
                         .source_bytes = source_bytes,
                         .group = t.committed_groups};
    if (source_bytes > bytes)
        fail("thread ", t.index, " reads ", source_bytes, " bytes for a copy of ", bytes);
    t.check_order(from.parameter);
    if (source_bytes != 0)
        copy.from = access_global(b.work(), {t.index, from.address, source_bytes, bytes}, from.parameter);
    b.shared().begin_copy(copy.to);
    t.copies.push_back(copy);
}

intrinsic begin_copy(std::uint32_t bytes) {
    return for_one_thread("copy", [=](block& b, thread& t) { start_copy(b, t, bytes, bytes); });
}

/// As assembly, it then takes its bytes, and whether to read none.
void begin_copy_or_fill(block& b, thread& t) {
    constexpr std::size_t numbers = 2 * sizeof(simulated_address);
    const auto bytes = t.operand<std::uint32_t>(numbers);
    start_copy(b, t, bytes, (t.operand<std::uint8_t>(numbers + word) & 1U) != 0 ? 0 : bytes);
}

/// `shfl.sync.idx` takes the participating lanes, the value, and the lane to read.
void indexed_shuffle(block&, lanes warp) {
    for (const thread& t : warp)
        t.set_result(0, warp[t.operand<std::uint32_t>(2 * word) % warp.size()].operand<std::int32_t>(word));
}

/// `vote.sync.any` takes the participating lanes, and the bool.
void vote_any(block&, lanes warp) {
    const bool any =
        std::ranges::any_of(warp, [](const thread& t) { return (t.operand<std::uint8_t>(word) & 1U) != 0; });
    for (const thread& t : warp)
        t.set_result(0, any);
}

void vote_ballot(block&, lanes warp) {
    std::uint32_t bits = 0;
    for (std::size_t lane = 0; lane < warp.size(); ++lane)
        bits |= (warp[lane].operand<std::uint8_t>(word) & 1U) << lane;
    for (const thread& t : warp)
        t.set_result(0, bits);
}

void wait_for_groups(block&, thread& t) { t.complete_copies(t.committed_groups - t.operand<std::int32_t>(0)); }

/// `ldmatrix`: each eight lanes address the rows of one 8x8 matrix, and each four lanes receive a row or a column.
intrinsic load_matrices(std::size_t count, bool transposed) {
    return {"matrix load", scope::warp, [=](block& b, lanes warp) {
                for (std::size_t matrix = 0; matrix < count; ++matrix) {
                    std::array<std::array<std::uint16_t, 8>, 8> rows{};
                    for (std::size_t row = 0; row < 8; ++row) {
                        const thread& t = warp[(8 * matrix) + row];
                        const memory_access what = {t.index, t.operand<simulated_address>(0).address, 16, 16};
                        std::memcpy(rows[row].data(), b.shared().read_for_warp(what), what.bytes);
                    }
                    for (std::size_t i = 0; i < 64; ++i)
                        warp[i / 2].set_result((2 * matrix) + (i % 2),
                                               transposed ? rows[i % 8][i / 8] : rows[i / 8][i % 8]);
                }
            }};
}

std::map<std::string, intrinsic> all_intrinsics() {
    const intrinsic thread_index = for_one_thread("thread index", [](block&, thread& t) { t.set_result(0, t.index); });
    const intrinsic block_index =
        for_one_thread("block index", [](block& b, thread& t) { t.set_result(0, b.index()); });
    const intrinsic block_count = for_one_thread(
        "block count", [](block& b, thread& t) { t.set_result(0, static_cast<std::int32_t>(b.work().grid[0])); });
    const intrinsic barrier = {"barrier", scope::block, [](block& b, lanes) { b.shared().pass_barrier(); }};
    const intrinsic warp_barrier = {"barrier of the warp", scope::warp,
                                    [](block& b, lanes warp) { b.shared().pass_warp_barrier(warp.front().index); }};
    const intrinsic power_of_two = approximation([](float x) { return std::exp2(x); });
    const intrinsic reciprocal = approximation([](float x) { return 1 / x; });

    std::map<std::string, intrinsic> all = {
        {"llvm.nvvm.ex2.approx.ftz.f32", power_of_two},
        {"llvm.nvvm.rcp.approx.ftz.f", reciprocal},
        {"llvm.amdgcn.exp2.f32", power_of_two},
        {"llvm.amdgcn.rcp.f32", reciprocal},
        {"llvm.nvvm.read.ptx.sreg.tid.x", thread_index},
        {"llvm.nvvm.read.ptx.sreg.ctaid.x", block_index},
        {"llvm.nvvm.read.ptx.sreg.nctaid.x", block_count},
        {"llvm.nvvm.barrier.cta.sync.aligned.all", barrier},
        {"llvm.nvvm.shfl.sync.bfly.i32", {"shuffle", scope::warp, butterfly_shuffle}},
        {"llvm.nvvm.shfl.sync.idx.i32", {"shuffle", scope::warp, indexed_shuffle}},
        {"llvm.nvvm.vote.any.sync", {"vote", scope::warp, vote_any}},
        {"llvm.nvvm.vote.ballot.sync", {"vote", scope::warp, vote_ballot}},
        {"llvm.nvvm.bar.warp.sync", warp_barrier},
        {"cp.async.ca.shared.global", for_one_thread("copy", begin_copy_or_fill)},
        {"cp.async.cg.shared.global", for_one_thread("copy", begin_copy_or_fill)},
        {"llvm.nvvm.cp.async.commit.group", for_one_thread("commit", [](block&, thread& t) { ++t.committed_groups; })},
        {"llvm.nvvm.cp.async.wait.group", for_one_thread("wait", wait_for_groups)},
        {"llvm.nvvm.griddepcontrol.launch.dependents", for_one_thread("signal", [](block&, thread&) {})},
        {"llvm.nvvm.griddepcontrol.wait", for_one_thread("wait", [](block&, thread& t) { t.is_early = false; })},
        {"llvm.amdgcn.workitem.id.x", thread_index},
        {"llvm.amdgcn.workgroup.id.x", block_index},
        {"llvm.amdgcn.s.barrier", barrier},
        {"llvm.amdgcn.wave.barrier", warp_barrier},
    };
    for (const std::uint32_t bytes : {4, 8, 16})
        all[to_text("llvm.nvvm.cp.async.", bytes == 16 ? "cg" : "ca", ".shared.global.", bytes)] = begin_copy(bytes);
    for (const std::size_t count : {1, 2, 4}) {
        const std::string name = to_text("llvm.nvvm.ldmatrix.sync.aligned.m8n8.x", count);
        all[name + ".b16.p3"] = load_matrices(count, false);
        all[name + ".trans.b16.p3"] = load_matrices(count, true);
    }
    all.merge(amd_intrinsics());
    all.merge(cluster_intrinsics());
    all.merge(matrix_instructions());
    for (const auto family : {role_intrinsics, arrival_intrinsics, tma_intrinsics, wgmma_intrinsics}) {
        for (auto& [name, each] : family()) {
            each.is_for_roles = true;
            all.emplace(name, std::move(each));
        }
    }
    return all;
}

} // namespace

const intrinsic& find_intrinsic(const std::string& name) {
    static const std::map<std::string, intrinsic> all = all_intrinsics();
    const auto found = all.find(name);
    if (found == all.end())
        fail("the simulator has no emulation of ", name);
    return found->second;
}

} // namespace ingot::sim
