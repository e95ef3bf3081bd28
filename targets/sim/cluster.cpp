#include "targets/sim/cluster.hpp"

#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::sim {
namespace {

constexpr std::size_t address_bytes = sizeof(kernel::simulated_address);
/// An address in a peer has the peer's rank above these bits.
constexpr unsigned offset_bits = 32;

std::uint64_t own_address(const thread& t) { return t.operand<kernel::simulated_address>(0).address; }
peer_memory& own_memory(block& b) { return b.home().memory_of(b.rank()); }

/// `mapa` takes an address and a rank. LLVM may run it where its result is not used, so the rank is checked later.
void map_to_peer(block&, thread& t) {
    t.set_result(0, (std::uint64_t{t.operand<std::uint32_t>(address_bytes)} << offset_bits) | own_address(t));
}

struct peer_address {
    int rank;
    std::uint32_t offset;
};

peer_address peer_operand(block& b, const thread& t, std::size_t at) {
    const std::uint64_t address = t.operand<kernel::simulated_address>(at).address;
    const auto rank = static_cast<std::int32_t>(address >> offset_bits);
    if (rank < 0 || rank >= b.home().size())
        fail("thread ", t.index, " names the block of rank ", rank, ", but its cluster has ", b.home().size());
    return {rank, static_cast<std::uint32_t>(address)};
}

/// `st.async` takes a peer's address, the data, and the address of an mbarrier in the same peer.
intrinsic store_to_peer(std::uint32_t bytes) {
    return for_one_thread("store to a peer", [=](block& b, thread& t) {
        const peer_address to = peer_operand(b, t, 0);
        const peer_address mbarrier = peer_operand(b, t, address_bytes + bytes);
        if (to.rank != mbarrier.rank)
            fail("thread ", t.index, " stores to one block and counts the bytes in another");
        b.home().memory_of(to.rank).store(b.home().member_of(t), {t.index, to.offset, bytes, bytes, true},
                                          t.operands + address_bytes, mbarrier.offset);
    });
}

void arrive_at_peer(block& b, thread& t) {
    const peer_address mbarrier = peer_operand(b, t, 0);
    b.home().memory_of(mbarrier.rank).arrive_from_afar(b.home().member_of(t), mbarrier.offset);
}

void arrive_here(block& b, thread& t) { own_memory(b).arrive(b.home().member_of(t), own_address(t), 0); }

void arrive_after_copies(block& b, thread& t) {
    t.complete_copies(t.committed_groups + 1);
    arrive_here(b, t);
}

/// An instruction that takes one of the block's own mbarriers and a number.
template <class Number>
intrinsic on_mbarrier(std::string name, void (peer_memory::*use)(const member&, std::uint64_t, Number)) {
    return for_one_thread(std::move(name), [=](block& b, thread& t) {
        (own_memory(b).*use)(b.home().member_of(t), own_address(t), t.operand<Number>(address_bytes));
    });
}

/// `mbarrier.try_wait` may suspend a thread for a while; here it does until it can give true.
intrinsic mbarrier_wait() {
    const intrinsic wait = on_mbarrier("wait for an mbarrier", &peer_memory::wait);
    return {wait.name, scope::thread,
            [=](block& b, std::span<thread> one) {
                wait.run(b, one);
                one.front().set_result(0, true);
            },
            [](block& b, const thread& t) {
                return own_memory(b).may_pass(own_address(t), t.operand<std::uint32_t>(address_bytes));
            }};
}

} // namespace

cluster::cluster(const kernel_code& code, const runtime::launch& work)
    : threads_per_block_(code.threads), order_(code.cluster_blocks, code.threads, code.warp_size),
      arrived_in_(static_cast<std::size_t>(code.cluster_blocks) * code.threads) {
    for (int rank = 0; rank < code.cluster_blocks; ++rank)
        memories_.emplace_back(blocks_.emplace_back(code, work, *this, rank).shared(), order_, rank, code.threads);
}

void cluster::run(std::int32_t first_block) {
    order_.reset();
    std::ranges::fill(arrived_in_, 0);
    arrivals_ = 0;
    announced_.clear();
    for (block& each : blocks_) {
        memories_[each.rank()].reset();
        each.start(first_block + each.rank());
    }
    while (advance()) {
    }
    for (block& each : blocks_) {
        current_block_ = each.index();
        each.report_deadlock();
    }
}

/// False if no thread could go on.
bool cluster::advance() {
    bool moved = false;
    for (block& each : blocks_) {
        current_block_ = each.index();
        if (each.is_finished() || !each.advance())
            continue;
        moved = true;
        if (each.is_finished())
            memories_[each.rank()].close();
    }
    return moved;
}

member cluster::member_of(const thread& t) const {
    return {t.owner->rank(), t.index, (t.owner->rank() * threads_per_block_) + t.index};
}

void cluster::arrive(const thread& t) {
    const member who = member_of(t);
    if (arrived_in_[who.number] != 0)
        fail("thread ", t.index, " arrives at the cluster's barrier twice, with no wait between");
    arrived_in_[who.number] = round_;
    memories_[who.rank].announce(who, announced_);
    if (++arrivals_ < arrived_in_.size())
        return;
    arrivals_ = 0;
    ++round_;
    last_round_ = std::make_shared<const causality::clock>(announced_);
}

bool cluster::may_pass(const thread& t) const { return arrived_in_[member_of(t).number] != round_; }

void cluster::wait(const thread& t) {
    const member who = member_of(t);
    if (arrived_in_[who.number] == 0)
        fail("thread ", t.index, " waits at the cluster's barrier without having arrived");
    if (!may_pass(t))
        fail("thread ", t.index, " waits at the cluster's barrier, a deadlock: only ", arrivals_, " of ",
             arrived_in_.size(), " threads arrive");
    arrived_in_[who.number] = 0;
    order_.learn(who.number, last_round_);
}

std::map<std::string, intrinsic> arrival_intrinsics() {
    return {
        {"llvm.nvvm.mbarrier.arrive.shared", for_one_thread("arrival", arrive_here)},
        {"llvm.nvvm.mbarrier.arrive.scope.cta.space.cluster", for_one_thread("arrival", arrive_at_peer)},
        {"llvm.nvvm.cp.async.mbarrier.arrive.noinc.shared", for_one_thread("arrival", arrive_after_copies)},
    };
}

std::map<std::string, intrinsic> cluster_intrinsics() {
    intrinsic cluster_wait = for_one_thread("cluster wait", [](block& b, thread& t) { b.home().wait(t); });
    cluster_wait.is_ready = [](block& b, const thread& t) { return b.home().may_pass(t); };
    const std::string store = "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes";
    return {
        {"llvm.nvvm.barrier.cluster.arrive.relaxed",
         for_one_thread("cluster arrival", [](block& b, thread& t) { b.home().arrive(t); })},
        {"llvm.nvvm.barrier.cluster.wait", cluster_wait},
        {"llvm.nvvm.fence.mbarrier_init.release.cluster",
         for_one_thread("fence", [](block& b, thread& t) { own_memory(b).publish(b.home().member_of(t)); })},
        {"llvm.nvvm.mbarrier.init.shared", on_mbarrier("initialisation", &peer_memory::initialize)},
        {"llvm.nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta", on_mbarrier("arrival", &peer_memory::arrive)},
        {"llvm.nvvm.mbarrier.try.wait.parity.scope.cta.space.cta", mbarrier_wait()},
        {"llvm.nvvm.mapa.shared.cluster", for_one_thread("peer's address", map_to_peer)},
        {store + ".b32", store_to_peer(4)},
        {store + ".b64", store_to_peer(8)},
    };
}

} // namespace ingot::sim
