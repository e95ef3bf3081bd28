#include "commands.hpp"
#include "files.hpp"
#include "model.hpp"
#include "perf_page.hpp"
#include "saved.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>

namespace ingot::driver {
namespace {

/// A tied output that keeps its size is written in place, as it would be in use.
std::vector<argument> make_outputs(const executable& exe, session& s, const parameter_map& inputs) {
    std::vector<argument> outputs;
    for (const shape& output : exe.output_shapes(inputs))
        outputs.push_back(s.allocate(output));
    for (const tie_info& tie : exe.ties())
        if (const argument& input = inputs.at(exe.inputs()[tie.input].name);
            input.get_shape() == outputs[tie.output].get_shape())
            outputs[tie.output] = input;
    return outputs;
}

/// The milliseconds of each call, sorted. Inputs and outputs are on the device, unless the copies are asked for.
struct call_times {
    /// From its start to its end, and until the host is free again.
    std::vector<double> whole;
    std::vector<double> queuing;
};

/// Leaves `inputs` on the device.
call_times time_calls(const executable& exe, session& s, parameter_map& inputs, const options& given) {
    const std::size_t iterations = given.iterations;
    const bool with_copies = given.has("--enable-offload-copy");
    const parameter_map on_host = with_copies ? inputs : parameter_map{};
    for (auto& [name, input] : inputs)
        input = s.to_device(input);
    const bool is_predicted = exe.predicts_output_shapes() && !with_copies;
    const std::vector<argument> outputs = is_predicted ? make_outputs(exe, s, inputs) : std::vector<argument>{};
    const std::size_t warm_up = 2 + iterations / 10;
    call_times times;
    for (std::size_t i = 0; i < warm_up + iterations; ++i) {
        const auto start = std::chrono::steady_clock::now();
        const auto taken = [&] {
            return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
        };
        if (with_copies)
            s.run(on_host);
        else if (is_predicted)
            s.run_async(inputs, outputs);
        else
            s.run_on_device(inputs);
        const double queuing = taken();
        s.synchronize();
        if (i >= warm_up) {
            times.whole.push_back(taken());
            times.queuing.push_back(queuing);
        }
    }
    std::ranges::sort(times.whole);
    std::ranges::sort(times.queuing);
    return times;
}

double mean_of(const std::vector<double>& times) {
    return std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
}

void add_latency(report& r, const std::vector<double>& times) {
    const auto percentile = [&](std::size_t p) { return times[(times.size() * p + 99) / 100 - 1]; };
    const double mean = mean_of(times);
    r.facts.insert(r.facts.end(), {{{"iterations", "Calls timed"}, std::ssize(times)},
                                   {{"min_ms"}, times.front()},
                                   {{"mean_ms"}, mean},
                                   {{"p50_ms", "Latency, median (ms)"}, percentile(50)},
                                   {{"p90_ms", "Latency, 90th percentile (ms)"}, percentile(90)},
                                   {{"p99_ms", "Latency, 99th percentile (ms)"}, percentile(99)},
                                   {{"calls_per_second", "Throughput (calls/s)"}, 1000 / mean}});
}

/// The type in which the model's matrix products are taken to run.
element_type product_type(const executable& exe, const options& given) {
    for (const std::vector<tensor_info>* tensors : {&exe.inputs(), &exe.outputs()})
        for (const tensor_info& tensor : *tensors)
            if (tensor.type.type() == half_type || tensor.type.type() == bf16_type)
                return tensor.type.type();
    return given.compiling.precision;
}

roofline find_roofline(const executable& exe, const std::vector<kernel_total>& totals, const options& given,
                       report& r) {
    const bool is_given = !given.roofline.empty();
    roofline roof = is_given ? roofline{given.roofline[0] * 1e9, given.roofline[1] * 1e12}
                             : measure_roofline(make_target(exe.target_name()).on_device(exe.device_index()),
                                                product_type(exe, given), given.compiling);
    if (!roof.is_known())
        return roof;
    // A kernel in a narrower type may beat the product that was timed.
    for (const kernel_total& kernel : totals)
        if (!is_given)
            roof.flops_per_second = std::max(roof.flops_per_second, kernel.tflop_per_second() * 1e12);
    const std::string source = is_given ? "given" : "measured";
    r.facts.push_back({{"roofline_gb_per_s", "Roofline, " + source + " (GB/s)"}, roof.bytes_per_second / 1e9});
    r.facts.push_back({{"roofline_tflop_per_s", "Roofline, " + source + " (TFLOP/s)"}, roof.flops_per_second / 1e12});
    return roof;
}

std::string summarize_nodes(const std::vector<std::string>& nodes) {
    return nodes.empty() ? "" : nodes.front() + (nodes.size() > 1 ? to_text(" +", nodes.size() - 1) : "");
}

table kernel_table(std::string key, const std::vector<kernel_total>& kernels, const roofline& roof) {
    double total = 0;
    for (const kernel_total& kernel : kernels)
        total += kernel.seconds;
    const auto if_known = [&](const char* text) { return roof.is_known() ? text : ""; };
    const bool has_nodes = std::ranges::any_of(kernels, [](const kernel_total& it) { return !it.info.nodes.empty(); });
    table result{std::move(key),
                 {{"name", "kernel"},
                  {"family", "family"},
                  {"launches", "launches"},
                  {"time_us", "time (us)"},
                  {"percent", "%"},
                  {"gb_per_s", "GB/s"},
                  {"tflop_per_s", "TFLOP/s"},
                  {if_known("roofline_percent"), if_known("% of roofline")},
                  {if_known("limit"), if_known("limit")},
                  {"", has_nodes ? "nodes" : ""},
                  {"", "fused ops"},
                  {"ops"},
                  {"nodes"}}};
    for (const kernel_total& it : kernels)
        result.rows.push_back({it.info.name, it.info.family, it.launches, it.seconds * 1e6,
                               total > 0 ? 100 * it.seconds / total : 0, it.gb_per_second(), it.tflop_per_second(),
                               it.share_of(roof), it.limit_under(roof), summarize_nodes(it.info.nodes),
                               summarize_ops(it.info), it.info.ops, it.info.nodes});
    return result;
}

std::vector<kernel_links> links_of(const executable& exe, const options& given) {
    if (is_saved(given.model))
        return {};
    const program p = load_model(given);
    return link_kernels(p.optimize(make_target(exe.target_name()), compile_options_of(p, given)), exe);
}

std::string trace_of(const std::vector<kernel_info>& kernels, const std::vector<kernel_timing>& timings) {
    std::vector<trace_event> events;
    for (std::size_t i = 0; i < timings.size(); ++i)
        events.push_back(
            {kernels[i].name, timings[i].seconds * 1e6, {{{"ops"}, kernels[i].ops}, {{"nodes"}, kernels[i].nodes}}});
    return trace_json(events);
}

} // namespace

report time_command(const options& given) {
    report r;
    auto [exe, inputs] = prepare_call(given, r);
    session s = exe.create_session();
    const std::vector<double> times = time_calls(exe, s, inputs, given).whole;
    add_latency(r, times);
    // Scripts that were written for MIGraphX look for this line.
    if (!given.json)
        r.text = to_text("Total time: ", mean_of(times), "ms\n");
    return r;
}

report perf_command(const options& given) {
    report r;
    auto [exe, inputs] = prepare_call(given, r);
    for (const std::string& path : {given.page, given.trace})
        expect_not_a_source(path, files_read());
    if (!exe.constant_inputs().empty())
        fail("the kernels depend on the values of the inputs ", exe.constant_inputs(),
             "; give those with --input-value");

    session s = exe.create_session();
    const call_times times = time_calls(exe, s, inputs, given);
    add_latency(r, times.whole);
    if (s.device().kind != device_kind::cpu)
        r.facts.push_back({{"host_ms", "Host's time, median (ms)"}, times.queuing[times.queuing.size() / 2]});

    const std::vector<kernel_timing> timings = s.profile(inputs, given.iterations);
    std::vector<kernel_total> launches;
    std::ranges::transform(exe.kernels(), timings, std::back_inserter(launches), total_of);
    const std::vector<kernel_total> totals = totals_by_kernel(launches);
    const roofline roof = find_roofline(exe, totals, given, r);
    // People get the totals. JSON also has each launch.
    r.tables.insert(r.tables.begin(), {kernel_table("kernels", launches, roof), kernel_table("totals", totals, roof)});
    for (label& column : r.tables.front().columns)
        column.heading.clear();
    add_slow_paths(exe, given, r);
    if (!given.page.empty())
        write_file(given.page,
                   to_html({given.model, r, roof, launches, links_of(exe, given), totals, exe.slow_paths()}));
    if (!given.trace.empty())
        write_file(given.trace, trace_of(exe.kernels(), timings));
    return r;
}

} // namespace ingot::driver
