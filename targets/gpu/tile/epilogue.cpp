#include "targets/gpu/tile/epilogue.hpp"

#include "targets/gpu/arch/tma.hpp"

#include <algorithm>
#include <numeric>

namespace ingot::gpu {

using kernel::buffer;
using kernel::value;
using kernel::values;

int epilogue_plan::shared_bytes() const {
    if (means == store_means::split_k)
        return bytes_of(type, size.row * size.column * cores * (splits_in_cluster ? splits_in_block : splits));
    const int each = bytes_of(type, chunk.row * chunk.column * (means == store_means::tma ? buffers : cores));
    return means == store_means::registers ? 0 : warps * each;
}

epilogue::epilogue(const block& here, epilogue_plan plan, tile_layout accumulators, const buffer& memory)
    : here_(&here), plan_(std::move(plan)), layout_(std::move(accumulators)),
      columns_(layout_.count().column * layout_.step().column / plan_.cores), memory_(memory) {
    const bool is_tma = plan_.means == store_means::tma;
    if (plan_.splits_in_cluster)
        mbarrier_ = here.code().shared(int64_type, 1);
    if (is_tma)
        descriptor_ = plan_.output->add_descriptor(*here.body, plan_.chunk.column, plan_.chunk.row);
    // A lane has a quarter of a chunk's columns if it keeps its accumulators, and otherwise at most 8, or 16 of bytes.
    const int lanes = is_tma ? plan_.chunk.column / 4 : std::max(preferred_lanes(here.body->source()), 8);
    const epilogue_work work{here.body->source()};
    const int streamed = work.streamed_bytes * plan_.chunk.row * plan_.chunk.column / here.target->warp_size;
    if (const int registers = (streamed + (work.cached_bytes * lanes)) / 4; registers > 0)
        ahead_ = std::max(plan_.spare_registers.value_or(0), 0) / registers;
}

void epilogue::initialize() const {
    if (plan_.splits_in_cluster) {
        here_->hardware().init_mbarrier(mbarrier_, 1);
        here_->hardware().expect_bytes(mbarrier_, plan_.shared_bytes());
    } else if (plan_.means == store_means::tma) {
        here_->target->tma->prefetch(descriptor_);
    }
}

void epilogue::close() const {
    if (plan_.means == store_means::tma)
        here_->when(equal(here_->lane(), 0), [&] { here_->target->tma->wait_stores(here_->code(), 0); });
}

void epilogue::begin(const output_window& window, const coordinates& corner, const expr& warp, const expr& split) {
    window_ = window;
    corner_ = corner;
    warp_ = warp;
    split_ = split;
    chunks_.clear();
    if (plan_.means == store_means::tma || plan_.means == store_means::shared)
        for (int row = 0; row < layout_.count().row * layout_.step().row; row += layout_.step().row)
            for (int column = 0; column < columns_; column += plan_.chunk.column)
                chunks_.push_back(
                    {{row, column},
                     {window.from(corner + cell{row, column}), plan_.chunk, here_->lane(), here_->target->warp_size}});
    for (std::size_t i = 0; i < ahead_; ++i)
        start_chunk(i);
}

/// Column by column. Their `in_tile` counts from the lane's first element.
std::vector<output_vector> epilogue::held_vectors(const cell& first, const cell& size, int lanes) const {
    const output_window own = window_.from(corner_ + layout_.corner(*here_));
    std::vector<output_vector> vectors;
    for (const int column : layout_.columns())
        for (const int row : layout_.rows())
            if (column % lanes == 0 && column >= first.column && column < first.column + size.column &&
                row >= first.row && row < first.row + size.row)
                vectors.push_back(vector_at(*here_, own, {row, column}, lanes));
    std::erase_if(
        vectors, [&](const output_vector& each) { return plan_.means != store_means::tma && refuted(each.is_inside); });
    return vectors;
}

void epilogue::start_chunk(std::size_t number) {
    if (number >= chunks_.size() || !chunks_[number].vectors.empty())
        return;
    chunk& it = chunks_[number];
    const output_region& region = it.region;
    // Narrow vectors are too many to unroll.
    if (plan_.means == store_means::tma)
        it.vectors = held_vectors(it.first, plan_.chunk, 2);
    else if (plan_.spare_registers && lanes_for(*here_, region) >= 4)
        it.vectors = vectors_of(*here_, region, 0, count_vectors(*here_, region));
    // A load cannot pass a store in a kernel that overlaps the one before, so a chunk's loads must all come first.
    if (ahead_ > 0 || plan_.means != store_means::tma)
        start_loads(*here_, it.vectors);
}

/// Neighbouring lanes trade pairs of 16-bit results, so that their stores fill whole sectors of memory.
void epilogue::trade_pairs(const std::vector<output_vector>& pairs, int row) const {
    codegen::emitter& body = *here_->body;
    const expr is_odd = here_->lane() % 2;
    const value odd = here_->indices().test(is_odd);
    const output_window own =
        window_.from(corner_ + coordinates{layout_.corner(*here_).row, here_->lane() / 2 % 2 * 4 + is_odd * 8});
    for (std::size_t output = 0; output < body.source().outputs().size(); ++output) {
        instruction_ref result = body.source().outputs()[output];
        std::size_t next = body.source().is_per_row(output) ? pairs.size() : 0;
        std::vector<output_vector> vectors;
        for (; size_of(result->type()) == 2 && next + 1 < pairs.size(); next += 2) {
            const auto bits = [&](std::size_t i) {
                return bitcast(splat(body.compute_output(output, pairs[i].at), 2), int32_type);
            };
            const value got = here_->hardware().shuffle_xor(select(odd, bits(next), bits(next + 1)), 1);
            const value words = kernel::concat({select(odd, got, bits(next)), select(odd, bits(next + 1), got)});
            vectors.push_back(vector_at(*here_, own, {row, pairs[next].in_tile.column}, 4));
            body.define(result, vectors.back().at, bitcast(words, result->type()));
        }
        vectors.insert(vectors.end(), pairs.begin() + static_cast<std::ptrdiff_t>(next), pairs.end());
        // All of a row's stores share one branch, and the address that it computes.
        here_->when(pairs.front().is_inside, [&] {
            for (const output_vector& each : vectors)
                here_->when(each.is_inside, [&] { body.store(output, each.at); });
        });
    }
    write_rows(*here_, pairs.front());
}

std::vector<output_vector> epilogue::held_row(int row) const {
    const int lanes = lanes_dividing(window_.columns, layout_.run(preferred_lanes(here_->body->source())));
    return held_vectors({row, 0}, {1, layout_.columns().back() + 1}, lanes);
}

void epilogue::start_row(const output_window& window, const coordinates& corner) {
    begin(window, corner);
    start_loads(*here_, held_row(0));
}

void epilogue::from_registers(const core_definer& define) const {
    const std::vector<cell>& lanes = layout_.fragment().lane;
    const bool may_trade = lanes[0] == cell{0, 2} && lanes[1] == cell{0, 4} && lanes_dividing(window_.columns, 8) == 8;
    for (const int row : layout_.rows()) {
        const std::vector<output_vector> vectors = held_row(row);
        if (may_trade && !vectors.empty() && vectors.front().lanes == 2) {
            define_cores(vectors, define);
            trade_pairs(vectors, row);
        } else {
            write(*here_, vectors, define);
        }
    }
}

void epilogue::by_tma(const chunk& it, const buffer& place, const core_definer& define) const {
    const tma_primitives& tma = *here_->target->tma;
    const shared_tile staged{place, shared_layout::for_tma(plan_.type, plan_.chunk.row, plan_.chunk.column)};
    const expr lane = here_->lane();
    here_->when(equal(lane, 0), [&] { tma.wait_stores(here_->code(), plan_.buffers - 1); });
    here_->sync_warp();
    values results;
    for (const output_vector& pair : it.vectors) {
        define(pair);
        results.push_back(splat(here_->body->compute_output(0, pair.at), 2));
        const coordinates at = pair.in_tile + cell{-it.first.row, -it.first.column};
        if (size_of(plan_.type) != 2)
            staged.store(*here_, layout_.corner(*here_) + at, results.back());
        else if (results.size() == 4)
            tma.store_matrices(staged.at(*here_, {lane % 16, at.column - 8 + lane / 16 * 8}),
                               concat(std::exchange(results, {})), false);
    }
    tma.fence_async_proxy(here_->code());
    here_->sync_warp();
    const coordinates first = window_.first + corner_ + it.first;
    const values corner = plan_.output->corner(here_->indices(), window_.batch, first.row, first.column);
    here_->when(equal(lane, 0), [&] {
        tma.store(descriptor_, corner, place);
        tma.commit_stores(here_->code());
    });
}

/// For stores of fragments, and for loads in which neighbouring lanes take 8 columns each.
shared_layout epilogue::layout_of(const cell& size) const {
    shared_access loads;
    for (int column = 8; std::ssize(loads.lane) < 3; column *= 2)
        loads.lane.push_back({column / size.column, column % size.column});
    const shared_access stores{layout_.fragment().lane,
                               std::min(bytes_of(plan_.type, layout_.fragment().run()), widest_access)};
    return shared_layout::for_accesses(plan_.type, size.row, size.column, std::array{stores, loads});
}

void epilogue::through_shared(const chunk& it, const buffer& place, const tile& accumulators,
                              const definer& define) const {
    const shared_tile staged{place, layout_of({plan_.chunk.row * plan_.cores, plan_.chunk.column})};
    const auto [down, across] = layout_.step();
    here_->sync_warp();
    for (int core = 0; core < plan_.cores; ++core)
        store(*here_, staged.slice({core * plan_.chunk.row}, plan_.chunk),
              accumulators.slice({it.first.row / down, ((core * columns_) + it.first.column) / across},
                                 {1, plan_.chunk.column / across}));
    here_->sync_warp();
    const auto read = [&](const output_vector& where) {
        std::vector<values> by_core;
        for (int core = 0; core < plan_.cores; ++core)
            by_core.push_back({staged.load(*here_, where.in_tile + cell{core * plan_.chunk.row}, where.lanes)});
        define(where, by_core);
    };
    if (it.vectors.empty())
        write(*here_, it.region, read);
    for (const output_vector& each : it.vectors)
        write(*here_, std::vector{each}, read);
}

void epilogue::add_splits(const tile& accumulators, const definer& define) const {
    const int rows = plan_.splits_in_cluster ? plan_.size.row * plan_.splits_in_block / plan_.splits : plan_.size.row;
    const shared_tile partial{memory_.as(plan_.type),
                              layout_of({plan_.splits * plan_.cores * rows, plan_.size.column})};
    const auto part = [&](const expr& split, int core) {
        return partial.slice({(split * plan_.cores + core) * rows}, {rows, plan_.size.column});
    };
    const cell count{layout_.count().row, layout_.count().column / plan_.cores};
    for (int core = 0; core < plan_.cores; ++core) {
        const tile own = accumulators.slice({0, core * count.column}, count);
        if (!plan_.splits_in_cluster) {
            store(*here_, part(split_, core).slice(corner_, {}), own);
            continue;
        }
        const int lanes = std::min(layout_.fragment().run(), 2);
        const tile pairs = own.in_parts_of(lanes);
        for (std::size_t i = 0; i < pairs.parts().size(); ++i) {
            const auto [row, column] = corner_ + layout_.corner(*here_) + own.layout().cells()[lanes * i];
            here_->hardware().store_to_peer(part(split_, core).at(*here_, {row % rows, column}), pairs.parts()[i],
                                            mbarrier_, here_->indices().word(row / rows));
        }
    }
    if (plan_.splits_in_cluster)
        here_->hardware().wait_mbarrier(mbarrier_, here_->code().zero(int32_type));
    else
        here_->barrier();

    const int warp_size = here_->target->warp_size;
    const output_region region{
        window_.from({plan_.splits_in_cluster ? split_ / plan_.splits_in_block * rows : 0}),
        {static_cast<int>(std::clamp<std::int64_t>(window_.rows.range().high, 1, rows)), plan_.size.column},
        warp_ * warp_size + here_->lane(),
        plan_.warps * warp_size};
    write(*here_, region, [&](const output_vector& where) {
        std::vector<values> by_core(plan_.cores);
        for (int core = 0; core < plan_.cores; ++core)
            for (int split = 0; split < plan_.splits; ++split)
                by_core[core].push_back(part(split, core).load(*here_, where.in_tile, where.lanes));
        define(where, by_core);
    });
}

void epilogue::finish(const tile& accumulators, const expr& turn, const definer& define) {
    const definer as_sums = [&](const output_vector& where, const std::vector<values>& by_core) {
        for (std::size_t core = 0; core < by_core.size(); ++core)
            here_->body->define(here_->body->source().domain().cores()[core], where.at,
                                std::accumulate(by_core[core].begin() + 1, by_core[core].end(), by_core[core].front()));
    };
    const definer& chosen = define ? define : as_sums;
    const auto as_held = [&](const output_vector& where) {
        std::vector<values> by_core;
        for (int core = 0; core < plan_.cores; ++core) {
            std::vector<cell> cells;
            for (int i = 0; i < where.lanes; ++i)
                cells.push_back({static_cast<int>(where.in_tile.row.constant()),
                                 static_cast<int>(where.in_tile.column.constant()) + (core * columns_) + i});
            by_core.push_back({accumulators.pick(cells)});
        }
        chosen(where, by_core);
    };
    if (plan_.means == store_means::registers)
        from_registers(as_held);
    else if (plan_.means == store_means::split_k)
        add_splits(accumulators, chosen);
    for (std::size_t i = 0; i < chunks_.size(); ++i) {
        start_chunk(i);
        const expr slot = warp_ * plan_.buffers + (turn * chunks_.size() + i) % plan_.buffers;
        const buffer place =
            memory_.as(uint8_type)
                .at(here_->indices().evaluate(slot * (plan_.shared_bytes() / plan_.warps / plan_.buffers)))
                .as(plan_.type);
        if (plan_.means == store_means::tma)
            by_tma(chunks_[i], place, as_held);
        else
            through_shared(chunks_[i], place, accumulators, chosen);
        // The accumulators that are done have left their registers to the loads.
        start_chunk(i + ahead_);
        start_chunk(i + ahead_ + 1);
    }
}

} // namespace ingot::gpu
