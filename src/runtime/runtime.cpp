#include "src/runtime/runtime.hpp"

#include "src/runtime/device/cpu/features.hpp"
#include "src/runtime/program/control_sizes.hpp"
#include "src/runtime/session/device_session.hpp"
#include "src/runtime/session/staged_session.hpp"

#include <ingot/error.hpp>

#include <mutex>

namespace ingot::runtime {
namespace {

class host_executable final : public executable_impl {
public:
    explicit host_executable(host_program program) : program_(std::move(program)) {
        target_name = program_.chip.empty() ? program_.family : program_.family + ":" + program_.chip;
        inputs = program_.inputs;
        outputs = program_.outputs;
        metadata = program_.metadata;
        slow_paths = program_.slow_paths;
        for (const host_step& step : program_.steps) {
            if (const auto* kernel = std::get_if<launch_step>(&step))
                kernels.push_back(kernel->info);
            else if (const auto* check = std::get_if<check_step>(&step))
                checks.emplace_back(check->condition, check->message);
        }
        for (const tied_buffer& tie : program_.ties)
            ties.push_back({tie.output, tie.input, tie.how != tied_buffer::method::copied});
        synchronizes = reads_from_device(program_);
        predicts_output_shapes = predicts_output_sizes(program_);
    }

    symbol_values predict_sizes(symbol_values from_inputs, const parameter_map& values) const override {
        return program_.control.empty() ? from_inputs : predict_output_sizes(program_, std::move(from_inputs), values);
    }

    std::unique_ptr<session_impl> create_session(const session_options& options) const override {
        if (!program_.defect.empty())
            throw device_error(program_.defect);
        expect_host_features(program_);
        device& where = get_device(program_.family, options.device);
        const std::scoped_lock lock(mutex_);
        const loaded_program& loaded = loaded_.try_emplace(options.device, program_, where).first->second;
        return (program_.control.empty() ? make_device_session : make_staged_session)(shared_from_this(), loaded);
    }

    const host_program& program() const { return program_; }

private:
    host_program program_;
    mutable std::mutex mutex_;
    mutable std::map<int, loaded_program> loaded_;
};

} // namespace

executable make_executable(host_program program) {
    return executable(std::make_shared<host_executable>(std::move(program)));
}

const host_program* program_of(const executable& exe) {
    const auto* host = dynamic_cast<const host_executable*>(&exe.impl());
    return host != nullptr ? &host->program() : nullptr;
}

} // namespace ingot::runtime
