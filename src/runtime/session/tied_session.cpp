#include "src/runtime/session/tied_session.hpp"

#include "src/runtime/memory/tensors.hpp"
#include "src/runtime/session/forwarding_session.hpp"
#include "src/runtime/session/tied_tensors.hpp"

#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::runtime {
namespace {

device& device_of(device_id where) {
    if (where.kind == device_kind::cpu)
        return get_device("cpu", 0);
    return get_device(where.kind == device_kind::cuda ? "cuda" : "hip", where.index);
}

class tied_session final : public forwarding_session {
public:
    tied_session(std::unique_ptr<session_impl> inner, std::shared_ptr<const executable_impl> owner)
        : forwarding_session(std::move(inner)), owner_(std::move(owner)), device_(&device_of(device())) {}

    std::vector<argument> run(const parameter_map& inputs) override {
        return run_into(get_device("cpu", 0), inputs, nullptr);
    }
    std::vector<argument> run_on_device(const parameter_map& inputs, void* stream) override {
        return run_into(*device_, inputs, stream);
    }

private:
    argument place_for(const tie_info& tie, const parameter_map& inputs, const shape& s) const {
        return reuse_buffer(inputs.at(owner_->inputs[tie.input].name), s, *device_);
    }

    /// One tensor for two tied inputs would get both outputs.
    void expect_own_memory(const parameter_map& inputs) const {
        std::map<const char*, std::string_view> starts;
        for (const tie_info& tie : owner_->ties) {
            const auto found = inputs.find(owner_->inputs[tie.input].name);
            if (found == inputs.end() || found->second.data() == nullptr || found->second.get_shape().elements() == 0)
                continue;
            if (const auto [first, is_new] = starts.emplace(found->second.data(), found->first); !is_new)
                fail("input '", found->first, "' overlaps input '", first->second,
                     "' in memory, and both are tied; give each memory of its own");
        }
    }

    std::vector<argument> run_into(runtime::device& where, const parameter_map& inputs, void* stream) {
        expect_own_memory(inputs);
        if (std::ranges::none_of(owner_->ties, &tie_info::in_place))
            return run_then_copy(where, inputs, stream);
        const symbol_values sizes = owner_->predict_sizes(owner_->bind_sizes(inputs), inputs);
        std::vector<argument> outputs;
        for (const tensor_info& output : owner_->outputs) {
            const shape s = output.type.substitute(sizes);
            const auto tie = std::ranges::find(owner_->ties, outputs.size(), &tie_info::output);
            outputs.push_back(tie == owner_->ties.end() ? allocate_on(where, s) : place_for(*tie, inputs, s));
        }
        inner().run_async(inputs, outputs, stream);
        synchronize();
        return outputs;
    }

    /// This needs no shapes in advance.
    std::vector<argument> run_then_copy(runtime::device& where, const parameter_map& inputs, void* stream) {
        const std::vector<argument> computed = inner().run_on_device(inputs, stream);
        std::vector<argument> outputs = computed;
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const auto tie = std::ranges::find(owner_->ties, i, &tie_info::output);
            if (tie != owner_->ties.end())
                outputs[i] = place_for(*tie, inputs, computed[i].get_shape());
            else if (where.id() != device())
                outputs[i] = allocate_on(where, computed[i].get_shape());
            else
                continue;
            if (!lies_within(computed[i], outputs[i]))
                copy_elements(*device_, outputs[i], computed[i], stream);
        }
        device_->wait(stream);
        return outputs;
    }

    std::shared_ptr<const executable_impl> owner_;
    runtime::device* device_;
};

} // namespace

std::unique_ptr<session_impl> with_ties(std::unique_ptr<session_impl> inner,
                                        std::shared_ptr<const executable_impl> owner) {
    return std::make_unique<tied_session>(std::move(inner), std::move(owner));
}

} // namespace ingot::runtime
