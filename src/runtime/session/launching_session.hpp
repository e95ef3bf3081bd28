#pragma once

#include "src/runtime/memory/staging.hpp"
#include "src/runtime/program/executable_impl.hpp"
#include "src/runtime/session/captures.hpp"
#include "src/runtime/session/graph_cache.hpp"

namespace ingot::runtime {

/// What the sessions of straight programs and of those with control flow share.
class launching_session : public session_impl {
public:
    launching_session(std::shared_ptr<const executable_impl> owner, const loaded_program& loaded);
    launching_session(const launching_session&) = delete;
    launching_session& operator=(const launching_session&) = delete;

    device_id device() const final { return device_.id(); }
    argument allocate(const shape& s) final { return allocate_on(device_, s); }
    argument to_device(const argument& host) final { return upload(device_, host); }
    argument to_host(const argument& on_device) final;
    void synchronize() final;
    void report_fault() final;

protected:
    /// For a destructor, before the memory that calls use goes.
    void drain() noexcept;
    /// Queues a plan's launches and copies.
    void issue_steps(const call_plan& plan, const address_table& addresses, void* stream, bool capturing);
    /// The capture that the caller has under way on `stream`, if any. An error if this program cannot be part of one.
    std::optional<std::uint64_t> capture_on(void* stream);

    /// All calls share memory, so each waits for the one before, on whichever stream that was.
    template <class Work>
    void after_last_call(void* stream, const Work& work) {
        // Another stream's handle might have been destroyed and given out again.
        if (stream != nullptr || !was_on_default_stream_)
            last_call_->hold(stream);
        was_on_default_stream_ = stream == nullptr;
        try {
            work();
        } catch (...) {
            last_call_->place(stream);
            throw;
        }
        last_call_->place(stream);
    }

    std::shared_ptr<const executable_impl> owner_;
    const loaded_program& loaded_;
    runtime::device& device_;
    std::shared_ptr<std::uint32_t> fault_ = device_.allocate_shared_word();
    std::unique_ptr<fence> last_call_ = device_.make_fence();
    staging staging_{loaded_};
    captures captures_{loaded_, fault_};

private:
    graph_cache graphs_;
    launch direct_;
    bool was_on_default_stream_ = false;
};

} // namespace ingot::runtime
