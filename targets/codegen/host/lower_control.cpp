// Turns control ops into control steps. Every tensor between them is an input, a weight or a variable.
#include "passes/memory/storage.hpp"
#include "src/ir/symbols.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/ordering/updates.hpp"
#include "src/ops/primitives.hpp"
#include "targets/codegen/host/lower.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace ingot::codegen {
namespace {

using runtime::buffer_ref;
using space = buffer_ref::space;
using buffer_list = std::vector<buffer_ref>;
/// For each of some results, the output of the program that it will be.
using destinations = std::vector<std::optional<std::size_t>>;

/// Variables, by their numbers.
using variable_set = std::set<std::size_t>;

bool is_among(const buffer_ref& buffer, const variable_set& variables) {
    return buffer.where == space::variable && variables.contains(buffer.index);
}

std::vector<std::size_t> indices_of(const buffer_list& variables) {
    std::vector<std::size_t> indices(variables.size());
    std::ranges::transform(variables, indices.begin(), &buffer_ref::index);
    return indices;
}

std::size_t index_in_tuple(instruction_ref element) {
    return static_cast<std::size_t>(element->as<op::get_tuple_elem>().index);
}

class control_lowering {
public:
    control_lowering(program_writer& out, const module& main) : out_(&out), program_(&out.program), main_(&main) {}

    void run() {
        buffer_list inputs;
        for (const tensor_info& input : program_->inputs) {
            inputs.push_back({space::input, inputs.size()});
            for (const expr& dim : input.type.dims())
                if (dim.is_symbol())
                    input_sizes_.insert(dim.name());
        }
        destinations outputs;
        while (outputs.size() < program_->outputs.size())
            outputs.emplace_back(outputs.size());
        // As a variable, a tied input is released at its last use, and an update can then take its memory.
        variable_set tied;
        for (const runtime::tied_buffer& tie : program_->ties) {
            const buffer_ref variable = add_variables({program_->inputs[tie.input].type})[0];
            add(runtime::assign_step{{variable.index}, {inputs[tie.input]}});
            tied_inputs_.emplace(variable.index, std::exchange(inputs[tie.input], variable));
            tied.insert(variable.index);
        }
        program_->results = add_block(*main_, inputs, outputs, tied);
        program_->steps.insert(program_->steps.end(), early_checks_.begin(), early_checks_.end());
    }

private:
    /// Gives the step's position.
    std::size_t add(runtime::control_step step) {
        program_->control.push_back(std::move(step));
        return program_->control.size() - 1;
    }
    void land_here(std::size_t jump) {
        std::get<runtime::jump_step>(program_->control[jump]).to = program_->control.size();
    }
    void add_check(const expr& condition, std::string message) {
        if (!proved(condition))
            add(runtime::check_step{condition, std::move(message)});
    }

    buffer_list add_variables(const std::vector<shape>& shapes, const destinations& outputs = {}) {
        buffer_list added;
        for (const shape& s : shapes) {
            program_->variables.push_back({bytes_of(s), outputs.empty() ? std::nullopt : outputs[added.size()]});
            added.push_back({space::variable, program_->variables.size() - 1});
        }
        return added;
    }

    void release_from(std::size_t first) {
        std::vector<std::size_t> variables(program_->variables.size() - first);
        std::iota(variables.begin(), variables.end(), first);
        add(runtime::release_step{std::move(variables)});
    }

    void release(const variable_set& variables) {
        if (!variables.empty())
            add(runtime::release_step{{variables.begin(), variables.end()}});
    }

    /// The host reads an input where the caller has it.
    buffer_ref for_reading(const buffer_ref& buffer) const {
        const bool is_tied = buffer.where == space::variable && tied_inputs_.contains(buffer.index);
        return is_tied ? tied_inputs_.at(buffer.index) : buffer;
    }

    /// Gives where the module's results are. Each variable that it makes is released after its last use, and so are
    /// those among its inputs that it is `given`, because nothing outside needs them any more.
    buffer_list add_block(const module& m, const buffer_list& inputs, const destinations& outputs,
                          const variable_set& given) {
        std::unordered_map<instruction_ref, buffer_list> values;
        std::map<std::size_t, std::size_t> uses_left;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            values[m.get_parameters().at(i)] = {inputs[i]};
            if (is_among(inputs[i], given))
                uses_left[inputs[i].index] += m.get_parameters()[i]->outputs().size();
        }
        const auto buffers_of = [&](const std::vector<instruction_ref>& used) {
            buffer_list buffers;
            for (instruction_ref value : used)
                buffers.push_back(value->is_literal() ? out_->weight_for(value->get_literal())
                                                      : values.at(value).at(0));
            return buffers;
        };
        for (instruction_ref ins : m.instructions()) {
            if (ins->is<op::get_tuple_elem>())
                values[ins] = {values.at(ins->input(0)).at(index_in_tuple(ins))};
            if (!op::is_control(ins))
                continue;
            const buffer_list used = buffers_of(ins->inputs());
            variable_set done;
            for (const buffer_ref& buffer : used)
                if (buffer.where == space::variable && uses_left.contains(buffer.index) &&
                    --uses_left.at(buffer.index) == 0)
                    done.insert(buffer.index);
            variable_set passed_on = done;
            std::erase_if(passed_on, [&](std::size_t index) {
                return std::ranges::count(used, buffer_ref{space::variable, index}) > 1;
            });
            const buffer_list& results = values[ins] =
                add_op(m, ins, used, destinations_of(m, ins, outputs), passed_on);
            for (instruction_ref element : ins->outputs())
                uses_left[results.at(index_in_tuple(element)).index] += element->outputs().size();
            release(done);
        }
        return buffers_of(m.get_returns());
    }

    static destinations destinations_of(const module& m, instruction_ref ins, const destinations& outputs) {
        destinations found(ins->get_shape().sub_shapes().size());
        const std::vector<instruction_ref> results = m.get_returns();
        for (std::size_t i = 0; i < outputs.size(); ++i)
            if (outputs[i] && results[i]->is<op::get_tuple_elem>() && results[i]->input(0) == ins)
                found.at(index_in_tuple(results[i])) = outputs[i];
        return found;
    }

    buffer_list add_op(const module& m, instruction_ref ins, const buffer_list& inputs, const destinations& outputs,
                       const variable_set& given) {
        if (ins->is<op::stage>())
            return add_stage(ins, inputs, outputs, given, &m == main_);
        if (ins->is<op::branch>())
            return add_branch(ins, inputs, outputs, given);
        if (ins->is<op::loop>())
            return add_loop(ins, inputs, given);
        if (const auto* define = ins->get_operator().get_if<op::define_sizes>())
            add(runtime::define_step{define->defines, define->values, ins->describe()});
        else
            add(runtime::read_step{for_reading(inputs.at(0)), ins->input(0)->type(), symbols_defined_by(ins),
                                   ins->describe()});
        return {};
    }

    /// What a stage that always runs needs of the inputs' sizes is checked before anything runs.
    void add_checks(instruction_ref ins, bool always_runs) {
        std::vector<expr> seen;
        const auto check = [&](const expr& condition, const std::string& message) {
            if (std::ranges::find(seen, condition) != seen.end())
                return;
            seen.push_back(condition);
            const auto is_of_input = [&](const expr& symbol) { return input_sizes_.contains(symbol.name()); };
            if (always_runs && std::ranges::all_of(condition.symbols(), is_of_input))
                early_checks_.push_back({condition, message});
            else
                add_check(condition, message);
        };
        const auto& stage = ins->as<op::stage>();
        for (std::size_t i = 0; i < stage.conditions.size(); ++i)
            check(stage.conditions[i], stage.messages[i]);
        for (module_ref kernel : ins->module_inputs().at(0)->get_sub_modules())
            for (instruction_ref inner : kernel->instructions())
                for (const size_check& each : inner->checks())
                    check(each.condition, inner->describe() + ": " + each.message);
    }

    /// Has each result that is an input with some updates name that input's memory before the stage runs.
    void hand_over(const module& body, const buffer_list& inputs, const buffer_list& results,
                   const variable_set& given) {
        const buffer_map buffers{body};
        const std::vector<instruction_ref> returns = body.get_returns();
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            instruction_ref owner = buffers.owner_of(body.get_parameters()[i]);
            if (!owner->is<op::scatter_in_place>() || !is_among(inputs[i], given))
                continue;
            const auto result = static_cast<std::size_t>(std::ranges::find(returns, owner) - returns.begin());
            add(runtime::assign_step{{results.at(result).index}, {inputs[i]}});
            release({inputs[i].index});
        }
    }

    buffer_list add_stage(instruction_ref ins, const buffer_list& inputs, const destinations& outputs,
                          const variable_set& given, bool always_runs) {
        add_checks(ins, always_runs);
        buffer_list results = add_variables(ins->get_shape().sub_shapes(), outputs);
        runtime::stage_step stage{.first_step = program_->steps.size(),
                                  .first_scratch = program_->scratch.size(),
                                  .writes = indices_of(results)};
        for (runtime::check_step& check : lower_kernels(*out_, *ins->module_inputs().at(0), inputs, results))
            add(std::move(check));
        stage.end_step = program_->steps.size();
        stage.end_scratch = program_->scratch.size();

        std::set<std::string> names;
        const auto note = [&](const expr& symbol) {
            if (names.insert(symbol.name()).second)
                stage.symbols.push_back(symbol);
        };
        for_each_symbol(ins, note);
        for (const buffer_ref& input : inputs) {
            if (input.where == space::variable)
                std::ranges::for_each(program_->variables[input.index].bytes.symbols(), note);
        }
        hand_over(*ins->module_inputs().at(0), inputs, results, given);
        add(std::move(stage));
        return results;
    }

    /// Reads one bool into a symbol of its own.
    expr read_flag(instruction_ref ins, const buffer_ref& flag) {
        expr symbol = expr::symbol(to_text("#flag", program_->control.size()), {0, 255});
        add(runtime::read_step{for_reading(flag), bool_type, {symbol}, ins->describe()});
        return symbol;
    }

    buffer_list add_branch(instruction_ref ins, buffer_list inputs, const destinations& outputs,
                           const variable_set& given) {
        const auto& branch = ins->as<op::branch>();
        const expr condition = branch.when.empty() ? read_flag(ins, inputs.at(0)) : branch.when[0];
        if (branch.when.empty())
            inputs.erase(inputs.begin());
        buffer_list results = add_variables(ins->get_shape().sub_shapes());
        const auto open = op::branch::open_dims(*ins->module_inputs()[0], *ins->module_inputs()[1]);
        const auto add_body = [&](const module& body) {
            const std::size_t first_variable = program_->variables.size();
            add(runtime::assign_step{indices_of(results), add_block(body, inputs, outputs, given)});
            release_from(first_variable);
            const std::vector<shape> shapes = body.get_output_shapes();
            runtime::define_step sizes{branch.defines, {}, ins->describe()};
            for (const auto& [result, axis] : open)
                sizes.values.push_back(shapes[result].dims()[axis]);
            add(std::move(sizes));
        };
        const std::size_t to_second = add(runtime::jump_step{equal(condition, 0)});
        add_body(*ins->module_inputs()[0]);
        const std::size_t to_end = add(runtime::jump_step{});
        land_here(to_second);
        add_body(*ins->module_inputs()[1]);
        land_here(to_end);
        return results;
    }

    /// The step that gives a loop's symbols their values where its carried values have these shapes. The checks that
    /// all other dimensions fit are added here.
    runtime::define_step carry_sizes(instruction_ref ins, const std::vector<shape>& shapes, const expr& index) {
        const auto& loop = ins->as<op::loop>();
        runtime::define_step step{{loop.defines[0]}, {index}, ins->describe()};
        for (std::size_t i = 0; i < loop.carried_count(); ++i) {
            const shape& taken = ins->get_shape().sub_shapes()[i];
            for (std::size_t d = 0; d < taken.ndim(); ++d) {
                expr expected = taken.dims()[d];
                if (const auto found = std::ranges::find(step.symbols, expected); found != step.symbols.end()) {
                    expected = step.values[static_cast<std::size_t>(found - step.symbols.begin())];
                } else if (loop.varies(expected)) {
                    step.symbols.push_back(expected);
                    expected = step.values.emplace_back(shapes[i].dims()[d]);
                }
                add_check(equal(expected, shapes[i].dims()[d]),
                          to_text(ins->describe(), ": carried value ", i, " is ", shapes[i], " but must be ", taken));
            }
        }
        return step;
    }

    buffer_list add_loop(instruction_ref ins, buffer_list inputs, variable_set given) {
        const auto& loop = ins->as<op::loop>();
        const module& body = *ins->module_inputs().at(0);
        const expr& index = loop.defines[0];
        const auto open = loop.open_dims(body);
        const auto item_sizes = std::span{loop.defines}.last(open.size());
        buffer_list results = add_variables(ins->get_shape().sub_shapes());
        const buffer_list carried{results.begin(), results.begin() + loop.carried};

        runtime::define_step first = carry_sizes(ins, ins->input_shapes(), 0);
        first.symbols.insert(first.symbols.end(), item_sizes.begin(), item_sizes.end());
        first.values.resize(first.symbols.size());
        add(std::move(first));
        add(runtime::assign_step{indices_of(carried), {inputs.begin(), inputs.begin() + loop.carried}});
        std::ranges::copy(carried, inputs.begin());
        // Every iteration reads the other inputs.
        std::erase_if(given, [&](std::size_t each) {
            return std::ranges::count(inputs, buffer_ref{space::variable, each}) != 0;
        });
        release(given);

        std::vector exits{add(runtime::jump_step{less_equal(loop.trips, index)})};
        if (loop.conditional)
            exits.push_back(add(runtime::jump_step{equal(read_flag(ins, carried[0]), 0)}));
        const std::size_t first_variable = program_->variables.size();
        const std::vector<std::size_t> own = indices_of(carried);
        const buffer_list next = add_block(body, inputs, {}, {own.begin(), own.end()});
        const std::vector<shape> shapes = body.get_output_shapes();
        runtime::define_step sizes = carry_sizes(ins, shapes, index + 1);
        for (std::size_t i = 0; i < open.size(); ++i) {
            const auto& [result, axis] = open[i];
            sizes.symbols.push_back(item_sizes[i]);
            add_check(
                either(equal(index, 0), equal(item_sizes[i], sizes.values.emplace_back(shapes[result].dims()[axis]))),
                to_text(ins->describe(), ": stacked output ", result - carried.size(),
                        " must have one shape in all iterations"));
        }
        for (std::size_t i = carried.size(); i < next.size(); ++i)
            add(runtime::append_step{results[i].index, index * bytes_of(shapes[i]), next[i], bytes_of(shapes[i])});
        add(runtime::assign_step{indices_of(carried), {next.begin(), next.begin() + loop.carried}});
        release_from(first_variable);
        add(std::move(sizes));
        add(runtime::jump_step{1, exits[0]});
        for (const std::size_t jump : exits)
            land_here(jump);
        return results;
    }

    program_writer* out_;
    runtime::host_program* program_;
    const module* main_;
    std::set<std::string> input_sizes_;
    /// By the variables that stand for them.
    std::map<std::size_t, buffer_ref> tied_inputs_;
    std::vector<runtime::check_step> early_checks_;
};

} // namespace

void lower_control(program_writer& out, const module& m) { control_lowering{out, m}.run(); }

} // namespace ingot::codegen
