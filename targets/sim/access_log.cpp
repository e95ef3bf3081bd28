#include "targets/sim/access_log.hpp"

#include "targets/sim/shared_memory.hpp"

#include <algorithm>

namespace ingot::sim {
namespace {

constexpr std::uint16_t all_bytes = 0xFFFF;

} // namespace

access_log::access_log(causality& order, int rank, int threads, std::uint32_t bytes)
    : order_(order), rank_(rank), first_thread_(rank * threads), pieces_((bytes / piece_bytes) + 1), fences_(threads) {}

void access_log::reset() {
    for (piece& each : pieces_) {
        each.writes.clear();
        each.reads.clear();
        each.engine_readers = 0;
    }
    for (std::vector<event>& each : fences_)
        each.clear();
}

access_log::event access_log::now(int thread, kind did, std::uint16_t bytes) {
    const int member = first_thread_ + thread;
    return {static_cast<std::uint32_t>(member), order_.tick(), order_.knows(member, order_.entry_of_block(rank_)),
            bytes, did};
}

bool access_log::knows(int member, const event& earlier) const {
    return order_.knows(member, earlier.entry) >= earlier.time ||
           (earlier.did != kind::engine_write && order_.knows(member, order_.entry_of_block(rank_)) > earlier.epoch);
}

void access_log::check(const memory_access& what, int member, std::uint16_t bytes,
                       const std::vector<event>& earlier) const {
    for (const event& each : earlier) {
        if ((each.bytes & bytes) == 0 || knows(member, each))
            continue;
        if (each.did == kind::engine_write)
            report_shared(what, ", where a bulk copy was not waited for");
        report_shared(what, ", a race: thread ", static_cast<int>(each.entry) - first_thread_, " of rank ", rank_,
                      each.did == kind::read ? " read" : " wrote", " there, and nothing orders the two");
    }
}

void access_log::add_read(piece& at, const event& read) const {
    std::erase_if(at.reads, [&](const event& old) {
        return old.epoch < read.epoch || (old.entry == read.entry && (old.bytes & ~read.bytes) == 0);
    });
    at.reads.push_back(read);
}

void access_log::add_write(piece& at, const memory_access& what, int member, const event& write) const {
    if (at.engine_readers != 0)
        report_shared(what, ", which a product or a bulk store that was not waited for still reads");
    for (std::vector<event>* earlier : {&at.writes, &at.reads}) {
        check(what, member, write.bytes, *earlier);
        for (event& each : *earlier)
            each.bytes &= ~write.bytes;
        std::erase_if(*earlier, [](const event& each) { return each.bytes == 0; });
    }
    at.writes.push_back(write);
}

void access_log::access(const memory_access& what) {
    const int member = first_thread_ + what.thread;
    const std::uint64_t end = what.address + what.bytes;
    for (std::uint64_t first = what.address; first < end;) {
        const std::uint64_t count = std::min(end - first, piece_bytes - (first % piece_bytes));
        const auto bytes = static_cast<std::uint16_t>(((1U << count) - 1) << (first % piece_bytes));
        piece& at = pieces_[first / piece_bytes];
        if (what.writes) {
            add_write(at, what, member, now(what.thread, kind::write, bytes));
        } else {
            check(what, member, bytes, at.writes);
            add_read(at, now(what.thread, kind::read, bytes));
        }
        first += count;
    }
}

void access_log::fence_async_proxy(int thread) { fences_[thread].push_back(now(thread, kind::write, 0)); }

bool access_log::is_fenced(int thread, const event& write) const {
    if (!fences_[thread].empty() && fences_[thread].back().time > write.time)
        return true;
    const std::vector<event>& writers = fences_[write.entry - first_thread_];
    const auto next = std::ranges::upper_bound(writers, write.time, {}, &event::time);
    return next != writers.end() && knows(first_thread_ + thread, *next);
}

void access_log::begin_engine_read(const memory_access& what) {
    for (std::uint64_t first = what.address; first < what.address + what.bytes; first += piece_bytes) {
        piece& at = pieces_[first / piece_bytes];
        check(what, first_thread_ + what.thread, all_bytes, at.writes);
        for (const event& write : at.writes)
            if (write.did == kind::write && !is_fenced(what.thread, write))
                report_shared(what, " for a product or a bulk store, with no fence since thread ",
                              static_cast<int>(write.entry) - first_thread_, " wrote there");
        ++at.engine_readers;
    }
}

void access_log::end_engine_read(const memory_access& what) {
    const event read = now(what.thread, kind::read, all_bytes);
    for (std::uint64_t first = what.address; first < what.address + what.bytes; first += piece_bytes) {
        --pieces_[first / piece_bytes].engine_readers;
        add_read(pieces_[first / piece_bytes], read);
    }
}

void access_log::engine_write(const memory_access& what, int sender, std::size_t counter, std::uint32_t done_at) {
    const event write = {static_cast<std::uint32_t>(counter), done_at, 0, all_bytes, kind::engine_write};
    for (std::uint64_t first = what.address; first < what.address + what.bytes; first += piece_bytes)
        add_write(pieces_[first / piece_bytes], what, sender, write);
}

} // namespace ingot::sim
