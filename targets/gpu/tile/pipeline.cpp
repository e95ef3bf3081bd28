// The ring, and the pipeline in which every thread loads. producer.cpp has the other, and ping_pong.cpp the turns of
// two waves.
#include "targets/gpu/tile/pipeline.hpp"

#include "targets/gpu/arch/tma.hpp"
#include "targets/gpu/arch/wgmma.hpp"

#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

/// Where each loader's tile begins in a stage, in bytes, and where the next stage does.
std::vector<int> offsets_of(const std::vector<tile_loader>& loaders) {
    std::vector<int> offsets{0};
    int alignment = 1;
    for (const tile_loader& each : loaders) {
        offsets.back() = rounded_up(offsets.back(), each.alignment());
        offsets.push_back(offsets.back() + each.bytes());
        alignment = std::max(alignment, each.alignment());
    }
    offsets.back() = rounded_up(offsets.back(), alignment);
    return offsets;
}

} // namespace

int pipeline::bytes_for(const std::vector<tile_loader>& loaders, int stages) {
    return offsets_of(loaders).back() * stages;
}

pipeline::pipeline(const block& here, std::vector<tile_loader> loaders, const pipeline_options& options,
                   const kernel::buffer& memory)
    : here_(&here), loaders_(std::move(loaders)), options_(options), memory_(memory.as(uint8_type)),
      stage_(here.code().zero(int32_type)), parity_(stage_), landed_parity_(stage_) {
    const bool may_have_one = here.target->wanted_warps > 0;
    if (const int least = may_have_one ? 1 : 2; options.stages < least)
        fail("this pipeline needs at least ", least, " stages, not ", options.stages);
    if ((options.unrolls || options.ping_pong) && (options.consumer_warps > 0 || uses(load_means::tma)))
        fail("a ring with mbarriers is not unrolled, and has no ping-pong");
    if (reloads_at_once() && !std::ranges::all_of(loaders_, &tile_loader::can_wait_in_registers))
        fail("ping-pong with one stage needs the next to wait in registers");
    if (may_have_one && options.stages > 2 && counted_loads() == 0)
        fail("a ring of ", options.stages, " stages needs loads to LDS that a wait can count");
    if (options.consumer_warps == 0 && !uses(load_means::tma))
        return;
    full_ = here.code().shared(int64_type, (2 * options.stages) + 1);
    empty_ = full_.at(options.stages);
    landed_ = empty_.at(options.stages);
}

bool pipeline::uses(load_means means) const { return std::ranges::count(loaders_, means, &tile_loader::means) != 0; }

/// Its own, or those that began before it.
bool pipeline::has_copies() const { return here_->target->async_copy || here_->target->lds_load_bytes != 0; }

int pipeline::counted_loads() const {
    int loads = 0;
    for (const tile_loader& each : loaders_) {
        if (each.plan().counted_loads == 0)
            return 0;
        loads += each.plan().counted_loads;
    }
    return loads;
}

int pipeline::loads_to_interleave() const {
    int loads = 0;
    for (const tile_loader& each : loaders_)
        loads += options_.interleaves ? each.plan().pieces : 0;
    return loads;
}

int pipeline::tma_bytes() const {
    int bytes = 0;
    for (const tile_loader& each : loaders_)
        bytes += each.means() == load_means::tma ? each.bytes() : 0;
    return bytes;
}

pipeline::stage pipeline::stage_at(const value& number, const expr& step) const {
    const std::vector<int> offsets = offsets_of(loaders_);
    stage result{step, number};
    for (std::size_t i = 0; i < loaders_.size(); ++i)
        result.tiles.push_back(loaders_[i].tile_at(memory_.at(number * offsets.back() + offsets[i])));
    return result;
}

bool pipeline::alternates() const { return options_.stages <= 2 && here_->target->wanted_warps > 0; }

value pipeline::before(const value& number) const {
    return alternates() ? number ^ (options_.stages - 1) : select(number == 0, options_.stages - 1, number - 1);
}

void pipeline::move_on() {
    if (alternates()) {
        stage_ = before(stage_);
        return;
    }
    const value wraps = stage_ == options_.stages - 1;
    stage_ = select(wraps, 0, stage_ + 1);
    parity_ = parity_ ^ cast(wraps, int32_type);
}

void pipeline::aim(const tensor_index& batch, const std::vector<expr>& first_rows) {
    const expr thread =
        options_.consumer_warps == 0 ? here_->thread : here_->indices().bind(here_->thread, warpgroup_threads);
    for (std::size_t i = 0; i < loaders_.size(); ++i)
        loaders_[i].aim(batch, first_rows.at(i), thread);
}

void pipeline::initialize() const {
    const primitives& hardware = here_->hardware();
    const bool threads_arrive = producer_threads() == warpgroup_threads;
    for (const tile_loader& each : loaders_)
        each.prefetch_descriptor();
    for (int i = 0; i < options_.stages; ++i) {
        hardware.init_mbarrier(full_.at(i), (tma_bytes() > 0 ? 1 : 0) + (threads_arrive ? warpgroup_threads : 0));
        if (options_.consumer_warps > 0)
            hardware.init_mbarrier(empty_.at(i), options_.consumer_warps * options_.multicast);
    }
    if (options_.fills_holes)
        hardware.init_mbarrier(landed_, 1);
}

pipeline::walk pipeline::along_k() const {
    return [here = here_, steps = loaders_.front().steps()](const expr& step) -> tile_step {
        // A load to registers is left out only by a branch, so past the last step it is cheaper to repeat that one.
        const expr fetched = !here->target->async_copy && proved(less(0, steps)) ? here->clamp(step, steps) : step;
        const expr exists = less(fetched, steps);
        return {exists.is_constant() ? fetched : here->indices().bind(fetched, steps),
                [exists](const expr&) -> const expr& { return exists; }};
    };
}

/// What passes through registers is only loaded, so that the turn's work hides the wait.
void pipeline::fetch(const tile_step& step, const stage& into) {
    here_->when(uses(load_means::tma) ? elected() : 0, [&] { start_tma(step, into, full_.at(into.number), 1); });
    for (std::size_t i = 0; i < loaders_.size(); ++i) {
        const tile_loader& loader = loaders_[i];
        if (options_.stages == 1 && !loader.can_wait_in_registers()) {
            stores_.emplace_back([&loader, step, to = into[i]] { loader.load_in_loop(step, to); });
        } else if (loader.is_long()) {
            loader.load_in_loop(step, into[i]);
        } else if (loader.means() != load_means::registers) {
            loader.start_copies(step, into[i]);
        } else {
            const values loaded = loader.decodes() ? loader.load_codes(step) : loader.compute(step, {});
            stores_.emplace_back([&loader, step, loaded, to = into[i]] {
                loader.store(loader.decodes() ? loader.compute(step, loaded) : loaded, to);
            });
        }
    }
    if (has_copies())
        here_->hardware().commit_copies(here_->code());
    if (!options_.interleaves || !is_in_turn_)
        here_->hardware().keep_order(here_->code());
}

void pipeline::finish_stores() {
    for (const auto& store : std::exchange(stores_, {}))
        store();
}

void pipeline::start_tma(const tile_step& step, const stage& into, const kernel::buffer& mbarrier,
                         const expr& has_no_weights) const {
    here_->hardware().expect_bytes(mbarrier, tma_bytes());
    for (std::size_t i = 0; i < loaders_.size(); ++i)
        if (loaders_[i].means() == load_means::tma)
            here_->when(is_weight(loaders_[i]) ? has_no_weights : 1,
                        [&] { loaders_[i].start_tma(step, into[i], mbarrier); });
}

/// Afterwards every thread sees all steps but the newest `in_flight`, and has stopped reading earlier stages.
void pipeline::await(int in_flight) {
    ++barriers_;
    if (in_flight > 0 && counted_loads() > 0) {
        here_->hardware().wait_for_lds(here_->code(), in_flight * counted_loads());
        here_->hardware().bare_barrier(here_->code());
        return;
    }
    if (has_copies())
        here_->hardware().wait_copies(here_->code(), in_flight);
    if (uses(load_means::tma))
        here_->hardware().wait_mbarrier(full_.at(stage_), parity_);
    here_->barrier();
}

pipeline::stage pipeline::start(walk steps, const std::function<void()>& meanwhile) {
    walk_ = std::move(steps);
    if (uses(load_means::tma)) {
        here_->when(equal(here_->thread, 0), [&] {
            initialize();
            here_->hardware().publish_mbarriers(here_->code());
            here_->target->tma->fence_async_proxy(here_->code());
        });
        here_->barrier();
    }
    here_->indices().loop(ahead(), [&](const expr& step) {
        fetch(walk_(step), stage_at(here_->indices().word(step)));
        finish_stores();
    });
    meanwhile();
    await(ahead() - 1);
    return stage_at(stage_);
}

pipeline::stage pipeline::advance() {
    if (!std::exchange(is_in_turn_, false))
        fail("a pipeline advances once in each turn");
    here_->hardware().keep_order(here_->code());
    if (options_.stages == 1)
        here_->barrier();
    finish_stores();
    move_on();
    await(ahead() - 1);
    return stage_at(stage_);
}

void pipeline::load_registers(const expr& step) {
    const tile_step next = walk_(step);
    held_.clear();
    for (const tile_loader& each : loaders_)
        held_.push_back(each.decodes() ? each.load_codes(next) : each.compute(next, {}));
}

void pipeline::run_turn(const expr& step, const std::function<void(const stage&)>& body) {
    is_in_turn_ = true;
    barriers_ = 0;
    if (reloads_at_once()) {
        stores_.emplace_back([this, step] {
            for (std::size_t i = 0; i < loaders_.size(); ++i) {
                const tile_loader& loader = loaders_[i];
                loader.store(loader.decodes() ? loader.compute(walk_(step + 1), held_[i]) : held_[i],
                             stage_at(stage_)[i]);
            }
            here_->hardware().keep_order(here_->code());
            load_registers(step + 2);
        });
    } else {
        fetch(walk_(step + ahead()), stage_at(before(stage_)));
    }
    body(stage_at(stage_, step));
    if (is_in_turn_ && options_.ping_pong)
        fail("with ping-pong, each step ends with take_last_turn");
    if (is_in_turn_)
        advance();
}

expr pipeline::run_unrolled(const loop_state& carried, const std::function<void(const stage&)>& body) {
    const expr all = loaders_.front().steps();
    const expr whole = loaders_.front().whole_steps();
    const expr steps = whole == all || !whole.is_constant() ? all : max(whole - ahead(), 0);
    // A round ends at the stage at which it began, so the loop need not carry that.
    const values place = state().save();
    loop(*here_, steps / options_.stages, {carried, held_}, [&](const expr& round) {
        for (int i = 0; i < options_.stages; ++i)
            run_turn(here_->indices().bind(round * options_.stages + i, steps), body);
    });
    state().restore(place);
    return steps / options_.stages * options_.stages;
}

void pipeline::for_each_stage(const expr& steps, const loop_state& carried,
                              const std::function<void(const stage&)>& body) {
    if (options_.consumer_warps > 0) {
        loop(*here_, steps, {carried, *this}, [&](const expr& step) { body(acquire(step)); });
        return;
    }
    if (reloads_at_once())
        load_registers(1);
    if (options_.ping_pong)
        stagger(1);
    const expr done = options_.unrolls ? run_unrolled(carried, body) : 0;
    loop(*here_, steps - done, {carried, *this, held_},
         [&](const expr& step) { run_turn(done == 0 ? step : here_->indices().bind(done + step, steps), body); });
    // A load must end before the barrier that ends the step before its own, and with ping-pong one earlier.
    if (const int crossed = (ahead() * barriers_) - (options_.ping_pong ? 2 : 1);
        crossed > 0 && uses(load_means::lds_load))
        here_->hardware().declare_ring(here_->code(), crossed);
    if (options_.ping_pong) {
        here_->hardware().wait_for_lds(here_->code(), 0);
        stagger(0);
    }
    for (int i = 2; i < options_.stages && uses(load_means::tma); ++i) {
        move_on();
        here_->hardware().wait_mbarrier(full_.at(stage_), parity_);
    }
    await(0);
}

} // namespace ingot::gpu
