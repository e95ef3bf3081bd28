#include "targets/sim/warp_roles.hpp"

#include "targets/sim/cluster.hpp"

#include <algorithm>
#include <cstring>

namespace ingot::sim {
namespace {

using kernel::simulated_address;
constexpr int warp_size = 32;
constexpr std::size_t word = sizeof(std::int32_t);

/// `bar.sync` and `bar.arrive` take the barrier's number and how many threads come.
void reach_barrier(block& b, const thread& t, bool waits) {
    const auto number = t.operand<std::int32_t>(0);
    const auto threads = t.operand<std::int32_t>(word);
    if (number < 1 || number > 15 || threads < 1 || threads % warp_size != 0)
        fail("thread ", t.index, " names barrier ", number, " for ", threads,
             " threads, but there are only 1 to 15, for whole warps");
    role_state& state = b.groups();
    role_state::named_barrier& at = state.barriers[number];
    if (at.arrived != 0 && at.expected != threads)
        fail("thread ", t.index, " expects ", threads, " threads at barrier ", number, ", and others ", at.expected);
    at.expected = threads;
    causality& order = b.home().order();
    const int first = b.home().member_of(t).number - t.index;
    order.tell(first + t.index, at.gathered);
    if (waits) {
        at.waiting.push_back(t.index);
        state.lanes[t.index].is_held = true;
    }
    if (++at.arrived < at.expected)
        return;
    const auto news = std::make_shared<const causality::clock>(std::move(at.gathered.known));
    for (const int waiter : at.waiting) {
        order.learn(first + waiter, news);
        state.lanes[waiter].is_held = false;
    }
    at = {};
}

intrinsic meet_at_barrier() {
    intrinsic meet = for_one_thread("named barrier", [](block& b, thread& t) {
        const auto number = t.operand<std::int32_t>(0);
        if (b.groups().lanes[t.index].is_held)
            fail("thread ", t.index, " waits at barrier ", number, ", a deadlock: only ",
                 b.groups().barriers[number].arrived, " of ", t.operand<std::int32_t>(word), " threads come");
    });
    meet.on_entry = [](block& b, const thread& t) { reach_barrier(b, t, true); };
    meet.is_ready = [](block& b, const thread& t) { return !b.groups().lanes[t.index].is_held; };
    return meet;
}

/// A warp arrives as one, so that no lane is counted twice before another is counted once.
void pass_barrier(block& b, std::span<thread> warp) {
    for (const thread& t : warp)
        reach_barrier(b, t, false);
}

intrinsic set_registers(bool claims) {
    const auto wanted = [](block& b, const thread& t) {
        return t.operand<std::int32_t>(0) - b.groups().lanes[t.index].registers;
    };
    intrinsic set = for_one_thread("change of registers", [=](block& b, thread& t) {
        const auto count = t.operand<std::int32_t>(0);
        role_state& state = b.groups();
        if (count < 24 || count > 256 || count % 8 != 0 || (claims ? wanted(b, t) < 0 : wanted(b, t) > 0))
            fail("thread ", t.index, " has ", state.lanes[t.index].registers, " registers, and cannot ",
                 claims ? "claim " : "release all but ", count);
        if (wanted(b, t) > state.free_registers)
            fail("thread ", t.index, " claims ", count, " registers, a deadlock: the others do not release enough");
        state.free_registers -= wanted(b, t);
        state.lanes[t.index].registers = count;
    });
    set.is_ready = [=](block& b, const thread& t) { return wanted(b, t) <= b.groups().free_registers; };
    return set;
}

/// `stmatrix`: each eight lanes address the rows of one 8x8 matrix, and each four lanes give a row or a column.
intrinsic store_matrices(std::size_t count, bool transposed) {
    return {"matrix store", scope::warp, [=](block& b, std::span<thread> warp) {
                for (std::size_t matrix = 0; matrix < count; ++matrix) {
                    std::array<std::array<std::uint16_t, 8>, 8> rows{};
                    for (std::size_t i = 0; i < 64; ++i)
                        (transposed ? rows[i % 8][i / 8] : rows[i / 8][i % 8]) = warp[i / 2].operand<std::uint16_t>(
                            sizeof(simulated_address) + (word * matrix) + (2 * (i % 2)));
                    for (std::size_t row = 0; row < 8; ++row) {
                        const thread& t = warp[(8 * matrix) + row];
                        const memory_access what = {t.index, t.operand<simulated_address>(0).address, 16, 16, true};
                        std::memcpy(b.shared().access(what), rows[row].data(), what.bytes);
                    }
                }
            }};
}

} // namespace

void role_state::reset(int threads) {
    log.reset();
    barriers = {};
    warps.assign((threads + warp_size - 1) / warp_size, {});
    lanes.assign(threads, {.registers = std::min(65536 / threads / 8 * 8, 256)});
    free_registers = 0;
}

void role_state::close() const {
    for (std::size_t i = 0; i < lanes.size(); ++i)
        if (!lanes[i].box_stores.reads.empty() || !warps[i / warp_size].products.reads.empty())
            fail("thread ", i, " has finished without waiting for a product or a bulk store");
}

std::map<std::string, intrinsic> role_intrinsics() {
    std::map<std::string, intrinsic> all = {
        {"llvm.nvvm.barrier.cta.sync.aligned.count", meet_at_barrier()},
        {"bar.arrive", {"named barrier", scope::warp, pass_barrier}},
        {"llvm.nvvm.setmaxnreg.dec.sync.aligned.u32", set_registers(false)},
        {"llvm.nvvm.setmaxnreg.inc.sync.aligned.u32", set_registers(true)},
        {"llvm.nvvm.fence.proxy.async.shared_cta",
         for_one_thread("fence", [](block& b, thread& t) { b.groups().log.fence_async_proxy(t.index); })},
    };
    for (const std::size_t count : {1, 2, 4}) {
        const std::string name = to_text("llvm.nvvm.stmatrix.sync.aligned.m8n8.x", count);
        all[name + ".b16.p3"] = store_matrices(count, false);
        all[name + ".trans.b16.p3"] = store_matrices(count, true);
    }
    return all;
}

} // namespace ingot::sim
