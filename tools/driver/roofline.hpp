#pragma once

#include <ingot/program.hpp>

namespace ingot::driver {

/// What a device can do in a second. Both are 0 where that has no meaning: on `ref` and in the simulator.
struct roofline {
    double bytes_per_second = 0;
    double flops_per_second = 0;

    bool is_known() const { return bytes_per_second > 0 && flops_per_second > 0; }
};

/// Times a large streaming kernel, and a large matrix product of operands of `type`.
roofline measure_roofline(const target& t, element_type type, const compile_options& settings);

/// The launches of one kernel in a call, taken together.
struct kernel_total {
    /// The first of them, with the nodes of all.
    kernel_info info;
    std::int64_t launches = 0;
    double seconds = 0;
    double bytes = 0;
    double flops = 0;

    double gb_per_second() const { return seconds > 0 ? bytes / seconds / 1e9 : 0; }
    double tflop_per_second() const { return seconds > 0 ? flops / seconds / 1e12 : 0; }
    /// The least time that the roofline allows, as a percentage of the time taken.
    double share_of(const roofline& roof) const;
    /// `memory`, `compute`, or `latency` if there is too little work for either to matter.
    std::string limit_under(const roofline& roof) const;
};

kernel_total total_of(const kernel_info& kernel, const kernel_timing& timing);

/// One entry for each distinct kernel, slowest first.
std::vector<kernel_total> totals_by_kernel(const std::vector<kernel_total>& launches);

} // namespace ingot::driver
