#pragma once

#include <ingot/program.hpp>

namespace ingot::quantizing {

using progress_report = decltype(compile_options::progress);

/// The GPU that `t` names if this machine has it, and otherwise the CPU.
target calibration_target(const target& t);

/// Runs the calibration samples through programs that measure a model.
class sample_runner {
public:
    /// `progress` is told how many samples have run, of those in all `rounds`.
    sample_runner(const compile_options& options, target device, std::size_t rounds, progress_report progress);

    /// One round. Where a GPU has too little memory, this warns, and it and all later rounds go on on the CPU.
    void run(const program& observer, const std::function<void(std::size_t, const std::vector<argument>&)>& collect);
    /// A round that turned out to have nothing to measure.
    void skip() { advance(options_->calibration.size()); }

private:
    std::vector<argument> evaluate(const program& observer, std::optional<executable>& compiled, std::size_t sample);
    void advance(std::size_t samples);

    const compile_options* options_;
    target device_;
    progress_report progress_;
    std::size_t done_ = 0;
    std::size_t total_;
};

} // namespace ingot::quantizing
