#pragma once

#include <ingot/kernel.hpp>

/// Hopper's warpgroups: four neighbouring warps that multiply together, straight from shared memory. A product runs
/// beside the threads, which start it and later wait for it.
namespace ingot::gpu {

/// A warpgroup begins at a thread whose number is a multiple of this.
inline constexpr int warpgroup_threads = 128;
inline constexpr int warpgroup_warps = 4;
/// The rows of one product, and the bytes of its K.
inline constexpr int wgmma_rows = 64;
inline constexpr int wgmma_k_bytes = 32;

/// An operand in shared memory, as rows (M for the left one, N for the right) by K. It lies as
/// `shared_layout::for_tma` says, or with lines of 16 bytes along K as `unswizzled_panels` does. Then it may begin at
/// any line.
struct wgmma_operand {
    /// The start of a line whose number is a multiple of 8.
    kernel::buffer start;
    /// Of a panel.
    int lines = 0;
    int line_bytes = 128;
    /// True if lines run along K. Otherwise they run along the rows, which only half and bf16 can.
    bool k_major = true;
    /// Where the product begins, from `start` on. A row is a multiple of 8, or of a line if lines run along the rows.
    int row = 0;
    int k = 0;
    /// With no swizzle: the lines from each 8 rows to the next.
    int pitch = 8;
};

inline element_type wgmma_accumulator_type(element_type operand) { return is_float(operand) ? float_type : int32_type; }

/// float32 is taken as TF32, by dropping bits.
inline bool has_wgmma(element_type operand) {
    return operand == half_type || operand == bf16_type || operand == float_type || operand == int8_type ||
           operand == uint8_type || operand == fp8e4m3fn_type || operand == fp8e5m2_type;
}

/// Accumulators are scalars, `n / 2` in each thread, for an `n` that is a multiple of 8 up to 256 (of 16 for integers).
/// Number `4j + 2h + i` of lane `4g + t` of the warpgroup's warp `w` is at row `16w + 8h + g` and column `8j + 2t + i`.
///
/// A product goes `fence`, `multiply`..., `commit`, `wait`, in all threads of a warpgroup. From `multiply` until a wait
/// that covers it and is given its accumulators, those may only go into another `multiply` or `fence`.
class wgmma_primitives {
public:
    virtual ~wgmma_primitives() = default;

    /// Comes before the first product, and after any other code has touched accumulators or a left operand in
    /// registers.
    virtual kernel::values fence(kernel::function& f, const kernel::values& registers) const = 0;
    /// Starts `accumulators[m, n] += left[m, k] * right[n, k]`; where the bool `adds` is false, `=`.
    virtual kernel::values multiply(const wgmma_operand& left, const wgmma_operand& right,
                                    const kernel::values& accumulators, const kernel::value& adds) const = 0;
    /// `left` is 16 bytes in the layout of `mma.sync`: for 16-bit types, that of eight neighbouring accumulators. It
    /// must have come through `fence`, as int32 words, or else may be computed too late for that.
    virtual kernel::values multiply(const kernel::value& left, const wgmma_operand& right,
                                    const kernel::values& accumulators, const kernel::value& adds) const = 0;
    virtual void commit(kernel::function& f) const = 0;
    /// Waits until at most `pending` of the newest committed sets are in flight; this warp has then read the others'
    /// operands. Gives `accumulators`, which may be none, ready for use.
    virtual kernel::values wait(kernel::function& f, int pending, const kernel::values& accumulators) const = 0;

    /// All threads of a warpgroup give up registers, or wait for more, until each has `count`: a multiple of 8 from 24
    /// to 256. Threads start with equal shares of 65,536. Each role must be one side of a single branch.
    virtual void release_registers(kernel::function& f, int count) const = 0;
    virtual void claim_registers(kernel::function& f, int count) const = 0;
    /// Waits at one of the barriers 1 to 15 (an int32) until `threads`, in whole warps, wait or have arrived there.
    /// It orders their accesses to shared memory.
    virtual void sync_named_barrier(const kernel::value& barrier, int threads) const = 0;
    virtual void arrive_at_named_barrier(const kernel::value& barrier, int threads) const = 0;
};

} // namespace ingot::gpu
