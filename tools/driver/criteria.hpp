#pragma once

#include "options.hpp"

#include <ingot/verify.hpp>

namespace ingot::driver {

/// What `verify` holds results to: the library's comparison, and the bound of --rms-tol.
struct criteria {
    explicit criteria(const options& given);

    /// With nothing `expected`, `ref` gives that.
    verify_report compare(const program& p, const parameter_map& inputs, const std::vector<argument>& actual,
                          std::vector<argument> expected) const;

    verify_options settings;
    std::optional<double> rms;
};

} // namespace ingot::driver
