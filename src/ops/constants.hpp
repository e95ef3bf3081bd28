#pragma once

#include <ingot/expr.hpp>

#include <algorithm>
#include <optional>

namespace ingot::op {

/// The numbers, unless one of them has a symbol.
inline std::optional<std::vector<std::int64_t>> constants_of(const std::vector<expr>& values) {
    if (!std::ranges::all_of(values, &expr::is_constant))
        return std::nullopt;
    std::vector<std::int64_t> constants(values.size());
    std::ranges::transform(values, constants.begin(), &expr::constant);
    return constants;
}

} // namespace ingot::op
