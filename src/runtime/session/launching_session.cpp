#include "src/runtime/session/launching_session.hpp"

#include "src/runtime/device/host_function.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <atomic>

namespace ingot::runtime {
namespace {

std::size_t graphs_kept(const host_program& program) {
    constexpr std::size_t usual = 128;
    const auto is_stage = [](const control_step& step) { return std::holds_alternative<stage_step>(step); };
    return usual + (2 * static_cast<std::size_t>(std::ranges::count_if(program.control, is_stage)));
}

} // namespace

launching_session::launching_session(std::shared_ptr<const executable_impl> owner, const loaded_program& loaded)
    : owner_(std::move(owner)), loaded_(loaded), device_(loaded.get_device()),
      graphs_(loaded, *last_call_, graphs_kept(loaded.program())) {}

argument launching_session::to_host(const argument& on_device) {
    synchronize();
    return download(device_, on_device);
}

void launching_session::synchronize() {
    last_call_->wait();
    report_fault();
}

void launching_session::drain() noexcept {
    try {
        last_call_->wait();
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): a device that has failed uses no memory any more.
    }
}

void launching_session::report_fault() {
    if (std::atomic_ref(*fault_).load(std::memory_order_relaxed) == 0)
        return;
    // The faulty call may still run, and would note its fault again, for a second error.
    last_call_->wait();
    if (const std::uint32_t fault = std::atomic_ref(*fault_).exchange(0); fault != 0) {
        const std::vector<std::string>& messages = loaded_.program().faults;
        if (fault > messages.size())
            fail("a kernel reported unknown fault ", fault);
        for (const kernel_binary& binary : loaded_.program().binaries)
            if (const std::string reason = binary.host ? binary.host->failure(fault) : ""; !reason.empty())
                fail(messages[fault - 1], ": ", reason);
        fail(messages[fault - 1]);
    }
}

std::optional<std::uint64_t> launching_session::capture_on(void* stream) {
    const std::optional<std::uint64_t> capture = device_.capture_on(stream);
    if (capture && loaded_.program().guard_memory)
        fail("an executable compiled with guard_memory waits after each call, so it cannot be captured");
    return capture;
}

void launching_session::issue_steps(const call_plan& plan, const address_table& addresses, void* stream,
                                    bool capturing) {
    for (const auto& step : plan.steps) {
        if (const auto* copy = std::get_if<planned_copy>(&step)) {
            copy->queue(device_, addresses, stream);
        } else if (const auto& work = std::get<stretch>(step); !capturing && work.launches.size() > 1) {
            graphs_.replay(work, plan.sizes, addresses, stream);
        } else {
            for (const planned_launch& planned : work.launches) {
                planned.resolve(addresses, direct_);
                device_.run(direct_, stream);
            }
        }
    }
}

} // namespace ingot::runtime
