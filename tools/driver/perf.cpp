#include "commands.hpp"
#include "files.hpp"
#include "model.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>

namespace ingot::driver {
namespace {

/// The milliseconds of each call, sorted: from queuing it to its end, with inputs and outputs on the device.
std::vector<double> time_calls(session& s, const parameter_map& inputs, const std::vector<argument>& outputs,
                               std::size_t iterations) {
    const std::size_t warm_up = 1 + iterations / 10;
    std::vector<double> times;
    for (std::size_t i = 0; i < warm_up + iterations; ++i) {
        const auto start = std::chrono::steady_clock::now();
        s.run_async(inputs, outputs);
        s.synchronize();
        const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
        if (i >= warm_up)
            times.push_back(taken.count());
    }
    std::ranges::sort(times);
    return times;
}

void add_latency(report& r, const std::vector<double>& times) {
    const auto percentile = [&](std::size_t p) { return times[(times.size() * p + 99) / 100 - 1]; };
    const double mean = std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
    r.facts.insert(r.facts.end(), {{{"iterations", "Calls timed"}, std::ssize(times)},
                                   {{"min_ms"}, times.front()},
                                   {{"mean_ms"}, mean},
                                   {{"p50_ms", "Latency, median (ms)"}, percentile(50)},
                                   {{"p90_ms", "Latency, 90th percentile (ms)"}, percentile(90)},
                                   {{"p99_ms", "Latency, 99th percentile (ms)"}, percentile(99)},
                                   {{"calls_per_second", "Throughput (calls/s)"}, 1000 / mean}});
}

table kernel_table(const std::vector<kernel_info>& kernels, const std::vector<kernel_timing>& timings) {
    const auto ratio = [](auto amount, double divisor) {
        return divisor > 0 ? static_cast<double>(amount) / divisor : 0;
    };
    double total = 0;
    for (const kernel_timing& timing : timings)
        total += timing.seconds;
    table result{"kernels",
                 {{"name", "kernel"},
                  {"family", "family"},
                  {"time_us", "time (us)"},
                  {"percent", "%"},
                  {"gb_per_s", "GB/s"},
                  {"tflop_per_s", "TFLOP/s"},
                  {"", "fused ops"},
                  {"ops"},
                  {"nodes"}}};
    for (std::size_t i = 0; i < timings.size(); ++i) {
        const auto& [seconds, bytes, flops] = timings[i];
        result.rows.push_back({kernels[i].name, kernels[i].family, seconds * 1e6, 100 * ratio(seconds, total),
                               ratio(bytes, seconds) / 1e9, ratio(flops, seconds) / 1e12, summarize_ops(kernels[i]),
                               kernels[i].ops, kernels[i].nodes});
    }
    return result;
}

std::string trace_of(const std::vector<kernel_info>& kernels, const std::vector<kernel_timing>& timings) {
    std::vector<trace_event> events;
    for (std::size_t i = 0; i < timings.size(); ++i)
        events.push_back(
            {kernels[i].name, timings[i].seconds * 1e6, {{{"ops"}, kernels[i].ops}, {{"nodes"}, kernels[i].nodes}}});
    return trace_json(events);
}

} // namespace

report perf_command(const options& given) {
    report r;
    auto [exe, inputs] = prepare_call(given, r);

    session s = exe.create_session();
    std::vector<argument> outputs;
    for (const shape& output : exe.output_shapes(inputs))
        outputs.push_back(s.allocate(output));
    for (auto& [name, input] : inputs)
        input = s.to_device(input);
    add_latency(r, time_calls(s, inputs, outputs, given.iterations));

    const std::vector<kernel_timing> timings = s.profile(inputs, given.iterations);
    r.tables = {kernel_table(exe.kernels(), timings)};
    if (!given.trace.empty())
        write_file(given.trace, trace_of(exe.kernels(), timings));
    return r;
}

} // namespace ingot::driver
