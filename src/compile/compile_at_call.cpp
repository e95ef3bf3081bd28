#include "src/compile/compile_at_call.hpp"

#include "src/compile/recompile.hpp"
#include "src/ops/deferred.hpp"
#include "src/runtime/memory/tensors.hpp"
#include "src/runtime/program/executable_impl.hpp"
#include "src/runtime/session/lru_cache.hpp"

#include <algorithm>
#include <mutex>

namespace ingot {
namespace {

constexpr std::size_t programs_kept = 64;

class deferred_executable final : public executable_impl {
public:
    deferred_executable(const program& p, op::deferred model, target t, compile_options options)
        : model(std::move(model)), machine(std::move(t)), options_(options_for_later(std::move(options))) {
        target_name = machine.name();
        metadata = p.metadata;
        const module& m = *p.get_main_module();
        for (instruction_ref parameter : m.get_parameters())
            inputs.push_back({parameter->parameter_name(), parameter->get_shape()});
        for (const std::string& name : m.get_output_names())
            outputs.push_back({name, this->model.results.at(outputs.size())});
        constant_inputs = this->model.values_of;
        for (const std::string& name : this->model.dims_of)
            if (std::ranges::find(constant_inputs, name) == constant_inputs.end())
                constant_inputs.push_back(name);
        slow_paths = {{constant_inputs, "a call compiles the program for each new value or shape of these inputs",
                       "Give them fixed values when you import the model"}};
        synchronizes = true;
        predicts_output_shapes = false;
    }

    std::unique_ptr<session_impl> create_session(const session_options& options) const override;

    executable compiled_for(const std::string& key, const op::call_facts& facts) const {
        const std::scoped_lock lock(mutex_);
        return compiled_.get(key, [&] { return model.import(facts).compile(machine, options_); });
    }

    op::deferred model;
    target machine;

private:
    compile_options options_;
    mutable std::mutex mutex_;
    mutable runtime::lru_cache<std::string, executable> compiled_{programs_kept};
};

class deferred_session final : public session_impl {
public:
    deferred_session(std::shared_ptr<const deferred_executable> owner, const session_options& options)
        : owner_(std::move(owner)), options_(options),
          device_(&runtime::get_device(owner_->machine.family() == "ref" ? "cpu" : owner_->machine.family(),
                                       options.device)) {}

    device_id device() const override { return device_->id(); }
    argument allocate(const shape& s) override { return runtime::allocate_on(*device_, s); }
    argument to_device(const argument& host) override { return runtime::upload(*device_, host); }
    argument to_host(const argument& on_device) override { return runtime::download(*device_, on_device); }
    /// Every call waits before it returns.
    void synchronize() override {}

    std::vector<argument> run(const parameter_map& inputs) override {
        parameter_map rest = inputs;
        return session_for(rest, nullptr).run(rest);
    }
    std::vector<argument> run_on_device(const parameter_map& inputs, void* stream) override {
        parameter_map rest = inputs;
        return session_for(rest, stream).run_on_device(rest, stream);
    }
    void run_async(const parameter_map& inputs, const std::vector<argument>& outputs, void* stream) override {
        parameter_map rest = inputs;
        session& chosen = session_for(rest, stream);
        chosen.run_async(rest, outputs, stream);
        chosen.synchronize();
    }
    /// Which kernels there are depends on the call, so the executable lists none.
    std::vector<kernel_timing> profile(const parameter_map& /*inputs*/, std::size_t /*iterations*/) override {
        fail("this program compiles at the call; to profile it, pin the inputs ", owner_->constant_inputs);
    }

private:
    /// Also takes the inputs that are compiled in out of `inputs`.
    session& session_for(parameter_map& inputs, void* stream) {
        if (device_->capture_on(stream))
            fail("this program compiles at the call, so it cannot be captured; pin the inputs ",
                 owner_->constant_inputs);
        const auto given = [&](const std::string& name) -> const argument& {
            if (!inputs.contains(name))
                fail("input '", name, "' is missing");
            return inputs.at(name);
        };
        op::call_facts facts;
        std::string key;
        for (const std::string& name : owner_->model.dims_of) {
            const std::vector<std::size_t>& lens = given(name).get_shape().lens();
            facts.dims[name].assign(lens.begin(), lens.end());
            key += to_text(lens);
        }
        for (const std::string& name : owner_->model.values_of) {
            if (!given(name).on_host())
                device_->wait(stream);
            const argument values = to_host(given(name));
            // A copy, as the program keeps it.
            const argument& kept = facts.values[name] = argument{values.get_shape()};
            std::copy_n(values.data(), values.get_shape().bytes(), kept.data());
            key += to_text(kept.get_shape(), std::string_view{kept.data(), kept.get_shape().bytes()});
            inputs.erase(name);
        }
        return sessions_.get(key, [&] { return owner_->compiled_for(key, facts).create_session(options_); });
    }

    std::shared_ptr<const deferred_executable> owner_;
    session_options options_;
    runtime::device* device_;
    runtime::lru_cache<std::string, session> sessions_{programs_kept};
};

std::unique_ptr<session_impl> deferred_executable::create_session(const session_options& options) const {
    return std::make_unique<deferred_session>(std::static_pointer_cast<const deferred_executable>(shared_from_this()),
                                              options);
}

} // namespace

std::optional<executable> compile_at_call(const program& p, const target& t, const compile_options& options) {
    for (instruction_ref ins : p.get_main_module()->instructions())
        if (const auto* model = ins->get_operator().get_if<op::deferred>())
            return executable{std::make_shared<deferred_executable>(p, *model, t, options)};
    return std::nullopt;
}

} // namespace ingot
