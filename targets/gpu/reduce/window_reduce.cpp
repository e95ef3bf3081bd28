// Reductions over sliding windows, as in a depthwise convolution or a pooling. A thread takes a patch of neighbouring
// results for a vector of channels. Their windows overlap, and the emitter uses again what it has loaded, so each
// element of the input and each weight is read once for the patch.
//
// Every term is asked of the emitter at its position in the domain. The windows' strides only order the work.
#include "targets/codegen/reduction.hpp"
#include "targets/gpu/reduce/window_patch.hpp"
#include "targets/gpu/tile/tile_source.hpp"

#include <algorithm>
#include <map>

namespace ingot::gpu {
namespace {

using codegen::position;
using kernel::value;
using kernel::values;

class window_generator {
public:
    window_generator(const chip& target, codegen::emitter& body, const window_problem& problem,
                     const window_patch& patch)
        : problem_(&problem), patch_(patch), patches_(product(problem.grid(patch))),
          here_(target, body, window_threads, ceil_div(patches_, window_threads)),
          cores_(body.source().domain().cores()) {}

    expr run() {
        const expr number = here_.number * here_.threads + here_.thread;
        here_.when(less(number, patches_), [&] {
            place_patch(bound(number, patches_));
            reduce_patch();
        });
        return ceil_div(patches_, here_.threads);
    }

private:
    struct result {
        /// Its place in the patch, along each axis of the domain.
        std::vector<int> step;
        tensor_index index;
        expr is_own = 1;
    };
    struct term {
        std::size_t result = 0;
        position at;
    };
    /// Terms by the line of the input that they read, and then by their place along it.
    using input_lines = std::map<std::vector<std::int64_t>, std::map<std::int64_t, std::vector<term>>>;

    expr bound(const expr& e, const expr& extent) const {
        return here_.indices().bind(here_.indices().evaluate(e), extent);
    }

    /// The last patch along an axis moves back until it fits, and leaves the results that it shares to its neighbour.
    void place_patch(const expr& number) {
        const std::vector<expr> grid = problem_->grid(patch_);
        const tensor_index cell = delinearize(number, grid);
        results_ = {{.step = std::vector<int>(problem_->dims.size()), .index = tensor_index(problem_->dims.size())}};
        for (std::size_t i = 0; i < grid.size(); ++i) {
            const std::size_t axis = problem_->kept[i];
            const expr own = grid[i] == 1 ? 0 : bound(cell[i], grid[i]);
            if (i + 1 == grid.size()) {
                for (result& each : results_)
                    each.index[axis] = own * patch_.lanes + codegen::index_values::lane(patch_.lanes);
                continue;
            }
            const int side = problem_->side(patch_, axis);
            const expr last = problem_->dims[axis] - side;
            const bool is_even = problem_->dims[axis] % side == 0;
            const expr first = is_even ? own * side : bound(min(own * side, last), last + 1);
            std::vector<result> longer;
            for (const result& each : results_) {
                for (int step = 0; step < side; ++step) {
                    result& next = longer.emplace_back(each);
                    next.step[axis] = step;
                    next.index[axis] = first + step;
                    if (!is_even)
                        next.is_own = both(next.is_own, less_equal(own * side, last + step));
                }
            }
            results_ = std::move(longer);
        }
    }

    /// The terms that have these outer taps.
    input_lines lines_at(const tensor_index& outer_taps) const {
        const std::vector<window_axis>& windows = problem_->windows;
        const std::vector<expr> inner = problem_->tap_counts(outer_taps.size(), windows.size());
        input_lines lines;
        for (std::size_t r = 0; r < results_.size(); ++r) {
            for (std::int64_t tap = 0; tap < product(inner).constant(); ++tap) {
                tensor_index taps = outer_taps;
                std::ranges::copy(delinearize(tap, inner), std::back_inserter(taps));
                term next{r, {results_[r].index}};
                std::vector<std::int64_t> place;
                for (std::size_t i = 0; i < windows.size(); ++i) {
                    next.at.index[windows[i].tap_axis] = taps[i];
                    place.push_back((results_[r].step[windows[i].axis] * windows[i].stride) +
                                    (taps[i].offset() * windows[i].dilation));
                }
                lines[{place.begin(), place.end() - 1}][place.back()].push_back(std::move(next));
            }
        }
        return lines;
    }

    void absorb(const term& next, values& sums) const {
        for (std::size_t i = 0; i < cores_.size(); ++i) {
            values factors;
            for (instruction_ref factor : factors_of(cores_[i]))
                factors.push_back(here_.body->compute(factor, next.at));
            value& sum = sums[(next.result * cores_.size()) + i];
            sum = factors.size() == 2 ? fma(factors[0], factors[1], sum)
                                      : codegen::reduction_combine(cores_[i], sum, factors[0]);
        }
    }

    values absorb(const input_lines& lines, values sums) const {
        for (const auto& [outer, line] : lines) {
            for (const auto& [place, terms] : line)
                for (instruction_ref core : cores_)
                    start_loads(*here_.body, core->input(0), terms.front().at);
            for (const auto& [place, terms] : line)
                for (const term& next : terms)
                    absorb(next, sums);
        }
        return sums;
    }

    /// No store comes before the last load, which could not be moved ahead of it.
    void store(const values& sums) const {
        for (std::size_t r = 0; r < results_.size(); ++r) {
            for (std::size_t i = 0; i < cores_.size(); ++i)
                here_.body->define(cores_[i], {results_[r].index}, sums[(r * cores_.size()) + i]);
            for (instruction_ref output : here_.body->source().outputs())
                here_.body->compute_in_domain(output, {results_[r].index});
        }
        for (const result& each : results_)
            here_.when(each.is_own, [&] { here_.body->store_rows({each.index}); });
    }

    void reduce_patch() const {
        values sums;
        for (std::size_t i = 0; i < results_.size() * cores_.size(); ++i)
            sums.push_back(splat(codegen::reduction_identity(here_.code(), cores_[i % cores_.size()]), patch_.lanes));
        const std::vector<expr> outer = problem_->tap_counts(0, patch_.looped_axes);
        store(here_.indices().loop(product(outer), sums, [&](const expr& turn, const values& now) {
            return absorb(lines_at(delinearize(turn, outer)), now);
        }));
    }

    const window_problem* problem_;
    window_patch patch_;
    expr patches_;
    block here_;
    std::vector<instruction_ref> cores_;
    std::vector<result> results_;
};

} // namespace

expr generate_window_reduce(const chip& target, codegen::emitter& body, const window_problem& problem,
                            const window_patch& patch) {
    return window_generator{target, body, problem, patch}.run();
}

} // namespace ingot::gpu
