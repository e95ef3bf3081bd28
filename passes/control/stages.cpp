// Control ops and stages alternate: phase 0, stage 0, phase 1, stage 1, and so on. Each control op runs in the first
// phase that it can, so that sizes which do not depend on each other cost one wait. All else runs in the last stage
// that it can, close to its users. Views and constants are repeated in every stage that needs them.
#include "passes/control/stages.hpp"

#include "src/ir/symbols.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/entropy.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>

namespace ingot::passes {
namespace {

using value_map = std::unordered_map<instruction_ref, instruction_ref>;

bool is_on_host(instruction_ref ins) {
    return ins->is_parameter() || ins->is_literal() || ins->is_return() || op::is_control(ins) ||
           (ins->is<op::get_tuple_elem>() && op::is_control(ins->input(0)));
}

class splitter {
public:
    explicit splitter(module& m) : module_(&m), order_(m.instructions()) {}

    void run() && {
        std::ranges::for_each(order_, [&](instruction_ref ins) { find_earliest(ins); });
        std::for_each(order_.rbegin(), order_.rend(), [&](instruction_ref ins) { choose_stages(ins); });
        steps_.resize(last_stage_ + 1);
        std::ranges::for_each(order_, [&](instruction_ref ins) { assign(ins); });
        for (std::size_t number = 0; number < steps_.size(); ++number) {
            add_phase(number);
            add_stage(number);
        }
        for (instruction_ref result : module_->get_returns())
            module_->replace_instruction(result, outside(result, last_stage_));
        for (instruction_ref ins : std::views::reverse(order_))
            if (!ins->is_parameter() && !ins->is_literal() && !ins->is_return())
                module_->remove_instruction(ins);
        module_->remove_dead_code();
    }

private:
    struct node {
        /// Its phase, or else the first stage in which it could run.
        std::size_t earliest = 0;
        bool is_constant = false;
        std::set<std::size_t> stages;
        /// What stands for it outside each stage that returns it, and for a control op its copy.
        std::map<std::size_t, instruction_ref> returned;
        instruction_ref copy = nullptr;
    };
    struct step {
        std::vector<instruction_ref> phase;
        std::vector<instruction_ref> stage;
    };

    void find_earliest(instruction_ref ins) {
        node& self = nodes_[ins];
        if (ins->is_return())
            return;
        self.is_constant =
            ins->is_literal() || (!is_on_host(ins) && ins->type() != tuple_type && !ins->is<op::entropy>());
        for (instruction_ref input : ins->inputs()) {
            const node& from = nodes_.at(input);
            self.earliest = std::max(self.earliest, from.earliest + (is_on_host(ins) && !is_on_host(input) ? 1 : 0));
            self.is_constant = self.is_constant && from.is_constant;
        }
        for_each_symbol(ins, [&](const expr& symbol) {
            if (const auto found = symbol_phases_.find(symbol); found != symbol_phases_.end())
                self.earliest = std::max(self.earliest, found->second);
        });
        for (const expr& symbol : symbols_defined_by(ins))
            symbol_phases_[symbol] = self.earliest;
        last_stage_ = std::max(last_stage_, self.earliest);
    }

    /// The stage at whose end a user on the host needs its inputs.
    std::size_t stage_before(instruction_ref user) const {
        return user->is_return() ? last_stage_ : nodes_.at(user).earliest - 1;
    }

    void choose_stages(instruction_ref ins) {
        if (is_on_host(ins))
            return;
        node& self = nodes_.at(ins);
        for (instruction_ref user : ins->outputs()) {
            if (is_on_host(user))
                self.stages.insert(stage_before(user));
            else
                self.stages.insert(nodes_.at(user).stages.begin(), nodes_.at(user).stages.end());
        }
        if (!self.is_constant && !(ins->get_operator().is_view() && ins->inputs().size() == 1))
            self.stages = {*self.stages.begin()};
    }

    /// The stage that gives `value` to a user after stage `latest`.
    std::size_t source_stage(instruction_ref value, std::size_t latest) const {
        return *std::prev(nodes_.at(value).stages.upper_bound(latest));
    }

    void assign(instruction_ref ins) {
        node& self = nodes_.at(ins);
        if (is_on_host(ins)) {
            if (!ins->is_parameter() && !ins->is_literal() && !ins->is_return())
                steps_[self.earliest].phase.push_back(ins);
            for (instruction_ref input : ins->inputs())
                if (!is_on_host(input))
                    nodes_.at(input).returned[source_stage(input, stage_before(ins))];
            return;
        }
        // A tuple cannot leave its stage.
        if (ins->is<op::get_tuple_elem>())
            self.stages = nodes_.at(ins->input(0)).stages;
        for (const std::size_t number : self.stages) {
            steps_[number].stage.push_back(ins);
            for (instruction_ref input : ins->inputs())
                if (!is_on_host(input) && !nodes_.at(input).stages.contains(number))
                    nodes_.at(input).returned[source_stage(input, number)];
        }
    }

    instruction_ref outside(instruction_ref value, std::size_t latest) const {
        const node& self = nodes_.at(value);
        if (!is_on_host(value))
            return self.returned.at(source_stage(value, latest));
        return self.copy != nullptr ? self.copy : value;
    }

    void add_phase(std::size_t number) {
        for (instruction_ref ins : steps_[number].phase) {
            std::vector<instruction_ref> inputs = ins->inputs();
            for (instruction_ref& input : inputs)
                input = outside(input, number - 1);
            instruction_ref copy = module_->add_instruction(ins->get_operator(), inputs, ins->module_inputs());
            copy->set_origin(ins->origin());
            nodes_.at(ins).copy = copy;
        }
    }

    void add_stage(std::size_t number) {
        if (steps_[number].stage.empty())
            return;
        op::body_builder body{*module_, to_text("stage", number), {}};
        op::stage outlined;
        std::unordered_set<expr> conditions;
        value_map inside;
        std::vector<instruction_ref> returned;
        std::vector<instruction_ref> results;
        for (instruction_ref ins : steps_[number].stage) {
            std::vector<instruction_ref> inputs = ins->inputs();
            for (instruction_ref& input : inputs)
                input = inside.contains(input) ? inside.at(input) : body.capture(outside(input, number));
            inside[ins] = op::copy_instruction(ins, std::move(inputs), body.get_module());
            for (const size_check& check : ins->checks()) {
                if (conditions.insert(check.condition).second) {
                    outlined.conditions.push_back(check.condition);
                    outlined.messages.push_back(ins->describe() + ": " + check.message);
                }
            }
            if (nodes_.at(ins).returned.contains(number)) {
                returned.push_back(ins);
                results.push_back(inside.at(ins));
                outlined.dims.push_back(ins->dims());
            }
        }
        body.get_module().add_return(results);
        results = op::add_with_results(*module_, {}, outlined, body.arguments(), {&body.get_module()});
        for (std::size_t i = 0; i < returned.size(); ++i)
            nodes_.at(returned[i]).returned[number] = results[i];
    }

    module* module_;
    std::vector<instruction_ref> order_;
    std::unordered_map<instruction_ref, node> nodes_;
    std::unordered_map<expr, std::size_t> symbol_phases_;
    std::size_t last_stage_ = 0;
    std::vector<step> steps_;
};

/// Splits `m`, and adds the bodies of all stages in and below it to `bodies`.
void split(module& m, std::vector<module_ref>& bodies) {
    m.remove_dead_code();
    if (!std::ranges::all_of(m.instructions(), is_on_host))
        splitter{m}.run();
    for (instruction_ref ins : m.instructions()) {
        for (module_ref body : ins->module_inputs()) {
            if (!ins->is<op::stage>())
                split(*body, bodies);
            else if (std::ranges::find(bodies, body) == bodies.end())
                bodies.push_back(body);
        }
    }
}

struct staged_pass {
    pass inner;

    std::string name() const { return inner.name(); }
    pass_traits traits() const {
        pass_traits mine = inner.traits();
        mine.sees_control_flow = true;
        return mine;
    }
    void apply(module& m) const {
        for (module_ref body : straight_modules(m)) {
            inner.apply(*body);
            if (body != &m)
                body->remove_dead_code();
        }
    }
};

} // namespace

std::vector<module_ref> straight_modules(module& m) {
    if (!op::has_control(m))
        return {&m};
    std::vector<module_ref> bodies;
    split(m, bodies);
    return bodies;
}

void split_stages::apply(module& m) { straight_modules(m); }

pass in_stages(pass each) { return each.traits().sees_control_flow ? each : staged_pass{std::move(each)}; }

} // namespace ingot::passes
