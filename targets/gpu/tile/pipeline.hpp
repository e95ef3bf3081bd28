#pragma once

#include "targets/gpu/tile/loader.hpp"
#include "targets/gpu/tile/loop_state.hpp"

namespace ingot::gpu {

struct pipeline_options {
    /// With 1, the next step waits in registers, and a turn has a second barrier. Only on AMD. There, more than 2 need
    /// `load_plan::counted_loads` of every loader.
    int stages = 2;
    /// With a producer: the warps of each block that read a stage. With 0, all threads both load and read.
    int consumer_warps = 0;
    /// The blocks that load for each other by multicast.
    int multicast = 1;
    /// A `tile_step` may have holes.
    bool fills_holes = false;
    /// False if only the consumers' own loads read what the producer's threads write, which then needs no proxy fence.
    bool feeds_wgmma_by_threads = true;
    /// The two waves of each SIMD take turns at memory and at matrix instructions. Only with `chip::bare_barriers`, and
    /// with one stage only if every loader `can_wait_in_registers`.
    bool ping_pong = false;
    /// For a walk `along_k`. The main loop has a copy of its body for each stage, in which the stage's addresses are
    /// constants. Behind it come the steps that are left, and those whose loads need a mask for a constant end of K.
    bool unrolls = false;
    /// The body places the turn's loads among its own instructions, by `primitives::schedule_next`.
    bool interleaves = false;
};

/// A ring of stages in shared memory, each with a tile from every loader. While one is read, the others are filled.
///
/// Without a producer, the threads meet at one barrier in each turn. With one, each stage has an mbarrier that says it
/// is full, and one that says it is empty again; the two sides each have their own place in the ring.
class pipeline {
public:
    /// A stage that can be read.
    struct stage {
        expr step;
        kernel::value number;
        std::vector<shared_tile> tiles;

        const shared_tile& operator[](std::size_t loader) const { return tiles.at(loader); }
    };
    using walk = std::function<tile_step(const expr& step)>;

    static int bytes_for(const std::vector<tile_loader>& loaders, int stages);
    /// `memory` has that many bytes, at a multiple of 1,024.
    pipeline(const block& here, std::vector<tile_loader> loaders, const pipeline_options& options,
             const kernel::buffer& memory);

    /// This side's place in the ring.
    loop_state state() { return {stage_, parity_, landed_parity_}; }
    /// By the threads that load, before each tile: `first_rows` has one for each loader.
    void aim(const tensor_index& batch, const std::vector<expr>& first_rows);
    /// The main loop. Without a producer, `start` comes first, and afterwards the ring's memory is free.
    void for_each_stage(const expr& steps, const loop_state& carried, const std::function<void(const stage&)>& body);

    // Without a producer.
    /// Fetches the first steps, and gives the stage of step 0. `steps` is also asked for those that follow the last.
    /// `meanwhile` runs while they are on their way. What it stores to shared memory can be read afterwards too, and
    /// so can asynchronous copies that began before.
    stage start(walk steps, const std::function<void()>& meanwhile = [] {});
    /// The loaders' whole depth.
    walk along_k() const;
    /// Ends this turn's reading early, and gives the next step's stage.
    stage advance();
    /// True if `advance` has to wait for the loads that this turn began, so that all other work had better come first.
    bool waits_on_this_turn() const { return !stores_.empty() || uses(load_means::lds_load); }
    /// A thread's loads in each turn, or 0 without `interleaves`.
    int loads_to_interleave() const;

    // With `ping_pong`, the body reads its stage between these, and ends with `take_last_turn` in place of `advance`.
    /// Runs `multiply` while the SIMD's other wave is at memory.
    void take_turn(const std::function<void()>& multiply);
    /// The same in two halves, once the whole stage has been read. What is left of the loading goes between them.
    void take_last_turn(const std::function<void(int half)>& multiply);

    // With a producer.
    /// By one thread, before the others begin.
    void initialize() const;
    /// How many threads the producer needs: 1, a warp, or a warpgroup.
    int producer_threads() const;
    /// Fills the next stage. `has_no_weights` is false where `fill_weights` has been there, and `computed` has the
    /// pieces of each loader that goes through registers.
    void fill(const tile_step& step, const expr& has_no_weights = 1, const std::vector<kernel::values>& computed = {});
    /// Weights need not wait for the kernel before this one. This sends them round the ring once, for the first tile.
    void fill_weights(const expr& first_step, const expr& steps) const;
    /// Fills a stage for each of those steps, for the block's tile number `turn`.
    void produce(const expr& first_step, const expr& steps, const expr& turn);
    void finish_producing() const;

    /// A consumer begins with this. It moves to the place after `count` stages.
    void seek(const expr& count);
    /// Waits for the next stage.
    stage acquire(const expr& step = 0);
    /// Tells the producers that this warp has read a stage, or the one before it.
    void release(const stage& read) const { release(read.number, 1); }
    void release_before(const stage& later, const expr& condition) const { release(before(later.number), condition); }
    void release_last() const { release(before(stage_), 1); }

private:
    bool uses(load_means means) const;
    int tma_bytes() const;
    /// The steps that are fetched before the first is read.
    int ahead() const { return std::max(options_.stages - 1, 1); }
    bool has_copies() const;
    stage stage_at(const kernel::value& number, const expr& step = 0) const;
    /// LLVM does not find that one instruction steps through a ring of two.
    bool alternates() const;
    kernel::value before(const kernel::value& number) const;
    void move_on();

    void fetch(const tile_step& step, const stage& into);
    void start_tma(const tile_step& step, const stage& into, const kernel::buffer& mbarrier,
                   const expr& has_no_weights) const;
    void await(int in_flight);
    /// Those of a wave for one stage, or 0 if they cannot be counted.
    int counted_loads() const;
    /// Gives the number of steps that it has run.
    expr run_unrolled(const loop_state& carried, const std::function<void(const stage&)>& body);
    void run_turn(const expr& step, const std::function<void(const stage&)>& body);
    void finish_stores();
    /// With ping-pong and one stage, registers are loaded again as soon as they have been stored.
    bool reloads_at_once() const { return options_.ping_pong && options_.stages == 1; }
    void load_registers(const expr& step);
    /// A barrier for the waves of one half of the block alone, which puts them a turn behind the others.
    void stagger(int half) const;
    void take_turn(std::optional<int> pending_loads, const std::function<void()>& multiply);

    expr elected() const { return equal(here_->thread, 0); }
    bool is_weight(const tile_loader& loader) const;
    void release(const kernel::value& number, const expr& condition) const;

    const block* here_;
    std::vector<tile_loader> loaders_;
    pipeline_options options_;
    kernel::buffer memory_;
    kernel::buffer full_;
    kernel::buffer empty_;
    /// Where a tile with holes counts its bytes, for the producer to wait on.
    kernel::buffer landed_;

    kernel::value stage_;
    /// Of the number of times that the ring has gone round.
    kernel::value parity_;
    kernel::value landed_parity_;

    walk walk_;
    /// From the start of a turn until `advance`, and the stores from registers that remain to be done then.
    bool is_in_turn_ = false;
    std::vector<std::function<void()>> stores_;
    /// Where it `reloads_at_once`, what each loader holds of the next step.
    std::vector<kernel::values> held_;
    /// Those that the latest step has had so far.
    int barriers_ = 0;
};

/// The registers of each thread, by role; 0 leaves them as they are.
struct register_split {
    int producer = 0;
    int consumer = 0;
};

/// The frame of a kernel whose first warpgroup produces, with `producer_threads` of its threads, and whose others
/// consume. `initialize` runs in one thread first. `consume` is given the warp's number among the consumers'.
void specialize_warps(const block& here, const register_split& registers, const std::function<void()>& initialize,
                      int producer_threads, const std::function<void()>& produce,
                      const std::function<void(const expr& warp)>& consume);

} // namespace ingot::gpu
