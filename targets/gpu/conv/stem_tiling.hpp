#pragma once

#include "src/ops/primitives.hpp"
#include "targets/gpu/block.hpp"
#include "targets/gpu/gemm/problem.hpp"

namespace ingot::gpu {

/// The results that a block takes at one time of a convolution of few channels, and how its warps share them.
struct stem_tiling {
    /// Positions of the window, along the image's last two axes.
    int rows = 1;
    int columns = 0;
    /// A warp multiplies this many of the matrix instruction's filters by this many of its positions at once.
    int filter_units = 1;
    int position_units = 1;
    int filter_warps = 1;
    int position_warps = 1;
    /// The most blocks for each multiprocessor. They take further tiles in turn.
    int resident_blocks = 1;

    int warps() const { return filter_warps * position_warps; }
    std::string name() const;
};

/// The windows of an image that has too few channels to fill an aligned piece, as a matrix instruction takes them.
/// In shared memory, zeros fill up a *pixel* to a power of two of channels.
struct stem_windows {
    const matrix_instruction* unit = nullptr;
    int channels = 0;
    op::unfold slide;

    int pixel() const;
    int pixel_bytes() const;
    int taps() const;
    /// How many instructions cover a window.
    int steps() const;
    /// A filter's line in shared memory. It spans all banks, so that a swizzle can spread the filters over them.
    int filter_pitch() const;
    int filters_in(const stem_tiling& tile) const { return tile.filter_warps * tile.filter_units * unit->m; }
    /// A tile's positions along each axis, and the pixels that they read.
    std::vector<expr> sides(const stem_tiling& tile) const;
    std::vector<expr> patch(const stem_tiling& tile) const;
    /// The same as it lies in shared memory, with padded lines.
    std::vector<expr> stored_patch(const stem_tiling& tile) const;
};

/// A product whose left operand is such windows: a row for each position, and along the depth the taps and, innermost,
/// the channels.
struct stem_problem {
    /// Nothing if the product is another, or `has_stem_kernel` is false of it.
    static std::optional<stem_problem> of(const chip& target, const codegen::fused_kernel& source);

    gemm_problem gemm;
    stem_windows windows;
    /// [batch, channels, axes...], with its borders.
    instruction_ref image = nullptr;
    /// The batch, and the positions along each axis.
    std::vector<expr> positions;

    /// The number of tiles along each of `positions`.
    std::vector<expr> grid(const stem_tiling& tile) const;
};

/// Emits the kernel, and gives its number of blocks.
expr generate_stem(const chip& target, codegen::emitter& body, const stem_problem& problem, const stem_tiling& tile);

} // namespace ingot::gpu
