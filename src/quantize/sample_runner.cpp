#include "src/quantize/sample_runner.hpp"

#include <ingot/warning.hpp>

namespace ingot::quantizing {

target calibration_target(const target& t) {
    try {
        // Only a family of real GPUs takes an index, and only if that GPU is present.
        return make_target(to_text(t.family(), ':', t.device_index()));
    } catch (const error&) {
        return make_target("cpu");
    }
}

sample_runner::sample_runner(const compile_options& options, target device, std::size_t rounds,
                             progress_report progress)
    : options_(&options), device_(std::move(device)), progress_(std::move(progress)),
      total_(rounds * options.calibration.size()) {
    advance(0);
}

void sample_runner::run(const program& observer,
                        const std::function<void(std::size_t, const std::vector<argument>&)>& collect) {
    std::optional<executable> compiled;
    for (std::size_t sample = 0; sample < options_->calibration.size(); ++sample) {
        collect(sample, evaluate(observer, compiled, sample));
        advance(1);
    }
}

std::vector<argument> sample_runner::evaluate(const program& observer, std::optional<executable>& compiled,
                                              std::size_t sample) {
    if (!compiled)
        compiled = observer.compile(device_, {.use_cache = options_->use_cache});
    try {
        return compiled->eval(options_->calibration[sample]);
    } catch (const out_of_memory& failure) {
        if (device_.family() == "cpu")
            throw;
        warn(to_text("calibration moves from ", device_.name(), " to the CPU: ", failure.what()));
    } catch (const error& failure) {
        fail("calibration sample ", sample, ": ", failure.what());
    }
    device_ = make_target("cpu");
    compiled.reset();
    return evaluate(observer, compiled, sample);
}

void sample_runner::advance(std::size_t samples) {
    done_ += samples;
    if (progress_ && total_ > 0)
        progress_(done_, total_);
}

} // namespace ingot::quantizing
