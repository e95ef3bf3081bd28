#include "src/runtime/device_session.hpp"

#include "src/runtime/graph_cache.hpp"
#include "src/runtime/memory_guard.hpp"
#include "src/runtime/profile.hpp"
#include "src/runtime/staging.hpp"

#include <ingot/device.hpp>
#include <ingot/error.hpp>

#include <atomic>

namespace ingot::runtime {
namespace {

struct memory_block {
    std::shared_ptr<char> data;
    std::size_t bytes = 0;

    bool holds(std::size_t needed) const { return data && bytes >= needed; }
};

class device_session final : public session_impl {
public:
    device_session(std::shared_ptr<const executable_impl> owner, const loaded_program& loaded)
        : owner_(std::move(owner)), loaded_(loaded), device_(loaded.get_device()) {}
    device_session(const device_session&) = delete;
    device_session& operator=(const device_session&) = delete;

    ~device_session() override {
        try {
            last_call_->wait();
        } catch (const error&) { // NOLINT(bugprone-empty-catch): a device that has failed uses no memory any more.
        }
    }

    device_id device() const override { return device_.id(); }
    argument allocate(const shape& s) override { return allocate_on(device_, s); }
    argument to_device(const argument& host) override { return upload(device_, host); }

    argument to_host(const argument& on_device) override {
        last_call_->wait();
        return download(device_, on_device);
    }

    std::vector<argument> run(const parameter_map& inputs) override {
        const call_plan& plan = plan_for(inputs);
        std::vector<argument> outputs = allocate_outputs(plan, get_device("cpu", 0));
        queue(plan, outputs, nullptr);
        synchronize();
        return outputs;
    }

    void run_async(const parameter_map& inputs, const std::vector<argument>& outputs, void* stream) override {
        queue(plan_for(inputs), outputs, stream);
    }

    void synchronize() override {
        last_call_->wait();
        if (const std::uint32_t fault = std::atomic_ref(*fault_).exchange(0); fault != 0) {
            const std::vector<std::string>& messages = loaded_.program().faults;
            fail(fault <= messages.size() ? messages[fault - 1] : to_text("a kernel reported unknown fault ", fault));
        }
    }

    std::vector<kernel_timing> profile(const parameter_map& inputs, std::size_t iterations) override {
        if (iterations == 0)
            fail("a profile needs at least one iteration");
        const call_plan& plan = plan_for(inputs);
        const std::vector<argument> outputs = allocate_outputs(plan, device_);
        queue(plan, outputs, nullptr);
        synchronize();

        const std::vector<kernel_info>& kernels = owner_->kernels;
        const auto seconds = time_launches(device_, plan, staging_.addresses(), kernels.size(), iterations);
        std::vector<kernel_timing> timings;
        timings.reserve(kernels.size());
        for (std::size_t i = 0; i < kernels.size(); ++i)
            timings.push_back(
                {seconds[i], kernels[i].bytes.evaluate(plan.sizes), kernels[i].flops.evaluate(plan.sizes)});
        return timings;
    }

private:
    static constexpr std::size_t plans_kept = 256;

    static std::vector<argument> allocate_outputs(const call_plan& plan, runtime::device& where) {
        std::vector<argument> outputs;
        outputs.reserve(plan.outputs.size());
        for (const shape& s : plan.outputs)
            outputs.push_back(allocate_on(where, s));
        return outputs;
    }

    /// Also puts the inputs into `inputs_`. Inputs that `bind_sizes` would refuse never have the key of a plan.
    const call_plan& plan_for(const parameter_map& inputs) {
        inputs_.clear();
        key_.assign(1, inputs.size());
        for (const tensor_info& expected : owner_->inputs) {
            const auto found = inputs.find(expected.name);
            if (found == inputs.end())
                break;
            const shape& s = found->second.get_shape();
            key_.insert(key_.end(), {s.type(), s.ndim()});
            key_.insert(key_.end(), s.lens().begin(), s.lens().end());
            inputs_.push_back(&found->second);
        }
        return plans_.get(key_, [&] { return plan_call(loaded_, owner_->bind_sizes(inputs), fault_.get()); });
    }

    void queue(const call_plan& plan, std::span<const argument> outputs, void* stream) {
        const std::optional<std::uint64_t> capture = device_.capture_on(stream);
        const std::size_t bytes = staging_.lay_out(plan, inputs_, outputs, capture.has_value());
        if (capture) {
            if (loaded_.program().guard_memory)
                fail("an executable compiled with guard_memory waits after each call, so it cannot be captured");
            issue(plan, captured_memory(*capture, stream, bytes), stream, true);
            return;
        }

        // All calls share the scratch memory, so each waits for the one before, on whichever stream that was.
        char* memory = scratch_memory(bytes);
        last_call_->hold(stream);
        try {
            issue(plan, memory, stream, false);
        } catch (const error&) {
            last_call_->place(stream);
            throw;
        }
        last_call_->place(stream);
    }

    void issue(const call_plan& plan, char* memory, void* stream, bool capturing) {
        const bool guarded = loaded_.program().guard_memory;
        if (guarded)
            arm_guards(device_, plan, memory, stream);
        const address_table& addresses = staging_.copy_in(memory, stream);
        for (const auto& step : plan.steps) {
            if (const auto* copy = std::get_if<planned_copy>(&step))
                copy->queue(device_, addresses, stream);
            else
                issue(std::get<stretch>(step), addresses, stream, capturing);
        }
        staging_.copy_out(stream);
        if (guarded)
            check_guards(loaded_, plan, memory, stream);
    }

    void issue(const stretch& work, const address_table& addresses, void* stream, bool capturing) {
        if (!capturing && work.launches.size() > 1) {
            graphs_.replay(work, addresses, stream);
            return;
        }
        for (const planned_launch& planned : work.launches) {
            planned.resolve(addresses, direct_);
            device_.run(direct_, stream);
        }
    }

    char* scratch_memory(std::size_t bytes) {
        if (!scratch_.holds(bytes)) {
            // Sizes that grew once tend to grow again, as a decoder's do with every token.
            const std::size_t room = std::max(bytes, scratch_.bytes + (scratch_.bytes / 2));
            last_call_->wait();
            scratch_ = {};
            scratch_ = {device_.allocate(room), room};
        }
        return scratch_.data.get();
    }

    /// The caller's graph replays at times that the session cannot see. So it gets memory that no other graph or
    /// call uses, and which stays as long as the session. Its calls on one stream are ordered, and share that memory.
    char* captured_memory(std::uint64_t capture, void* stream, std::size_t bytes) {
        std::vector<memory_block>& blocks = captured_[{capture, stream}];
        if (blocks.empty() || !blocks.back().holds(bytes))
            blocks.push_back({device_.allocate(bytes), bytes});
        return blocks.back().data.get();
    }

    std::shared_ptr<const executable_impl> owner_;
    const loaded_program& loaded_;
    runtime::device& device_;
    std::shared_ptr<std::uint32_t> fault_ = device_.allocate_shared_word();
    std::unique_ptr<fence> last_call_ = device_.make_fence();

    memory_block scratch_;
    std::map<std::pair<std::uint64_t, void*>, std::vector<memory_block>> captured_;
    lru_cache<std::vector<std::size_t>, call_plan> plans_{plans_kept};
    graph_cache graphs_{device_, *last_call_};

    // These hold the call under way. They are members so that a warm call allocates nothing.
    std::vector<std::size_t> key_;
    std::vector<const argument*> inputs_;
    staging staging_{loaded_};
    launch direct_;
};

} // namespace

std::unique_ptr<session_impl> make_device_session(std::shared_ptr<const executable_impl> owner,
                                                  const loaded_program& loaded) {
    return std::make_unique<device_session>(std::move(owner), loaded);
}

} // namespace ingot::runtime
