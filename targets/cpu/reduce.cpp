// A row is walked once for each reduction, or for sums that need nothing of each other, and once more if there are
// outputs for each position. The lanes lie along the row if it is contiguous, else across neighbouring rows.
#include "src/ops/primitives.hpp"
#include "targets/codegen/reduction.hpp"
#include "targets/cpu/cost.hpp"
#include "targets/cpu/generators.hpp"
#include "targets/cpu/prefetch.hpp"
#include "targets/cpu/seams.hpp"
#include "targets/cpu/sweep.hpp"
#include "targets/cpu/window_reduce.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot::cpu {
namespace {

using codegen::position;
using kernel::value;
using kernel::values;

/// Enough independent vectors to hide the latency of an addition.
constexpr int vectors_in_flight = 4;
/// A float sum is moved to a float64 total after this many steps.
constexpr std::int64_t steps_in_partial_sum = 256;
/// A value that costs this much is kept for later passes, if all of them fit in this much of the stack.
constexpr std::int64_t cost_worth_keeping = 16;
constexpr std::int64_t most_kept_bytes = 256 << 10;
/// The most that a position may cost, if its code is to be repeated for several vectors.
constexpr std::int64_t cheap_terms = 24;
/// Of combining the lanes of a vector, in vector instructions.
constexpr std::int64_t fold_cost = 32;
/// So few rows side by side can be read along, at a short stride.
constexpr std::int64_t few_rows = 4;

/// A value for each position that one pass computes and later ones load.
struct kept_value {
    instruction_ref ins = nullptr;
    std::size_t pass = 0;
};

struct reduce_plan {
    sweep rows;
    sweep columns;
    std::vector<kept_value> kept;
    /// How many steps of each kept value there is room for.
    std::int64_t kept_steps = 0;

    int lanes() const { return rows.lanes * columns.lanes; }
};

std::vector<instruction_ref> outputs_for_positions(const codegen::fused_kernel& source) {
    std::vector<instruction_ref> outputs = source.outputs();
    const kernel_domain& domain = source.domain();
    std::erase_if(outputs, [&](instruction_ref ins) { return domain.is_placed(ins) && domain.is_per_row(ins); });
    return outputs;
}

/// The instructions that a pass computes for each position on the way to `roots`, as far back as `stops` allows.
std::vector<instruction_ref> computed_for(const kernel_domain& domain, std::vector<instruction_ref> roots,
                                          const std::function<bool(instruction_ref)>& stops) {
    std::vector<instruction_ref> found;
    std::unordered_set<instruction_ref> seen;
    while (!roots.empty()) {
        instruction_ref ins = roots.back();
        roots.pop_back();
        const bool placed = domain.is_placed(ins);
        const bool for_each_position = placed ? !domain.is_per_row(ins) : ins->dims() == domain.dims();
        if (!for_each_position || !seen.insert(ins).second || stops(ins))
            continue;
        found.push_back(ins);
        if (placed || is_elementwise(ins))
            for (instruction_ref input : ins->inputs())
                if (!placed || domain.is_placed(input) || domain.is_aligned(ins))
                    roots.push_back(input);
    }
    return found;
}

bool is_float_sum(instruction_ref core) {
    return core->as<op::reduce>().kind == op::reduce_kind::sum && is_float(core->type());
}

/// The reductions of one walk along the row.
using row_pass = std::vector<instruction_ref>;

std::vector<row_pass> passes_of(const codegen::fused_kernel& source) {
    std::vector<row_pass> passes;
    std::unordered_set<instruction_ref> waiting;
    for (instruction_ref ins : source.body().instructions()) {
        const bool waits = std::ranges::any_of(ins->inputs(), [&](instruction_ref x) { return waiting.contains(x); });
        if (std::ranges::count(source.domain().cores(), ins) != 0) {
            if (passes.empty() || waits || !is_float_sum(ins) || !is_float_sum(passes.back().front())) {
                passes.emplace_back();
                waiting.clear();
            }
            passes.back().push_back(ins);
            waiting.insert(ins);
        } else if (waits) {
            waiting.insert(ins);
        }
    }
    return passes;
}

std::vector<kept_value> values_worth_keeping(const codegen::fused_kernel& source) {
    const kernel_domain& domain = source.domain();
    std::vector<kept_value> kept;
    const auto is_kept = [&](instruction_ref ins) { return std::ranges::count(kept, ins, &kept_value::ins) != 0; };
    std::unordered_map<instruction_ref, std::size_t> first_pass;
    const auto keep_if_costly = [&](instruction_ref ins) {
        if (!first_pass.contains(ins))
            return false;
        std::int64_t cost = 0;
        for (instruction_ref part : computed_for(domain, {ins}, is_kept))
            cost += arithmetic_cost(part);
        if (cost >= cost_worth_keeping)
            kept.push_back({ins, first_pass.at(ins)});
        return true;
    };
    const std::vector<row_pass> passes = passes_of(source);
    for (std::size_t pass = 0; pass <= passes.size(); ++pass) {
        std::vector<instruction_ref> roots;
        if (pass == passes.size())
            roots = outputs_for_positions(source);
        else
            std::ranges::transform(passes[pass], std::back_inserter(roots), [](auto core) { return core->input(0); });
        for (instruction_ref ins : computed_for(domain, roots, keep_if_costly))
            first_pass.emplace(ins, pass);
    }
    return kept;
}

reduce_plan along_rows(const codegen::fused_kernel& source, int lanes) {
    const codegen::row_layout layout(source);
    const tensor_index row = index_symbols("@row", layout.row_dims());
    const auto touched = [&](const tensor_index& at) { return accesses_of(source, layout.index(row, at)); };
    const sweep_choices choices{lanes, lanes, arithmetic_cost(source.body()), touched};
    return {scalar_sweep(layout.row_dims(), 1),
            with_two_registers(cheapest_sweep(layout.column_dims(), choices), choices)};
}

reduce_plan across_rows(const codegen::fused_kernel& source, int lanes) {
    const codegen::row_layout layout(source);
    const std::int64_t cost = arithmetic_cost(source.body());
    // Several vectors at once read whole cache lines of each column, but multiply the code of a large body.
    const int most_lanes = cost_of_terms(source) < cheap_terms ? vectors_in_flight * lanes : cache_line_bytes / 4;
    const tensor_index column = index_symbols("@column", layout.column_dims());
    const auto touched = [&](const tensor_index& at) { return accesses_of(source, layout.index(at, column)); };
    const sweep rows = cheapest_sweep(
        layout.row_dims(), {lanes, most_lanes, cost, touched, typical_value(layout.columns()), has_seams(source)});
    return {rows, scalar_sweep(layout.column_dims(), rows.step_cost)};
}

/// Contiguous rows have the lanes along them, and others across. The costs decide where that leaves most lanes idle.
reduce_plan plan_sweeps(const codegen::fused_kernel& source, const kernel::machine& machine) {
    const codegen::row_layout layout(source);
    const int lanes = native_lanes(machine);
    reduce_plan along = along_rows(source, lanes);
    if (layout.row_dims().empty())
        return along;
    const bool is_contiguous = layout.rows_are_contiguous();
    if (is_contiguous && !proved(less(layout.column_dims().back(), lanes)))
        return along;
    reduce_plan across = across_rows(source, lanes);
    if (!is_contiguous && (!proved(less_equal(layout.row_dims().back(), few_rows)) || along.columns.gathers))
        return across;
    const std::int64_t length = typical_value(layout.columns());
    const double cost_along = cost_of_element(along.columns) * static_cast<double>(length) +
                              static_cast<double>(fold_cost * source.domain().cores().size());
    return cost_of_element(across.rows, length) < cost_along ? across : along;
}

class reduce_generator {
public:
    reduce_generator(codegen::emitter& e, const reduce_plan& plan)
        : e_(&e), plan_(&plan), layout_(e.source()), passes_(passes_of(e.source())) {
        for (const kept_value& kept : plan.kept)
            buffers_.push_back(e.code().local(compute_type(kept.ins->type()), plan.kept_steps * plan.lanes()));
    }

    expr generate() {
        const expr row_cost = plan_->columns.steps() * plan_->columns.step_cost + fold_cost;
        return share_out(*e_, plan_->rows, row_cost, [&](const position& row) { do_row(row); });
    }

private:
    void do_row(const position& row) {
        const position start{layout_.index(row.index, tensor_index(layout_.column_dims().size())), row.valid};
        for (std::size_t pass = 0; pass < passes_.size(); ++pass) {
            const row_pass& cores = passes_[pass];
            const values lanes = needs_partial_sums(cores) ? sum_in_parts(pass, row) : reduce_whole(pass, row);
            for (std::size_t i = 0; i < cores.size(); ++i)
                e_->define(cores[i], start,
                           plan_->columns.lanes > 1 ? codegen::reduction_fold(cores[i], lanes[i]) : lanes[i]);
        }
        e_->store_rows(start);
        if (outputs_for_positions(e_->source()).empty())
            return;
        const vector_line line = plan_->columns.line();
        loop_nest(*e_, plan_->columns.outer, {}, [&](const tensor_index& outer, const values&) {
            loop_steps(*e_, line, line.all(),
                       [&](const vector_step& step) { e_->store_positions(enter(passes_.size(), row, outer, step)); });
            return values{};
        });
    }

    /// The position of a step, with the kept values loaded or stored as this pass needs.
    position enter(std::size_t pass, const position& row, const tensor_index& outer, const vector_step& step) {
        const sweep& columns = plan_->columns;
        position at{layout_.index(row.index, columns.index(outer, step.element)), both(row.valid, step.valid)};
        const expr slot = (linearize(outer, columns.outer) * columns.line().steps() + step.number) * plan_->lanes();
        for (std::size_t i = 0; i < buffers_.size(); ++i)
            if (plan_->kept[i].pass < pass)
                e_->define(plan_->kept[i].ins, at, buffers_[i].load(e_->indices().evaluate(slot), plan_->lanes()));
        for (std::size_t i = 0; i < buffers_.size(); ++i)
            if (plan_->kept[i].pass == pass)
                buffers_[i].store(e_->indices().evaluate(slot),
                                  splat(e_->compute_in_domain(plan_->kept[i].ins, at), plan_->lanes()));
        if (pass == 1 && columns.lanes > 1 && !row.index.empty()) {
            // The first pass has brought this row into the cache, so memory is idle.
            tensor_index next_row = row.index;
            next_row.back() = next_row.back() + 1;
            prefetch_position(*e_, layout_.index(next_row, columns.index(outer, step.number * columns.lanes)));
        }
        return at;
    }

    /// Several sums have one each. A lone reduction has a few.
    values fresh_accumulators(const row_pass& cores) const {
        const auto identity = [&](instruction_ref core) {
            return splat(codegen::reduction_identity(e_->code(), core), plan_->lanes());
        };
        if (cores.size() > 1) {
            values each;
            std::ranges::transform(cores, std::back_inserter(each), identity);
            return each;
        }
        const int vectors = std::max(1, plan_->lanes() / native_lanes(e_->code().target()));
        const bool is_short = proved(less_equal(plan_->columns.steps(), 2 * vectors_in_flight));
        return values(is_short ? 1 : vectors_in_flight / vectors, identity(cores.front()));
    }

    /// The accumulators take turns, so that the loop has the short dependency chains of an unrolled one, but one body.
    values accumulate(std::size_t pass, const position& row, const tensor_index& outer, const index_range& steps,
                      const values& accumulators) {
        return loop_steps(*e_, plan_->columns.line(), steps, accumulators, [&](const vector_step& step, values next) {
            const position at = enter(pass, row, outer, step);
            for (instruction_ref core : passes_[pass]) {
                value x = e_->compute_in_domain(core->input(0), at);
                if (!proved(step.valid))
                    x = select(e_->indices().test(step.valid), x, codegen::reduction_identity(e_->code(), core));
                next.front() = codegen::reduction_combine(core, next.front(), splat(x, plan_->lanes()));
                std::ranges::rotate(next, next.begin() + 1);
            }
            return next;
        });
    }

    static values join(const row_pass& cores, values parts) {
        if (cores.size() > 1)
            return parts;
        for (std::size_t half = parts.size() / 2; half > 0; half /= 2)
            for (std::size_t i = 0; i < half; ++i)
                parts[i] = codegen::reduction_combine(cores.front(), parts[i], parts[i + half]);
        return {parts.front()};
    }

    values reduce_whole(std::size_t pass, const position& row) {
        const auto add_line = [&](const tensor_index& outer, const values& accumulators) {
            return accumulate(pass, row, outer, plan_->columns.line().all(), accumulators);
        };
        return join(passes_[pass], loop_nest(*e_, plan_->columns.outer, fresh_accumulators(passes_[pass]), add_line));
    }

    bool needs_partial_sums(const row_pass& cores) const {
        return is_float_sum(cores.front()) && !proved(less_equal(plan_->columns.steps(), steps_in_partial_sum));
    }

    values sum_in_parts(std::size_t pass, const position& row) {
        const row_pass& cores = passes_[pass];
        const expr steps = plan_->columns.line().steps();
        std::vector<expr> dims = plan_->columns.outer;
        dims.push_back(ceil_div(steps, steps_in_partial_sum));
        const auto add_part = [&](const tensor_index& index, values totals) {
            const expr first = index.back() * steps_in_partial_sum;
            const values part =
                join(cores, accumulate(pass, row, {index.begin(), index.end() - 1},
                                       {first, min(first + steps_in_partial_sum, steps)}, fresh_accumulators(cores)));
            for (std::size_t i = 0; i < cores.size(); ++i)
                totals[i] = totals[i] + cast(part[i], double_type);
            return totals;
        };
        values totals =
            loop_nest(*e_, dims, values(cores.size(), e_->code().zero(double_type, plan_->lanes())), add_part);
        for (std::size_t i = 0; i < cores.size(); ++i)
            totals[i] = cast(totals[i], compute_type(cores[i]->type()));
        return totals;
    }

    codegen::emitter* e_;
    const reduce_plan* plan_;
    codegen::row_layout layout_;
    std::vector<row_pass> passes_;
    std::vector<kernel::buffer> buffers_;
};

codegen::kernel_plan kernel_for(reduce_plan plan, const expr& guard) {
    return {guard, [plan = std::move(plan)](codegen::emitter& e) { return reduce_generator(e, plan).generate(); }};
}

} // namespace

std::vector<codegen::kernel_plan> plan_reduce(const codegen::fused_kernel& source, const kernel::machine& machine) {
    const reduce_plan recomputing = plan_sweeps(source, machine);
    if (recomputing.rows.lanes > 1 && reduces_windows(source))
        return {{1, generate_window_reduce}};
    reduce_plan keeping = recomputing;
    keeping.kept = values_worth_keeping(source);
    std::int64_t step_bytes = 0;
    for (const kept_value& kept : keeping.kept)
        step_bytes += static_cast<std::int64_t>(size_of(compute_type(kept.ins->type()))) * keeping.lanes();

    std::vector<codegen::kernel_plan> plans;
    if (step_bytes > 0) {
        const expr steps = keeping.columns.steps();
        keeping.kept_steps = std::min(most_kept_bytes / step_bytes, std::max<std::int64_t>(steps.range().high, 1));
        offer(plans, kernel_for(keeping, less_equal(steps, keeping.kept_steps)));
    }
    offer(plans, kernel_for(recomputing, 1));
    return plans;
}

} // namespace ingot::cpu
