#pragma once

#include <ingot/program.hpp>

namespace ingot {

/// Compiles programs that differ in their weights, such as the fine-tunes of one model, and builds each kernel once.
/// The passes run for each program, so whatever they fold, join or pack is made from its own weights.
/// Copies share the kernels, and any number of threads may use them.
class refitter {
public:
    using progress_report = decltype(compile_options::progress);

    /// What the options refer to must live as long as this does.
    refitter(target t, compile_options options);

    /// The executable that `program::compile` would give. `progress` is told of the kernels that are new, and
    /// `calibration_progress` of the samples that have run.
    [[nodiscard]] executable compile(const program& p, const progress_report& progress = {},
                                     const progress_report& calibration_progress = {}) const;

private:
    struct state;
    std::shared_ptr<state> state_;
};

} // namespace ingot
