// The numbers here are fitted to times on an H200.
#include "targets/gpu/gemm/gemv_tiling.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

constexpr int most_threads = 512;

/// FP8 instructions are left out, since their sums would have to move to float32 at intervals. So is Volta's:
/// the kernel needs lanes that hold both operands alike.
const matrix_instruction* instruction_for(const gemm_problem& problem) {
    const matrix_instruction* unit = problem.instruction;
    const bool is_suited = unit != nullptr && (size_of(problem.type) == 2 || is_integer(problem.type));
    return is_suited && unit->a.lane == unit->b.lane ? unit : nullptr;
}

/// Eight lanes lie side by side in memory.
std::vector<cell> fma_lanes(const chip& target, bool k_major) {
    std::vector<cell> steps;
    for (int lanes = 1; lanes < target.warp_size; lanes *= 2)
        steps.push_back((lanes < 8) == k_major ? cell{0, 1} : cell{1, 0});
    return steps;
}

int power_of_two_up_to(std::int64_t x, std::int64_t most) {
    return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(x, 1, most))));
}

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

class gemv_planner {
public:
    gemv_planner(const chip& target, const gemm_problem& problem, int rows)
        : target_(&target), problem_(&problem), depth_(problem.k.constant()),
          size_(static_cast<int>(size_of(problem.type))),
          tiling_{.instruction = instruction_for(problem), .rows = rows} {}

    std::optional<gemv_tiling> run() {
        const tile_source& right = problem_->right();
        // RDNA3's instruction has each lane load 16 lines of such weights, and both halves of a wave the same.
        const bool has_deep_lanes = !right.k_major && tiling_.instruction != nullptr &&
                                    tiling_.instruction->b.elements() * size_ > widest_access;
        if (has_deep_lanes && tiling_.rows <= 4)
            tiling_.instruction = nullptr;
        choose_least_tile();
        if (depth_ % tiling_.depth != 0 || (!right.k_major && right.rows.constant() % tiling_.columns != 0))
            return std::nullopt;
        if (tiling_.instruction != nullptr && right.k_major)
            spread_along_depth(tiling_.instruction->n /
                               static_cast<int>(std::bit_ceil(static_cast<unsigned>(tiling_.rows))));
        if (!right.k_major && right.direct_lanes > 0 && target_->wanted_warps > 0)
            trade_lanes_for_vectors();
        if (tiling_.instruction != nullptr && tiling_.parts >= 4 && right.k_major)
            load_all_at_once();
        else
            stay_and_loop();
        cell next{1, 1};
        for (cell& basis : tiling_.lanes)
            for (const axis along : {&cell::row, &cell::column})
                basis.*along = basis.*along == 0 ? 0 : std::exchange(next.*along, 2 * next.*along);
        return tiling_;
    }

private:
    std::int64_t blocks() const {
        return std::max<std::int64_t>(ingot::product(problem_->batch).range().low, 1) *
               divide_up(problem_->n.constant(), tiling_.block_columns());
    }
    std::int64_t tiles() const { return divide_up(depth_, tiling_.warp_depth()); }
    bool is_computed() const { return problem_->right().direct_lanes == 0 && problem_->right().k_major; }
    std::span<const tile_source> weights() const { return std::span{problem_->operands}.subspan(1); }
    bool is_coded() const {
        return std::ranges::all_of(weights(), [](const tile_source& each) { return each.codes.has_value(); });
    }

    void choose_least_tile() {
        const matrix_instruction* unit = tiling_.instruction;
        tiling_.lanes = unit != nullptr ? unit->a.lane : fma_lanes(*target_, problem_->right().k_major);
        tiling_.parts = unit != nullptr ? 1 : count_along(tiling_.lanes, &cell::column);
        // Weights that are computed may come from 4 bits each.
        int computed_depth = is_computed() ? 32 : 1;
        least_depth_ = std::max(widest_access / size_, unit != nullptr ? unit->b.elements() : 1);
        for (const tile_source& each : weights()) {
            if (each.codes && problem_->right().k_major) {
                computed_depth = std::min(computed_depth, each.codes->vector_depth());
                least_depth_ = std::max(least_depth_, each.codes->least_depth());
            }
        }
        tiling_.depth = std::max(lanes_dividing(depth_, computed_depth), least_depth_);
        if (unit != nullptr)
            tiling_.columns = count_along(unit->a.element, &cell::row);
    }

    /// Has the lanes that are nearest in an instruction's rows take up to `most` parts of the depth instead.
    void spread_along_depth(int most) {
        tiling_.parts = power_of_two_up_to(depth_ / tiling_.warp_depth(), std::max(most, 1));
        for (cell& step : tiling_.lanes)
            if (step.row != 0 && step.row < tiling_.parts)
                step = {0, 1};
    }

    /// A vector's, as far as the registers for two turns of each core's weights allow where no assembler finds room.
    int most_columns_along_n() const {
        const int vectors =
            target_->wanted_warps > 0 ? problem_->core_count() * tiling_.depth * size_ / widest_access : 1;
        return lanes_dividing(problem_->n, std::min(widest_access / size_, 8 / vectors));
    }

    /// Where weights lie along N and whole vectors would leave too few blocks, four lanes share a line of them and the
    /// others take parts of the depth. That needs few rows, and lanes that hold no more of K than a vector.
    void trade_lanes_for_vectors() {
        const int columns = most_columns_along_n();
        const int more_parts = count_along(tiling_.lanes, &cell::row) / 4;
        if (tiling_.rows > 4 || tiling_.depth > 8 || depth_ < more_parts * tiling_.warp_depth() ||
            blocks() >= std::int64_t{columns} * target_->nominal_multiprocessors)
            return;
        tiling_.columns = columns;
        if (tiling_.instruction != nullptr) {
            spread_along_depth(more_parts);
        } else {
            tiling_.lanes[2] = {0, 1};
            tiling_.parts *= more_parts;
        }
    }

    /// More columns make wider loads where memory runs along them, and otherwise share the loads of the rows.
    void widen_to(int most_columns) {
        while (tiling_.columns < most_columns && blocks() * 4 >= 7 * std::int64_t{target_->nominal_multiprocessors})
            tiling_.columns *= 2;
    }

    /// For one or two rows. A block starts all its loads before it waits for anything, and then makes way for another.
    void load_all_at_once() {
        constexpr int usual_warps = 8;
        if (is_coded())
            widen_to(problem_->core_count() > 1 ? 4 : 8);
        else if (!is_computed())
            widen_to(4);
        // With few blocks, the time goes in latency. It is less if more warps share the work.
        const bool has_few_blocks = blocks() <= 8 * std::int64_t{target_->nominal_multiprocessors};
        while (is_coded() && has_few_blocks && 2 * tiles() <= usual_warps && tiling_.depth > least_depth_)
            tiling_.depth /= 2;
        tiling_.together = is_computed() || tiles() <= (has_few_blocks ? usual_warps : 1) ? 1 : 2;
        const std::int64_t steps = divide_up(tiles(), tiling_.together);
        // A loop holds the weights of two turns.
        const std::int64_t turns = steps <= most_threads / target_->warp_size ? 1 : divide_up(steps, usual_warps);
        tiling_.warps_k = static_cast<int>(divide_up(steps, turns));
        // The chip starts only about 800 blocks in a microsecond.
        tiling_.warps_n = tiling_.warps_k == 1 && !has_few_blocks ? 2 : 1;
    }

    /// All blocks are on the chip at once, and each warp loads its next tiles before it multiplies these.
    void stay_and_loop() {
        constexpr int warps_for_each_multiprocessor = 14;
        const tile_source& right = problem_->right();
        widen_to(right.k_major ? tiling_.columns * (tiling_.rows > 2 ? 2 : 1) : most_columns_along_n());
        const std::int64_t wanted =
            warps_for_each_multiprocessor * std::int64_t{target_->nominal_multiprocessors} / blocks();
        tiling_.warps_k =
            power_of_two_up_to(std::min(std::max<std::int64_t>(wanted, 4), tiles()), most_threads / target_->warp_size);
        const int sums = problem_->core_count() * tiling_.rows * tiling_.block_columns() * tiling_.parts;
        while (tiling_.warps_k > 1 &&
               bytes_of(problem_->accumulator_type, tiling_.warps_k * sums) > target_->shared_bytes)
            tiling_.warps_k /= 2;
        if (is_computed() || !right.k_major || tiles() < 2 * tiling_.warps_k)
            return;
        // With twice the depth, the lanes of one column read a whole cache line.
        if (tiling_.instruction != nullptr && tiling_.parts == 1 && depth_ % (2 * tiling_.depth) == 0)
            tiling_.depth *= 2;
        else
            tiling_.together = 2;
    }

    const chip* target_;
    const gemm_problem* problem_;
    std::int64_t depth_;
    int size_;
    /// Of a lane's tile.
    int least_depth_ = 1;
    gemv_tiling tiling_;
};

} // namespace

std::vector<gemv_tiling> gemv_tilings(const chip& target, const gemm_problem& problem, bool has_mixed_gemm) {
    // With fewer weights than this, the launch takes longer than they do.
    constexpr std::int64_t least_weights = 1 << 16;
    if (!problem.k.is_constant() || !problem.n.is_constant() ||
        problem.k.constant() * problem.n.constant() < least_weights)
        return {};
    // These would be decoded one by one here.
    if (has_mixed_gemm && !problem.right().codes)
        return {};
    const bool has_unit = instruction_for(problem) != nullptr;
    // Each warp here reads the rows anew, which for more than a few is more than its 4-bit weights.
    const bool gives_way = has_mixed_gemm && problem.k.constant() * problem.n.constant() >= 64 * least_weights;
    const auto rows =
        static_cast<int>(std::clamp<std::int64_t>(problem.m.range().high, 1, has_unit && !gives_way ? 16 : 4));
    // A single row, as in decoding, is worth a kernel of its own.
    std::vector<int> limits{rows};
    if (has_unit && rows > 2)
        limits.insert(limits.begin(), 1);
    std::vector<gemv_tiling> plans;
    // Rows such as `49 * batch` are few only when there are none.
    for (const int most : limits)
        if (!refuted(less_equal(problem.m, most)) && content(problem.m) <= most)
            if (const std::optional<gemv_tiling> plan = gemv_planner{target, problem, most}.run())
                plans.push_back(*plan);
    return plans;
}

} // namespace ingot::gpu
