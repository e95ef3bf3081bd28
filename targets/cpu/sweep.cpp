#include "targets/cpu/sweep.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "targets/codegen/permuted_access.hpp"

#include <algorithm>

namespace ingot::cpu {
namespace {

// In vector instructions.
constexpr std::int64_t loop_cost = 2;
constexpr std::int64_t line_cost = 12;
constexpr std::int64_t division_cost = 6;
constexpr std::int64_t scattered_lane_cost = 3;

/// A line of at most this many steps is never cut between blocks.
constexpr std::int64_t short_line = 64;

sweep joining(const std::vector<expr>& dims, std::size_t joined, int lanes) {
    const auto cut = dims.end() - static_cast<std::ptrdiff_t>(std::min(joined, dims.size()));
    return {{dims.begin(), cut}, {cut, dims.end()}, lanes};
}

sweep with_cost(sweep walk, const sweep_choices& choices) {
    const expr lane = codegen::index_values::lane(walk.lanes);
    const expr number = expr::index("@step", max(walk.line().length / walk.lanes, 1));
    const accesses touched =
        choices.touched(walk.index(index_symbols("@outer", walk.outer), number * walk.lanes + lane));
    const int vectors = std::max(1, walk.lanes / choices.native_lanes);
    walk.step_cost = loop_cost + choices.body_cost * vectors + division_cost * std::ssize(divisors_of(touched, number));
    if (choices.has_seams)
        walk.step_cost += 2 * division_cost * vectors * (std::ssize(walk.inner) - 1);
    for (const element_access& each : touched) {
        if (count_scattered({each}, walk.lanes) == 0)
            continue;
        const int stride = std::abs(codegen::short_stride(each.offset, walk.lanes));
        // Lookups along a line are mostly of neighbours, which only a whole register can take by a permutation.
        const bool permutes = each.depends_on_data() && walk.lanes >= choices.native_lanes;
        walk.step_cost += stride != 0 ? 2 * stride * vectors : (scattered_lane_cost - (permutes ? 1 : 0)) * walk.lanes;
        walk.gathers = walk.gathers || stride == 0;
    }
    return walk;
}

} // namespace

double cost_of_element(const sweep& walk, std::int64_t repeats) {
    const std::int64_t length = std::max<std::int64_t>(typical_value(walk.line().length), 1);
    const std::int64_t steps = (length + walk.lanes - 1) / walk.lanes;
    return static_cast<double>(steps * walk.step_cost * repeats + line_cost) / static_cast<double>(length);
}

tensor_index sweep::index(tensor_index outer_index, const expr& element) const {
    for (expr& part : delinearize(element, inner))
        outer_index.push_back(std::move(part));
    return outer_index;
}

int native_lanes(const kernel::machine& machine) { return machine.vector_bytes / 4; }

sweep scalar_sweep(const std::vector<expr>& dims, std::int64_t step_cost) {
    sweep walk = joining(dims, 1, 1);
    walk.step_cost = step_cost;
    return walk;
}

std::int64_t plain_step_cost(const sweep_choices& choices) { return loop_cost + choices.body_cost; }

sweep cheapest_sweep(const std::vector<expr>& dims, const sweep_choices& choices) {
    sweep best = scalar_sweep(dims, plain_step_cost(choices));
    if (product(dims) == 0)
        return best;
    best.gathers = true;
    for (std::size_t joined = 1; joined <= dims.size(); ++joined) {
        for (int lanes = choices.most_lanes; lanes > 1; lanes /= 2) {
            sweep walk = joining(dims, joined, lanes);
            if (proved(less_equal(walk.line().length, lanes / 2)))
                continue;
            walk = with_cost(walk, choices);
            if (cost_of_element(walk, choices.repeats) < cost_of_element(best, choices.repeats))
                best = walk;
            // Fewer lanes help only by avoiding gathers.
            if (lanes <= choices.native_lanes && walk.step_cost == plain_step_cost(choices))
                break;
        }
    }
    return best;
}

sweep with_two_registers(sweep walk, const sweep_choices& choices) {
    constexpr int most_lanes = 8;
    constexpr std::int64_t largest_body = 256;
    if (walk.lanes != choices.native_lanes || walk.lanes > most_lanes || choices.body_cost > largest_body ||
        walk.step_cost != plain_step_cost(choices) || typical_value(walk.line().length) < 16 * walk.lanes)
        return walk;
    walk.lanes *= 2;
    return with_cost(walk, choices);
}

expr share_out(codegen::emitter& e, const sweep& walk, const expr& step_cost,
               const std::function<void(const codegen::position&)>& body) {
    const vector_line line = walk.line();
    const auto walk_line = [&](const tensor_index& outer, const index_range& steps) {
        loop_steps(e, line, steps,
                   [&](const vector_step& step) { body({walk.index(outer, step.element), step.valid}); });
    };
    std::vector<expr> dims = walk.outer;
    if (dims.empty() || !proved(less_equal(line.steps(), short_line))) {
        dims.push_back(line.steps());
        return share_out(e, dims, step_cost, walk_line);
    }
    return share_out(e, dims, step_cost * line.steps(), [&](const tensor_index& outer, const index_range& run) {
        loop(e, run, dims.back(), [&](const expr& i) {
            tensor_index index = outer;
            index.push_back(i);
            walk_line(index, line.all());
        });
    });
}

} // namespace ingot::cpu
