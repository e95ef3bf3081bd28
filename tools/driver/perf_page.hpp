#pragma once

#include "kernel_graph.hpp"
#include "report.hpp"
#include "roofline.hpp"

namespace ingot::driver {

struct perf_page {
    std::string title;
    /// What `perf` prints.
    report printed;
    roofline roof;
    /// Each launch in order, and if they are known, their links.
    std::vector<kernel_total> launches;
    std::vector<kernel_links> links;
    std::vector<kernel_total> totals;
    std::vector<slow_path> slow_paths;
};

/// One HTML page that needs no other file and has no script: the table, a roofline plot, and the graph of kernels.
std::string to_html(const perf_page& page);

} // namespace ingot::driver
