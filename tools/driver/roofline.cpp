#include "roofline.hpp"

#include <ingot/make_op.hpp>

#include <algorithm>
#include <cstring>

namespace ingot::driver {
namespace {

/// These bytes are a small normal number in every floating-point type. Writing them also brings the pages in.
argument filled(const shape& s) {
    const argument tensor(s);
    std::memset(tensor.data(), 0x3c, s.bytes());
    return tensor;
}

/// The work and the time of a program of one op on one input, and perhaps a constant.
kernel_total time_op(const target& t, const compile_options& settings, std::string_view op, const shape& s,
                     bool with_constant) {
    constexpr std::size_t iterations = 5;
    program p;
    module& m = *p.get_main_module();
    std::vector<instruction_ref> operands{m.add_parameter("x", s)};
    const argument x = filled(s);
    if (with_constant) {
        // A constant of one value would become an expression.
        x.data()[0] = 1;
        operands.push_back(m.add_literal(literal{x}));
    }
    m.add_instruction(make_op(op), operands);
    session device = p.compile(t, settings).create_session();
    const std::vector<kernel_timing> timings = device.profile({{"x", device.to_device(x)}}, iterations);
    return total_of({}, std::ranges::max(timings, {}, &kernel_timing::flops));
}

} // namespace

roofline measure_roofline(const target& t, element_type type, const compile_options& settings) {
    if (t.family() == "ref" || t.family() == "sim")
        return {};
    const bool is_host = t.family() == "cpu";
    const std::int64_t streamed = is_host ? 1 << 24 : 1 << 26;
    const std::int64_t side = is_host ? 768 : 4096;
    const compile_options plain{.tf32 = settings.tf32};
    return {1e9 * time_op(t, plain, "neg", {float_type, {streamed}}, false).gb_per_second(),
            1e12 * time_op(t, plain, "dot", {type, {side, side}}, true).tflop_per_second()};
}

double kernel_total::share_of(const roofline& roof) const {
    if (!roof.is_known() || seconds <= 0)
        return 0;
    return 100 * std::max(bytes / roof.bytes_per_second, flops / roof.flops_per_second) / seconds;
}

std::string kernel_total::limit_under(const roofline& roof) const {
    // About what it takes to start a kernel, or to wake the CPU's threads.
    constexpr double launch_seconds = 2e-6;
    if (!roof.is_known())
        return {};
    const double moving = bytes / roof.bytes_per_second;
    const double computing = flops / roof.flops_per_second;
    if (std::max(moving, computing) < launch_seconds * static_cast<double>(launches))
        return "latency";
    return moving > computing ? "memory" : "compute";
}

kernel_total total_of(const kernel_info& kernel, const kernel_timing& timing) {
    return {kernel, 1, timing.seconds, static_cast<double>(timing.bytes), static_cast<double>(timing.flops)};
}

std::vector<kernel_total> totals_by_kernel(const std::vector<kernel_total>& launches) {
    std::vector<kernel_total> totals;
    std::map<std::string, std::size_t> positions;
    for (const kernel_total& one : launches) {
        const auto [entry, is_new] = positions.try_emplace(one.info.name, totals.size());
        if (is_new) {
            totals.push_back(one);
            continue;
        }
        kernel_total& total = totals[entry->second];
        total.info.nodes.insert(total.info.nodes.end(), one.info.nodes.begin(), one.info.nodes.end());
        ++total.launches;
        total.seconds += one.seconds;
        total.bytes += one.bytes;
        total.flops += one.flops;
    }
    std::ranges::sort(totals, std::greater{}, &kernel_total::seconds);
    return totals;
}

} // namespace ingot::driver
