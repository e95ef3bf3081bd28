#include <ingot/rewrite/iterator_for.hpp>

#include <algorithm>

namespace ingot {
namespace {

using instruction_list = std::vector<instruction_ref>;

instruction_list copies_of(instruction_list originals, const instruction_map& copies) {
    for (instruction_ref& each : originals)
        if (const auto found = copies.find(each); found != copies.end())
            each = found->second;
    return originals;
}

instruction_ref insert_copy(module& m, instruction_ref before, instruction_ref ins, const instruction_map& copies,
                            const module::inserter& insert) {
    const bool appends = before == m.end();
    if (ins->is_parameter())
        return m.insert_parameter(before, ins->parameter_name(), ins->get_shape());
    if (ins->is_literal())
        return appends ? m.add_literal(ins->get_literal()) : m.insert_literal(before, ins->get_literal());
    std::vector<module_ref> modules;
    for (module_ref body : ins->module_inputs())
        modules.push_back(m.create_module(body->name(), *body));
    instruction_list inputs = copies_of(ins->inputs(), copies);
    instruction_ref copy = insert ? insert(m, before, ins->get_operator(), inputs, modules)
                                  : m.insert_instruction(before, ins->get_operator(), std::move(inputs), modules);
    if (!ins->origin().empty())
        copy->set_origin(ins->origin());
    return copy;
}

} // namespace

instruction_list module::insert_instructions(instruction_ref before, const instruction_list& source,
                                             instruction_map* copies, const inserter& insert) {
    expect_place(before);
    instruction_map own;
    instruction_map& known = copies != nullptr ? *copies : own;
    instruction_list results;
    for (instruction_ref ins : source) {
        if (ins->is_return())
            return copies_of(ins->inputs(), known);
        if (!known.contains(ins))
            known.emplace(ins, insert_copy(*this, before, ins, known, insert));
        results = {known.at(ins)};
    }
    return results;
}

instruction_list module::insert_instructions(instruction_ref before, instruction_ref first, instruction_ref last,
                                             instruction_map* copies, const inserter& insert) {
    const instruction_range source{first, last};
    return insert_instructions(before, instruction_list(source.begin(), source.end()), copies, insert);
}

instruction_list module::insert_instructions(instruction_ref before, const_module_ref source, instruction_map* copies,
                                             const inserter& insert) {
    expect_place(before);
    instruction_map own;
    instruction_map& known = copies != nullptr ? *copies : own;
    const instruction_list& parameters = source->get_parameters();
    if (std::ranges::find(before->modules_, source) != before->modules_.end() &&
        parameters.size() <= before->inputs_.size())
        for (std::size_t i = 0; i < parameters.size(); ++i)
            known.emplace(parameters[i], before->inputs_[before->inputs_.size() - parameters.size() + i]);
    insert_instructions(before, source->instructions(), &known, insert);
    return copies_of(source->get_returns(), known);
}

instruction_list module::add_instructions(const instruction_list& source, instruction_map* copies,
                                          const inserter& insert) {
    return insert_instructions(end(), source, copies, insert);
}

instruction_list module::add_instructions(instruction_ref first, instruction_ref last, instruction_map* copies,
                                          const inserter& insert) {
    return insert_instructions(end(), first, last, copies, insert);
}

instruction_list module::add_instructions(const_module_ref source, instruction_map* copies, const inserter& insert) {
    return insert_instructions(end(), source, copies, insert);
}

instruction_list module::insert_inline(instruction_ref before, const module& source, const instruction_list& inputs,
                                       instruction_map* copies, const inserter& insert) {
    instruction_map own;
    instruction_map& known = copies != nullptr ? *copies : own;
    // The same module may have been copied through this map before, with other inputs.
    for (instruction_ref ins : source.instructions())
        known.erase(ins);
    known.merge(source.get_ins_param_map(inputs, true));
    return insert_instructions(before, &source, &known, insert);
}

void module::add_params(const instruction_list& values, instruction_map* copies) {
    instruction_map own;
    instruction_map& known = copies != nullptr ? *copies : own;
    for (instruction_ref value : values) {
        if (known.contains(value))
            continue;
        std::size_t number = parameters_.size();
        while (parameters_by_name_.contains(to_text('x', number)))
            ++number;
        known.emplace(value, insert_parameter(end(), to_text('x', number), value->get_shape()));
    }
}

instruction_list module::fuse(const instruction_list& source, instruction_map* copies, const inserter& insert) {
    instruction_map own;
    instruction_map& known = copies != nullptr ? *copies : own;
    const std::unordered_set<instruction_ref> members(source.begin(), source.end());
    instruction_list outside;
    for (instruction_ref ins : source)
        std::ranges::copy_if(ins->inputs(), std::back_inserter(outside),
                             [&](instruction_ref input) { return !members.contains(input); });
    add_params(outside, &known);
    return add_instructions(source, &known, insert);
}

instruction_list module::fuse(const module& source, const instruction_list& inputs, instruction_map* copies,
                              const inserter& insert) {
    instruction_map own;
    instruction_map& known = copies != nullptr ? *copies : own;
    add_params(inputs, &known);
    instruction_list results = insert_inline(end(), source, copies_of(inputs, known), &known, insert);
    // One value is to stand for each of our parameters, so that `get_inputs` can tell which.
    for (instruction_ref parameter : source.get_parameters())
        known.erase(parameter);
    return results;
}

instruction_list module::get_inputs(const instruction_map& copies) const {
    instruction_map values;
    for (const auto& [value, copy] : copies)
        values.emplace(copy, value);
    instruction_list inputs;
    for (instruction_ref parameter : parameters_) {
        if (!values.contains(parameter))
            fail("the map has no value for ", parameter->describe(), " of the module '", name_, "'");
        inputs.push_back(values.at(parameter));
    }
    return inputs;
}

instruction_map module::get_ins_param_map(const instruction_list& inputs, bool reverse) const {
    if (inputs.size() != parameters_.size())
        fail("the module '", name_, "' takes ", parameters_.size(), " inputs, but is given ", inputs.size());
    instruction_map pairs;
    for (std::size_t i = 0; i < inputs.size(); ++i)
        pairs.emplace(reverse ? parameters_[i] : inputs[i], reverse ? inputs[i] : parameters_[i]);
    return pairs;
}

} // namespace ingot
