#pragma once

#include <ingot/executable.hpp>

namespace ingot {

namespace runtime {
class recompiler;
}

/// What stands behind a `session`: a host program on a device, or the reference interpreter.
class session_impl {
public:
    virtual ~session_impl() = default;

    virtual device_id device() const = 0;
    virtual std::vector<argument> run(const parameter_map& inputs) = 0;
    /// This serves a session whose device is the host.
    virtual std::vector<argument> run_on_device(const parameter_map& inputs, void* /*stream*/) { return run(inputs); }
    virtual void run_async(const parameter_map& inputs, const std::vector<argument>& outputs, void* stream) = 0;
    virtual void synchronize() = 0;
    /// This serves a session that queues nothing.
    virtual void report_fault() {}
    virtual argument allocate(const shape& s) = 0;
    virtual argument to_device(const argument& host) = 0;
    virtual argument to_host(const argument& on_device) = 0;
    virtual std::vector<kernel_timing> profile(const parameter_map& inputs, std::size_t iterations) = 0;
};

/// What stands behind an `executable`.
class executable_impl : public std::enable_shared_from_this<executable_impl> {
public:
    std::string target_name;
    std::vector<tensor_info> inputs;
    std::vector<tensor_info> outputs;
    std::vector<kernel_info> kernels;
    std::vector<slow_path> slow_paths;
    std::map<std::string, std::string> metadata;
    /// Conditions on the sizes, each with what to say when it fails.
    std::vector<std::pair<expr, std::string>> checks;
    std::vector<tie_info> ties;
    std::vector<std::string> constant_inputs;
    bool synchronizes = false;
    bool predicts_output_shapes = true;
    /// Null unless it can compile again for sizes that its importer did not expect. A saved one cannot.
    std::shared_ptr<const runtime::recompiler> recompiler;

    virtual ~executable_impl() = default;
    virtual std::unique_ptr<session_impl> create_session(const session_options& options) const = 0;
    /// Every symbol of the outputs' shapes. It is asked only if `predicts_output_shapes`.
    /// `values` has the inputs themselves, or nothing if the caller gave only their shapes.
    virtual symbol_values predict_sizes(symbol_values from_inputs, const parameter_map& /*values*/) const {
        return from_inputs;
    }

    /// The symbols' values in a call. An error names the input that is missing, unknown, of the wrong type or shape,
    /// out of its range or at odds with another, or the inputs whose sizes fail a check.
    symbol_values bind_sizes(const std::map<std::string, shape>& given) const;
    symbol_values bind_sizes(const parameter_map& given) const;
};

} // namespace ingot
