// A product with few rows is bound by the speed at which its right operand, the weights, streams in. Each weight is
// needed once, so it goes from memory straight to a register. A team of warps takes a few columns, and splits the
// depth.
//
// The weights take the place of a matrix instruction's left operand, and the rows that of its right. A sum does not
// depend on the order of k, nor on which column is which, so a lane loads whole vectors wherever they lie, and deals
// their elements out to the fragments.
#include "src/ops/scaled_dot.hpp"
#include "targets/gpu/block_scales.hpp"
#include "targets/gpu/contract_epilogue.hpp"
#include "targets/gpu/fragments.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/matrix_vector_schedule.hpp"
#include "targets/kernel/math.hpp"
#include "targets/kernel/overlap.hpp"

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;
using schedule = matrix_vector_schedule;

class matrix_vector_generator {
public:
    matrix_vector_generator(const chip& target, fused::emitter& body, schedule plan)
        : product_(body.source()), plan_(std::move(plan)), cores_(body.source().domain().cores()),
          grid_(grid_of(product_, plan_)),
          here_(target, body, plan_.teams * plan_.warps * target.warp_size, product(grid_)),
          lane_(here_.thread % target.warp_size), warp_(here_.thread / target.warp_size % plan_.warps),
          team_column_(here_.thread / target.warp_size / plan_.warps * plan_.team_columns()),
          sum_type_(compute_type(product_.core->type())), epilogue_(here_, product_) {
        batch_ = delinearize(here_.number, grid_);
        for (std::size_t i = 0; i < batch_.size(); ++i)
            batch_[i] = here_.indices().bind(here_.indices().evaluate(batch_[i]), grid_[i]);
        first_column_ = batch_.back() * plan_.block_columns();
        batch_.pop_back();
    }

    expr run() {
        const expr turns = ceil_div(product_.depth, plan_.together * plan_.warps * plan_.warp_depth());
        // The first weights are on their way before anything is read that the kernel before this one may write.
        kernel::keep_loads_early(here_.code());
        values weights = load_turn(0);
        const std::vector<output_vector> outputs = own_outputs();
        epilogue_.start_loads(outputs);

        values sums(cores_.size() * sums_per_core(),
                    here_.code().zero(sum_type_, plan_.unit != nullptr ? plan_.unit->c.elements() : 1));
        if (turns != 1) {
            const auto count = std::ssize(sums);
            const values last =
                here_.indices().loop(turns - 1, join(sums, weights), [&](const expr& turn, const values& now) {
                    const values rows = load_rows(turn);
                    const values factors = load_factors(turn);
                    const values next = load_turn(turn + 1);
                    const values added =
                        add_turn(rows, factors, std::span{now}.subspan(count), {now.begin(), now.begin() + count});
                    return join(added, next);
                });
            sums.assign(last.begin(), last.begin() + count);
            weights.assign(last.begin() + count, last.end());
        }
        sums = add_turn(load_rows(turns - 1), load_factors(turns - 1), weights, sums);

        const kernel::buffer memory = here_.code().shared(sum_type_, std::ssize(cores_) * plan_.warps * plan_.rows *
                                                                         plan_.block_columns() * plan_.parts);
        for (std::size_t i = 0; i < sums.size(); ++i)
            store_sum(memory, static_cast<int>(i) / sums_per_core(), static_cast<int>(i) % sums_per_core(), sums[i]);
        here_.barrier();
        for (const output_vector& each : outputs)
            write_output(memory, each);
        return product(grid_) * min(product_.left.rows, 1);
    }

private:
    static values join(values first, const values& second) {
        first.insert(first.end(), second.begin(), second.end());
        return first;
    }

    static std::vector<expr> grid_of(const contraction& product, const schedule& plan) {
        std::vector<expr> grid = product.batch;
        grid.push_back(ceil_div(product.right.rows, plan.block_columns()));
        return grid;
    }

    int unit_rows() const { return plan_.unit != nullptr ? plan_.unit->n / plan_.parts : 1; }
    int row_units() const { return (plan_.rows - 1) / unit_rows() + 1; }
    int unit_columns() const {
        return plan_.unit != nullptr ? count_along(plan_.unit->a.element_steps, &cell::row) : 1;
    }
    int sums_per_core() const { return row_units() * plan_.columns / unit_columns(); }

    /// Zeros past the end of the depth.
    value fetch(instruction_ref operand, const fused::position& at, int lanes) const {
        const value x = splat(here_.body->compute_stored(operand, at), lanes);
        return proved(at.valid) ? x : select(here_.indices().test(at.valid), x, here_.code().zero(x.type(), lanes));
    }

    /// Where this lane's part of one of a turn's tiles begins.
    expr first_k(const expr& turn, int tile) const {
        return ((turn * plan_.warps + warp_) * plan_.together + tile) * plan_.warp_depth() +
               number_along(plan_.lane_steps, &cell::column, lane_) * plan_.depth;
    }

    /// A lane's tile, as `weights_from` takes it.
    values load_tile(std::size_t core, const expr& k) const {
        instruction_ref operand = cores_[core]->input(1);
        const contraction_operand& right = product_.right;
        const expr valid = less(k, product_.depth);
        const expr own =
            first_column_ + team_column_ + number_along(plan_.lane_steps, &cell::row, lane_) * plan_.columns;
        values lines;
        if (right.depth_major) {
            const std::optional<coded_weights>& codes = plan_.codes[core];
            const expr along = codes ? k : k + fused::index_values::lane(plan_.depth);
            for (int i = 0; i < plan_.columns; ++i) {
                const fused::position at{right.index(batch_, min(own + i, right.rows - 1), along), valid};
                lines = join(lines, codes ? codes->load(*here_.body, at, plan_.depth)
                                          : values{fetch(operand, at, plan_.depth)});
            }
            return lines;
        }
        const expr across = min(own / plan_.columns, right.rows / plan_.columns - 1) * plan_.columns +
                            fused::index_values::lane(plan_.columns);
        for (int i = 0; i < plan_.depth; ++i)
            lines.push_back(fetch(operand, {right.index(batch_, across, k + i), valid}, plan_.columns));
        return lines;
    }

    /// One vector, by column and then by k.
    value weights_from(std::size_t core, std::span<const value> loaded) const {
        if (const std::optional<coded_weights>& codes = plan_.codes[core]; codes) {
            values lines;
            for (std::size_t i = 0; i < loaded.size(); i += coded_weights::loaded_values)
                lines.push_back(codes->decode(loaded.subspan(i)));
            return concat(lines);
        }
        const value tile = kernel::concat({loaded.begin(), loaded.end()});
        if (product_.right.depth_major)
            return tile;
        std::vector<int> turned;
        for (int i = 0; i < plan_.columns * plan_.depth; ++i)
            turned.push_back(i % plan_.depth * plan_.columns + i / plan_.depth);
        return kernel::shuffle(tile, tile, turned);
    }

    std::size_t values_in_tile(std::size_t core) const {
        if (!product_.right.depth_major)
            return plan_.depth;
        return plan_.columns * (plan_.codes[core] ? coded_weights::loaded_values : 1);
    }

    /// By tile and then by core.
    values load_turn(const expr& turn) const {
        values loaded;
        for (int tile = 0; tile < plan_.together; ++tile)
            for (std::size_t core = 0; core < cores_.size(); ++core)
                loaded = join(loaded, load_tile(core, first_k(turn, tile)));
        return loaded;
    }

    /// Vectors along k, by tile and then by row.
    values load_rows(const expr& turn) const {
        const expr own =
            plan_.unit != nullptr ? number_along(plan_.unit->b.lane_steps, &cell::row, lane_) / plan_.parts : 0;
        values rows;
        for (int tile = 0; tile < plan_.together; ++tile) {
            const expr k = first_k(turn, tile);
            for (int i = 0; i < row_units(); ++i) {
                const tensor_index index =
                    product_.left.index(batch_, min(i * unit_rows() + own, product_.left.rows - 1),
                                        k + fused::index_values::lane(plan_.depth));
                rows.push_back(fetch(product_.left.ins, {index, less(k, product_.depth)}, plan_.depth));
            }
        }
        return rows;
    }

    /// For a `scaled_dot`, whose tiles each lie within a block and take plain multiply-adds: by tile and then by sum.
    values load_factors(const expr& turn) const {
        if (!product_.core->is<op::scaled_dot>())
            return {};
        const expr own = team_column_ + number_along(plan_.lane_steps, &cell::row, lane_) * plan_.columns;
        std::vector<block_scales::place> places;
        for (instruction_ref core : cores_)
            for (int sum = 0; sum < sums_per_core(); ++sum)
                places.push_back({core, sum % plan_.rows, own + sum / plan_.rows});
        const block_scales scales{here_, {batch_, 0, first_column_}, plan_.block_columns(), places};
        values factors;
        for (int tile = 0; tile < plan_.together; ++tile)
            factors = join(factors, scales.factors(scales.load(first_k(turn, tile) / op::scaled_dot::depth_block)));
        return factors;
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

    values add_turn(const values& rows, const values& factors, std::span<const value> loaded, values sums) const {
        auto factor = factors.begin();
        for (int tile = 0; tile < plan_.together; ++tile) {
            auto sum = sums.begin();
            for (std::size_t core = 0; core < cores_.size(); ++core) {
                const value weights = weights_from(core, loaded.first(values_in_tile(core)));
                loaded = loaded.subspan(values_in_tile(core));
                const std::optional<coded_weights>& codes = plan_.codes[core];
                for (int column = 0; column < plan_.columns; column += unit_columns()) {
                    for (const value& row : std::span{rows}.subspan(tile * row_units(), row_units())) {
                        if (factors.empty())
                            *sum = multiply(codes ? codes->reorder(row) : row, weights, column, *sum);
                        else
                            *sum = fma(multiply(row, weights, column, here_.code().zero(sum_type_)), *factor++, *sum);
                        ++sum;
                    }
                }
            }
        }
        return sums;
    }

    value place_of(int core, const expr& warp, const expr& row, const expr& column, const expr& part) const {
        return here_.indices().evaluate(
            (((core * plan_.warps + warp) * plan_.rows + row) * plan_.block_columns() + column) * plan_.parts + part);
    }

    void store_sum(const kernel::buffer& memory, int core, int number, const value& sum) const {
        const int row = number % row_units() * unit_rows();
        const int column = number / row_units() * unit_columns();
        if (plan_.unit == nullptr) {
            const expr own = team_column_ + number_along(plan_.lane_steps, &cell::row, lane_) * plan_.columns;
            memory.store(place_of(core, warp_, row, own + column, number_along(plan_.lane_steps, &cell::column, lane_)),
                         sum);
            return;
        }
        const fragment_layout& layout = plan_.unit->c;
        const int lane_rows = count_along(plan_.unit->a.lane_steps, &cell::row);
        for (int i = 0; i < layout.elements(); ++i) {
            const auto along = [&](int cell::* direction) {
                return offset_of(layout.lane_steps, lane_, [&](const cell& step) { return step.*direction; }) +
                       cell_of(layout.element_steps, i).*direction;
            };
            const expr m = along(&cell::row);
            const expr n = along(&cell::column);
            const expr part = m % plan_.parts;
            const expr own_row = row + n / plan_.parts;
            const expr own_column = team_column_ + m % lane_rows / plan_.parts * plan_.columns + column + m / lane_rows;
            here_.when(both(less(own_row, plan_.rows), equal(n % plan_.parts, part)),
                       [&] { memory.store(place_of(core, warp_, own_row, own_column, part), extract(sum, i)); });
        }
    }

    /// The elements that this thread finishes.
    std::vector<output_vector> own_outputs() const {
        std::vector<output_vector> outputs;
        for (int first = 0; first < plan_.rows * plan_.block_columns(); first += here_.threads) {
            const expr row = (first + here_.thread) / plan_.block_columns();
            const expr column = (first + here_.thread) % plan_.block_columns();
            output_vector each{
                .at = {batch_},
                .is_inside = both(less(row, product_.left.rows), less(first_column_ + column, product_.right.rows)),
                .row = row,
                .column = column};
            each.at.index.push_back(here_.clamp(row, product_.left.rows));
            each.at.index.push_back(here_.clamp(first_column_ + column, product_.right.rows));
            outputs.push_back(std::move(each));
        }
        return outputs;
    }

    value total_of(const kernel::buffer& memory, int core, const output_vector& output) const {
        const int alignment = std::min(plan_.parts * static_cast<int>(size_of(sum_type_)), widest_access);
        const auto parts_of = [&](int warp) {
            return memory.load(place_of(core, warp, output.row, output.column, 0), plan_.parts, {alignment});
        };
        value total = parts_of(0);
        for (int warp = 1; warp < plan_.warps; ++warp)
            total = total + parts_of(warp);
        for (int half = plan_.parts / 2; half > 0; half /= 2)
            total = slice(total, 0, half) + slice(total, half, half);
        return total;
    }

    void write_output(const kernel::buffer& memory, const output_vector& output) const {
        here_.when(output.is_inside, [&] {
            epilogue_.define(output, [&](const output_vector& each, int core) { return total_of(memory, core, each); });
            here_.body->store_positions(output.at);
        });
    }

    contraction product_;
    schedule plan_;
    std::vector<instruction_ref> cores_;
    std::vector<expr> grid_;
    block here_;
    expr lane_;
    /// Within its team.
    expr warp_;
    /// The team's first among the block's columns.
    expr team_column_;
    element_type sum_type_;
    contract_epilogue epilogue_;
    tensor_index batch_;
    expr first_column_;
};

} // namespace

std::vector<fused::kernel_plan> plan_matrix_vector(const chip& target, const fused::fused_kernel& source) {
    const contraction product{source};
    std::vector<fused::kernel_plan> plans;
    for (const schedule& plan : schedule_matrix_vector(target, product))
        plans.push_back({less_equal(product.left.rows, plan.rows), [&target, plan](fused::emitter& body) {
                             return matrix_vector_generator{target, body, plan}.run();
                         }});
    return plans;
}

} // namespace ingot::gpu
