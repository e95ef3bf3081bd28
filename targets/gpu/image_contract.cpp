// A convolution of an image of few channels, in one launch. A warp keeps its filters in registers, as the left operand
// of the matrix instruction. The block stages the patch of pixels under a tile in shared memory, where each lane finds
// its part of a window at a fixed distance from the window's corner.
//
// A product does not care in which order it takes its depth or its filters. Both are numbered so that what one lane
// holds is contiguous: it loads whole pixels, and its sums are whole vectors of a result's channels.
#include "targets/gpu/card.hpp"
#include "targets/gpu/contract_epilogue.hpp"
#include "targets/gpu/early_loads.hpp"
#include "targets/gpu/fragments.hpp"
#include "targets/gpu/image_tiling.hpp"

#include <algorithm>
#include <map>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

/// Moves the bits of a row's or column's number, so that those which a lane's own elements differ in are the lowest.
class renumbering {
public:
    renumbering(const std::vector<cell>& element_steps, int cell::* direction, int extent) {
        for (const cell& step : element_steps)
            if (step.*direction != 0)
                bits_.push_back(step.*direction);
        for (int bit = 1; bit < extent; bit *= 2)
            if (std::ranges::count(bits_, bit) == 0)
                bits_.push_back(bit);
    }

    int operator()(int number) const {
        int moved = 0;
        for (std::size_t i = 0; i < bits_.size(); ++i)
            moved |= (number & bits_[i]) != 0 ? 1 << i : 0;
        return moved;
    }

private:
    std::vector<int> bits_;
};

/// The steps between a lane's sums for all of its filters.
std::vector<cell> sum_steps(const matrix_instruction& unit, int filter_units) {
    std::vector<cell> steps = unit.c.element_steps;
    for (int more = 1; more < filter_units; more *= 2)
        steps.push_back({more * unit.m, 0});
    return steps;
}

class image_generator {
public:
    image_generator(const chip& target, fused::emitter& body, const image_problem& problem, const image_tiling& tile)
        : problem_(&problem), windows_(problem.windows), unit_(*windows_.unit), tile_(tile),
          tiles_(product(problem.grid(tile))),
          filter_tiles_(ceil_div(problem.product.right.rows, windows_.filters_in(tile))),
          teams_(persistent_grid(
              target, tiles_,
              [&](const expr& count) { return ceil_div(tile.resident_blocks * count, filter_tiles_); })),
          here_(target, body, tile.warps() * target.warp_size, teams_ * filter_tiles_),
          lane_(here_.thread % target.warp_size), warp_(here_.thread / target.warp_size),
          first_filter_(here_.number % filter_tiles_ * windows_.filters_in(tile)),
          warp_filter_(warp_ % tile.filter_warps * (tile.filter_units * unit_.m)),
          depth_of_(unit_.b.element_steps, &cell::column, unit_.k),
          filter_of_(sum_steps(unit_, tile.filter_units), &cell::row, tile.filter_units * unit_.m),
          stored_patch_(windows_.stored_patch(tile)), patch_elements_(product(stored_patch_) * windows_.pixel()),
          patches_(body.code().shared(unit_.operand, (teams_ == tiles_ ? 1 : 2) * patch_elements_.constant())),
          epilogue_(here_, problem.product) {}

    expr run() {
        const expr first = bound(here_.number / filter_tiles_, teams_);
        const kernel::buffer filters =
            here_.code().shared(unit_.operand, std::int64_t{windows_.filters_in(tile_)} * windows_.filter_pitch());
        const tensor_index corner = corner_of(first);
        const std::vector<pixel> patch = load_patch(corner, 1);
        const std::vector<pixel> weights = load_filters();
        epilogue_.start_loads(vectors_at(tensor_index(corner.size()), 0));
        store(problem_->image, patch, patches_);
        store(problem_->product.right.ins, weights, filters);
        find_pieces();
        here_.barrier();
        take_filters(filters);
        if (teams_ == tiles_)
            multiply_tile(corner, 0);
        else
            take_turns(first);
        return teams_ * filter_tiles_;
    }

private:
    /// On its way to shared memory.
    struct pixel {
        std::vector<fused::position> channels;
        expr offset;
        /// Where this is false it has no place, and where `is_real` is, it is zeros.
        expr exists;
        expr is_real = 1;
    };
    /// Neighbours among a lane's elements of the windows.
    struct piece {
        /// From the corner of a unit's first window.
        expr offset;
        /// False past the window's end, where a real pixel times a weight of zero could give a NaN.
        expr exists;
    };

    value evaluate(const expr& e) const { return here_.indices().evaluate(e); }
    expr bound(const expr& e, const expr& extent) const {
        return extent == 1 ? 0 : here_.indices().bind(evaluate(e), extent);
    }

    /// A tile's image and first position.
    tensor_index corner_of(const expr& number) const {
        const std::vector<expr> grid = problem_->grid(tile_);
        const std::vector<expr> sides = windows_.sides(tile_);
        tensor_index corner = delinearize(number, grid);
        for (std::size_t i = 0; i < grid.size(); ++i)
            corner[i] = bound(corner[i], grid[i]) * (i == 0 ? 1 : sides[i - 1]);
        return corner;
    }

    /// The block's threads as whole lines of `length`, or as a part of one, and each thread's places in `count` lines.
    void
    for_own_places(const expr& count, const expr& length,
                   const std::function<void(const expr& line, const expr& along, const expr& exists)>& visit) const {
        const std::int64_t across = std::min<std::int64_t>(length.constant(), here_.threads);
        const std::int64_t down = here_.threads / across;
        const expr own_line = bound(min(here_.thread / across, down - 1), down);
        const expr own_place = bound(here_.thread % across, across);
        for (std::int64_t line = 0; line < count.constant(); line += down)
            for (std::int64_t along = 0; along < length.constant(); along += across)
                visit(line + own_line, along + own_place,
                      both(less(here_.thread, down * across),
                           both(less(line + own_line, count), less(along + own_place, length))));
    }

    std::vector<pixel> load_patch(const tensor_index& corner, const expr& wanted) const {
        const std::vector<expr> patch = windows_.patch(tile_);
        const std::span outer = std::span{patch}.first(patch.size() - 1);
        std::vector<pixel> pixels;
        for_own_places(product(outer), patch.back(), [&](const expr& line, const expr& along, const expr& exists) {
            tensor_index place = delinearize(line, outer);
            place.push_back(along);
            // What lies past the image's borders only reaches results that are not stored.
            fused::position at{{corner[0], 0}, both(wanted, less(line, product(outer)))};
            for (std::size_t i = 0; i < place.size(); ++i) {
                at.index.push_back(corner[i + 1] * windows_.slide.stride[i] + place[i]);
                at.valid = both(at.valid, less(at.index.back(), problem_->image->dims()[i + 2]));
            }
            pixel next{.offset = (line * stored_patch_.back() + along) * windows_.pixel(), .exists = exists};
            for (int channel = 0; channel < windows_.channels; ++channel) {
                at.index[1] = channel;
                next.channels.push_back(at);
                start_loads(*here_.body, problem_->image, at);
            }
            pixels.push_back(std::move(next));
        });
        return pixels;
    }

    std::vector<pixel> load_filters() const {
        const contraction_operand& right = problem_->product.right;
        const int taps = windows_.steps() * unit_.k / windows_.pixel();
        std::vector<pixel> pixels;
        for_own_places(windows_.filters_in(tile_), taps, [&](const expr& line, const expr& tap, const expr& exists) {
            const expr filter = first_filter_ + line;
            const expr depth = here_.clamp(tap, windows_.taps()) * windows_.channels;
            pixel next{.offset = line * windows_.filter_pitch() + tap * windows_.pixel(),
                       .exists = exists,
                       .is_real = less(tap, windows_.taps())};
            for (int channel = 0; channel < windows_.channels; ++channel) {
                next.channels.push_back({right.index({}, filter, depth + channel), less(filter, right.rows)});
                start_loads(*here_.body, right.ins, next.channels.back());
            }
            pixels.push_back(std::move(next));
        });
        return pixels;
    }

    void store(instruction_ref tensor, const std::vector<pixel>& pixels, const kernel::buffer& to) const {
        const value zero = here_.code().zero(unit_.operand);
        for (const pixel& each : pixels) {
            values channels(windows_.pixel(), zero);
            std::ranges::transform(each.channels, channels.begin(),
                                   [&](const fused::position& at) { return here_.body->compute_stored(tensor, at); });
            const value x = select(here_.indices().test(each.is_real), concat(channels), zero);
            here_.when(each.exists, [&] { to.store(evaluate(each.offset), x, {windows_.pixel_bytes()}); });
        }
    }

    void take_filters(const kernel::buffer& filters) {
        const auto place = [&](const cell& step) {
            return expr{(filter_of_(step.row) * windows_.filter_pitch()) + depth_of_(step.column)};
        };
        for (int step = 0; step < windows_.steps(); ++step)
            filters_.push_back(load_fragments(here_, {filters, place}, unit_.a, unit_.m, tile_.filter_units,
                                              warp_filter_ * windows_.filter_pitch() + step * unit_.k));
    }

    /// Where the pixel lies that is `steps` times these distances from the patch's corner.
    expr offset_in_patch(const tensor_index& steps, const std::vector<std::int64_t>& distances) const {
        expr offset = 0;
        for (std::size_t i = 0; i < steps.size(); ++i)
            offset = offset * stored_patch_[i] + steps[i] * distances[i];
        return offset * windows_.pixel();
    }

    void find_pieces() {
        const auto depth_step = [&](const cell& step) { return expr{depth_of_(step.column)}; };
        const expr position_step = windows_.slide.stride.back() * windows_.pixel();
        piece_lanes_ = run_length(unit_.b, windows_.pixel(), depth_step);
        const expr own_depth = offset_of(unit_.b.lane_steps, lane_, depth_step);
        const expr own_position = offset_of(unit_.b.lane_steps, lane_, [](const cell& step) { return expr{step.row}; });
        const std::vector<expr> lengths(windows_.slide.lengths.begin(), windows_.slide.lengths.end());
        for (int step = 0; step < windows_.steps(); ++step) {
            pieces_.emplace_back();
            for (int first = 0; first < unit_.b.elements(); first += piece_lanes_) {
                const cell element = cell_of(unit_.b.element_steps, first);
                const expr depth = step * unit_.k + own_depth + depth_step(element);
                const expr tap = depth / windows_.pixel();
                const expr offset =
                    offset_in_patch(delinearize(here_.clamp(tap, windows_.taps()), lengths), windows_.slide.dilation) +
                    depth % windows_.pixel() + (own_position + element.row) * position_step;
                pieces_.back().push_back({bound(offset, patch_elements_), less(tap, windows_.taps())});
            }
        }
    }

    value load_windows(int step, const expr& corner) const {
        const int bytes = piece_lanes_ * static_cast<int>(size_of(unit_.operand));
        values parts;
        for (const piece& each : pieces_[step])
            parts.push_back(patches_.load(evaluate(corner + each.offset), piece_lanes_,
                                          {bytes, proved(each.exists) ? value{} : here_.indices().test(each.exists)}));
        return concat(parts);
    }

    /// This lane's vectors of the results at the position `column` further on than `first`, with that as their `row`.
    std::vector<output_vector> vectors_at(tensor_index first, int column) const {
        const expr& filters = problem_->product.right.rows;
        const auto count = [&](const cell& step) { return step.row != 0; };
        const int own = 1 << std::ranges::count_if(sum_steps(unit_, tile_.filter_units), count);
        const int lanes = lanes_dividing(filters, std::min(own, preferred_lanes(here_.body->source())));
        const expr own_filter =
            first_filter_ + warp_filter_ +
            offset_of(unit_.c.lane_steps, lane_, [&](const cell& step) { return expr{filter_of_(step.row)}; });
        first.back() = first.back() + column +
                       offset_of(unit_.c.lane_steps, lane_, [](const cell& step) { return expr{step.column}; });
        expr is_inside = 1;
        for (std::size_t i = 0; i < first.size(); ++i) {
            is_inside = both(is_inside, less(first[i], problem_->positions[i]));
            first[i] = here_.clamp(first[i], problem_->positions[i]);
        }
        std::vector<output_vector> vectors;
        for (int filter = 0; filter < own; filter += lanes) {
            const expr vector = (own_filter + filter) / lanes;
            expr& kept = filter_indices_.try_emplace(filter, -1).first->second;
            if (kept == -1)
                kept = here_.clamp(vector, filters / lanes) * lanes + fused::index_values::lane(lanes);
            vectors.push_back({.at = {{linearize(first, problem_->positions), kept}},
                               .is_inside = both(is_inside, less(vector, filters / lanes)),
                               .row = column,
                               .column = filter,
                               .lanes = lanes});
        }
        return vectors;
    }

    /// Writes one unit of positions, from its sums for each unit of filters.
    void write(const tensor_index& first, const values& sums) const {
        const std::vector<cell> steps = sum_steps(unit_, tile_.filter_units);
        std::map<int, std::map<int, value>> by_position;
        for (int i = 0; i < tile_.filter_units * unit_.c.elements(); ++i)
            by_position[cell_of(steps, i).column][filter_of_(cell_of(steps, i).row)] =
                extract(sums[i / unit_.c.elements()], i % unit_.c.elements());
        for (const auto& [column, by_filter] : by_position)
            epilogue_.write(vectors_at(first, column), [&](const output_vector& where, int) {
                values lanes;
                for (int i = 0; i < where.lanes; ++i)
                    lanes.push_back(by_filter.at(static_cast<int>(where.column.constant()) + i));
                return concat(lanes);
            });
    }

    void multiply_units(const tensor_index& corner, const expr& patch, const std::vector<tensor_index>& places) const {
        const value zero = here_.code().zero(compute_type(problem_->product.core->type()), unit_.c.elements());
        std::vector<values> sums(places.size(), values(tile_.filter_units, zero));
        for (int step = 0; step < windows_.steps(); ++step) {
            for (std::size_t i = 0; i < places.size(); ++i) {
                const value windows = load_windows(step, patch + offset_in_patch(places[i], windows_.slide.stride));
                for (int j = 0; j < tile_.filter_units; ++j)
                    sums[i][j] = here_.hardware().multiply_accumulate(unit_, filters_[step][j], windows, sums[i][j]);
            }
        }
        for (std::size_t i = 0; i < places.size(); ++i) {
            tensor_index first = corner;
            for (std::size_t axis = 0; axis < places[i].size(); ++axis)
                first[axis + 1] = first[axis + 1] + places[i][axis];
            write(first, sums[i]);
        }
    }

    void multiply_tile(const tensor_index& corner, const expr& patch) const {
        const std::vector<expr> sides = windows_.sides(tile_);
        const int together = tile_.position_units * unit_.n;
        here_.indices().loop(product(sides) / (together * tile_.position_warps), [&](const expr& turn) {
            const expr first = (turn * tile_.position_warps + warp_ / tile_.filter_warps) * together;
            std::vector<tensor_index> places;
            for (int i = 0; i < tile_.position_units; ++i)
                places.push_back(delinearize(first + i * unit_.n, sides));
            multiply_units(corner, patch, places);
        });
    }

    /// The next tile's pixels are on their way while the block multiplies.
    void take_turns(const expr& first) const {
        const expr turns = bound(ceil_div(tiles_ - first, teams_), tiles_ + 1);
        here_.indices().loop(turns, [&](const expr& turn) {
            const expr number = first + turn * teams_;
            const std::vector<pixel> next =
                load_patch(corner_of(here_.clamp(number + teams_, tiles_)), less(number + teams_, tiles_));
            multiply_tile(corner_of(bound(number, tiles_)), turn % 2 * patch_elements_);
            store(problem_->image, next, patches_.at(evaluate((turn + 1) % 2 * patch_elements_)));
            here_.barrier();
        });
    }

    const image_problem* problem_;
    image_windows windows_;
    matrix_instruction unit_;
    image_tiling tile_;
    expr tiles_;
    expr filter_tiles_;
    /// The blocks that have the same filters.
    expr teams_;
    block here_;
    expr lane_;
    expr warp_;
    /// The block's first filter, and from there the warp's.
    expr first_filter_;
    expr warp_filter_;
    renumbering depth_of_;
    renumbering filter_of_;
    std::vector<expr> stored_patch_;
    expr patch_elements_;
    kernel::buffer patches_;
    contract_epilogue epilogue_;

    /// Both for each step.
    std::vector<values> filters_;
    std::vector<std::vector<piece>> pieces_;
    int piece_lanes_ = 1;
    mutable std::map<int, expr> filter_indices_;
};

} // namespace

expr generate_image_contract(const chip& target, fused::emitter& body, const image_problem& problem,
                             const image_tiling& tile) {
    return image_generator{target, body, problem, tile}.run();
}

} // namespace ingot::gpu
