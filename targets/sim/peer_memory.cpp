#include "targets/sim/peer_memory.hpp"

#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::sim {
namespace {

constexpr std::uint32_t mbarrier_bytes = 8;

template <class... Parts>
[[noreturn]] void report_store(const memory_access& what, int rank, const Parts&... parts) {
    fail("thread ", what.thread, " stores to address ", what.address, " of the block of rank ", rank, parts...);
}

template <class... Parts>
[[noreturn]] void report_use(const member& who, std::uint64_t mbarrier, int rank, const Parts&... parts) {
    fail("thread ", who.index, " uses the mbarrier at address ", mbarrier, " of the block of rank ", rank, parts...);
}

} // namespace

peer_memory::peer_memory(shared_memory& memory, causality& order, int rank, int threads)
    : memory_(memory), order_(order), rank_(rank), first_thread_(rank * threads) {
    memory.set_watcher([this](const memory_access& what) { check_own_access(what); });
}

void peer_memory::reset() {
    slots_.clear();
    mbarriers_.clear();
    is_closed_ = false;
}

void peer_memory::initialize(const member& who, std::uint64_t address, std::int32_t arrivals) {
    if (arrivals < 1)
        report_use(who, address, rank_, " for ", arrivals, " arrivals, but a phase needs at least one");
    const memory_access what = {who.index, address, mbarrier_bytes, mbarrier_bytes, true};
    memory_.access(what);
    memory_.hand_over(what);
    const mbarrier& made = mbarriers_[address] = {.address = address,
                                                  .counter = order_.add_counter(),
                                                  .initializer = who.index,
                                                  .arrivals = arrivals,
                                                  .missing_arrivals = arrivals};
    causality::clock news;
    causality::raise(news, made.counter, 1);
    order_.learn(who.number, std::make_shared<const causality::clock>(std::move(news)));
}

void peer_memory::publish(const member& who) {
    for (auto& [address, each] : mbarriers_)
        each.is_published = each.is_published || each.initializer == who.index;
}

void peer_memory::announce(const member& who, causality::clock& to) const {
    for (const auto& [address, each] : mbarriers_)
        if (each.is_published && each.initializer == who.index)
            causality::raise(to, each.counter, 1);
}

peer_memory::mbarrier& peer_memory::known_mbarrier(const member& who, std::uint64_t address) {
    const auto found = mbarriers_.find(address);
    if (found == mbarriers_.end() || order_.knows(who.number, found->second.counter) == 0)
        report_use(who, address, rank_, ", which is not initialised, or not published to this thread");
    return found->second;
}

void peer_memory::count(const member& who, mbarrier& at, std::int32_t arrivals, std::int32_t bytes) {
    if (order_.knows(who.number, at.counter) <= at.phase)
        report_use(who, at.address, rank_, ", a race: it cannot know that phase ", at.phase - 1, " has ended");
    order_.tell(who.number, at.gathered);
    at.missing_arrivals -= arrivals;
    at.missing_bytes += bytes;
    if (at.missing_arrivals < 0 || (at.missing_arrivals == 0 && at.missing_bytes < 0))
        report_use(who, at.address, rank_, ", whose phase ", at.phase, " gets more arrivals or bytes than it expects");
    if (at.missing_arrivals != 0 || at.missing_bytes != 0)
        return;
    ++at.phase;
    at.missing_arrivals = at.arrivals;
    causality::raise(at.gathered.known, at.counter, at.phase + 1);
    at.last_phase = std::make_shared<const causality::clock>(at.gathered.known);
}

void peer_memory::arrive(const member& who, std::uint64_t address, std::int32_t expected_bytes) {
    count(who, known_mbarrier(who, address), 1, expected_bytes);
}

void peer_memory::arrive_from_afar(const member& who, std::uint64_t address) {
    if (is_closed_)
        report_use(who, address, rank_, ", which has finished");
    mbarrier& at = known_mbarrier(who, address);
    if (who.rank != rank_)
        at.needed_phases = at.phase + 1;
    count(who, at, 1, 0);
}

char* peer_memory::receive_box(const member& who, const memory_access& what, std::uint64_t mbarrier_address) {
    if (is_closed_)
        report_store(what, rank_, ", which has finished");
    mbarrier& at = known_mbarrier(who, mbarrier_address);
    at.needed_phases = at.phase + 1;
    char* place = memory_.engine_write(what, who.number, at.counter, at.phase + 2);
    count(who, at, 0, -static_cast<std::int32_t>(what.bytes));
    return place;
}

bool peer_memory::has_landed(int thread, const slot& stored) const {
    return order_.knows(thread, stored.counted_at->counter) > stored.phase + 1;
}

void peer_memory::check_overwrite(const member& who, const memory_access& word, std::uint32_t touched_in) const {
    const std::uint32_t known_epoch = order_.knows(who.number, order_.entry_of_block(rank_));
    const auto found = slots_.find(word.address);
    if (mbarriers_.contains(word.address / mbarrier_bytes * mbarrier_bytes))
        report_store(word, rank_, ", where an mbarrier lies");
    if (found == slots_.end()) {
        if (touched_in != 0 && known_epoch <= touched_in)
            report_store(word, rank_, ", a race: it knows of no barrier there since that block touched it");
        return;
    }
    const slot& stored = found->second;
    if (!has_landed(who.number, stored))
        report_store(word, rank_, ", a race: thread ", stored.sender.index, " of rank ", stored.sender.rank,
                     " stores there too");
    for (const read& earlier : stored.reads)
        if (known_epoch <= earlier.epoch && order_.knows(who.number, first_thread_ + earlier.thread) < earlier.time)
            report_store(word, rank_, ", a race: thread ", earlier.thread, " there may still be reading it");
}

void peer_memory::store(const member& who, const memory_access& what, const char* data,
                        std::uint64_t mbarrier_address) {
    if (is_closed_)
        report_store(what, rank_, ", which has finished");
    mbarrier& at = known_mbarrier(who, mbarrier_address);
    const std::uint32_t touched_in = memory_.last_touched(what);
    for (std::uint64_t address = what.address; address < what.address + what.bytes; address += slot_bytes) {
        check_overwrite(who, {what.thread, address}, touched_in);
        slots_[address] = {who, &at, at.phase};
    }
    std::copy_n(data, what.bytes, memory_.hand_over(what));
    count(who, at, 0, -static_cast<std::int32_t>(what.bytes));
}

void peer_memory::check_own_access(const memory_access& what) {
    const std::uint64_t end = what.address + what.bytes;
    const auto next = mbarriers_.lower_bound(what.address / mbarrier_bytes * mbarrier_bytes);
    if (next != mbarriers_.end() && next->first < end)
        report_shared(what, ", where an mbarrier lies");
    auto at = slots_.lower_bound(what.address / slot_bytes * slot_bytes);
    while (at != slots_.end() && at->first < end) {
        slot& stored = at->second;
        if (!has_landed(first_thread_ + what.thread, stored))
            report_shared(what, ", where a store by thread ", stored.sender.index, " of rank ", stored.sender.rank,
                          " was not waited for");
        stored.reads.push_back({what.thread, order_.tick(), memory_.epoch()});
        at = what.writes ? slots_.erase(at) : std::next(at);
    }
}

bool peer_memory::may_pass(std::uint64_t address, std::uint32_t parity) const {
    const auto found = mbarriers_.find(address);
    return found == mbarriers_.end() || found->second.phase % 2 != parity;
}

void peer_memory::wait(const member& who, std::uint64_t address, std::uint32_t parity) {
    mbarrier& at = known_mbarrier(who, address);
    if (parity > 1)
        report_use(who, address, rank_, " with a parity of ", parity, ", but that must be 0 or 1");
    if (!may_pass(address, parity))
        report_use(who, address, rank_, ", a deadlock: phase ", at.phase, " lacks ", at.missing_arrivals,
                   " arrivals and ", at.missing_bytes, " bytes");
    order_.learn(who.number, at.last_phase);
    at.awaited_phases = at.phase;
}

void peer_memory::close() {
    is_closed_ = true;
    for (const auto& [address, each] : mbarriers_)
        if (each.awaited_phases < each.needed_phases)
            fail("this block has finished without waiting for the mbarrier at address ", address,
                 ", at which a bulk copy or another block counts");
    for (const auto& [address, stored] : slots_)
        if (stored.phase >= stored.counted_at->awaited_phases)
            fail("thread ", stored.sender.index, " of rank ", stored.sender.rank, " stores to address ", address,
                 " of this block, which has finished without waiting for it");
}

} // namespace ingot::sim
