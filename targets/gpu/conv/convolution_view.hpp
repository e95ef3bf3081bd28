#pragma once

#include "src/ops/primitives.hpp"
#include "targets/codegen/fused_kernel.hpp"

namespace ingot::gpu {

/// A product whose left operand is a view of windows: a matrix for each group, with a row for each position, and along
/// K the taps and, innermost, the group's channels.
struct convolution_view {
    /// Nothing if the kernel has another product, or several.
    static std::optional<convolution_view> of(const codegen::fused_kernel& source);

    /// [batch, channels, axes...], with its borders.
    instruction_ref image = nullptr;
    op::unfold slide;
    /// The product's batch, which is empty for one group.
    std::vector<expr> groups;
    /// Of a group.
    std::int64_t channels = 0;
    /// The batch, and the positions along each axis.
    std::vector<expr> positions;
};

} // namespace ingot::gpu
