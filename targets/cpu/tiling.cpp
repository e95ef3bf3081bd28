#include "targets/cpu/tiling.hpp"

#include "targets/cpu/amx.hpp"
#include "targets/cpu/cost.hpp"
#include "targets/cpu/sweep.hpp"

#include <algorithm>
#include <numeric>

namespace ingot::cpu {
namespace {

/// In words. Each layer is summed on its own, so shallow ones round less.
constexpr std::int64_t deepest_layer = 96;
/// Sums of int32 do not round, and AMX carries its sums on from layer to layer, so only the caches limit theirs.
constexpr std::int64_t deepest_exact_layer = 256;
/// A run may be a deeper layer by itself, since channels often come in powers of two and 64 is too shallow.
constexpr std::int64_t longest_run = 128;
static_assert(longest_run * 255 * 255 < 1 << 24, "float32 must hold one layer's sum of bytes exactly");
constexpr std::int64_t most_band_rows = 240;
/// The sums of one row of a group: those of a strip should stay in the first cache, those of a band in the second.
constexpr std::int64_t most_row_bytes = 1536;
/// Chips with wider vectors have larger second caches. This much for each byte of a vector is under half of one.
constexpr std::int64_t group_bytes_per_vector_byte = 6 << 10;

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// The size of each part, if `total` is cut into as few as may have `most` each.
std::int64_t even_part(std::int64_t total, std::int64_t most) { return divide_up(total, divide_up(total, most)); }

/// What a kernel must have room for: the largest that `size` can be, from 1 to `most`.
std::int64_t room_for(const expr& size, std::int64_t most) {
    return std::clamp<std::int64_t>(size.range().high, 1, std::max<std::int64_t>(most, 1));
}

/// The elements of any one vector of a line.
expr any_vector(const expr& length, int lanes) {
    return expr::index("@step", ceil_div(length, lanes)) * lanes + codegen::index_values::lane(lanes);
}

/// The greatest that divides `number` and the constants among `others`.
std::int64_t common_divisor(std::int64_t number, const std::vector<expr>& others) {
    for (const expr& other : others)
        number = other.is_constant() ? std::gcd(number, other.constant()) : number;
    return number;
}

class product_planner {
public:
    explicit product_planner(const codegen::emitter& e) : e_(&e) {
        instruction_ref core = e.source().domain().cores().front();
        const std::vector<expr>& dims = core->dims();
        t_.left = core->input(0);
        t_.right = core->input(1);
        t_.sum_type = compute_type(core->type());
        t_.instruction = choose_instruction(e.code().target(), core);
        t_.batch.assign(dims.begin(), dims.end() - 2);
        t_.rows = dims[dims.size() - 2];
        t_.columns = dims.back();
        t_.depth = t_.left->dims().back();
        t_.tile = choose_tile(e.code().target(), core->type(), t_.columns);
        batch_ = index_symbols("@batch", t_.batch);
        row_ = expr::index("@row", t_.rows);
        column_ = expr::index("@column", t_.columns);
        k_ = expr::index("@k", t_.depth);
    }

    product_tiling plan(int amx_words) {
        route_left();
        if (amx_words != 0 && t_.left_route != operand_route::across_depth) {
            t_.amx_words = amx_words;
            t_.tile.rows = 2 * amx_rows;
            // AMX loads whole squares, so rows past the last must exist too.
            t_.left_route = operand_route::along_depth;
        }
        const bool decodes = decodes_by_panels(e_->source(), t_.tile);
        size_blocks(decodes);
        if (decodes)
            route_decoded();
        else
            route_right();
        const auto touched = [&](const tensor_index& at) {
            return accesses_of(e_->source(), matrix_index(batch_, row_, at.front()));
        };
        const std::int64_t cost = arithmetic_cost(e_->source().body());
        t_.epilogue_lanes = cheapest_sweep({t_.columns}, {t_.tile.lanes, t_.tile.lanes, cost, touched}).lanes;
        // As in `with_two_registers`, two narrow ones hide the latency of an activation.
        if (t_.epilogue_lanes == t_.tile.lanes && t_.tile.lanes <= 8 && t_.columns % t_.tile.columns() == 0 &&
            t_.tile.vectors == 2 && calls_functions(e_->source().body()))
            t_.epilogue_lanes *= 2;
        return t_;
    }

private:
    accesses touched(instruction_ref operand, const expr& row, const expr& column) const {
        return reads_for(e_->source(), operand, matrix_index(batch_, row, column));
    }
    int gathers(instruction_ref operand, const expr& row, const expr& column, int lanes) const {
        return count_scattered(touched(operand, row, column), lanes);
    }

    bool is_contiguous_in(std::int64_t length) const {
        const auto lanes = static_cast<int>(std::min(length, longest_run * t_.instruction.depth));
        return gathers(t_.left, row_, any_vector(t_.depth, lanes), lanes) == 0;
    }

    /// The longest run that fits in a layer and within which the left operand's offsets need no division, or 0.
    std::int64_t find_run() const {
        if (!t_.depth.is_constant())
            return 0;
        const std::int64_t depth = t_.depth.constant();
        const std::vector<expr> divisors = divisors_of(touched(t_.left, row_, k_), k_);
        std::int64_t period = common_divisor(depth, divisors);
        // The 7 of `k / 8 % 7` does not divide k itself.
        for (const expr& each : divisors)
            if (period == 1 && is_contiguous_in(common_divisor(depth, {each})))
                period = common_divisor(depth, {each});
        // Where it costs no lanes, a run also lies wholly inside or outside the padding, and is tested once.
        if (const auto read = e_->source().find_direct_read(t_.left, {matrix_index(batch_, row_, k_)})) {
            const std::int64_t finer = common_divisor(period, divisors_of(read->valid, k_));
            period = finer % t_.tile.lanes == 0 ? finer : period;
        }
        const std::int64_t longest = std::min(period, longest_run * t_.instruction.depth);
        const std::int64_t shortest = t_.instruction.depth > 1 ? 4 : t_.tile.lanes / 2;
        for (std::int64_t run = longest; period < depth && run >= shortest; --run)
            if (period % run == 0)
                return run;
        return 0;
    }

    bool left_lies_as_rows() const {
        const auto any = e_->source().find_direct_read(t_.left, {matrix_index(batch_, row_, k_)});
        return any && proved(any->valid) && t_.left->type() == t_.instruction.left &&
               t_.depth % t_.instruction.depth == 0 && k_.is_symbol() && !(any->offset - k_).depends_on(k_);
    }

    void route_left() {
        if (left_lies_as_rows()) {
            t_.left_route = operand_route::in_place;
            return;
        }
        const std::int64_t run = find_run();
        if (is_contiguous_in(run == 0 ? t_.deep_lanes() : run))
            t_.run = run;
        else if (!proved(less(t_.rows, t_.row_unit())))
            t_.left_route = operand_route::across_depth;
    }

    void size_blocks(bool decodes) {
        const int word = t_.instruction.depth;
        std::int64_t unit = t_.run != 0 ? std::lcm<std::int64_t>(t_.run, word) : t_.deep_lanes();
        if (constexpr std::int64_t usual_group = 32; decodes && t_.run == 0)
            unit = std::lcm(unit, usual_group);
        unit = std::lcm<std::int64_t>(unit, std::max(t_.amx_words * word, 1));
        const expr units = ceil_div(t_.depth, unit);
        const bool is_exact = word > 1 && is_integer(t_.instruction.sum);
        const std::int64_t deepest = word * (is_exact || t_.amx_words != 0 ? deepest_exact_layer : deepest_layer);
        const std::int64_t most = std::max<std::int64_t>(deepest / unit, 1);
        t_.layer_depth = unit * (units.is_constant() ? even_part(units.constant(), most) : room_for(units, most));

        const auto panel_row_bytes = static_cast<std::int64_t>(size_of(t_.instruction.sum)) * t_.tile.columns();
        const std::int64_t group_bytes = group_bytes_per_vector_byte * e_->code().target().vector_bytes;
        t_.group_panels =
            room_for(t_.panels(), std::min(most_row_bytes, group_bytes * word / t_.layer_depth) / panel_row_bytes);
        t_.band_strips = room_for(t_.strips(), most_band_rows / t_.tile.rows);
    }

    /// True if whole panels may be read from the input, the last one included, and are cheap to convert.
    bool right_lies_as_panels() const {
        const int width = t_.tile.columns();
        const expr panel = expr::index("@panel", t_.panels());
        const expr lane = codegen::index_values::lane(width);
        const auto first = e_->source().find_direct_read(t_.right, {matrix_index(batch_, 0, panel * width)});
        const int depth = t_.instruction.depth;
        const expr word = expr::index("@word", t_.words(t_.depth));
        const expr place = depth == 1 ? 0 : expr::index("@place", depth);
        const auto any =
            e_->source().find_direct_read(t_.right, {matrix_index(batch_, word * depth + place, panel * width + lane)});
        if (!first || !any || !proved(any->valid) ||
            any->offset - first->offset != (word * width + lane) * depth + place)
            return false;
        const shape& input = e_->source().body().get_parameters().at(any->input)->get_shape();
        const bool is_fp8 = is_float(input.type()) && size_of(input.type()) == 1;
        const bool is_whole = t_.columns % width == 0 && t_.depth % depth == 0;
        return !is_fp8 && (is_whole || proved(less(any->offset, input.element_count())));
    }

    void route_right() {
        const int lanes = t_.tile.lanes;
        const int deep_lanes = t_.deep_lanes();
        if (right_lies_as_panels())
            t_.right_route = operand_route::in_place;
        else if (t_.layer_depth % deep_lanes == 0 &&
                 gathers(t_.right, any_vector(t_.depth, deep_lanes), column_, deep_lanes) <
                     gathers(t_.right, k_, any_vector(t_.columns, lanes), lanes))
            t_.right_route = operand_route::along_depth;
    }

    void route_decoded() {
        t_.groups = find_groups(e_->source(), t_.layer_depth);
        if (t_.groups.turn % t_.instruction.depth == 0)
            t_.right_route = operand_route::decoded;
    }

    const codegen::emitter* e_;
    product_tiling t_;
    // Stand-ins for the indices that the kernel will bind.
    tensor_index batch_;
    expr row_;
    expr column_;
    expr k_;
};

} // namespace

tile_shape choose_tile(const kernel::machine& machine, element_type type, const expr& columns) {
    const int lanes = machine.vector_bytes / std::max(4, static_cast<int>(size_of(compute_type(type))));
    // Three quarters of the registers hold sums. A tile of six rows loads least, so it is narrower only to save
    // padding.
    const int sums = machine.vector_registers / 4 * 3;
    int vectors = sums / 6;
    const auto padded = [&](int count) { return ceil_div(columns, lanes * count) * count; };
    if (vectors > 2 && proved(less(padded(2) * 8, padded(vectors) * 7)))
        vectors = 2;
    if (proved(less_equal(columns, lanes)))
        vectors = 1;
    return {lanes, std::min(12, sums / vectors), vectors};
}

product_tiling tile_product(const codegen::emitter& e, int amx_words) { return product_planner(e).plan(amx_words); }

bool decodes_by_panels(const codegen::fused_kernel& source, const tile_shape& tile) {
    instruction_ref weights = source.domain().cores().front()->input(1);
    tensor_index index = index_symbols("@at", weights->dims());
    if (!source.is_constant(weights) || source.find_direct_read(weights, {index}))
        return false;
    index.back() = any_vector(weights->dims().back(), tile.columns());
    return count_scattered(reads_for(source, weights, index), tile.columns()) == 0;
}

tensor_index matrix_index(tensor_index batch, const expr& row, const expr& column) {
    batch.push_back(row);
    batch.push_back(column);
    return batch;
}

} // namespace ingot::cpu
