// A convolution of an image of few channels, in one launch. A warp keeps its filters in registers, as the left operand
// of the matrix instruction. The block stages the patch of pixels under a tile in shared memory, where each lane finds
// its part of a window at a fixed distance from the window's corner.
//
// A product does not care in which order it takes its K or its filters. Both are numbered so that what one lane
// holds is contiguous: it loads whole pixels, and its accumulators are whole vectors of a result's channels.
#include "targets/gpu/conv/stem_tiling.hpp"
#include "targets/gpu/tile/epilogue.hpp"
#include "targets/gpu/tile/mma.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

/// Its rows are positions, and its columns filters.
matrix_unit unit_for(const matrix_instruction& instruction, int filter_units) {
    matrix_unit unit = matrix_unit::of(instruction).swapped();
    const auto k = unit.a.own_first(&cell::column);
    const auto filter = unit.c.own_first(&cell::column, filter_units);
    unit.a = unit.a.relabeled(&cell::column, k);
    unit.b = unit.b.relabeled(&cell::column, k).relabeled(&cell::row, filter);
    unit.c = unit.c.relabeled(&cell::column, filter);
    return unit;
}

tile_grid grid_of(const stem_problem& problem, const stem_tiling& tiling) {
    const expr filter_tiles = ceil_div(problem.gemm.n, problem.windows.filters_in(tiling));
    return {.batch = problem.grid(tiling), .team = filter_tiles, .resident = [=](const expr& count) {
                return ceil_div(tiling.resident_blocks * count, filter_tiles);
            }};
}

class stem {
public:
    stem(const chip& target, codegen::emitter& body, const stem_problem& problem, const stem_tiling& tiling)
        : problem_(&problem), windows_(problem.windows), unit_(unit_for(*windows_.unit, tiling.filter_units)),
          tiling_(tiling), schedule_(target, grid_of(problem, tiling)),
          here_(target, body, tiling.warps() * target.warp_size, schedule_.blocks()),
          first_filter_(schedule_.rank(here_) * windows_.filters_in(tiling)),
          warp_filter_(here_.warp() % tiling.filter_warps * (tiling.filter_units * unit_.n)),
          layout_(unit_.c, {unit_.m, unit_.c.held().column}, {tiling.position_units, tiling.filter_units}),
          stored_patch_(windows_.stored_patch(tiling)), patch_elements_(product(stored_patch_) * windows_.pixel()),
          patches_(
              body.code().shared(unit_.operand, (schedule_.is_persistent() ? 2 : 1) * patch_elements_.constant())) {}

    expr run() {
        const cell size{windows_.filters_in(tiling_), windows_.filter_pitch()};
        const shared_tile filters{
            here_.code().shared(unit_.operand, size.row * size.column),
            shared_layout::for_accesses(unit_.operand, size.row, size.column,
                                        std::array{access_of(*here_.target, unit_.b, unit_.operand, false)})};
        const std::vector<pixel> patch = load_patch(corner_of(0), 1);
        const std::vector<pixel> weights = load_filters();
        epilogue{here_, {}, layout_}.start_row(window_at(tensor_index(problem_->positions.size()), 0),
                                               {0, warp_filter_});
        store_patch(patch, 0);
        store(problem_->gemm.right().ins, weights, [&](const coordinates& at) { return filters.at(here_, at); });
        find_pieces();
        here_.barrier();
        const tile held = load(here_, filters.slice({warp_filter_}, {}),
                               {unit_.b, {layout_.step().column, unit_.k}, {tiling_.filter_units, windows_.steps()}});

        // The next tile's pixels are on their way while the block multiplies.
        const expr turns = schedule_.turns(here_);
        here_.indices().loop(turns, [&](const expr& turn) {
            const std::vector<pixel> next =
                turns == 1 ? std::vector<pixel>{} : load_patch(corner_of(turn + 1, true), less(turn + 1, turns));
            multiply_tile(corner_of(turn), turn % 2 * patch_elements_, held);
            store_patch(next, (turn + 1) % 2 * patch_elements_);
            if (turns != 1)
                here_.barrier();
        });
        return schedule_.blocks();
    }

private:
    /// On its way to shared memory.
    struct pixel {
        std::vector<codegen::position> channels;
        coordinates place;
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
    expr bound(const expr& e, const expr& extent) const { return here_.indices().bind(e, extent); }

    /// A tile's image and first position.
    tensor_index corner_of(const expr& turn, bool may_be_past = false) const {
        const std::vector<expr> sides = windows_.sides(tiling_);
        tensor_index corner = schedule_.place(here_, turn, may_be_past).batch;
        for (std::size_t i = 0; i < sides.size(); ++i)
            corner[i + 1] = corner[i + 1] * sides[i];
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
        const std::vector<expr> patch = windows_.patch(tiling_);
        const std::span outer = std::span{patch}.first(patch.size() - 1);
        std::vector<pixel> pixels;
        for_own_places(product(outer), patch.back(), [&](const expr& line, const expr& along, const expr& exists) {
            tensor_index place = delinearize(line, outer);
            place.push_back(along);
            // What lies past the image's borders only reaches results that are not stored.
            codegen::position at{{corner[0], 0}, both(wanted, less(line, product(outer)))};
            for (std::size_t i = 0; i < place.size(); ++i) {
                at.index.push_back(corner[i + 1] * windows_.slide.stride[i] + place[i]);
                at.valid = both(at.valid, less(at.index.back(), problem_->image->dims()[i + 2]));
            }
            pixel next{.place = {line, along * windows_.pixel()}, .exists = exists};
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
        const tile_source& right = problem_->gemm.right();
        const int taps = windows_.steps() * unit_.k / windows_.pixel();
        std::vector<pixel> pixels;
        for_own_places(windows_.filters_in(tiling_), taps, [&](const expr& line, const expr& tap, const expr& exists) {
            const expr filter = first_filter_ + line;
            const expr depth = here_.clamp(tap, windows_.taps()) * windows_.channels;
            pixel next{
                .place = {line, tap * windows_.pixel()}, .exists = exists, .is_real = less(tap, windows_.taps())};
            for (int channel = 0; channel < windows_.channels; ++channel) {
                next.channels.push_back({right.index({}, filter, depth + channel), less(filter, right.rows)});
                start_loads(*here_.body, right.ins, next.channels.back());
            }
            pixels.push_back(std::move(next));
        });
        return pixels;
    }

    void store(instruction_ref tensor, const std::vector<pixel>& pixels,
               const std::function<kernel::buffer(const coordinates&)>& address) const {
        const value zero = here_.code().zero(unit_.operand);
        for (const pixel& each : pixels) {
            values channels(windows_.pixel(), zero);
            std::ranges::transform(each.channels, channels.begin(),
                                   [&](const codegen::position& at) { return here_.body->compute_stored(tensor, at); });
            const value x = select(here_.indices().test(each.is_real), concat(channels), zero);
            here_.when(each.exists, [&] { address(each.place).store(0, x, {windows_.pixel_bytes()}); });
        }
    }

    void store_patch(const std::vector<pixel>& pixels, const expr& patch) const {
        store(problem_->image, pixels, [&](const coordinates& at) {
            return patches_.at(evaluate(patch + at.row * stored_patch_.back() * windows_.pixel() + at.column));
        });
    }

    /// Where the pixel lies that is `steps` times these distances from the patch's corner.
    expr offset_in_patch(const tensor_index& steps, const std::vector<std::int64_t>& distances) const {
        expr offset = 0;
        for (std::size_t i = 0; i < steps.size(); ++i)
            offset = offset * stored_patch_[i] + steps[i] * distances[i];
        return offset * windows_.pixel();
    }

    void find_pieces() {
        piece_lanes_ = std::min(unit_.a.run(), windows_.pixel());
        const std::vector<expr> lengths(windows_.slide.lengths.begin(), windows_.slide.lengths.end());
        for (int step = 0; step < windows_.steps(); ++step) {
            pieces_.emplace_back();
            for (int first = 0; first < unit_.a.elements(); first += piece_lanes_) {
                const auto [position, k] = coordinates_of(unit_.a.lane, here_.lane()) +
                                           cell_of(unit_.a.element, first) + cell{0, step * unit_.k};
                const expr tap = k / windows_.pixel();
                const expr offset =
                    offset_in_patch(delinearize(here_.clamp(tap, windows_.taps()), lengths), windows_.slide.dilation) +
                    k % windows_.pixel() + position * windows_.slide.stride.back() * windows_.pixel();
                pieces_.back().push_back({bound(offset, patch_elements_), less(tap, windows_.taps())});
            }
        }
    }

    /// One step of the windows at the tile's positions from number `first` on.
    tile load_windows(const expr& patch, const expr& first, int step) const {
        values fragments;
        for (int i = 0; i < tiling_.position_units; ++i) {
            const expr corner = patch + offset_in_patch(delinearize(first + i * unit_.m, windows_.sides(tiling_)),
                                                        windows_.slide.stride);
            values parts;
            for (const piece& each : pieces_[step])
                parts.push_back(
                    patches_.load(evaluate(corner + each.offset), piece_lanes_,
                                  {bytes_of(unit_.operand, piece_lanes_), here_.indices().mask(each.exists)}));
            fragments.push_back(concat(parts));
        }
        return {unit_.left(tiling_.position_units * unit_.m, unit_.k), fragments};
    }

    /// Its rows are those positions. A unit's lie in one line of the image.
    output_window window_at(const tensor_index& corner, const expr& first) const {
        const auto locate = [this, corner, first](const expr& row) {
            tensor_index at = delinearize(first + row / unit_.m * unit_.m, windows_.sides(tiling_));
            at.insert(at.begin(), 0);
            at.back() = at.back() + row % unit_.m;
            expr is_inside = 1;
            for (std::size_t i = 0; i < at.size(); ++i) {
                is_inside = both(is_inside, less(corner[i] + at[i], problem_->positions[i]));
                at[i] = here_.clamp(corner[i] + at[i], problem_->positions[i]);
            }
            return output_row{{linearize(at, problem_->positions)}, is_inside};
        };
        return {{}, {0, first_filter_}, problem_->gemm.m, problem_->gemm.n, locate};
    }

    void multiply_tile(const tensor_index& corner, const expr& patch, const tile& filters) const {
        const int together = tiling_.position_units * unit_.m;
        here_.indices().loop(
            product(windows_.sides(tiling_)) / (together * tiling_.position_warps), [&](const expr& turn) {
                const expr first = (turn * tiling_.position_warps + here_.warp() / tiling_.filter_warps) * together;
                tile accumulators = zeros(here_, layout_, problem_->gemm.accumulator_type);
                for (int step = 0; step < windows_.steps(); ++step)
                    accumulators = mma(here_, unit_, load_windows(patch, first, step),
                                       filters.slice({0, step}, {tiling_.filter_units, 1}), accumulators);
                epilogue results{here_, {}, layout_};
                results.begin(window_at(corner, first), {0, warp_filter_});
                results.finish(accumulators);
            });
    }

    const stem_problem* problem_;
    stem_windows windows_;
    matrix_unit unit_;
    stem_tiling tiling_;
    tile_schedule schedule_;
    block here_;
    /// The block's first filter, and from there the warp's.
    expr first_filter_;
    expr warp_filter_;
    tile_layout layout_;
    std::vector<expr> stored_patch_;
    expr patch_elements_;
    kernel::buffer patches_;
    /// For each step.
    std::vector<std::vector<piece>> pieces_;
    int piece_lanes_ = 1;
};

} // namespace

expr generate_stem(const chip& target, codegen::emitter& body, const stem_problem& problem, const stem_tiling& tiling) {
    return stem{target, body, problem, tiling}.run();
}

} // namespace ingot::gpu
