// The pipeline with a producer.
#include "targets/gpu/arch/tma.hpp"
#include "targets/gpu/arch/wgmma.hpp"
#include "targets/gpu/tile/pipeline.hpp"

#include <algorithm>

namespace ingot::gpu {

using kernel::value;
using kernel::values;

int pipeline::producer_threads() const {
    if (options_.consumer_warps > 0 && (uses(load_means::async_copy) || uses(load_means::registers)))
        return warpgroup_threads;
    return options_.fills_holes ? here_->target->warp_size : 1;
}

bool pipeline::is_weight(const tile_loader& loader) const {
    return loader.means() == load_means::tma && here_->body->source().is_constant(loader.source().ins);
}

void pipeline::fill_weights(const expr& first_step, const expr& steps) const {
    if (std::ranges::none_of(loaders_, [&](const tile_loader& each) { return is_weight(each); }))
        return;
    here_->when(elected(), [&] {
        here_->indices().loop(min(steps, options_.stages), [&](const expr& step) {
            const stage into = stage_at(here_->indices().word(step));
            for (std::size_t i = 0; i < loaders_.size(); ++i)
                if (is_weight(loaders_[i]))
                    loaders_[i].start_tma({first_step + step}, into[i], full_.at(into.number));
        });
    });
}

void pipeline::fill(const tile_step& step, const expr& has_no_weights, const std::vector<values>& computed) {
    const primitives& hardware = here_->hardware();
    const bool threads_load = producer_threads() == warpgroup_threads;
    const stage into = stage_at(stage_);
    const kernel::buffer full = full_.at(stage_);
    const value has_holes = here_->indices().test(options_.fills_holes ? step.has_holes : 0);
    std::vector<values> lines;
    for (const tile_loader& each : loaders_)
        lines.push_back(each.find_lines(step));
    // A thread that does not arrive at a stage must not wait for one: it could fall two phases behind.
    here_->when(threads_load ? 1 : elected(), [&] { hardware.wait_mbarrier(empty_.at(stage_), parity_ ^ 1); });
    here_->when(uses(load_means::tma) ? elected() : 0, [&] {
        start_tma(step, into, full_.at(select(has_holes, 2 * options_.stages, stage_)), has_no_weights);
    });
    if (options_.fills_holes) {
        branch(has_holes, {landed_parity_}, [&] {
            here_->when(elected(), [&] { hardware.wait_mbarrier(landed_, landed_parity_); });
            here_->sync_warp();
            for (std::size_t i = 0; i < loaders_.size(); ++i)
                loaders_[i].fill_holes(step, into[i]);
            here_->target->tma->fence_async_proxy(here_->code());
            here_->sync_warp();
            here_->when(elected(), [&] { hardware.arrive(full); });
            landed_parity_ = landed_parity_ ^ 1;
        });
    }
    for (std::size_t i = 0; i < loaders_.size(); ++i) {
        if (loaders_[i].means() == load_means::async_copy)
            loaders_[i].start_copies(step, into[i], lines[i]);
        else if (loaders_[i].means() == load_means::registers)
            loaders_[i].store(computed.at(i), into[i]);
    }
    if (uses(load_means::registers))
        hardware.arrive(full);
    else if (threads_load)
        hardware.arrive_after_copies(full);
    move_on();
}

/// The codes of weights are loaded a few steps ahead. The loop has those steps unrolled, since to move a register would
/// be to wait for its load.
void pipeline::produce(const expr& first_step, const expr& steps, const expr& turn) {
    const expr all_steps = loaders_.front().steps();
    const int ahead = uses(load_means::registers) ? lanes_dividing(steps, 4) : 1;
    const auto load_codes = [&](const expr& step) {
        std::vector<values> by_loader;
        for (const tile_loader& each : loaders_)
            by_loader.push_back(each.decodes() ? each.load_codes({here_->clamp(first_step + step, all_steps)})
                                               : values{});
        return by_loader;
    };
    std::vector<std::vector<values>> codes;
    for (int i = 0; i < ahead; ++i)
        codes.push_back(load_codes(i));
    loop(*here_, steps / ahead, {codes, *this}, [&](const expr& round) {
        for (int i = 0; i < ahead; ++i) {
            const expr step = round * ahead + i;
            const tile_step own{here_->indices().bind(first_step + step, all_steps)};
            std::vector<values> computed(loaders_.size());
            for (std::size_t j = 0; j < loaders_.size(); ++j)
                if (loaders_[j].means() == load_means::registers)
                    computed[j] = loaders_[j].compute(own, codes[i][j]);
            codes[i] = load_codes(step + ahead);
            fill(own, less_equal(options_.stages, turn * options_.stages + step), computed);
        }
    });
}

void pipeline::finish_producing() const {
    if (uses(load_means::async_copy)) {
        here_->hardware().commit_copies(here_->code());
        here_->hardware().wait_copies(here_->code(), 0);
    }
    // The block must stay until the others' consumers have arrived at its mbarriers.
    if (options_.multicast > 1)
        here_->code().loop(0, options_.stages, 1, [&](const value& number) {
            here_->hardware().wait_mbarrier(empty_.at(number), parity_ ^ cast(number >= stage_, int32_type));
        });
}

void pipeline::seek(const expr& count) {
    stage_ = here_->indices().word(count % options_.stages);
    parity_ = here_->indices().word(count / options_.stages % 2);
    landed_parity_ = here_->indices().word(0);
}

pipeline::stage pipeline::acquire(const expr& step) {
    here_->hardware().wait_mbarrier(full_.at(stage_), parity_);
    if (producer_threads() == warpgroup_threads)
        here_->target->tma->fence_async_proxy(here_->code());
    stage acquired = stage_at(stage_, step);
    move_on();
    return acquired;
}

void pipeline::release(const value& number, const expr& condition) const {
    here_->when(both(condition, less(here_->lane(), options_.multicast)), [&] {
        if (options_.multicast > 1)
            here_->hardware().arrive_at_peer(empty_.at(number), here_->indices().word(here_->lane()));
        else
            here_->hardware().arrive(empty_.at(number));
    });
}

void specialize_warps(const block& here, const register_split& registers, const std::function<void()>& initialize,
                      int producer_threads, const std::function<void()>& produce,
                      const std::function<void(const expr&)>& consume) {
    kernel::function& f = here.code();
    const primitives& hardware = here.hardware();
    here.when(equal(here.thread, 0), [&] {
        initialize();
        hardware.publish_mbarriers(f);
        here.target->tma->fence_async_proxy(f);
    });
    const value warp = hardware.uniform(here.indices().word(here.warp()));
    here.barrier();
    if (f.cluster() > 1) {
        hardware.cluster_arrive(f);
        hardware.cluster_wait(f);
    }
    branch(
        warp < warpgroup_warps, {},
        [&] {
            if (registers.producer != 0)
                here.target->wgmma->release_registers(f, registers.producer);
            if (producer_threads == 1)
                here.when(equal(here.thread, 0), produce);
            else
                f.when(warp < producer_threads / here.target->warp_size, produce);
        },
        [&] {
            if (registers.consumer != 0)
                here.target->wgmma->claim_registers(f, registers.consumer);
            consume(
                here.indices().bind(warp - warpgroup_warps, (here.threads / here.target->warp_size) - warpgroup_warps));
        });
}

} // namespace ingot::gpu
