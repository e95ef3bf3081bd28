#include "targets/gpu/operand_pipe.hpp"

namespace ingot::gpu {

operand_pipe::operand_pipe(const block& here, const contraction& product, const contraction_operand& operand,
                           const tiling& tile, tensor_index batch, const expr& first_row, const kernel::buffer& ring)
    : here_(&here), product_(&product), operand_(&operand), tile_(tile),
      matrix_(operand_matrix(*here.target, operand, tile)), batch_(std::move(batch)), ring_(ring),
      line_(operand.depth_major ? tile.k : (operand.is_right ? tile.n : tile.m)),
      lanes_(piece_lanes(*here.target, operand, tile)), piece_bytes_(lanes_ * static_cast<int>(size_of(ring.type()))) {
    // Threads take the pieces in the order of shared memory.
    const int in_line = line_ / lanes_;
    const int in_pitch = in_line * matrix_.side_by_side;
    for (int first = 0; first < matrix_.lines * in_pitch; first += here.threads) {
        const expr number = first + here.thread;
        const expr across = number / in_pitch + number / in_line % matrix_.side_by_side * matrix_.lines;
        const expr along = number % in_line * lanes_;
        if (operand.depth_major)
            pieces_.push_back({across, along, here.clamp(first_row + across, operand.rows)});
        else
            pieces_.push_back({along, across,
                               here.clamp((first_row + along) / lanes_, operand.rows / lanes_) * lanes_ +
                                   fused::index_values::lane(lanes_)});
    }
}

expr operand_pipe::offset(const expr& stage, const expr& row, const expr& depth) const {
    const expr& across = is_depth_major() ? row : depth;
    const expr line_start = matrix_.side_by_side == 1
                                ? across * matrix_.pitch
                                : across % matrix_.lines * matrix_.pitch + across / matrix_.lines * line_;
    return stage * matrix_.elements() + line_start + (is_depth_major() ? depth : row);
}

void operand_pipe::start(copier& copies, const expr& step, const expr& stage) const {
    fused::emitter& body = *here_->body;
    fused::index_values& indices = here_->indices();
    const expr steps = ceil_div(product_->depth, tile_.k);
    // A warp's copy fills with zeros only through a branch for each piece, so past the last tile it repeats that one.
    const bool repeats = copier::goes_by_warp(*here_->target, piece_bytes_) && proved(less(0, steps));
    const expr fetched = repeats ? here_->clamp(step, steps) : step;
    const expr exists = less(fetched, steps);
    const expr bounded_step =
        proved(exists) || refuted(exists) ? fetched : indices.bind(indices.evaluate(fetched), steps);
    const expr lane = fused::index_values::lane(lanes_);

    for (const piece& each : pieces_) {
        const expr place = offset(stage, each.row, each.depth);
        const auto store_later = [&](const kernel::value& x) {
            copies.defer([this, place, x] { ring_.store(here_->indices().evaluate(place), x, {piece_bytes_}); });
        };
        const expr depth = bounded_step * tile_.k + each.depth;
        const fused::position at{operand_->index(batch_, each.source_row, depth + (is_depth_major() ? lane : 0)),
                                 both(exists, less(depth, product_->depth))};
        const auto read = operand_->direct_lanes > 0 ? body.find_direct_read(operand_->ins, at) : std::nullopt;
        if (!read) {
            const kernel::value x = splat(body.compute_stored(operand_->ins, at), lanes_);
            store_later(select(indices.test(at.valid), x, here_->code().zero(x.type())));
            continue;
        }
        // `direct_lanes` has shown that a piece is aligned and whole, so its first lane speaks for it.
        const kernel::value from = indices.evaluate(read->offset.substitute(lane, 0));
        const expr valid = read->valid.substitute(lane, 0);
        const kernel::value mask = proved(valid) ? kernel::value{} : indices.test(valid);
        const kernel::buffer input = body.input_buffer(read->input);
        if (copies.is_asynchronous(piece_bytes_))
            copies.start_piece(ring_, indices.evaluate(place), input.at(from), lanes_, mask);
        else
            store_later(input.load(from, lanes_, {piece_bytes_, mask}));
    }
}

} // namespace ingot::gpu
