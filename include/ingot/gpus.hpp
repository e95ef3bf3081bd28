#pragma once

#include <map>
#include <string>
#include <vector>

namespace ingot {

struct gpu_info {
    /// Such as `cuda:1`.
    std::string device;
    /// What its driver calls the card.
    std::string name;
    /// The target that it gets, such as `cuda:sm_90a`; empty if Ingot does not compile for its chip.
    std::string target;
};

struct gpu_report {
    std::vector<gpu_info> found;
    /// Why a family, `cuda` or `hip`, has no GPU, and why a device has no target.
    std::map<std::string, std::string> problems;
};

/// Asks each family's driver. That opens every GPU, as a session would.
gpu_report find_gpus();

} // namespace ingot
