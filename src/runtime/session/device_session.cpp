#include "src/runtime/session/device_session.hpp"

#include "src/runtime/memory/memory_guard.hpp"
#include "src/runtime/session/launching_session.hpp"
#include "src/runtime/session/profile.hpp"
#include "src/runtime/session/tied_tensors.hpp"

#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::runtime {
namespace {

struct memory_block {
    std::shared_ptr<char> data;
    std::size_t bytes = 0;

    bool holds(std::size_t needed) const { return data && bytes >= needed; }
};

class device_session final : public launching_session {
public:
    using launching_session::launching_session;
    ~device_session() override { drain(); }

    std::vector<argument> run(const parameter_map& inputs) override {
        const call_plan& plan = plan_for(inputs);
        std::vector<argument> outputs = allocate_outputs(plan, get_device("cpu", 0));
        queue(plan, outputs, nullptr);
        synchronize();
        return outputs;
    }

    std::vector<argument> run_on_device(const parameter_map& inputs, void* stream) override {
        const call_plan& plan = plan_for(inputs);
        std::vector<argument> outputs = allocate_outputs(plan, device_);
        queue(plan, outputs, stream);
        synchronize();
        return outputs;
    }

    void run_async(const parameter_map& inputs, const std::vector<argument>& outputs, void* stream) override {
        queue(plan_for(inputs, outputs), outputs, stream);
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
    const call_plan& plan_for(const parameter_map& inputs, std::span<const argument> outputs = {}) {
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
        const std::vector<tied_buffer>& ties = loaded_.program().ties;
        const std::size_t first_capacity = key_.size();
        for (const tied_buffer& tie : ties) {
            const bool is_told = tie.capacity && tie.output < outputs.size();
            key_.push_back(is_told ? capacity_of(outputs[tie.output], tie.axis).value_or(0) : 0);
        }
        return plans_.get(key_, [&] {
            symbol_values sizes = owner_->bind_sizes(inputs);
            for (std::size_t i = 0; i < ties.size(); ++i)
                bind_capacity(ties[i], key_[first_capacity + i], sizes);
            return plan_call(loaded_, std::move(sizes), fault_.get());
        });
    }

    /// Caches that grow alike share a symbol, and so their kernels. One with less room than the others is copied.
    void bind_capacity(const tied_buffer& tie, std::size_t told, symbol_values& sizes) const {
        if (!tie.capacity)
            return;
        const std::int64_t length = owner_->outputs[tie.output].type.dims()[tie.axis].evaluate(sizes);
        std::int64_t& capacity = sizes[tie.capacity->name()];
        capacity = std::max({capacity, length, static_cast<std::int64_t>(told)});
    }

    void queue(const call_plan& plan, std::span<const argument> outputs, void* stream) {
        const std::optional<std::uint64_t> capture = capture_on(stream);
        const std::size_t bytes = staging_.lay_out(plan, inputs_, outputs, capture.has_value());
        if (capture) {
            const std::shared_ptr<memory_pool> memory = captures_.memory_of(*capture, stream);
            issue(plan, memory->take_any(bytes), stream, true);
            return;
        }
        char* memory = scratch_memory(bytes);
        after_last_call(stream, [&] { issue(plan, memory, stream, false); });
    }

    void issue(const call_plan& plan, char* memory, void* stream, bool capturing) {
        const bool guarded = loaded_.program().guard_memory;
        if (guarded)
            arm_guards(device_, plan, memory, stream);
        issue_steps(plan, staging_.copy_in(memory, stream), stream, capturing);
        staging_.copy_out(stream);
        if (guarded)
            check_guards(loaded_, plan, memory, stream);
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

    memory_block scratch_;
    lru_cache<std::vector<std::size_t>, call_plan> plans_{plans_kept};

    // These hold the call under way. They are members so that a warm call allocates nothing.
    std::vector<std::size_t> key_;
    std::vector<const argument*> inputs_;
};

} // namespace

std::unique_ptr<session_impl> make_device_session(std::shared_ptr<const executable_impl> owner,
                                                  const loaded_program& loaded) {
    return std::make_unique<device_session>(std::move(owner), loaded);
}

} // namespace ingot::runtime
