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

module::module(std::string name) :name_(std::move(name)), end_(builtin::returns{}) {
    end_.owner_ = this;
    end_.position_ = instructions_.end();
}
module::~module() = default;

module::module(module&& other) noexcept :module(other.name_) { swap_contents(other); }

module& module::operator=(module other) noexcept {
    name_ = other.name_;
    swap_contents(other);
    ++changes_;
    return *this;
}

/// Each keeps its name, its `end()` and its place among other modules.
void module::swap_contents(module& other) noexcept {
    instructions_.swap(other.instructions_);
    parameters_.swap(other.parameters_);
    parameters_by_name_.swap(other.parameters_by_name_);
    std::swap(return_, other.return_);
    std::swap(last_added_, other.last_added_);
    output_names_.swap(other.output_names_);
    children_.swap(other.children_);
    captures_.swap(other.captures_);
    for (module_ref each : {this, &other}) {
        each->end_.position_ = each->instructions_.end();
        for (instruction& ins : each->instructions_)
            ins.owner_ = each;
        for (const std::unique_ptr<module>& child : each->children_)
            child->parent_ = each;
    }
}

module::module(const module& other) :module(other.name_) {
    output_names_ = other.output_names_;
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
                child_copy = create_module(child->name_, *child);
            child_copy->is_attached_ = true;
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
    ++user->owner_->changes_;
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
    ++changes_;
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

std::list<instruction>::iterator module::after_parameters() {
    return parameters_.empty() ? instructions_.begin() : std::next(parameters_.back()->position_);
}

void module::expect_place(instruction_ref before) const {
    if (before == nullptr || before->owner_ != this)
        fail("the place for an instruction is not in the module '", name_, "'");
}

instruction_ref module::add_parameter(std::string name, const shape& s) {
    if (parameters_by_name_.contains(name))
        fail("there already is an input named '", name, "'");
    if (s.type() == tuple_type)
        fail("the input '", name, "' must be one tensor");
    last_added_ = create(after_parameters(), builtin::parameter{name, s}, {}, {}, {});
    parameters_.push_back(last_added_);
    parameters_by_name_.emplace(std::move(name), last_added_);
    return last_added_;
}

instruction_ref module::add_literal(literal values) {
    if (values.data() == nullptr && values.get_shape().elements() != 0)
        fail("a literal has no values");
    // Literals go ahead of all that is computed, so that a rewrite can use one anywhere.
    last_added_ = create(after_parameters(), builtin::constant{values.get_shape()}, {}, {}, {});
    last_added_->literal_ = std::move(values);
    return last_added_;
}

instruction_ref module::insert_parameter(instruction_ref before, std::string name, const shape& s) {
    expect_place(before);
    instruction_ref output = last_added_;
    add_parameter(std::move(name), s);
    return std::exchange(last_added_, output);
}

instruction_ref module::insert_literal(instruction_ref before, literal values) {
    expect_place(before);
    instruction_ref output = last_added_;
    add_literal(std::move(values));
    return std::exchange(last_added_, output);
}

void module::rename_parameter(instruction_ref parameter, const std::string& name) {
    if (!has_instruction(parameter) || !parameter->is_parameter())
        fail("only a parameter of the module '", name_, "' can be renamed");
    if (parameter->parameter_name() == name)
        return;
    if (!parameters_by_name_.emplace(name, parameter).second)
        fail("there already is an input named '", name, "'");
    parameters_by_name_.erase(parameter->parameter_name());
    parameter->op_ = builtin::parameter{name, parameter->as<builtin::parameter>().type};
}

instruction_ref module::add_instruction(const operation& op, std::vector<instruction_ref> inputs,
                                        std::vector<module_ref> modules) {
    pass_captures(inputs, modules);
    if (instruction_ref expanded = expand(nullptr, op, inputs, modules))
        return last_added_ = expanded;
    last_added_ = create(insert_end()->position_, op, std::move(inputs), std::move(modules), {});
    return last_added_;
}

instruction_ref module::insert_instruction(instruction_ref before, const operation& op,
                                           std::vector<instruction_ref> inputs, std::vector<module_ref> modules) {
    if (before == end())
        return add_instruction(op, std::move(inputs), std::move(modules));
    if (!has_instruction(before))
        fail("the place at which to insert ", op.name(), " is not in the module '", name_, "'");
    pass_captures(inputs, modules);
    if (instruction_ref expanded = expand(before, op, inputs, modules))
        return expanded;
    if (!before->is_parameter() && !before->is_literal())
        return create(before->position_, op, std::move(inputs), std::move(modules), before->origin_);

    // A place such as `std::next(parameter)` lies among the parameters and literals, which stay ahead of their users.
    instruction_ref added = create(before->is_parameter() ? after_parameters() : before->position_, op,
                                   std::move(inputs), std::move(modules), before->origin_);
    for (instruction_ref input : added->inputs_)
        if (input->is_literal())
            instructions_.splice(after_parameters(), instructions_, input->position_);
    return added;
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
    pass_captures(inputs, modules);
    if (instruction_ref expanded = expand(ins, op, inputs, modules))
        return replace_instruction(ins, expanded);
    ++changes_;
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
    pass_captures(outputs, {});
    return_ = create(instructions_.end(), builtin::returns{}, std::move(outputs), {}, {});
    output_names_ = std::move(names);
    return return_;
}

instruction_ref module::replace_return(std::vector<instruction_ref> outputs) {
    if (return_ == nullptr)
        return add_return(std::move(outputs));
    pass_captures(outputs, {});
    return_->shape_ = shape{shapes_of(outputs, {}).all()};
    if (outputs.size() != return_->inputs_.size())
        output_names_.clear();
    set_inputs(return_, std::move(outputs));
    return return_;
}

void module::ensure_return() {
    if (return_ == nullptr)
        add_return(get_returns());
}

instruction_ref module::remove_instruction(instruction_ref ins) {
    if (!has_instruction(ins) || !ins->outputs_.empty())
        fail("only an instruction of the module '", name_, "' that has no users can be removed");
    std::vector<capture>& captures = get_root().captures_;
    if (std::ranges::find(captures, ins, &capture::value) != captures.end())
        fail(ins->describe(), " cannot be removed, since a submodule uses it");
    std::erase_if(captures, [&](const capture& each) { return each.parameter == ins; });
    ++changes_;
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
    instruction_ref next = at(instructions_.erase(ins->position_));
    if (was_last)
        last_added_ = instructions_.empty() || return_ != nullptr ? nullptr : &instructions_.back();
    return next;
}

instruction_ref module::remove_instructions(instruction_ref first, instruction_ref last) {
    expect_place(first);
    expect_place(last);
    std::unordered_set<instruction_ref> removed;
    for (instruction_ref ins = first; ins != last; ++ins)
        removed.insert(ins);
    for (instruction_ref ins : removed)
        for (instruction_ref user : ins->outputs_)
            if (!removed.contains(user))
                fail(ins->describe(), " cannot be removed, since ", user->describe(), " uses it");
    for (instruction_ref ins : removed)
        set_inputs(ins, {});
    while (first != last)
        first = remove_instruction(first);
    return last;
}

void module::remove_dead_code() {
    ensure_return();
    // The submodules that no instruction has taken go too, so what they use does not count.
    std::erase_if(get_root().captures_, [&](const capture& each) {
        module_ref around = each.parameter->owner_->parent_;
        while (around != nullptr && around != this)
            around = around->parent_;
        return around == this;
    });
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

std::unordered_map<std::string, shape> module::get_parameter_shapes() const {
    std::unordered_map<std::string, shape> shapes;
    for (instruction_ref parameter : parameters_)
        shapes.emplace(parameter->parameter_name(), parameter->shape_);
    return shapes;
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

instruction_ref module::validate() const {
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
    return end();
}

void module::repeat_while_changes(std::size_t most, const std::function<void()>& step) {
    for (std::size_t round = 0; round < most; ++round) {
        const std::size_t before = changes_;
        step();
        if (changes_ == before)
            return;
    }
}

} // namespace ingot
