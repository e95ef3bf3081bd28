// A product with few rows is bound by the speed at which its right operand, the weights, streams in. Each weight is
// needed once, so it goes from memory straight to a register. A block takes a few columns, and its warps split the
// depth.
//
// The weights take the place of a matrix instruction's left operand, and the rows that of its right. A sum does not
// depend on the order of k, nor on which column is which, so a lane loads whole vectors wherever they lie, and deals
// their elements out to the fragments.
#include "targets/gpu/contraction.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/warp_product.hpp"
#include "targets/kernel/math.hpp"

#include "targets/gpu/block.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

/// Numbers the steps of a layout that move along one direction, from the bits of a lane's or an element's number.
template <class Number>
Number number_along(const std::vector<cell>& steps, int cell::* direction, const Number& bits) {
    Number number = 0;
    int weight = 1;
    for (std::size_t bit = 0; bit < steps.size(); ++bit) {
        if (steps[bit].*direction != 0) {
            number = number + bits / (1 << bit) % 2 * weight;
            weight *= 2;
        }
    }
    return number;
}

int count_along(const std::vector<cell>& steps, int cell::* direction) {
    return number_along(steps, direction, (1 << steps.size()) - 1) + 1;
}

/// Where the steps of a number's bits lead along one direction.
template <class Number>
Number place_along(const std::vector<cell>& steps, int cell::* direction, const Number& bits) {
    Number place = 0;
    for (std::size_t bit = 0; bit < steps.size(); ++bit)
        place = place + bits / (1 << bit) % 2 * (steps[bit].*direction);
    return place;
}

struct schedule {
    /// Null for plain multiply-adds.
    const matrix_instruction* unit = nullptr;
    /// Which columns and which part of the depth each lane of a warp takes.
    std::vector<cell> lane_steps;
    int rows = 1;
    /// A lane's tile of the weights.
    int columns = 1;
    int depth = 1;
    /// The tiles that a lane loads before it multiplies any.
    int together = 1;
    int warps = 1;

    int block_columns() const { return columns * count_along(lane_steps, &cell::row); }
    int warp_depth() const { return depth * count_along(lane_steps, &cell::column); }
};

class matrix_vector_generator {
public:
    matrix_vector_generator(const chip& target, fused::emitter& body, schedule plan)
        : product_(body.source()), plan_(std::move(plan)), cores_(body.source().domain().cores()),
          grid_(grid_of(product_, plan_)), here_(target, body, plan_.warps * target.warp_size, product(grid_)),
          lane_(here_.thread % target.warp_size), warp_(here_.thread / target.warp_size),
          sum_type_(compute_type(product_.core->type())),
          parts_(plan_.warps * (plan_.unit != nullptr ? 1 : count_along(plan_.lane_steps, &cell::column))) {
        batch_ = delinearize(here_.number, grid_);
        for (std::size_t i = 0; i < batch_.size(); ++i)
            batch_[i] = here_.indices().bind(here_.indices().evaluate(batch_[i]), grid_[i]);
        first_column_ = batch_.back() * plan_.block_columns();
        batch_.pop_back();
    }

    expr run() {
        const int tiles = plan_.together * plan_.warps;
        const expr turns = ceil_div(product_.depth, tiles * plan_.warp_depth());
        const values zeros(cores_.size() * sums_per_core(),
                           here_.code().zero(sum_type_, plan_.unit != nullptr ? plan_.unit->c.elements() : 1));
        const values sums = here_.indices().loop(turns, zeros, [&](const expr& turn, const values& now) {
            return add_turn((turn * plan_.warps + warp_) * plan_.together, now);
        });
        const kernel::buffer memory =
            here_.code().shared(sum_type_, std::ssize(cores_) * parts_ * plan_.rows * plan_.block_columns());
        for (std::size_t i = 0; i < sums.size(); ++i)
            store_sum(memory, static_cast<int>(i) / sums_per_core(), static_cast<int>(i) % sums_per_core(), sums[i]);
        here_.barrier();
        write_outputs(memory);
        return product(grid_) * min(product_.left.rows, 1);
    }

private:
    /// One lane's operands for some of the depth. The rows are each a vector along k. The weights are one vector, by
    /// column and then by k.
    struct operands {
        values rows;
        value weights;
    };

    static std::vector<expr> grid_of(const contraction& product, const schedule& plan) {
        std::vector<expr> grid = product.batch;
        grid.push_back(ceil_div(product.right.rows, plan.block_columns()));
        return grid;
    }

    int row_units() const { return plan_.unit != nullptr ? (plan_.rows - 1) / plan_.unit->n + 1 : plan_.rows; }
    int unit_columns() const {
        return plan_.unit != nullptr ? count_along(plan_.unit->a.element_steps, &cell::row) : 1;
    }
    int sums_per_core() const { return row_units() * plan_.columns / unit_columns(); }

    /// Zeros past the end of the depth.
    value fetch(instruction_ref operand, const fused::position& at, int lanes) const {
        const value x = splat(here_.body->compute_stored(operand, at), lanes);
        return proved(at.valid) ? x : select(here_.indices().test(at.valid), x, here_.code().zero(x.type(), lanes));
    }

    value load_weights(instruction_ref operand, const expr& k, const expr& valid) const {
        const contraction_operand& right = product_.right;
        const expr own = first_column_ + number_along(plan_.lane_steps, &cell::row, lane_) * plan_.columns;
        values lines;
        if (right.depth_major) {
            const expr along = k + fused::index_values::lane(plan_.depth);
            for (int i = 0; i < plan_.columns; ++i)
                lines.push_back(
                    fetch(operand, {right.index(batch_, min(own + i, right.rows - 1), along), valid}, plan_.depth));
            return concat(lines);
        }
        const expr across = min(own / plan_.columns, right.rows / plan_.columns - 1) * plan_.columns +
                            fused::index_values::lane(plan_.columns);
        for (int i = 0; i < plan_.depth; ++i)
            lines.push_back(fetch(operand, {right.index(batch_, across, k + i), valid}, plan_.columns));
        std::vector<int> turned;
        for (int i = 0; i < plan_.columns * plan_.depth; ++i)
            turned.push_back(i % plan_.depth * plan_.columns + i / plan_.depth);
        const value tile = concat(lines);
        return kernel::shuffle(tile, tile, turned);
    }

    operands load(instruction_ref core, const expr& tile) const {
        const expr k = tile * plan_.warp_depth() + number_along(plan_.lane_steps, &cell::column, lane_) * plan_.depth;
        const expr valid = less(k, product_.depth);
        operands loaded{.weights = load_weights(core->input(1), k, valid)};
        for (int i = 0; i < row_units(); ++i) {
            const expr row = plan_.unit != nullptr
                                 ? i * plan_.unit->n + place_along(plan_.unit->b.lane_steps, &cell::row, lane_)
                                 : i;
            const tensor_index index = product_.left.index(batch_, min(row, product_.left.rows - 1),
                                                           k + fused::index_values::lane(plan_.depth));
            loaded.rows.push_back(fetch(core->input(0), {index, valid}, plan_.depth));
        }
        return loaded;
    }

    /// The fragment whose first line is at `first` in a vector of lines that are `plan_.depth` long.
    value fragment(const fragment_layout& layout, const value& lines, int first) const {
        std::vector<int> picks;
        for (int i = 0; i < layout.elements(); ++i)
            picks.push_back(first + number_along(layout.element_steps, &cell::row, i) * plan_.depth +
                            number_along(layout.element_steps, &cell::column, i));
        return kernel::shuffle(lines, lines, picks);
    }

    value multiply(const value& row, const value& weights, int column, value sum) const {
        const int first = column * plan_.depth;
        if (const matrix_instruction* unit = plan_.unit) {
            for (int k = 0; k < plan_.depth; k += unit->b.elements())
                sum = here_.hardware().multiply_accumulate(*unit, fragment(unit->a, weights, first + k),
                                                           fragment(unit->b, row, k), sum);
            return sum;
        }
        const value a = kernel::convert(row, sum_type_);
        const value b = kernel::convert(slice(weights, first, plan_.depth), sum_type_);
        for (int k = 0; k < plan_.depth; ++k)
            sum = fma(extract(a, k), extract(b, k), sum);
        return sum;
    }

    values add_turn(const expr& first_tile, values sums) const {
        std::vector<operands> loaded;
        for (int tile = 0; tile < plan_.together; ++tile)
            for (instruction_ref core : cores_)
                loaded.push_back(load(core, first_tile + tile));
        for (std::size_t i = 0; i < loaded.size(); ++i) {
            auto sum = sums.begin() + static_cast<int>(i % cores_.size()) * sums_per_core();
            for (int column = 0; column < plan_.columns; column += unit_columns())
                for (const value& row : loaded[i].rows) {
                    *sum = multiply(row, loaded[i].weights, column, *sum);
                    ++sum;
                }
        }
        return sums;
    }

    value place_of(int core, const expr& part, const expr& row, const expr& column) const {
        return here_.indices().evaluate(((core * parts_ + part) * plan_.rows + row) * plan_.block_columns() + column);
    }

    void store_sum(const kernel::buffer& memory, int core, int number, const value& sum) const {
        const int row = number % row_units();
        const int column = number / row_units() * unit_columns();
        if (plan_.unit == nullptr) {
            const expr part = warp_ * (parts_ / plan_.warps) + number_along(plan_.lane_steps, &cell::column, lane_);
            const expr own = number_along(plan_.lane_steps, &cell::row, lane_) * plan_.columns;
            memory.store(place_of(core, part, row, own + column), sum);
            return;
        }
        const fragment_layout& layout = plan_.unit->c;
        const int lane_columns = count_along(plan_.lane_steps, &cell::row);
        for (int i = 0; i < layout.elements(); ++i) {
            const auto along = [&](int cell::* direction) {
                return place_along(layout.lane_steps, direction, lane_) +
                       place_along(layout.element_steps, direction, i);
            };
            const expr own_row = row * plan_.unit->n + along(&cell::column);
            const expr own_column =
                along(&cell::row) % lane_columns * plan_.columns + column + along(&cell::row) / lane_columns;
            here_.when(less(own_row, plan_.rows),
                       [&] { memory.store(place_of(core, warp_, own_row, own_column), extract(sum, i)); });
        }
    }

    void write_outputs(const kernel::buffer& memory) const {
        fused::index_values& indices = here_.indices();
        indices.loop(ceil_div(product_.left.rows * plan_.block_columns(), here_.threads), [&](const expr& turn) {
            const expr number = turn * here_.threads + here_.thread;
            const expr row = number / plan_.block_columns();
            const expr column = number % plan_.block_columns();
            here_.when(both(less(row, product_.left.rows), less(first_column_ + column, product_.right.rows)), [&] {
                fused::position at{batch_};
                at.index.push_back(indices.bind(indices.evaluate(row), product_.left.rows));
                at.index.push_back(indices.bind(indices.evaluate(first_column_ + column), product_.right.rows));
                for (int core = 0; core < std::ssize(cores_); ++core) {
                    value total = memory.load(place_of(core, 0, row, column));
                    for (int part = 1; part < parts_; ++part)
                        total = total + memory.load(place_of(core, part, row, column));
                    here_.body->define(cores_[core], at, total);
                }
                here_.body->store_positions(at);
            });
        });
    }

    contraction product_;
    schedule plan_;
    std::vector<instruction_ref> cores_;
    std::vector<expr> grid_;
    block here_;
    expr lane_;
    expr warp_;
    element_type sum_type_;
    /// The partial sums of each output that meet in shared memory.
    int parts_;
    tensor_index batch_;
    expr first_column_;
};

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

std::optional<schedule> choose_schedule(const chip& target, const contraction& product, int cores) {
    // With fewer weights than this, the launch takes longer than they do.
    constexpr std::int64_t least_weights = 1 << 16;
    // All blocks are on the chip at once with these, and two tiles in flight for each warp then suffice.
    constexpr int warps_for_each_multiprocessor = 14;
    const contraction_operand& right = product.right;
    if (!product.depth.is_constant() || !right.rows.is_constant() ||
        product.depth.constant() * right.rows.constant() < least_weights)
        return std::nullopt;
    const std::int64_t depth = product.depth.constant();
    const int size = static_cast<int>(size_of(right.ins->type()));

    schedule plan{.unit = instruction_for(target, product)};
    plan.lane_steps = plan.unit != nullptr ? plan.unit->a.lane_steps : plain_lane_steps(target, right.depth_major);
    plan.rows = static_cast<int>(std::min<std::int64_t>(product.left.rows.range().high, plan.unit != nullptr ? 16 : 4));
    // Weights that are computed may come from 4 bits each.
    const bool is_computed = right.direct_lanes == 0 && right.depth_major;
    plan.depth = std::max(is_computed ? lanes_dividing(depth, 32) : 0, widest_access / size);
    if (plan.unit != nullptr) {
        plan.depth = std::max(plan.depth, plan.unit->b.elements());
        plan.columns = count_along(plan.unit->a.element_steps, &cell::row);
    }
    if (depth % plan.depth != 0 || (!right.depth_major && right.rows.constant() % plan.columns != 0))
        return std::nullopt;

    const std::int64_t batches = std::max<std::int64_t>(ingot::product(product.batch).range().low, 1);
    const auto blocks = [&] { return batches * ((right.rows.constant() - 1) / plan.block_columns() + 1); };
    // More columns make wider loads where memory runs along them, and otherwise share the loads of the rows.
    const int most_columns = right.depth_major ? plan.columns * (plan.rows > 2 ? 2 : 1)
                                               : lanes_dividing(right.rows, std::min(widest_access / size, 8));
    while (plan.columns < most_columns && blocks() * 4 >= 7 * std::int64_t{target.multiprocessors})
        plan.columns *= 2;

    const std::int64_t tiles = (depth - 1) / plan.warp_depth() + 1;
    const auto power_of_two_up_to = [](std::int64_t x, std::int64_t most) {
        return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(x, 1, most))));
    };
    plan.warps = power_of_two_up_to(
        std::min(
            std::max<std::int64_t>(warps_for_each_multiprocessor * std::int64_t{target.multiprocessors} / blocks(), 4),
            tiles),
        512 / target.warp_size);
    plan.together = power_of_two_up_to(tiles / plan.warps, cores > 1 && !right.depth_major ? 1 : 2);
    return plan;
}

} // namespace

std::optional<fused::kernel_plan> plan_matrix_vector(const chip& target, const fused::fused_kernel& source) {
    const contraction product{source};
    const std::optional<schedule> plan =
        choose_schedule(target, product, static_cast<int>(source.domain().cores().size()));
    if (!plan || refuted(less_equal(product.left.rows, plan->rows)))
        return std::nullopt;
    return fused::kernel_plan{less_equal(product.left.rows, plan->rows),
                              [&target, chosen = *plan](fused::emitter& body) {
                                  return matrix_vector_generator{target, body, chosen}.run();
                              }};
}

} // namespace ingot::gpu
