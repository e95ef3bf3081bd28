#pragma once

#include "src/runtime/program/executable_impl.hpp"

namespace ingot::runtime {

/// Makes `run` and `run_on_device` put each tied output in its input's buffer.
std::unique_ptr<session_impl> with_ties(std::unique_ptr<session_impl> inner,
                                        std::shared_ptr<const executable_impl> owner);

} // namespace ingot::runtime
