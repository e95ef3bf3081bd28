// The numbers here are fitted to times on an H200.
#include "targets/gpu/matrix_vector_schedule.hpp"

#include "targets/gpu/block.hpp"
#include "targets/gpu/warp_product.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

using schedule = matrix_vector_schedule;

constexpr int most_threads = 512;

/// FP8 instructions are left out, since their sums would have to move to float32 at intervals.
const matrix_instruction* instruction_for(const chip& target, const contraction& product) {
    const element_type type = product.right.ins->type();
    return size_of(type) == 2 || is_integer(type) ? find_matrix_instruction(target, product) : nullptr;
}

/// Eight lanes lie side by side in memory.
std::vector<cell> plain_lane_steps(const chip& target, bool depth_major) {
    std::vector<cell> steps;
    for (int lanes = 1; lanes < target.warp_size; lanes *= 2)
        steps.push_back((lanes < 8) == depth_major ? cell{0, 1} : cell{1, 0});
    return steps;
}

int power_of_two_up_to(std::int64_t x, std::int64_t most) {
    return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(x, 1, most))));
}

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

class scheduler {
public:
    scheduler(const chip& target, const contraction& product, int rows)
        : target_(&target), product_(&product), depth_(product.depth.constant()),
          size_(static_cast<int>(size_of(product.right.ins->type()))),
          plan_{.unit = instruction_for(target, product),
                .codes = std::vector<std::optional<coded_weights>>(product.parts()),
                .rows = rows} {}

    std::optional<schedule> run() {
        const contraction_operand& right = product_->right;
        choose_least_tile();
        if (depth_ % plan_.depth != 0 || (!right.depth_major && right.rows.constant() % plan_.columns != 0))
            return std::nullopt;
        if (plan_.unit != nullptr && right.depth_major)
            spread_along_depth(plan_.unit->n / static_cast<int>(std::bit_ceil(static_cast<unsigned>(plan_.rows))));
        if (plan_.unit != nullptr && plan_.parts >= 4)
            load_all_at_once();
        else
            stay_and_loop();
        return plan_;
    }

private:
    std::int64_t blocks() const {
        return std::max<std::int64_t>(product(product_->batch).range().low, 1) *
               divide_up(product_->right.rows.constant(), plan_.block_columns());
    }
    std::int64_t tiles() const { return divide_up(depth_, plan_.warp_depth()); }
    bool is_computed() const { return product_->right.direct_lanes == 0 && product_->right.depth_major; }
    bool is_coded() const { return std::ranges::all_of(plan_.codes, &std::optional<coded_weights>::has_value); }

    void choose_least_tile() {
        const matrix_instruction* unit = plan_.unit;
        plan_.lane_steps =
            unit != nullptr ? unit->a.lane_steps : plain_lane_steps(*target_, product_->right.depth_major);
        plan_.parts = unit != nullptr ? 1 : count_along(plan_.lane_steps, &cell::column);
        // Weights that are computed may come from 4 bits each.
        int computed_depth = is_computed() ? 32 : 1;
        for (std::size_t i = 0; i < plan_.codes.size() && product_->right.depth_major; ++i) {
            plan_.codes[i] = coded_weights::find(target_->machine, product_->part(i));
            if (const std::optional<coded_weights>& codes = plan_.codes[i])
                computed_depth = std::min(computed_depth, codes->vector_depth());
        }
        least_depth_ = std::max(widest_access / size_, unit != nullptr ? unit->b.elements() : 1);
        for (const std::optional<coded_weights>& codes : plan_.codes)
            least_depth_ = std::max(least_depth_, codes ? codes->least_depth() : 1);
        plan_.depth = std::max(lanes_dividing(depth_, computed_depth), least_depth_);
        if (unit != nullptr)
            plan_.columns = count_along(unit->a.element_steps, &cell::row);
    }

    /// Has the lanes that are nearest in an instruction's rows take up to `most` parts of the depth instead.
    void spread_along_depth(int most) {
        plan_.parts = power_of_two_up_to(depth_ / plan_.warp_depth(), std::max(most, 1));
        for (cell& step : plan_.lane_steps)
            if (step.row != 0 && step.row < plan_.parts)
                step = {0, 1};
    }

    /// More columns make wider loads where memory runs along them, and otherwise share the loads of the rows.
    void widen_to(int most_columns) {
        while (plan_.columns < most_columns && blocks() * 4 >= 7 * std::int64_t{target_->nominal_multiprocessors})
            plan_.columns *= 2;
    }

    /// For one or two rows. A block starts all its loads before it waits for anything, and then makes way for another.
    void load_all_at_once() {
        constexpr int usual_warps = 8;
        if (is_coded())
            widen_to(product_->twin ? 4 : 8);
        else if (!is_computed())
            widen_to(4);
        // With few blocks, the time goes in latency. It is less if more warps share the work.
        const bool has_few_blocks = blocks() <= 8 * std::int64_t{target_->nominal_multiprocessors};
        while (is_coded() && has_few_blocks && 2 * tiles() <= usual_warps && plan_.depth > least_depth_)
            plan_.depth /= 2;
        plan_.together = is_computed() || tiles() <= (has_few_blocks ? usual_warps : 1) ? 1 : 2;
        const std::int64_t steps = divide_up(tiles(), plan_.together);
        // A loop holds the weights of two turns.
        const std::int64_t turns = steps <= most_threads / target_->warp_size ? 1 : divide_up(steps, usual_warps);
        plan_.warps = static_cast<int>(divide_up(steps, turns));
        // The chip starts only about 800 blocks in a microsecond.
        plan_.teams = plan_.warps == 1 && !has_few_blocks ? 2 : 1;
    }

    /// All blocks are on the chip at once, and each warp loads its next tiles before it multiplies these.
    void stay_and_loop() {
        constexpr int warps_for_each_multiprocessor = 14;
        const contraction_operand& right = product_->right;
        widen_to(right.depth_major ? plan_.columns * (plan_.rows > 2 ? 2 : 1)
                                   : lanes_dividing(right.rows, std::min(widest_access / size_, 8)));
        const std::int64_t wanted =
            warps_for_each_multiprocessor * std::int64_t{target_->nominal_multiprocessors} / blocks();
        plan_.warps =
            power_of_two_up_to(std::min(std::max<std::int64_t>(wanted, 4), tiles()), most_threads / target_->warp_size);
        if (is_computed() || !right.depth_major || tiles() < 2 * plan_.warps)
            return;
        // With twice the depth, the lanes of one column read a whole cache line.
        if (plan_.unit != nullptr && plan_.parts == 1 && depth_ % (2 * plan_.depth) == 0)
            plan_.depth *= 2;
        else
            plan_.together = 2;
    }

    const chip* target_;
    const contraction* product_;
    std::int64_t depth_;
    int size_;
    /// Of a lane's tile.
    int least_depth_ = 1;
    schedule plan_;
};

} // namespace

int count_along(const std::vector<cell>& steps, int cell::* direction) {
    return number_along(steps, direction, (1 << steps.size()) - 1) + 1;
}

std::vector<schedule> schedule_matrix_vector(const chip& target, const contraction& product) {
    // With fewer weights than this, the launch takes longer than they do.
    constexpr std::int64_t least_weights = 1 << 16;
    if (!product.depth.is_constant() || !product.right.rows.is_constant() ||
        product.depth.constant() * product.right.rows.constant() < least_weights)
        return {};
    const bool has_unit = instruction_for(target, product) != nullptr;
    const auto rows = static_cast<int>(std::clamp<std::int64_t>(product.left.rows.range().high, 1, has_unit ? 16 : 4));
    // A single row, as in decoding, is worth a kernel of its own.
    std::vector<int> limits{rows};
    if (has_unit && rows > 2)
        limits.insert(limits.begin(), 1);
    std::vector<schedule> plans;
    for (const int most : limits)
        if (!refuted(less_equal(product.left.rows, most)))
            if (const std::optional<schedule> plan = scheduler{target, product, most}.run())
                plans.push_back(*plan);
    return plans;
}

} // namespace ingot::gpu
