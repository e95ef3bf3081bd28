#include "src/ir/builtin_ops.hpp"
#include "src/ir/symbols.hpp"

#include <ingot/interrupt.hpp>
#include <ingot/module.hpp>

#include <algorithm>
#include <ranges>
#include <unordered_set>
#include <utility>

namespace ingot {
namespace {

shape checked_shape(const operation& op, const input_shapes& inputs) {
    try {
        return op.compute_shape(inputs);
    } catch (const error& e) {
        fail(op, " of ", shape{inputs.all()}, ": ", e.what());
    }
}

/// The symbols of the instructions that are known to be live. They are collected only once someone asks.
class live_symbols {
public:
    void add(instruction_ref ins) { pending_.push_back(ins); }

    bool has_any_defined_by(instruction_ref ins) {
        return std::ranges::any_of(symbols_defined_by(ins), [&](const expr& wanted) {
            for (instruction_ref live : std::exchange(pending_, {}))
                for_each_symbol(live, [&](const expr& symbol) { names_.insert(symbol.name()); });
            return names_.contains(wanted.name());
        });
    }

private:
    std::vector<instruction_ref> pending_;
    std::unordered_set<std::string> names_;
};

} // namespace

module::module(std::string name) :name_(std::move(name)) {}
module::~module() = default;

module::module(const module& other) :name_(other.name_), output_names_(other.output_names_) {
    std::unordered_map<const instruction*, instruction_ref> copies{{nullptr, nullptr}};
    std::unordered_map<module_ref, module_ref> module_copies;
    for (const instruction& source : other.instructions_) {
        instruction& copy = instructions_.emplace_back(source.op_);
        copy.owner_ = this;
        copy.position_ = std::prev(instructions_.end());
        copy.shape_ = source.shape_;
        copy.literal_ = source.literal_;
        copy.checks_ = source.checks_;
        copy.origin_ = source.origin_;
        std::vector<instruction_ref> inputs = source.inputs_;
        for (instruction_ref& input : inputs)
            input = copies.at(input);
        set_inputs(&copy, std::move(inputs));
        for (module_ref child : source.modules_) {
            module_ref& child_copy = module_copies[child];
            if (child_copy == nullptr)
                child_copy = children_.emplace_back(std::make_unique<module>(*child)).get();
            copy.modules_.push_back(child_copy);
        }
        copies.emplace(&source, &copy);
    }
    for (instruction_ref parameter : other.parameters_) {
        parameters_.push_back(copies.at(parameter));
        parameters_by_name_.emplace(parameter->parameter_name(), parameters_.back());
    }
    return_ = copies.at(other.return_);
    last_added_ = copies.at(other.last_added_);
}

void module::link(instruction_ref user, std::size_t slot) {
    instruction_ref input = user->inputs_[slot];
    user->use_slots_[slot] = input->outputs_.size();
    input->outputs_.push_back(user);
    input->input_slots_.push_back(slot);
}

void module::unlink(instruction_ref user, std::size_t slot) {
    instruction_ref input = user->inputs_[slot];
    const std::size_t use = user->use_slots_[slot];
    input->outputs_[use] = input->outputs_.back();
    input->input_slots_[use] = input->input_slots_.back();
    input->outputs_[use]->use_slots_[input->input_slots_[use]] = use;
    input->outputs_.pop_back();
    input->input_slots_.pop_back();
}

void module::set_inputs(instruction_ref user, std::vector<instruction_ref> inputs) {
    for (std::size_t slot = 0; slot < user->inputs_.size(); ++slot)
        unlink(user, slot);
    user->inputs_ = std::move(inputs);
    user->use_slots_.resize(user->inputs_.size());
    for (std::size_t slot = 0; slot < user->inputs_.size(); ++slot)
        link(user, slot);
}

input_shapes module::shapes_of(const std::vector<instruction_ref>& inputs, std::vector<module_ref> modules) const {
    std::vector<shape> shapes;
    shapes.reserve(inputs.size());
    for (instruction_ref input : inputs) {
        if (!has_instruction(input) || input->is_return())
            fail("input ", shapes.size(), " of an instruction is not a value of the module '", name_, "'");
        shapes.push_back(input->shape_);
    }
    return input_shapes{std::move(shapes), std::move(modules)};
}

instruction_ref module::create(std::list<instruction>::iterator position, const operation& op,
                               std::vector<instruction_ref> inputs, std::vector<module_ref> modules,
                               std::string origin) {
    check_interrupt();
    const input_shapes shapes = shapes_of(inputs, modules);
    const shape result = checked_shape(op, shapes);
    position = instructions_.emplace(position, op);
    position->owner_ = this;
    position->position_ = position;
    position->shape_ = result;
    position->checks_ = shapes.checks();
    position->modules_ = std::move(modules);
    position->origin_ = std::move(origin);
    set_inputs(&*position, std::move(inputs));
    return &*position;
}

instruction_ref module::add_parameter(std::string name, const shape& s) {
    if (parameters_by_name_.contains(name))
        fail("there already is an input named '", name, "'");
    if (s.type() == tuple_type)
        fail("the input '", name, "' must be one tensor");
    const auto position = parameters_.empty() ? instructions_.begin() : std::next(parameters_.back()->position_);
    last_added_ = create(position, builtin::parameter{name, s}, {}, {}, {});
    parameters_.push_back(last_added_);
    parameters_by_name_.emplace(std::move(name), last_added_);
    return last_added_;
}

instruction_ref module::add_literal(literal values) {
    if (values.data() == nullptr && values.get_shape().elements() != 0)
        fail("a literal has no values");
    // Literals go ahead of all that is computed, so that a rewrite can use one anywhere.
    const auto position = parameters_.empty() ? instructions_.begin() : std::next(parameters_.back()->position_);
    last_added_ = create(position, builtin::constant{values.get_shape()}, {}, {}, {});
    last_added_->literal_ = std::move(values);
    return last_added_;
}

instruction_ref module::add_instruction(const operation& op, std::vector<instruction_ref> inputs,
                                        std::vector<module_ref> modules) {
    if (instruction_ref expanded = expand(nullptr, op, inputs, modules))
        return last_added_ = expanded;
    const auto position = return_ != nullptr ? return_->position_ : instructions_.end();
    last_added_ = create(position, op, std::move(inputs), std::move(modules), {});
    return last_added_;
}

instruction_ref module::insert_instruction(instruction_ref before, const operation& op,
                                           std::vector<instruction_ref> inputs, std::vector<module_ref> modules) {
    if (!has_instruction(before))
        fail("the place at which to insert ", op.name(), " is not in the module '", name_, "'");
    if (instruction_ref expanded = expand(before, op, inputs, modules))
        return expanded;
    return create(before->position_, op, std::move(inputs), std::move(modules), before->origin_);
}

void module::propagate_shapes(std::vector<instruction_ref> stale) {
    // A user is brought up to date only after all of its inputs, or it might see one old shape beside a new one.
    std::unordered_set<instruction_ref> pending(stale.begin(), stale.end());
    for (auto ins = instructions_.begin(); ins != instructions_.end() && !pending.empty(); ++ins) {
        if (pending.erase(&*ins) == 0)
            continue;
        const input_shapes shapes = shapes_of(ins->inputs_, ins->modules_);
        const shape result = checked_shape(ins->op_, shapes);
        ins->checks_ = shapes.checks();
        if (result != ins->shape_)
            pending.insert(ins->outputs_.begin(), ins->outputs_.end());
        ins->shape_ = result;
    }
}

instruction_ref module::replace_instruction(instruction_ref ins, const operation& op,
                                            std::vector<instruction_ref> inputs, std::vector<module_ref> modules) {
    if (!has_instruction(ins) || ins->is_parameter() || ins->is_return())
        fail("only a computed instruction or a literal of the module '", name_, "' can be given another op");
    if (instruction_ref expanded = expand(ins, op, inputs, modules))
        return replace_instruction(ins, expanded);
    const input_shapes shapes = shapes_of(inputs, modules);
    const shape old_shape = std::exchange(ins->shape_, checked_shape(op, shapes));
    ins->op_ = op;
    ins->literal_ = {};
    ins->checks_ = shapes.checks();
    ins->modules_ = std::move(modules);
    set_inputs(ins, std::move(inputs));
    if (ins->shape_ != old_shape)
        propagate_shapes(ins->outputs_);
    return ins;
}

instruction_ref module::replace_instruction(instruction_ref ins, instruction_ref replacement) {
    if (!has_instruction(ins) || !has_instruction(replacement) || replacement->is_return())
        fail("an instruction and its replacement must both be values of the module '", name_, "'");
    if (ins == replacement)
        return ins;
    if (last_added_ == ins)
        last_added_ = replacement;
    if (replacement->origin_.empty())
        replacement->origin_ = ins->origin_;
    std::vector<instruction_ref> users;
    for (std::size_t use = ins->outputs_.size(); use-- > 0;) {
        instruction_ref user = ins->outputs_[use];
        const std::size_t slot = ins->input_slots_[use];
        if (user == replacement)
            continue;
        unlink(user, slot);
        user->inputs_[slot] = replacement;
        link(user, slot);
        users.push_back(user);
    }
    if (replacement->shape_ != ins->shape_)
        propagate_shapes(std::move(users));
    return replacement;
}

instruction_ref module::add_return(std::vector<instruction_ref> outputs, std::vector<std::string> names) {
    if (return_ != nullptr)
        fail("the module '", name_, "' already has a return");
    if (!names.empty() && names.size() != outputs.size())
        fail("there are ", outputs.size(), " outputs, but ", names.size(), " names for them");
    return_ = create(instructions_.end(), builtin::returns{}, std::move(outputs), {}, {});
    output_names_ = std::move(names);
    return return_;
}

void module::ensure_return() {
    if (return_ == nullptr)
        add_return(get_returns());
}

void module::remove_instruction(instruction_ref ins) {
    if (!has_instruction(ins) || !ins->outputs_.empty())
        fail("only an instruction of the module '", name_, "' that has no users can be removed");
    if (ins->is_parameter()) {
        std::erase(parameters_, ins);
        parameters_by_name_.erase(ins->parameter_name());
    }
    if (ins == return_) {
        return_ = nullptr;
        output_names_.clear();
    }
    const bool was_last = ins == last_added_;
    set_inputs(ins, {});
    instructions_.erase(ins->position_);
    if (was_last)
        last_added_ = instructions_.empty() || return_ != nullptr ? nullptr : &instructions_.back();
}

void module::remove_dead_code() {
    ensure_return();
    const std::vector<instruction_ref> all = instructions();
    live_symbols used_sizes;
    for (instruction_ref ins : std::views::reverse(all)) {
        if (ins->outputs_.empty() && ins != return_ && !ins->is_parameter() && !used_sizes.has_any_defined_by(ins))
            remove_instruction(ins);
        else
            used_sizes.add(ins);
    }
    const std::vector<module_ref> listed = get_sub_modules();
    const std::unordered_set<module_ref> used(listed.begin(), listed.end());
    std::erase_if(children_, [&](const std::unique_ptr<module>& child) { return !used.contains(child.get()); });
}

module_ref module::create_module(std::string name) {
    return children_.emplace_back(std::make_unique<module>(std::move(name))).get();
}

std::vector<module_ref> module::get_sub_modules() const {
    std::vector<module_ref> modules;
    std::unordered_set<module_ref> seen;
    for (const instruction& ins : instructions_)
        for (module_ref child : ins.modules_)
            if (seen.insert(child).second)
                modules.push_back(child);
    return modules;
}

std::vector<instruction_ref> module::instructions() const {
    check_interrupt();
    std::vector<instruction_ref> all;
    all.reserve(instructions_.size());
    for (instruction& ins : instructions_)
        all.push_back(&ins);
    return all;
}

std::vector<std::string> module::get_parameter_names() const {
    std::vector<std::string> names;
    names.reserve(parameters_.size());
    for (instruction_ref parameter : parameters_)
        names.push_back(parameter->parameter_name());
    return names;
}

instruction_ref module::get_parameter(const std::string& name) const {
    const auto found = parameters_by_name_.find(name);
    if (found == parameters_by_name_.end())
        fail("there is no input named '", name, "'; the inputs are ", get_parameter_names());
    return found->second;
}

std::vector<instruction_ref> module::get_returns() const {
    if (return_ != nullptr)
        return return_->inputs_;
    return last_added_ != nullptr ? std::vector{last_added_} : std::vector<instruction_ref>{};
}

std::vector<shape> module::get_output_shapes() const { return shapes_of(get_returns(), {}).all(); }

std::vector<std::string> module::get_output_names() const {
    std::vector<std::string> names = output_names_;
    for (const std::size_t count = get_returns().size(); names.size() < count;)
        names.push_back("output" + std::to_string(names.size()));
    return names;
}

void module::validate() const {
    std::unordered_set<const instruction*> earlier;
    earlier.reserve(instructions_.size());
    for (const instruction& ins : instructions_) {
        for (instruction_ref input : ins.inputs_)
            if (!earlier.contains(input))
                fail(ins.describe(), " comes before its input ", input->describe());
        const shape expected = checked_shape(ins.op_, shapes_of(ins.inputs_, ins.modules_));
        if (expected != ins.shape_)
            fail(ins.describe(), " has the shape ", ins.shape_, ", but its op gives ", expected);
        earlier.insert(&ins);
    }
    for (module_ref child : get_sub_modules())
        child->validate();
}

} // namespace ingot
