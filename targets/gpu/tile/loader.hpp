#pragma once

#include "targets/gpu/tile/shared_tile.hpp"
#include "targets/gpu/tile/tile_source.hpp"

namespace ingot::gpu {

/// From the best to the one that always works.
enum class load_means : std::uint8_t {
    /// One thread starts the whole tile.
    tma,
    /// `cp.async`.
    async_copy,
    /// AMD's loads straight to LDS.
    lds_load,
    /// Loaded or computed, and then stored.
    registers,
};

/// Who loads a tile.
struct loader_options {
    int threads = 0;
    /// TMA's coordinates have 32 bits, and the tile must lie as `shared_layout::for_tma` says.
    bool may_use_tma = false;
    /// The first blocks of the cluster that need the same tile. With TMA, each loads a part for all.
    int multicast = 1;
    /// Computed pieces may be longer than 16 bytes, so that codes of a few bits come in whole vectors too.
    bool has_long_pieces = false;
    /// Of the kernel's indices.
    element_type index_type = int32_type;
    /// The reader wants runs along K, so a source that lies the other way may be transposed on its way.
    bool wants_k_major = false;
    /// The tile lies as `shared_layout::unswizzled_panels` says. Not with TMA.
    bool is_unswizzled = false;
    /// With TMA and one panel along K: the tile has rows of this many neighbouring matrices, one below the other.
    int matrices = 1;
};

/// How a tile of `size`, as rows by K, gets to shared memory.
struct load_plan {
    load_plan(const chip& target, const tile_source& source, const cell& size, const loader_options& options);

    load_means means = load_means::registers;
    /// The neighbouring elements that a thread moves at once, and how many such *pieces* it has in a tile.
    int lanes = 1;
    int pieces = 0;
    /// If above 1, a thread's pieces come in stacks of this many neighbours along K, which it transposes.
    int stack = 1;
    /// The registers that unrolled pieces take, for their elements or else their addresses.
    int words = 0;
    /// If above 0, this many neighbouring threads copy each gathered line, and take turns at looking lines up.
    int line_threads = 0;
    /// The loads to LDS that each wave starts for a tile, so that a wait can count them. It is 0 if they differ.
    int counted_loads = 0;

    /// True if unrolled pieces would take too many.
    bool is_long() const { return words > 64; }
    bool can_wait_in_registers() const { return means == load_means::registers && !is_long(); }
};

/// One tile's place along K.
struct tile_step {
    /// It begins at this times its depth.
    expr number;
    /// False for a k, counted within the tile, that is to arrive as zeros. Those past the source's end always do.
    std::function<expr(const expr& k)> exists = [](const expr&) { return expr{1}; };
    /// For TMA, which cannot ask `exists`: false if that holds throughout.
    expr has_holes = 0;
};

/// Fills tiles in shared memory from a `tile_source`. It owns the edges: nothing out of range is read.
class tile_loader {
public:
    /// The tile will be read in fragments of this layout, as rows by K, or with none by wgmma.
    tile_loader(const block& here, const tile_source& source, const cell& size, const loader_options& options,
                const std::optional<layout>& reader = {});

    load_means means() const { return plan_.means; }
    const load_plan& plan() const { return plan_; }
    const tile_source& source() const { return *source_; }
    int bytes() const { return layout_.bytes(); }
    int alignment() const { return layout_.alignment(); }
    expr steps() const { return ceil_div(source_->depth, size_.column); }
    expr whole_steps() const { return source_->depth / size_.column; }
    /// As rows by K.
    shared_tile tile_at(const kernel::buffer& memory) const;

    /// Turns to the rows from `first_row` on of one matrix. `thread` counts those that load.
    void aim(const tensor_index& batch, const expr& first_row, const expr& thread);

    // With TMA, by one thread.
    void prefetch_descriptor() const;
    /// The mbarrier counts the whole tile, of which this block may load only a part.
    void start_tma(const tile_step& step, const shared_tile& to, const kernel::buffer& mbarrier) const;
    /// By a warp, once such a tile has arrived, for a source that is not K-major: zeros what does not exist.
    void fill_holes(const tile_step& step, const shared_tile& to) const;

    // With asynchronous copies, by all threads.
    /// Nothing, unless lines are gathered. Their lookups need not wait for the tile's memory.
    kernel::values find_lines(const tile_step& step) const;
    void start_copies(const tile_step& step, const shared_tile& to, const kernel::values& lines) const;
    void start_copies(const tile_step& step, const shared_tile& to) const { start_copies(step, to, find_lines(step)); }

    // Through registers, in three parts. Only the last needs the tile's memory to be free.
    /// Nothing, unless the source has codes, whose loads can go far ahead of their decoding.
    kernel::values load_codes(const tile_step& step) const;
    kernel::values compute(const tile_step& step, const kernel::values& codes) const;
    void store(const kernel::values& pieces, const shared_tile& to) const;
    bool decodes() const { return source_->codes && plan_.lanes >= source_->codes->least_depth(); }

    /// By any means but TMA, in a loop: for a source that takes much code, or where `is_long`.
    void load_in_loop(const tile_step& step, const shared_tile& to) const;
    bool is_long() const { return plan_.is_long(); }
    bool can_wait_in_registers() const { return plan_.can_wait_in_registers(); }

private:
    struct piece {
        /// As a row and a k.
        coordinates in_tile;
        /// Within the source, with the lane if that runs along the rows.
        expr row;
        /// The last threads may have no piece.
        expr exists;
        /// For a load to LDS, the offset there of the wave's first piece.
        expr offset;
    };

    /// In shared memory.
    bool is_k_major() const { return source_->k_major || plan_.stack > 1; }
    std::vector<cell> stack_bases() const;
    bool suits_buffer_loads(const codegen::direct_read& read) const;
    piece piece_of(const expr& turn) const;
    codegen::position position_of(const piece& each, const tile_step& step, bool with_lanes = true) const;
    codegen::direct_read read_of(const piece& each, const tile_step& step) const;
    void start_copy(const piece& each, const tile_step& step, const shared_tile& to) const;
    /// How many gathered lines a thread has a part of, and for how many of them one round of lookups serves.
    std::pair<int, int> count_lines() const;
    expr line_of(const expr& turn) const;
    void copy_line(const expr& line, const kernel::value& offset, const shared_tile& to) const;
    kernel::value compute_piece(const piece& each, const tile_step& step) const;

    const block* here_;
    const tile_source* source_;
    cell size_;
    loader_options options_;
    load_plan plan_;
    shared_layout layout_;
    kernel::buffer descriptor_;

    tensor_index batch_;
    expr first_row_;
    expr thread_;
    /// For loads to LDS: the first thread of this wave, in a scalar register.
    expr first_of_wave_;
    std::vector<piece> pieces_;
};

} // namespace ingot::gpu
