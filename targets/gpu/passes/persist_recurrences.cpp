#include "targets/gpu/passes/persist_recurrences.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/passes.hpp"
#include "src/ir/symbols.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/primitives.hpp"
#include "targets/gpu/recurrent/persistent_rnn.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot::passes {
namespace {

using refs = std::vector<instruction_ref>;

/// Every chip gives a block at least these.
constexpr std::int64_t block_registers = 65536;
constexpr std::int64_t most_threads = 1024;
/// What a thread needs beside its weights, and the most of those that it takes.
constexpr std::int64_t working_registers = 48;
constexpr std::int64_t most_register_rows = 128;
constexpr std::int64_t most_gates = 8;
/// A multiprocessor gets through about this many weights in the time of the launches of a loop's step. A row costs no
/// less than one with `least_weights`.
constexpr std::int64_t weights_per_step = 1 << 18;
constexpr std::int64_t least_weights = 1 << 13;

/// A loop's body, read as the step of a `persistent_rnn`.
class recurrent_step {
public:
    explicit recurrent_step(instruction_ref loop) : loop_(&loop->as<op::loop>()), state_(loop->input(0)->get_shape()) {
        const module& body = *loop->module_inputs().front();
        for (instruction_ref parameter : body.get_parameters())
            parameters_.push_back(body_.add_parameter(parameter->parameter_name(), parameter->get_shape()));
        body_.add_return(op::copy_instructions(body, parameters_, body_));
        decompose{}.apply(body_);
        for (instruction_ref ins : body_.instructions())
            if (is_invariant(ins))
                invariant_.insert(ins);
    }

    /// False if the body is anything else.
    bool match() {
        for (std::size_t i = 0; i < loop_->carried_count(); ++i) {
            if (parameters_[i]->get_shape() != state_)
                return false;
            inputs_.push_back(parameters_[i]);
        }
        const auto is_result = [&](instruction_ref ins) { return ins->get_shape() == state_ && visit(ins); };
        return std::ranges::all_of(body_.get_returns(), is_result) && !matrices_.empty();
    }

    std::int64_t hidden() const { return state_.dims()[1].constant(); }
    std::int64_t columns() const {
        std::int64_t sum = 0;
        for (instruction_ref each : matrices_)
            sum += each->dims()[1].constant();
        return sum;
    }

    /// `arguments` stand for the loop's inputs.
    instruction_ref build(builder& b, const refs& arguments, std::int64_t register_rows) const {
        std::unordered_map<instruction_ref, instruction_ref> outside;
        for (std::size_t i = 0; i < arguments.size(); ++i)
            outside[parameters_[i]] = arguments[i];
        gpu::persistent_rnn made{.steps = loop_->trips, .carried = loop_->carried, .register_rows = register_rows};
        refs inputs;
        for (instruction_ref ins : inputs_) {
            const bool is_sequence = ins->is<op::gather>();
            if (is_sequence && *position_of(ins) != index())
                made.reversed.push_back(std::ssize(inputs));
            std::vector<expr> dims = ins->dims();
            dims.insert(dims.begin(), 2 - dims.size(), 1);
            if (is_sequence)
                dims.insert(dims.begin(), loop_->trips);
            inputs.push_back(b.reshape(hoist(b, is_sequence ? ins->input(0) : ins, outside), dims));
        }
        refs matrices;
        for (instruction_ref each : matrices_)
            matrices.push_back(hoist(b, each, outside));
        inputs.push_back(b.add(op::concat{1}, matrices));
        for (instruction_ref ins : work_) {
            made.ops.push_back(ins->is<op::slice>() ? operation{gates_of(ins).value()} : ins->get_operator());
            made.widths.push_back(ins->dims()[1].constant());
            std::vector<std::int64_t>& operands = made.operands.emplace_back();
            for (instruction_ref input : ins->is<op::dot>() ? refs{ins->input(0)} : ins->inputs())
                operands.push_back(number_of(input));
        }
        for (instruction_ref result : body_.get_returns())
            made.results.push_back(number_of(result));
        return b.add(made, inputs);
    }

private:
    const expr& index() const { return loop_->defines.front(); }

    /// Only what cannot fail leaves the loop, which may have no steps.
    bool is_invariant(instruction_ref ins) const {
        if (ins->is_parameter())
            return std::ranges::find(parameters_, ins) - parameters_.begin() >= loop_->carried;
        if (ins->is_literal() || ins->is_return())
            return ins->is_literal();
        bool uses_index = false;
        for_each_symbol(ins, [&](const expr& symbol) { uses_index = uses_index || symbol == index(); });
        return !uses_index && ins->checks().empty() &&
               (is_elementwise(ins) || (ins->get_operator().is_view() && ins->inputs().size() == 1)) &&
               std::ranges::all_of(ins->inputs(), [&](instruction_ref input) { return invariant_.contains(input); });
    }

    static instruction_ref hoist(builder& b, instruction_ref ins,
                                 std::unordered_map<instruction_ref, instruction_ref>& outside) {
        if (const auto found = outside.find(ins); found != outside.end())
            return found->second;
        refs inputs = ins->inputs();
        for (instruction_ref& input : inputs)
            input = hoist(b, input, outside);
        return outside[ins] = ins->is_literal() ? b.constant(ins->get_literal()) : b.add(ins->get_operator(), inputs);
    }

    /// Where a step reads a sequence, if it is one that the steps walk from either end to the other.
    std::optional<expr> position_of(instruction_ref ins) const {
        if (!ins->is<op::gather>() || ins->as<op::gather>().axis != 0 || !invariant_.contains(ins->input(0)) ||
            ins->input(0)->dims()[0] != loop_->trips || !ins->input(1)->dims().empty())
            return {};
        instruction_ref place = ins->input(1);
        while (place->is<op::reshape>())
            place = place->input(0);
        if (!place->is<op::sizes>())
            return {};
        const expr& position = place->as<op::sizes>().values.front();
        return position == index() || position == loop_->trips - 1 - index() ? std::optional{position} : std::nullopt;
    }

    /// The same slice in its plainest form, if it takes whole gates.
    std::optional<op::slice> gates_of(instruction_ref ins) const {
        const auto& part = ins->as<op::slice>();
        if (part.axes.size() != 1 || normalize_axis(part.axes[0], 2) != 1 || !part.starts[0].is_constant() ||
            part.starts[0].constant() < 0 || part.starts[0] % hidden() != 0 ||
            (!part.steps.empty() && part.steps[0] != 1) || source_of(ins->input(0))->dims() != ins->input(0)->dims())
            return {};
        return op::slice{{1}, part.starts, {part.starts[0] + ins->dims()[1]}};
    }

    /// The kernel broadcasts by itself.
    static instruction_ref source_of(instruction_ref ins) {
        while (ins->is<op::multibroadcast>() || (ins->is<op::reshape>() && ins->dims() == ins->input(0)->dims()))
            ins = ins->input(0);
        return ins;
    }

    bool is_gates(const expr& width) const {
        return width.is_constant() && width != 0 && width % hidden() == 0 && width.constant() <= most_gates * hidden();
    }

    bool visit(instruction_ref used) {
        const instruction_ref ins = source_of(used);
        if (!seen_.insert(ins).second || std::ranges::count(inputs_, ins) != 0)
            return true;
        std::vector<expr> dims = ins->dims();
        if (dims.size() > 2 || (ins->type() != float_type && ins->type() != bool_type))
            return false;
        if (invariant_.contains(ins) || position_of(ins)) {
            dims.insert(dims.begin(), 2 - dims.size(), 1);
            inputs_.push_back(ins);
            return (dims[0] == 1 || dims[0] == state_.dims()[0]) && (dims[1] == 1 || is_gates(dims[1]));
        }
        if (dims.size() != 2 || dims[0] != state_.dims()[0] || !is_gates(dims[1]) || !ins->checks().empty())
            return false;
        if (ins->is<op::dot>()) {
            const instruction_ref matrix = ins->input(1);
            if (!invariant_.contains(matrix) || matrix->get_shape() != state_.with_dims({hidden(), dims[1]}) ||
                ins->input(0)->get_shape() != state_ || !visit(ins->input(0)))
                return false;
            matrices_.push_back(matrix);
        } else if (!(is_elementwise(ins) || (ins->is<op::slice>() && gates_of(ins))) ||
                   !std::ranges::all_of(ins->inputs(), [&](instruction_ref input) { return visit(input); })) {
            return false;
        }
        work_.push_back(ins);
        return true;
    }

    std::int64_t number_of(instruction_ref used) const {
        const instruction_ref ins = source_of(used);
        const auto input = std::ranges::find(inputs_, ins);
        return (input - inputs_.begin()) + (input == inputs_.end() ? std::ranges::find(work_, ins) - work_.begin() : 0);
    }

    const op::loop* loop_;
    shape state_;
    /// A copy in primitives.
    module body_;
    refs parameters_;
    std::unordered_set<instruction_ref> invariant_;
    std::unordered_set<instruction_ref> seen_;
    refs inputs_;
    refs work_;
    refs matrices_;
};

bool carries_rows(instruction_ref ins) {
    if (!ins->is<op::loop>())
        return false;
    const auto& loop = ins->as<op::loop>();
    if (loop.conditional || loop.carried == 0 || loop.defines.size() != 1 ||
        op::has_control(*ins->module_inputs().front()))
        return false;
    const std::vector<expr>& dims = ins->input(0)->dims();
    return ins->input(0)->type() == float_type && dims.size() == 2 && dims[1].is_constant() && dims[1] != 0;
}

/// A submodule that takes the loop's inputs, and returns the elements of the tuple that `fill` adds.
module_ref alternative(module& m, instruction_ref loop, const std::string& name,
                       const std::function<instruction_ref(builder&, const refs&)>& fill) {
    op::body_builder body{m, name, loop->origin()};
    refs arguments;
    for (instruction_ref input : loop->inputs())
        arguments.push_back(body.pass(input, input->get_shape()));
    const instruction_ref tuple = fill(body, arguments);
    refs results;
    while (results.size() < tuple->get_shape().sub_shapes().size())
        results.push_back(body.add(op::get_tuple_elem{std::ssize(results)}, tuple));
    body.get_module().add_return(results);
    return &body.get_module();
}

void persist(const persist_recurrences& chip, module& m, instruction_ref loop) {
    recurrent_step step{loop};
    if (!step.match())
        return;
    const std::int64_t hidden = step.hidden();
    const std::int64_t threads = gpu::persistent_rnn::threads_for(step.columns());
    if (threads > most_threads)
        return;
    // Registers are handed out to four warps at a time.
    const std::int64_t spare = (block_registers / ((threads + 127) / 128 * 128)) - working_registers;
    const std::int64_t rows = std::min({hidden, spare / 8 * 8, most_register_rows});
    // Each of the three arrays may be padded by up to 32 elements.
    if (4 * (((hidden - rows + 1) * threads) + hidden + 96) > chip.shared_bytes)
        return;

    const expr is_small = less_equal(loop->input(0)->dims()[0], chip.multiprocessors * weights_per_step /
                                                                    std::max(hidden * threads, least_weights));
    if (refuted(is_small))
        return;
    const auto persistent = [&](builder& b, const refs& arguments) { return step.build(b, arguments, rows); };
    const auto stepwise = [&](builder& b, const refs& arguments) {
        return op::copy_instruction(loop, arguments, b.get_module());
    };
    builder b{m, loop};
    m.replace_instruction(loop, proved(is_small) ? persistent(b, loop->inputs())
                                                 : b.add(op::branch{.when = {is_small}}, loop->inputs(),
                                                         {alternative(m, loop, "persistent", persistent),
                                                          alternative(m, loop, "stepwise", stepwise)}));
}

} // namespace

void persist_recurrences::apply(module& m) const {
    if (!op::has_control(m))
        return;
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        for (module_ref body : ins->module_inputs())
            apply(*body);
        if (carries_rows(ins))
            persist(*this, m, ins);
    }
    m.remove_dead_code();
}

} // namespace ingot::passes
