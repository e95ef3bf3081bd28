#include "targets/gpu/group_feed.hpp"

#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::gpu {
namespace {

/// As `index_values::test`, but with one unsigned comparison for both bounds of a position. The producer has one warp
/// on each scheduler, and a convolution's windows go only as fast as that issues instructions.
kernel::value test_bounds(fused::index_values& indices, const expr& condition) {
    if (condition.terms().size() != 1 || condition != to_expr(expr_term{1, condition.terms().front().factors}))
        return indices.test(condition);
    std::vector<atom_ref> factors = condition.terms().front().factors;
    kernel::value all;
    while (!factors.empty()) {
        const atom_ref one = factors.back();
        factors.pop_back();
        const auto opposite = std::ranges::find_if(factors, [&](const atom_ref& other) {
            if (one->kind != atom_kind::not_negative || other->kind != atom_kind::not_negative)
                return false;
            const expr room = one->operands[0] + other->operands[0];
            return !has_index(room) && is_nonnegative(room);
        });
        kernel::value holds;
        if (opposite == factors.end()) {
            holds = indices.test(to_expr(one));
        } else {
            const auto natural = [&](const expr& e) { return cast(indices.evaluate(e), uint32_type); };
            holds = natural(one->operands[0]) <= natural(one->operands[0] + (*opposite)->operands[0]);
            factors.erase(opposite);
        }
        all = all.defined() ? all & holds : holds;
    }
    return all;
}

} // namespace

group_feed::group_feed(const block& here, const group_problem& problem, const group_problem::operand& operand,
                       const group_tiling& tile)
    : here_(&here), problem_(&problem), operand_(&operand), layout_(problem.layout(operand, tile)),
      rows_(problem.rows(operand, tile)), sharers_(group_problem::sharers(operand, tile)),
      lanes_(problem.piece_lanes(operand, tile)),
      is_early_(operand.boxes && here.body->source().is_constant(operand.matrix.ins)) {
    if (operand.boxes)
        map_ = operand.boxes->add_map(*here.body, layout_.line_elements(), layout_.lines / sharers_);
    if (!operand.is_computed())
        return;
    const bool is_twin = operand.matrix.ins != problem.product.right.ins;
    codes_ = coded_weights::find(here.target->machine, problem.product.part(is_twin ? 1 : 0));
    if (codes_ && lanes_ < codes_->least_depth())
        codes_.reset();
}

group_operand group_feed::in_stage(const kernel::buffer& tile, const expr& row) const {
    return {tile.at(here_->indices().evaluate(row * problem_->stage_depth())), layout_, operand_->matrix.depth_major};
}

void group_feed::prefetch() const {
    if (is_boxed())
        here_->target->groups->prefetch_map(map_);
}

void group_feed::begin(const tile_corner& corner, const expr& thread) {
    const contraction_operand& matrix = operand_->matrix;
    batch_ = corner.batch;
    first_row_ = matrix.is_right ? corner.n : corner.m;
    pieces_.clear();
    if (is_boxed())
        return;
    fused::index_values& indices = here_->indices();
    const int lanes = lanes_;
    const int in_line = (matrix.depth_major ? problem_->stage_depth() : rows_) / lanes;
    // The swizzle repeats every 8 lines, so that most places differ by constants.
    const auto place_of = [&](const expr& line, const expr& along) {
        return layout_.offset(indices.evaluate(line % 8), indices.evaluate(along)) +
               cast(indices.evaluate(line / 8 * 8 * layout_.line_elements()), int32_type);
    };
    for (int first = 0; first < elements() / lanes; first += group_threads) {
        const expr line = (first + thread) / in_line;
        const expr along = (first + thread) % in_line * lanes;
        const expr row = matrix.depth_major ? here_->clamp(first_row_ + line, matrix.rows)
                                            : here_->clamp((first_row_ + along) / lanes, matrix.rows / lanes) * lanes +
                                                  fused::index_values::lane(lanes);
        pieces_.push_back({{}, row, matrix.depth_major ? along : line});
        for (int i = 0; i < lanes; i += widest_access / static_cast<int>(size_of(problem_->type())))
            pieces_.back().places.push_back(place_of(line, along + i));
    }
}

void group_feed::load_boxes(const kernel::buffer& tile, const expr& step, const kernel::buffer& mbarrier,
                            const expr& rank) const {
    if (!operand_->boxes)
        return;
    fused::index_values& indices = here_->indices();
    const bool depth_major = operand_->matrix.depth_major;
    const expr depth = step * problem_->stage_depth();
    const expr own_line = rank % sharers_ * (layout_.lines / sharers_);
    for (int panel = 0; panel < elements() / layout_.panel_elements(); ++panel) {
        const expr place = panel * layout_.panel_elements() + own_line * layout_.line_elements();
        const kernel::values corner =
            operand_->boxes->corner(indices, batch_, (depth_major ? first_row_ : depth) + own_line,
                                    (depth_major ? depth : first_row_) + panel * layout_.line_elements());
        here_->target->groups->load_box(tile.at(indices.evaluate(place)), map_, corner, mbarrier, sharers_);
    }
}

void group_feed::gather(const kernel::buffer& tile, const expr& step) const {
    if (operand_->is_computed())
        return;
    fused::index_values& indices = here_->indices();
    const contraction_operand& matrix = operand_->matrix;
    const expr lane = fused::index_values::lane(matrix.direct_lanes);
    for (const piece& each : pieces_) {
        const expr depth = step * problem_->stage_depth() + each.depth;
        const auto read = here_->body->find_direct_read(
            matrix.ins, {matrix.index(batch_, each.row, depth + (matrix.depth_major ? lane : 0)),
                         less(depth, problem_->product.depth)});
        if (!read)
            fail("a piece of ", matrix.ins->describe(), " is not one of an input");
        // `direct_lanes` has shown that a piece is aligned and whole, so its first lane speaks for it.
        const auto first = [&](const expr& e) { return lane.is_constant() ? e : e.substitute(lane, 0); };
        const expr valid = first(read->valid);
        here_->hardware().copy_async(tile.at(each.places[0]),
                                     here_->body->input_buffer(read->input).at(indices.evaluate(first(read->offset))),
                                     matrix.direct_lanes * static_cast<int>(size_of(tile.type())),
                                     proved(valid) ? kernel::value{} : test_bounds(indices, valid));
    }
}

fused::position group_feed::position_of(const piece& each, const expr& step, const expr& lane) const {
    const expr depth = step * problem_->stage_depth() + each.depth;
    return {operand_->matrix.index(batch_, each.row, depth + lane), less(depth, problem_->product.depth)};
}

kernel::values group_feed::load_codes(const expr& step) const {
    if (!codes_)
        return {};
    const expr within = here_->clamp(step, ceil_div(problem_->product.depth, problem_->stage_depth()));
    kernel::values all;
    for (const piece& each : pieces_)
        std::ranges::copy(codes_->load(*here_->body, position_of(each, within, 0), lanes_), std::back_inserter(all));
    return all;
}

kernel::values group_feed::compute(const expr& step, const kernel::values& codes) const {
    kernel::values computed;
    for (std::size_t i = 0; operand_->is_computed() && i < pieces_.size(); ++i) {
        if (codes_) {
            computed.push_back(
                codes_->in_order(codes_->decode(std::span{codes}.subspan(i * coded_weights::loaded_values))));
            continue;
        }
        const fused::position at =
            position_of(pieces_[i], step, fused::index_values::lane(operand_->matrix.depth_major ? lanes_ : 1));
        const kernel::value x = splat(here_->body->compute_stored(operand_->matrix.ins, at), lanes_);
        computed.push_back(select(here_->indices().test(at.valid), x, here_->code().zero(x.type())));
    }
    return computed;
}

void group_feed::store(const kernel::buffer& tile, const kernel::values& computed) const {
    for (std::size_t i = 0; i < computed.size(); ++i) {
        const kernel::values& places = pieces_[i].places;
        const int lanes = lanes_ / static_cast<int>(places.size());
        for (int part = 0; part < std::ssize(places); ++part)
            tile.store(places[part], slice(computed[i], part * lanes, lanes), {widest_access});
    }
}

} // namespace ingot::gpu
