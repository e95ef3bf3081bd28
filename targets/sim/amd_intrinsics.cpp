#include "targets/sim/amd_intrinsics.hpp"

#include "targets/kernel/vendor_ops.hpp"
#include "targets/sim/global_memory.hpp"

#include <ingot/error.hpp>

#include <array>
#include <utility>

namespace ingot::sim {
namespace {

using kernel::simulated_address;
using lanes = std::span<thread>;
constexpr std::size_t word = sizeof(std::int32_t);
constexpr std::size_t address = sizeof(simulated_address);

/// Each lane gets the second operand of the lane that `source` names.
intrinsic permutation(std::size_t (*source)(const thread&, std::size_t lane)) {
    return {"shuffle", scope::warp, [source](block&, lanes warp) {
                for (std::size_t lane = 0; lane < warp.size(); ++lane)
                    warp[lane].set_result(0, warp[source(warp[lane], lane) % warp.size()].operand<std::int32_t>(word));
            }};
}

/// `ds_bpermute` first takes four times the number of the lane to read.
std::size_t backward_source(const thread& t, std::size_t /*lane*/) { return t.operand<std::uint32_t>(0) / word; }

/// DPP's third operand is its control, and the next two enable rows and banks.
std::size_t dpp_source(const thread& t, std::size_t lane) {
    const auto control = t.operand<std::uint32_t>(2 * word);
    const std::size_t row = lane / 16 * 16;
    if (t.operand<std::uint32_t>(3 * word) == 0xF && t.operand<std::uint32_t>(4 * word) == 0xF) {
        if (control <= 0xFF) // quad_perm
            return (lane / 4 * 4) + (control >> (2 * (lane % 4)) & 3U);
        if (control > 0x120 && control <= 0x12F) // row_ror
            return row + ((lane + 16 - (control % 16)) % 16);
        if (control == 0x141) // row_half_mirror
            return (lane / 8 * 8) + 7 - (lane % 8);
        if (control >= 0x160 && control <= 0x16F) // row_xmask
            return row + ((lane ^ control) % 16);
    }
    fail("thread ", t.index, " uses DPP with the control ", control, " or a mask, which the simulator does not model");
}

/// `v_permlanex16` then takes 64 bits, of which four are for each lane of a row.
std::size_t other_row_source(const thread& t, std::size_t lane) {
    return ((lane / 16 ^ 1U) * 16) + (t.operand<std::uint64_t>(2 * word) >> (4 * (lane % 16)) & 15U);
}

template <class T>
void read_first_lane(block&, lanes warp) {
    for (const thread& t : warp)
        t.set_result(0, warp.front().operand<T>(0));
}

template <class Bits>
void ballot(block&, lanes warp) {
    Bits bits = 0;
    for (std::size_t lane = 0; lane < warp.size(); ++lane)
        bits |= static_cast<Bits>(warp[lane].operand<std::uint8_t>(0) & 1U) << lane;
    for (const thread& t : warp)
        t.set_result(0, bits);
}

/// What a buffer instruction reads, or null for zeros. Its first operand is the resource, and at `offsets` are the
/// lane's own offset and the wave's. Generations differ in whether the latter counts towards the end, so it must not
/// matter.
const char* find_in_buffer(block& b, const thread& t, std::size_t offsets, std::uint32_t bytes,
                           std::uint32_t alignment) {
    const auto from = t.operand<simulated_address>(0);
    const std::uint64_t own = t.operand<std::uint32_t>(offsets);
    const std::uint64_t sum = own + t.operand<std::uint32_t>(offsets + word);
    const auto is_inside = [](std::uint64_t offset) { return std::cmp_less(offset, kernel::buffer_resource_bytes); };
    if (is_inside(own) != is_inside(sum) || !std::in_range<std::uint32_t>(sum))
        fail("thread ", t.index, " gives a buffer load an offset for the whole wave that leads out of the resource");
    return is_inside(own) ? access_global(b.work(), {t.index, from.address + sum, bytes, alignment}, from.parameter)
                          : nullptr;
}

intrinsic load_from_buffer(std::uint32_t bytes) {
    return for_one_thread("load", [=](block& b, const thread& t) {
        if (const char* from = find_in_buffer(b, t, address, bytes, word))
            std::memcpy(t.results, from, bytes);
        else
            std::memset(t.results, 0, bytes);
    });
}

/// `buffer_load ... lds` has the place of the wave's first lane, and the bytes for each lane, ahead of the offsets.
void load_to_lds(block& b, thread& t) {
    constexpr int wave_size = 64;
    const auto bytes = t.operand<std::uint32_t>(2 * address);
    if (t.operand<std::int32_t>((2 * address) + (3 * word)) != 0)
        fail("thread ", t.index, " gives a load to LDS a constant offset, which the simulator does not model");
    const std::uint64_t base = t.operand<simulated_address>(address).address;
    const memory_access to = {t.index, base + (std::uint64_t{bytes} * (t.index % wave_size)), bytes, bytes, true};
    // It does not stay in order with the thread's own accesses to LDS.
    if (b.shared().last_touched(to) >= b.shared().epoch())
        report_shared(to, ", a race: they were touched with no barrier between");
    b.shared().begin_copy(to);
    const char* from = find_in_buffer(b, t, (2 * address) + word, bytes, bytes);
    // Each is a group of its own, since the hardware counts loads.
    t.copies.push_back({to, from, from != nullptr ? bytes : 0, t.committed_groups++});
}

/// `s_waitcnt` on gfx9 has the number of loads that may stay in flight in bits 0 to 3, 14 and 15. Only loads to LDS
/// count here, since LLVM may move or drop the others.
void wait_for_loads(block&, thread& t) {
    const auto bits = t.operand<std::uint32_t>(0);
    t.complete_copies(t.committed_groups - ((bits & 15U) | (bits >> 14U << 4U)));
}

/// `ds_read_b64_tr_b16`: each 16 lanes address a matrix of 4 rows by 16 columns, and each receives a column.
void load_transposed(block& b, lanes warp) {
    for (std::size_t first = 0; first < warp.size(); first += 16) {
        std::array<std::uint16_t, 64> matrix{};
        for (std::size_t lane = 0; lane < 16; ++lane) {
            const thread& t = warp[first + lane];
            const memory_access what = {t.index, t.operand<simulated_address>(0).address, 8, 8};
            std::memcpy(&matrix[4 * lane], b.shared().read_for_warp(what), what.bytes);
        }
        for (std::size_t i = 0; i < matrix.size(); ++i)
            warp[first + (i % 16)].set_result(i / 16, matrix[i]);
    }
}

} // namespace

std::map<std::string, intrinsic> amd_intrinsics() {
    const intrinsic hint = for_one_thread("hint", [](block&, thread&) {});
    intrinsic priority = hint;
    priority.staggers_warps = true;
    std::map<std::string, intrinsic> all = {
        {"llvm.amdgcn.ballot.i32", {"vote", scope::warp, ballot<std::uint32_t>}},
        {"llvm.amdgcn.ballot.i64", {"vote", scope::warp, ballot<std::uint64_t>}},
        {"llvm.amdgcn.ds.bpermute", permutation(backward_source)},
        {"llvm.amdgcn.update.dpp.i32", permutation(dpp_source)},
        {"llvm.amdgcn.permlanex16.i32", permutation(other_row_source)},
        {"llvm.amdgcn.readfirstlane.i32", {"read of the first lane", scope::warp, read_first_lane<std::int32_t>}},
        {"llvm.amdgcn.readfirstlane.i64", {"read of the first lane", scope::warp, read_first_lane<std::int64_t>}},
        {"llvm.amdgcn.raw.ptr.buffer.load.i32", load_from_buffer(word)},
        {"llvm.amdgcn.raw.ptr.buffer.load.lds", for_one_thread("copy", load_to_lds)},
        {"llvm.amdgcn.ds.read.tr16.b64.v4i16", {"transposing read", scope::warp, load_transposed}},
        {"llvm.amdgcn.s.waitcnt", for_one_thread("wait", wait_for_loads)},
        {"llvm.amdgcn.sched.barrier", hint},
        {"llvm.amdgcn.sched.group.barrier", hint},
        {"llvm.amdgcn.s.setprio", priority},
    };
    // LLVM shortens a load whose last words are not used.
    for (const std::uint32_t words : {2, 3, 4})
        all[to_text("llvm.amdgcn.raw.ptr.buffer.load.v", words, "i32")] = load_from_buffer(words * word);
    return all;
}

} // namespace ingot::sim
