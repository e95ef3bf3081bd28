#pragma once

#include "src/runtime/program/executable_impl.hpp"

namespace ingot::runtime {

/// A session that wraps another, and changes only how some calls run.
class forwarding_session : public session_impl {
public:
    explicit forwarding_session(std::unique_ptr<session_impl> inner) : inner_(std::move(inner)) {}

    device_id device() const override { return inner_->device(); }
    void synchronize() override { inner_->synchronize(); }
    void report_fault() override { inner_->report_fault(); }
    argument allocate(const shape& s) override { return inner_->allocate(s); }
    argument to_device(const argument& host) override { return inner_->to_device(host); }
    argument to_host(const argument& on_device) override { return inner_->to_host(on_device); }
    void run_async(const parameter_map& inputs, const std::vector<argument>& outputs, void* stream) override {
        inner_->run_async(inputs, outputs, stream);
    }
    std::vector<kernel_timing> profile(const parameter_map& inputs, std::size_t iterations) override {
        return inner_->profile(inputs, iterations);
    }

protected:
    session_impl& inner() const { return *inner_; }

private:
    std::unique_ptr<session_impl> inner_;
};

} // namespace ingot::runtime
