#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace ingot::verification {

/// The cores that this process may use.
std::size_t available_cores();

/// Runs `job(0)` to `job(count - 1)` in up to `workers` child processes, and returns those that did not give true.
///
/// A job that crashes or hangs is told to `report_crash`, in this process, and the others go on. A child ends after
/// a job that fails, since a fault on a GPU spoils its context. The caller must not yet have threads or an open GPU.
std::vector<std::size_t> run_in_workers(std::size_t count, std::size_t workers,
                                        const std::function<bool(std::size_t)>& job,
                                        const std::function<void(std::size_t, const std::string& how)>& report_crash);

/// Runs one job in a child process. True if it gave true; a crash is printed if it is `named`.
bool run_in_child(const std::function<bool()>& job, const std::string& named = {});

} // namespace ingot::verification
