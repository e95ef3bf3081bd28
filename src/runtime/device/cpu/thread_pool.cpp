#include "src/runtime/device/cpu/thread_pool.hpp"

#include "src/base/stack.hpp"
#include "src/runtime/device/cpu/start_thread.hpp"

#include <ingot/error.hpp>
#include <ingot/interrupt.hpp>
#include <ingot/threads.hpp>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <charconv>
#include <memory>
#include <thread>
#include <utility>

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

namespace ingot::runtime {
namespace {

constexpr int most_threads = 4096;

std::atomic<thread_pool*> current_pool = nullptr;
[[maybe_unused]] const int abandons_pool_at_fork = ::pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

/// From `set_threads`, or 0. It is no member, as it outlives a fork.
std::atomic<int> chosen_threads = 0;

/// The cores of the process, which are more than those of a thread that has pinned itself.
struct core_set {
    std::array<cpu_set_t, 8> bits = {};

    core_set() { ::sched_getaffinity(::getpid(), sizeof(bits), bits.data()); }
    int count() const { return std::max(CPU_COUNT_S(sizeof(bits), bits.data()), 1); }
    void apply_to_this_thread() const { ::sched_setaffinity(0, sizeof(bits), bits.data()); }
};

int default_threads() {
    const char* variable = std::getenv("INGOT_NUM_THREADS");
    const std::string_view text = variable != nullptr ? variable : "";
    if (text.empty())
        return core_set().count();
    int count = 0;
    const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (end != text.data() + text.size() || count < 1 || count > most_threads)
        fail("INGOT_NUM_THREADS is '", text, "', but must be a number of threads from 1 to ", most_threads);
    return count;
}

void relax_core() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    asm volatile("yield");
#endif
}

/// Waits for about as long as the gaps between a call's kernels, since waking a thread takes longer than a small one.
template <class Condition>
bool spin_until(const Condition& holds) {
    constexpr int polls_between_yields = 64;
    constexpr std::chrono::microseconds patience{300};
    std::optional<std::chrono::steady_clock::time_point> start;
    for (;;) {
        for (int poll = 0; poll < polls_between_yields; ++poll) {
            if (holds())
                return true;
            relax_core();
        }
        const auto now = std::chrono::steady_clock::now();
        start = start.value_or(now);
        if (now - *start > patience)
            return false;
        std::this_thread::yield();
    }
}

constexpr std::uint64_t bit_of(std::size_t slot) { return std::uint64_t{1} << slot; }

} // namespace

class thread_pool::loop {
public:
    loop(std::int64_t count, std::int64_t pieces, int threads, const range_body& body)
        : body_(&body), count_(count), pieces_(pieces),
          share_count_(static_cast<int>(std::min<std::int64_t>({pieces, threads, most_shares}))) {
        ::fegetmode(&float_mode);
        for (int i = 0; i < share_count_; ++i) {
            shares_[i].next = pieces * i / share_count_;
            shares_[i].end = pieces * (i + 1) / share_count_;
        }
    }

    std::int64_t pieces() const { return pieces_; }

    /// Returns when no piece is left to take.
    void work(int thread) noexcept {
        try {
            for (int i = 0; i < share_count_; ++i)
                drain(shares_[(thread + i) % share_count_]);
        } catch (...) {
            if (!has_failed_.exchange(true))
                failure_ = std::current_exception();
        }
    }

    void rethrow_failure() const {
        if (failure_)
            std::rethrow_exception(failure_);
    }

    /// The caller's rounding and flushing of denormals. A result must not depend on which thread computes it.
    femode_t float_mode;

private:
    static constexpr int most_shares = 64;

    /// Not atomics, which would all have to be initialised for each launch.
    struct alignas(64) share {
        std::int64_t next;
        std::int64_t end;
    };

    std::int64_t start_of(std::int64_t piece) const {
        return (piece * (count_ / pieces_)) + (piece * (count_ % pieces_) / pieces_);
    }

    void drain(share& from) {
        const std::atomic_ref next(from.next);
        while (next.load(std::memory_order_relaxed) < from.end && !has_failed_) {
            const std::int64_t piece = next++;
            if (piece >= from.end)
                return;
            check_interrupt();
            (*body_)(start_of(piece), start_of(piece + 1));
        }
    }

    const range_body* body_;
    std::int64_t count_;
    std::int64_t pieces_;
    int share_count_;
    std::atomic<bool> has_failed_ = false;
    std::exception_ptr failure_;
    std::array<share, most_shares> shares_;
};

/// A pool is never destroyed, as its workers and other threads' calls may outlive the static variables.
thread_pool& thread_pool::of_process() {
    thread_pool* pool = current_pool;
    if (pool != nullptr)
        return *pool;
    auto made = std::make_unique<thread_pool>();
    return current_pool.compare_exchange_strong(pool, made.get()) ? *made.release() : *pool;
}

int thread_pool::size() {
    if (size_ == 0) {
        const std::scoped_lock lock(mutex_);
        size_ = chosen_threads != 0 ? chosen_threads.load() : default_threads();
    }
    return size_;
}

void thread_pool::resize(int threads) {
    const std::scoped_lock lock(mutex_);
    size_ = chosen_threads = threads;
    work_offered_.notify_all();
}

void thread_pool::run(std::int64_t count, std::int64_t pieces, const range_body& body) {
    const int threads = size();
    if (workers_ < threads - 1)
        start_workers();
    loop own(count, pieces, threads, body);
    if (const std::size_t index = threads > 1 ? take_slot() : slot_count; index == slot_count) {
        own.work(0);
    } else {
        slots_[index].offered = &own;
        open_ |= bit_of(index);
        wake_workers(static_cast<int>(std::min<std::int64_t>(pieces, threads)) - 1);
        own.work(0);
        open_ &= ~bit_of(index);
        wait_for_visitors(slots_[index]);
        taken_ &= ~bit_of(index);
    }
    own.rethrow_failure();
}

/// Gives `slot_count` if all are taken. So many callers keep the cores busy by themselves.
std::size_t thread_pool::take_slot() {
    for (std::uint64_t taken = taken_;;) {
        const auto index = static_cast<std::size_t>(std::countr_one(taken));
        if (index == slot_count || taken_.compare_exchange_weak(taken, taken | bit_of(index)))
            return index;
    }
}

void thread_pool::wait_for_visitors(slot& place) {
    const auto have_left = [&] { return place.visitors == 0; };
    if (spin_until(have_left))
        return;
    std::unique_lock lock(mutex_);
    place.caller_sleeps = true;
    visitors_left_.wait(lock, have_left);
    place.caller_sleeps = false;
}

/// Wakes two at most, and each of those two more, so that the caller can start on its loop.
void thread_pool::wake_workers(int wanted) {
    // With several callers, the workers that are awake may be busy.
    if (sleepers_ == 0 || (workers_ - sleepers_ >= wanted && std::has_single_bit(taken_.load())))
        return;
    std::unique_lock lock(mutex_);
    const int woken = std::min({2, wanted, sleepers_.load()});
    sleepers_ -= woken;
    wakeups_ += woken;
    lock.unlock();
    for (int i = 0; i < woken; ++i)
        work_offered_.notify_one();
}

void thread_pool::start_workers() {
    const std::scoped_lock lock(mutex_);
    is_running_.resize(std::max<std::size_t>(is_running_.size(), size_));
    for (int worker = 0; !is_surplus(worker); ++worker) {
        if (is_running_[worker])
            continue;
        if (const std::error_code problem = start_thread([this, worker] { serve(worker); }))
            fail("cannot start ", size_.load(), " threads (", problem.message(),
                 "); ask for fewer with set_threads or INGOT_NUM_THREADS");
        is_running_[worker] = true;
        ++workers_;
    }
}

void thread_pool::serve(int worker) {
    ::pthread_setname_np(::pthread_self(), "ingot-worker");
    core_set().apply_to_this_thread();
    for (bool has_slept = false;;) {
        if (!is_surplus(worker) && spin_until([&] { return open_ != 0; })) {
            visit(worker, std::exchange(has_slept, false));
            continue;
        }
        std::unique_lock lock(mutex_);
        if (is_surplus(worker)) {
            is_running_[worker] = false;
            --workers_;
            return;
        }
        sleep(lock, worker);
        has_slept = true;
    }
}

void thread_pool::visit(int worker, bool has_slept) {
    const std::uint64_t open = open_;
    if (open == 0 || is_surplus(worker))
        return;
    // The workers spread evenly over the open loops.
    std::uint64_t rest = open;
    for (int skipped = worker % std::popcount(open); skipped > 0; --skipped)
        rest &= rest - 1;
    const auto index = static_cast<std::size_t>(std::countr_zero(rest));

    slot& place = slots_[index];
    ++place.visitors;
    if ((open_ & bit_of(index)) != 0) {
        if (has_slept)
            wake_workers(static_cast<int>(std::min<std::int64_t>(place.offered->pieces(), size_)) - 1);
        ::fesetmode(&place.offered->float_mode);
        place.offered->work(worker + 1);
        if ((open_ & bit_of(index)) != 0)
            open_ &= ~bit_of(index);
    }
    if (--place.visitors == 0 && place.caller_sleeps) {
        const std::scoped_lock lock(mutex_);
        visitors_left_.notify_all();
    }
}

/// A caller opens its loop and then looks for sleepers, so a worker counts itself before it looks for loops.
void thread_pool::sleep(std::unique_lock<std::mutex>& lock, int worker) {
    ++sleepers_;
    work_offered_.wait(lock, [&] { return wakeups_ > 0 || open_ != 0 || is_surplus(worker); });
    if (wakeups_ > 0)
        --wakeups_;
    else
        --sleepers_;
}

} // namespace ingot::runtime

namespace ingot {

void set_threads(std::int64_t count) {
    if (count < 1 || count > runtime::most_threads)
        fail("the number of threads must be from 1 to ", runtime::most_threads, ", not ", count);
    runtime::thread_pool::of_process().resize(static_cast<int>(count));
}

int get_threads() { return runtime::thread_pool::of_process().size(); }

} // namespace ingot
