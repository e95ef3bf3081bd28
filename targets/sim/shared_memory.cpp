#include "targets/sim/shared_memory.hpp"

#include <algorithm>

namespace ingot::sim {
namespace {

[[noreturn]] void report_race(const memory_access& what, int other, const char* did) {
    report_shared(what, ", a race: ", other < 0 ? "other threads" : to_text("thread ", other), " ", did,
                  " there with no barrier between");
}

} // namespace

shared_memory::shared_memory(std::uint32_t bytes, int warp_size)
    : bytes_(bytes), data_((bytes / sizeof(line)) + 1), histories_((bytes >> grain_) + 1), warp_size_(warp_size) {}

void shared_memory::reset() {
    std::ranges::fill(histories_, history{});
    epoch_ = now_ = long_ago + 1;
    warp_met_at_ = {};
}

void shared_memory::halve_grain() {
    std::vector<history> finer(2 * histories_.size());
    for (std::size_t i = 0; i < finer.size(); ++i)
        finer[i] = histories_[i / 2];
    histories_ = std::move(finer);
    --grain_;
}

template <class Visit>
char* shared_memory::for_each_history(const memory_access& what, Visit visit) {
    if (!what.lies_within(0, bytes_))
        report_shared(what, ", out of bounds: the block has ", bytes_, " bytes");
    if (!what.is_aligned())
        report_shared(what, ", misaligned: it must be a multiple of ", what.alignment);
    while (((what.address | what.bytes) & ((1U << grain_) - 1)) != 0)
        halve_grain();
    const std::size_t end = (what.address + what.bytes) >> grain_;
    for (std::size_t i = what.address >> grain_; i < end; ++i)
        visit(histories_[i]);
    return reinterpret_cast<char*>(data_.data()) + what.address;
}

template <class Visit>
char* shared_memory::record(const memory_access& what, Visit visit) {
    bool is_watched = false;
    char* bytes = for_each_history(what, [&](history& past) {
        is_watched = is_watched || past.is_watched;
        visit(past);
    });
    if (is_watched)
        watcher_(what);
    if (log_ != nullptr)
        log_->access(what);
    return bytes;
}

inline bool shared_memory::races(int thread, int other, std::uint32_t time) const {
    if (time < epoch_ || log_ != nullptr)
        return false;
    const bool is_in_warp = (other < 0 ? other : lanes_of(other)) == lanes_of(thread);
    return !is_in_warp || time >= warp_met_at_[thread / warp_size_];
}

inline void shared_memory::record_read(history& past, const memory_access& what, std::int16_t reader) const {
    if (past.awaits_copy)
        report_shared(what, ", where a copy by thread ", past.writer, " was not waited for");
    if (past.written_at == 0)
        report_shared(what, ", which were never written");
    if (past.writer != reader && races(what.thread, past.writer, past.written_at))
        report_race(what, past.writer, "wrote");
    if (past.read_at >= epoch_ && past.reader != reader) {
        const bool is_in_warp = (past.reader < 0 ? past.reader : lanes_of(past.reader)) == lanes_of(what.thread);
        reader = is_in_warp ? lanes_of(what.thread) : several_warps;
    }
    past.reader = reader;
    past.read_at = now_;
}

inline void shared_memory::record_write(history& past, const memory_access& what) const {
    if (past.awaits_copy)
        report_shared(what, ", where a copy by thread ", past.writer, " was not waited for");
    if (past.writer != what.thread && races(what.thread, past.writer, past.written_at))
        report_race(what, past.writer, "wrote");
    if (past.reader != what.thread && races(what.thread, past.reader, past.read_at))
        report_race(what, past.reader, "read");
    past.writer = static_cast<std::int16_t>(what.thread);
    past.written_at = now_;
}

void shared_memory::record_atomic(history& past, const memory_access& what) const {
    if (past.written_at == 0)
        report_shared(what, " by an atomic, but they were never written");
    if (past.writer == several_warps)
        past.writer = static_cast<std::int16_t>(what.thread);
    record_write(past, what);
    past.writer = several_warps;
}

char* shared_memory::access(const memory_access& what) {
    if (what.is_atomic)
        return record(what, [&](history& past) { record_atomic(past, what); });
    if (what.writes)
        return record(what, [&](history& past) { record_write(past, what); });
    const auto reader = static_cast<std::int16_t>(what.thread);
    return record(what, [&](history& past) { record_read(past, what, reader); });
}

const char* shared_memory::read_for_warp(const memory_access& what) {
    return record(what, [&](history& past) { record_read(past, what, lanes_of(what.thread)); });
}

void shared_memory::begin_copy(const memory_access& what) {
    record(what, [&](history& past) {
        record_write(past, what);
        past.awaits_copy = true;
    });
}

char* shared_memory::begin_engine_read(const memory_access& what) {
    char* bytes = for_each_history(what, [&](history& past) { record_read(past, what, lanes_of(what.thread)); });
    log_->begin_engine_read(what);
    return bytes;
}

char* shared_memory::engine_write(const memory_access& what, int sender, std::size_t counter, std::uint32_t done_at) {
    char* bytes = for_each_history(what, [&](history& past) {
        if (past.is_watched)
            report_shared(what, ", where an mbarrier or a peer's store lies");
        record_write(past, what);
    });
    log_->engine_write(what, sender, counter, done_at);
    return bytes;
}

char* shared_memory::end_copy(const memory_access& what) {
    if (log_ != nullptr)
        log_->access(what);
    return for_each_history(what, [&](history& past) {
        past.awaits_copy = false;
        past.written_at = now_;
    });
}

char* shared_memory::hand_over(const memory_access& what) {
    return for_each_history(what, [](history& past) { past = {.written_at = long_ago, .is_watched = true}; });
}

std::uint32_t shared_memory::last_touched(const memory_access& what) {
    std::uint32_t last = 0;
    for_each_history(what, [&](const history& past) {
        last = std::max({last, past.awaits_copy ? now_ : past.written_at, past.read_at});
    });
    return last;
}

} // namespace ingot::sim
