#pragma once

#include "targets/sim/access.hpp"
#include "targets/sim/causality.hpp"

namespace ingot::sim {

/// Finds the races in one block's shared memory where its warps have different roles, so that mbarriers and smaller
/// barriers order their accesses. It keeps the accesses that no write has covered since, and a new one must know of
/// those that it conflicts with. A fault throws.
///
/// The *engines* are the copy engine and the tensor cores, which work on a thread's behalf.
class access_log {
public:
    access_log(causality& order, int rank, int threads, std::uint32_t bytes);
    void reset();

    /// A thread's own load or store. The other calls take only whole, aligned pieces of 16 bytes.
    void access(const memory_access& what);
    void fence_async_proxy(int thread);

    /// Nothing may be written there until the same thread has ended it.
    void begin_engine_read(const memory_access& what);
    void end_engine_read(const memory_access& what);
    /// A write that the cluster's thread `sender` began, and that is done once a counter has reached `done_at`.
    void engine_write(const memory_access& what, int sender, std::size_t counter, std::uint32_t done_at);

    static constexpr std::uint32_t piece_bytes = 16;

private:
    enum class kind : std::uint8_t { read, write, engine_write };

    struct event {
        /// A clock's entry, and the time there from which the event is known.
        std::uint32_t entry = 0;
        std::uint32_t time = 0;
        /// The block's epoch.
        std::uint32_t epoch = 0;
        /// A bit for each byte of the piece.
        std::uint16_t bytes = 0;
        kind did = kind::read;
    };

    struct piece {
        std::vector<event> writes;
        std::vector<event> reads;
        int engine_readers = 0;
    };

    event now(int thread, kind did, std::uint16_t bytes);
    bool knows(int member, const event& earlier) const;
    void check(const memory_access& what, int member, std::uint16_t bytes, const std::vector<event>& earlier) const;
    bool is_fenced(int thread, const event& write) const;
    void add_read(piece& at, const event& read) const;
    void add_write(piece& at, const memory_access& what, int member, const event& write) const;

    causality& order_;
    int rank_;
    int first_thread_;
    std::vector<piece> pieces_;
    /// Those of each thread, in order.
    std::vector<std::vector<event>> fences_;
};

} // namespace ingot::sim
