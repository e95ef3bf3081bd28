#include "src/ir/builtin_ops.hpp"

#include <ingot/module.hpp>

#include <algorithm>
#include <utility>

namespace ingot {
namespace {

std::string unused_name(const module& m, const std::string& wish) {
    const auto taken = m.get_parameter_shapes();
    std::string name = wish;
    for (int count = 1; taken.contains(name); ++count)
        name = to_text(wish, '_', count);
    return name;
}

} // namespace

module_ref module::create_module(std::string name) {
    module_ref child = children_.emplace_back(std::make_unique<module>(std::move(name))).get();
    child->parent_ = this;
    return child;
}

module_ref module::create_module(std::string name, module body) {
    module_ref child = create_module(std::move(name));
    child->swap_contents(body);
    std::ranges::copy(std::exchange(child->captures_, {}), std::back_inserter(get_root().captures_));
    return child;
}

module& module::get_root() { return parent_ == nullptr ? *this : parent_->get_root(); }

std::vector<module_ref> module::get_sub_modules() const {
    std::vector<module_ref> modules;
    std::unordered_set<module_ref> seen;
    for (const instruction& ins : instructions_)
        for (module_ref child : ins.modules_)
            if (seen.insert(child).second)
                modules.push_back(child);
    return modules;
}

/// What stands for `value` in this module. One that it cannot use is left as it is, for the caller to refuse.
instruction_ref module::local(instruction_ref value) {
    if (value == nullptr || value->owner_ == this || parent_ == nullptr || is_attached_ || value->is_return() ||
        value->type() == tuple_type || &value->owner_->get_root() != &get_root())
        return value;
    std::vector<capture>& captures = get_root().captures_;
    for (const capture& each : captures)
        if (each.value == value && each.parameter->owner_ == this)
            return each.parameter;
    const std::string name = unused_name(*this, value->is_parameter() ? value->parameter_name() : "outer");
    instruction_ref parameter = insert_parameter(end(), name, value->shape_);
    parameter->op_ = builtin::parameter{name, value->shape_, true};
    captures.push_back({parameter, value});
    return parameter;
}

/// A program makes all submodules under its main module, but one must live as long as the module that uses it.
void module::adopt(module_ref body) {
    if (body->parent_ == nullptr || body->parent_ == this || &body->get_root() != &get_root())
        return;
    std::vector<std::unique_ptr<module>>& siblings = body->parent_->children_;
    const auto held = std::ranges::find(siblings, body, &std::unique_ptr<module>::get);
    children_.push_back(std::move(*held));
    siblings.erase(held);
    body->parent_ = this;
}

void module::pass_captures(std::vector<instruction_ref>& inputs, const std::vector<module_ref>& modules) {
    if (!modules.empty()) {
        std::vector<capture>& captures = get_root().captures_;
        const auto is_passed = [&](const capture& each) {
            return std::ranges::find(modules, each.parameter->owner_) != modules.end();
        };
        std::vector<instruction_ref> values;
        for (const capture& each : captures)
            if (is_passed(each) && std::ranges::find(values, each.value) == values.end())
                values.push_back(each.value);
        for (module_ref body : modules) {
            if (body == nullptr)
                fail("a submodule of an instruction is null");
            for (module_ref around = this; around != nullptr; around = around->parent_)
                if (around == body)
                    fail("the module '", body->name_, "' cannot be a submodule of itself");
            if (body->is_attached_)
                continue;
            adopt(body);
            // All take the same values in the same order, whichever of them they use.
            for (instruction_ref value : values) {
                instruction_ref parameter = body->local(value);
                if (parameter == value)
                    fail("a submodule uses ", value->describe(), ", which is not a value of a module around it");
                body->instructions_.splice(body->after_parameters(), body->instructions_, parameter->position_);
                std::erase(body->parameters_, parameter);
                body->parameters_.push_back(parameter);
            }
            body->is_attached_ = true;
        }
        std::erase_if(captures, is_passed);
        inputs.insert(inputs.end(), values.begin(), values.end());
    }
    for (instruction_ref& input : inputs)
        input = local(input);
}

} // namespace ingot
