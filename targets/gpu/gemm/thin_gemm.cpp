// A product of many rows and few columns, by multiply-adds. A thread takes a few whole rows, from memory straight to
// its registers, and all threads read each weight from shared memory at once. Neighbouring threads take neighbouring
// rows, so an image may have its channels first or last, on either side.
#include "targets/gpu/gemm/problem.hpp"
#include "targets/gpu/generators.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

using codegen::index_values;
using kernel::value;
using kernel::values;

constexpr int threads = 128;
constexpr int weight_lanes = 4;

/// Each thread has up to 64 accumulators, as far as that leaves the chip enough blocks.
int rows_for_thread(const chip& target, const gemm_problem& problem) {
    const std::int64_t rows = (product(problem.batch) * problem.m).range().high;
    const std::int64_t most = std::min(64 / problem.n.constant(), rows / threads / 4 / target.nominal_multiprocessors);
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp<std::int64_t>(most, 1, 4))));
}

/// The part of K that is unrolled. A power of two mostly divides a convolution's channels too, and so keeps to one tap.
int step_of(int depth, int rows) {
    const int most = 64 / rows;
    if (depth > most && depth % 4 == 0)
        return lanes_dividing(depth, most);
    int step = std::min(depth, most);
    while (depth % step != 0)
        --step;
    return step;
}

class thin_gemm : gemm_problem {
public:
    thin_gemm(const chip& target, codegen::emitter& body)
        : gemm_problem(target, body.source()), columns_(static_cast<int>(n.constant())),
          pitch_(rounded_up(columns_, weight_lanes)), rows_(rows_for_thread(target, *this)),
          step_(step_of(static_cast<int>(k.constant()), rows_)), tiles_(ceil_div(m, threads * rows_)),
          here_(target, body, threads, product(batch) * tiles_),
          window_(window(delinearize(here_.number / tiles_, batch),
                         {here_.number % tiles_ * threads * rows_ + here_.thread, 0})),
          weights_(body.code().shared(float_type, k.constant() * pitch_)) {}

    expr run() const {
        stage_weights();
        const values zeros(static_cast<std::size_t>(rows_) * columns_, here_.code().zero(float_type));
        const values sums = here_.indices().loop(
            k / step_, zeros, [&](const expr& turn, const values& so_far) { return add_step(turn * step_, so_far); });
        const int lanes = lanes_dividing(n, preferred_lanes(here_.body->source()));
        std::vector<output_vector> vectors;
        for (int row = 0; row < rows_; ++row)
            for (int column = 0; column < columns_; column += lanes)
                vectors.push_back(vector_at(here_, window_, {row * threads, column}, lanes));
        write(here_, vectors, [&](const output_vector& it) {
            const auto first =
                sums.begin() + (it.in_tile.row.constant() / threads * columns_) + it.in_tile.column.constant();
            here_.body->define(cores[0], it.at, kernel::concat({first, first + lanes}));
        });
        return product(batch) * tiles_;
    }

private:
    void stage_weights() const {
        const expr count = k * pitch_;
        here_.indices().loop(ceil_div(count, threads), [&](const expr& turn) {
            const expr wanted = turn * threads + here_.thread;
            const expr place = here_.clamp(wanted, count);
            const tensor_index at = right().index(window_.batch, here_.clamp(place % pitch_, n), place / pitch_);
            const value weight = here_.body->compute(right().ins, {at});
            here_.when(less(wanted, count), [&] { weights_.store(here_.indices().evaluate(place), weight); });
        });
        here_.barrier();
    }

    values load_row(int row, const expr& first) const {
        const int lanes =
            left().k_major ? lanes_dividing(step_, std::max(left().direct_lanes, left().computed_lanes)) : 1;
        const expr own = here_.clamp(window_.first.row + (row * threads), m);
        values elements;
        for (int i = 0; i < step_; i += lanes) {
            const tensor_index at = left().index(window_.batch, own, first + i + index_values::lane(lanes));
            const value piece = splat(here_.body->compute(left().ins, {at}), lanes);
            for (int lane = 0; lane < lanes; ++lane)
                elements.push_back(extract(piece, lane));
        }
        return elements;
    }

    values add_step(const expr& first, values sums) const {
        std::vector<values> by_row;
        by_row.reserve(rows_);
        for (int row = 0; row < rows_; ++row)
            by_row.push_back(load_row(row, first));
        for (int i = 0; i < step_; ++i) {
            value run;
            for (int column = 0; column < columns_; ++column) {
                if (column % weight_lanes == 0)
                    run = weights_.load(here_.indices().evaluate((first + i) * pitch_ + column), weight_lanes, {16});
                const value weight = extract(run, column % weight_lanes);
                for (int row = 0; row < rows_; ++row)
                    sums[(row * columns_) + column] = fma(by_row[row][i], weight, sums[(row * columns_) + column]);
            }
        }
        return sums;
    }

    int columns_;
    /// Of the weights in shared memory.
    int pitch_;
    /// Of each thread.
    int rows_;
    int step_;
    expr tiles_;
    block here_;
    /// It begins at this thread's first row.
    output_window window_;
    kernel::buffer weights_;
};

/// The matrix units win where a row's multiply-adds would take longer than its loads.
bool is_thin(const gemm_problem& problem) {
    constexpr std::int64_t most_weights = 8192;
    const std::int64_t columns = problem.n.constant();
    const std::int64_t depth = problem.k.constant();
    if (columns == 0 || depth == 0 || depth * rounded_up(columns, weight_lanes) > most_weights)
        return false;
    if (problem.instruction == nullptr && !problem.splits_floats)
        return columns <= 32;
    if (problem.type != float_type)
        return columns <= 4 && depth <= 128;
    return columns <= (problem.left().k_major && problem.left().direct_lanes == 4 ? 8 : 16);
}

} // namespace

std::optional<codegen::kernel_plan> plan_thin_gemm(const chip& target, const codegen::fused_kernel& source) {
    constexpr std::int64_t least_rows = 4096;
    const gemm_problem problem{target, source};
    if (problem.core_count() != 1 || !problem.cores[0]->is<op::dot>() || problem.accumulator_type != float_type ||
        size_of(problem.type) < 2 || problem.used_matrices != nullptr || !problem.n.is_constant() ||
        !problem.k.is_constant() || !is_thin(problem))
        return std::nullopt;
    const int rows = rows_for_thread(target, problem);
    const expr guard =
        both(less_equal(threads * rows, problem.m), less_equal(least_rows * rows, product(problem.batch) * problem.m));
    if (refuted(guard))
        return std::nullopt;
    return codegen::kernel_plan{guard, [&target](codegen::emitter& body) { return thin_gemm{target, body}.run(); }};
}

} // namespace ingot::gpu
