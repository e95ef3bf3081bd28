#include "targets/sim/block.hpp"

#include "targets/sim/cluster.hpp"
#include "targets/sim/global_memory.hpp"

#include <ingot/error.hpp>

// Boost's `fiber` unwinds its stack when it is destroyed, which a kernel's frame cannot take. These are what it is
// built on.
#include <boost/context/detail/fcontext.hpp>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

namespace ingot::sim {
namespace {

namespace context = boost::context::detail;

/// The stacks of one host thread's fibers. Only the pages that are touched take memory.
class fiber_stacks {
public:
    /// Twice what a GPU allows one thread. The odd part keeps the stacks' tops in different sets of the cache.
    static constexpr std::size_t stack_bytes = (1U << 20U) + (17 * 64);

    void reserve(std::size_t count) {
        if (count <= count_)
            return;
        const std::size_t bytes = count * stack_bytes;
        void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (start == MAP_FAILED)
            fail("out of memory: cannot map the stacks of ", count, " simulated threads");
        madvise(start, bytes, MADV_NOHUGEPAGE);
        memory_.reset(static_cast<char*>(start), [bytes](char* mapped) { munmap(mapped, bytes); });
        count_ = count;
    }

    char* top(std::size_t i) const { return memory_.get() + ((i + 1) * stack_bytes); }

private:
    std::shared_ptr<char> memory_;
    std::size_t count_ = 0;
};

void release(std::span<thread> group) {
    for (thread& t : group)
        t.is_released = true;
}

} // namespace

void thread::complete_copies(std::int64_t first_in_flight) {
    const auto due = std::ranges::find_if(copies, [&](const pending_copy& c) { return c.group >= first_in_flight; });
    for (const pending_copy& copy : std::span(copies.begin(), due)) {
        char* to = owner->shared().end_copy(copy.to);
        std::fill(std::copy_n(copy.from, copy.source_bytes, to), to + copy.to.bytes, 0);
    }
    copies.erase(copies.begin(), due);
}

void thread::check_order(std::int64_t parameter) const {
    if (is_early && parameter != kernel::any_parameter && owner->code().is_constant[parameter] == 0)
        fail("thread ", index, " touches argument ", parameter, " before it has waited for the kernel before");
}

struct block::fiber_side {
    static void pause(block& b) { b.scheduler_ = context::jump_fcontext(b.scheduler_, nullptr).fctx; }

    /// An exception cannot pass through the kernel, so the fiber hands it to the scheduler and never runs again.
    template <class Body>
    static void* catching(block& b, Body body) {
        try {
            return body();
        } catch (...) {
            b.fault_ = std::current_exception();
        }
        pause(b);
        return nullptr;
    }

    static void start(context::transfer_t from) {
        thread& self = *static_cast<thread*>(from.data);
        block& b = *self.owner;
        b.scheduler_ = from.fctx;
        b.code_.entry(b.work_.arguments.data(), &self);
        self.site = thread::finished;
        pause(b);
    }

    static void* global(kernel::simulated_thread* caller, std::uint64_t address, std::uint32_t bytes,
                        std::uint32_t alignment, std::int32_t writes, std::int32_t parameter) {
        const thread& self = *static_cast<thread*>(caller);
        const memory_access what = {self.index, address, bytes, alignment, writes != 0};
        return catching(*self.owner, [&] {
            self.check_order(parameter);
            return access_global(self.owner->work_, what, parameter);
        });
    }

    static void* shared(kernel::simulated_thread* caller, std::uint64_t offset, std::uint32_t bytes,
                        std::uint32_t alignment, std::int32_t writes) {
        const thread& self = *static_cast<thread*>(caller);
        const memory_access what = {self.index, offset, bytes, alignment, writes != 0, writes == kernel::atomic_write};
        return catching(*self.owner, [&] { return self.owner->shared_.access(what); });
    }

    static void call(kernel::simulated_thread* caller, std::int32_t site, const char* operands, char* results) {
        thread& self = *static_cast<thread*>(caller);
        block& b = *self.owner;
        self.site = site;
        self.operands = operands;
        self.results = results;
        const intrinsic& called = *b.code_.sites[site];
        if (called.among != scope::thread) {
            pause(b);
            return;
        }
        if (called.on_entry)
            catching(b, [&] {
                called.on_entry(b, self);
                return nullptr;
            });
        if (called.is_ready && !called.is_ready(b, self))
            pause(b);
        catching(b, [&] {
            called.run(b, {&self, 1});
            return nullptr;
        });
    }
};

block::block(const kernel_code& code, const runtime::launch& work, cluster& home, int rank)
    : code_(code), work_(work), home_(home), rank_(rank), shared_(code.shared_bytes, code.warp_size) {
    if (std::ranges::any_of(code.sites, &intrinsic::is_for_roles)) {
        groups_ =
            std::make_unique<role_state>(role_state{.log = {home.order(), rank, code.threads, code.shared_bytes}});
        shared_.set_log(&groups_->log);
    }
    threads_.reserve(code.threads);
    for (int i = 0; i < code.threads; ++i)
        threads_.push_back({{fiber_side::global, fiber_side::shared, fiber_side::call}, this, i});
}

void block::start(std::int32_t index) {
    static thread_local fiber_stacks stacks;
    stacks.reserve(threads_.size() * code_.cluster_blocks);
    index_ = index;
    is_finished_ = false;
    shared_.reset();
    if (groups_)
        groups_->reset(code_.threads);
    for (thread& t : threads_) {
        t.fiber =
            context::make_fcontext(stacks.top(home_.member_of(t).number), fiber_stacks::stack_bytes, fiber_side::start);
        t.is_released = true;
        t.is_early = code_.is_constant != nullptr;
        t.copies.clear();
    }
}

bool block::advance() {
    const std::span<thread> all = threads_;
    const auto warp_size = static_cast<std::size_t>(code_.warp_size);
    bool moved = false;
    while (true) {
        for (std::size_t first = 0; first < all.size(); first += warp_size)
            moved = run_warp(all.subspan(first, std::min(warp_size, all.size() - first))) || moved;
        const auto waiting = std::ranges::find_if(all, [](const thread& t) { return t.site != thread::finished; });
        is_finished_ = waiting == all.end();
        if (is_finished_ && groups_)
            groups_->close();
        if (is_finished_ || std::ranges::any_of(all, [&](const thread& t) { return is_stalled(t); }))
            return moved;
        require_at_barrier(*waiting);
        code_.sites[waiting->site]->run(*this, all);
        home_.order().meet_in_block(rank_, shared_.epoch());
        release(all);
    }
}

void block::report_deadlock() {
    for (thread& t : threads_)
        if (is_stalled(t))
            code_.sites[t.site]->run(*this, {&t, 1});
}

/// True if it paused at an intrinsic that was not ready.
bool block::is_stalled(const thread& t) const {
    return t.site != thread::finished && code_.sites[t.site]->among == scope::thread;
}

/// Until each of its threads has finished or waits for the block, or one is stalled. False if none could go on.
bool block::run_warp(std::span<thread> warp) {
    bool moved = false;
    while (true) {
        const thread* waiting = nullptr;
        bool stalls = false;
        for (thread& t : warp) {
            if (std::exchange(t.is_released, false) || (is_stalled(t) && code_.sites[t.site]->is_ready(*this, t))) {
                moved = true;
                t.fiber = context::jump_fcontext(t.fiber, &t).fctx;
                if (fault_)
                    std::rethrow_exception(std::exchange(fault_, nullptr));
            }
            stalls = stalls || is_stalled(t);
            if (waiting == nullptr && t.site != thread::finished && code_.sites[t.site]->among == scope::warp)
                waiting = &t;
        }
        if (stalls || waiting == nullptr)
            return moved;
        const intrinsic& called = *code_.sites[waiting->site];
        if (std::ssize(warp) < code_.warp_size)
            fail("thread ", waiting->index, " waits at a ", called.name, ", but its warp has only ", warp.size(),
                 " of ", code_.warp_size, " threads");
        require_together(warp, *waiting);
        called.run(*this, warp);
        home_.order().sync_warp(home_.member_of(warp.front()).number);
        release(warp);
    }
}

void block::require_at_barrier(const thread& waiting) const {
    const std::span<const thread> all = threads_;
    const bool is_staggered = std::ranges::any_of(code_.sites, &intrinsic::staggers_warps);
    const std::size_t together = is_staggered ? code_.warp_size : all.size();
    for (std::size_t first = 0; first < all.size(); first += together) {
        const thread& leader = all[first];
        const bool is_at_one = leader.site != thread::finished && code_.sites[leader.site] == code_.sites[waiting.site];
        require_together(all.subspan(first, std::min(together, all.size() - first)), is_at_one ? leader : waiting);
    }
}

void block::require_together(std::span<const thread> group, const thread& waiting) const {
    for (const thread& other : group)
        if (other.site != waiting.site)
            fail("thread ", waiting.index, " waits at a ", code_.sites[waiting.site]->name, " that thread ",
                 other.index, " does not reach: it ",
                 other.site == thread::finished ? "has finished"
                                                : "waits at another place, for a " + code_.sites[other.site]->name);
}

} // namespace ingot::sim
