#include "targets/gpu/operand_pipe.hpp"

#include <algorithm>

namespace ingot::gpu {

operand_pipe::operand_pipe(const block& here, const contraction& product, const contraction_operand& operand,
                           const tiling& tile, tensor_index batch, const expr& first_row, const kernel::buffer& ring)
    : here_(&here), product_(&product), operand_(&operand), tile_(tile), matrix_(operand_matrix(operand, tile)),
      batch_(std::move(batch)), ring_(ring) {
    const int rows = operand.is_right ? tile.n : tile.m;
    const int line = operand.depth_major ? tile.k : rows;
    const int per_thread = rows * tile.k / here.threads;
    lanes_ = std::clamp(operand.direct_lanes, 1, std::min(per_thread, line));
    piece_bytes_ = lanes_ * static_cast<int>(size_of(ring.type()));

    for (int i = 0; i < per_thread / lanes_; ++i) {
        const expr number = i * here.threads + here.thread;
        const expr across = number / (line / lanes_);
        const expr along = number % (line / lanes_) * lanes_;
        if (operand.depth_major)
            pieces_.push_back({across, along, here.clamp(first_row + across, operand.rows)});
        else
            pieces_.push_back({along, across,
                               here.clamp((first_row + along) / lanes_, operand.rows / lanes_) * lanes_ +
                                   fused::index_values::lane(lanes_)});
    }
}

expr operand_pipe::offset(const expr& stage, const expr& row, const expr& depth) const {
    return stage * matrix_.elements() + (is_depth_major() ? row * matrix_.pitch + depth : depth * matrix_.pitch + row);
}

kernel::values operand_pipe::start(const expr& step, const expr& stage) const {
    fused::emitter& body = *here_->body;
    fused::index_values& indices = here_->indices();
    const expr steps = ceil_div(product_->depth, tile_.k);
    const expr exists = less(step, steps);
    const expr bounded_step = proved(exists) || refuted(exists) ? step : indices.bind(indices.evaluate(step), steps);
    const expr lane = fused::index_values::lane(lanes_);
    const bool is_async = here_->target->async_copy && operand_->direct_lanes > 0 && piece_bytes_ >= 4;

    kernel::values loaded;
    for (const piece& each : pieces_) {
        const expr depth = bounded_step * tile_.k + each.depth;
        const fused::position at{operand_->index(batch_, each.source_row, depth + (is_depth_major() ? lane : 0)),
                                 both(exists, less(depth, product_->depth))};
        const auto read = operand_->direct_lanes > 0 ? body.find_direct_read(operand_->ins, at) : std::nullopt;
        if (!read) {
            const kernel::value x = body.compute_stored(operand_->ins, at);
            loaded.push_back(select(indices.test(at.valid), x, here_->code().zero(x.type())));
            continue;
        }
        // `direct_lanes` has shown that a piece is aligned and whole, so its first lane speaks for it.
        const kernel::value from = indices.evaluate(read->offset.substitute(lane, 0));
        const expr valid = read->valid.substitute(lane, 0);
        const kernel::value mask = proved(valid) ? kernel::value{} : indices.test(valid);
        const kernel::buffer input = body.input_buffer(read->input);
        if (is_async)
            here_->hardware().copy_async(ring_.at(indices.evaluate(offset(stage, each.row, each.depth))),
                                         input.at(from), piece_bytes_, mask);
        else
            loaded.push_back(input.load(from, lanes_, {piece_bytes_, mask}));
    }
    return loaded;
}

void operand_pipe::finish(const kernel::values& started, const expr& stage) const {
    for (std::size_t i = 0; i < started.size(); ++i)
        ring_.store(here_->indices().evaluate(offset(stage, pieces_[i].row, pieces_[i].depth)), started[i],
                    {piece_bytes_});
}

} // namespace ingot::gpu
