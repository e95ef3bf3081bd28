#pragma once

#include "targets/gpu/block.hpp"

namespace ingot::gpu {

inline constexpr int window_threads = 128;

/// One direction in which a window slides.
struct window_axis {
    /// The domain's axes for the window's positions, and for the *taps* within it.
    std::size_t axis = 0;
    std::size_t tap_axis = 0;
    std::int64_t stride = 1;
    std::int64_t dilation = 1;
};

/// The results that one thread of a reduction over windows takes.
struct window_patch {
    /// Along the window's last two axes.
    int rows = 1;
    int columns = 1;
    /// Along the axis that is innermost in memory.
    int lanes = 1;
    /// How many of the window's first axes are walked in a loop. The others are unrolled.
    std::size_t looped_axes = 0;

    std::string name() const;
};

/// A reduce kernel whose rows are windows that overlap.
struct window_problem {
    /// Nothing if the kernel is of another kind.
    static std::optional<window_problem> of(const codegen::fused_kernel& source);

    std::vector<expr> dims;
    /// The axes of the results, from outermost to innermost in memory.
    std::vector<std::size_t> kept;
    std::vector<window_axis> windows;

    /// The window's lengths along its axes from `first` up to `end`.
    std::vector<expr> tap_counts(std::size_t first, std::size_t end) const;
    std::int64_t taps() const { return product(tap_counts(0, windows.size())).constant(); }
    /// A patch's results along an axis of the domain, apart from its lanes.
    int side(const window_patch& patch, std::size_t axis) const;
    /// The number of patches along each of `kept`.
    std::vector<expr> grid(const window_patch& patch) const;
};

/// The two factors of each term of a sum of products; else the reduction's input alone.
std::vector<instruction_ref> factors_of(instruction_ref core);

/// Emits the kernel, and gives its number of blocks. No side of the patch is longer than the results. Along the
/// innermost axis its side is 1, and its lanes divide the extent.
expr generate_window_reduce(const chip& target, codegen::emitter& body, const window_problem& problem,
                            const window_patch& patch);

} // namespace ingot::gpu
