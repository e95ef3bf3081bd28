#include "src/ir/replay.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <atomic>

namespace ingot::op {
namespace {

/// True for a literal or a list of sizes under a few views, conversions or dequantisations.
bool is_plain_constant(instruction_ref ins, int depth = 0) {
    constexpr int deepest = 8;
    if (ins->inputs().empty())
        return ins->is_literal() || ins->is<sizes>() || ins->is<iota>();
    const bool is_cheap = (ins->get_operator().is_view() && ins->inputs().size() == 1) || ins->is<convert>() ||
                          ins->name() == "dequantizelinear" || ins->name() == "identity";
    return is_cheap && depth < deepest &&
           std::ranges::all_of(
               ins->inputs(), [&](instruction_ref input) { return is_plain_constant(input, depth + 1); });
}

void add_names(std::vector<expr>& defines, std::size_t count, const size_namer& new_size) {
    for (std::size_t i = 0; i < count && new_size; ++i)
        defines.push_back(new_size());
}

/// Gives `to` a parameter for each of `arguments`, in that order, and the instructions of `from`.
void copy_body(const body_builder& from, const std::vector<instruction_ref>& arguments, module& to) {
    module& source = from.get_module();
    std::unordered_map<instruction_ref, instruction_ref> passed;
    for (instruction_ref argument : arguments)
        passed[argument] = to.add_parameter(to_text('x', to.get_parameters().size()), argument->get_shape());
    std::vector<instruction_ref> inputs;
    for (instruction_ref argument : from.arguments())
        inputs.push_back(passed.at(argument));
    to.add_return(copy_instructions(source, inputs, to));
}

} // namespace

instruction_ref copy_instruction(instruction_ref ins, std::vector<instruction_ref> inputs, module& to) {
    if (ins->is_literal())
        return to.add_literal(ins->get_literal());
    std::vector<module_ref> modules;
    for (module_ref body : ins->module_inputs()) {
        module& copy = *modules.emplace_back(to.create_module(body->name()));
        for (instruction_ref parameter : body->get_parameters())
            copy.add_parameter(parameter->parameter_name(), parameter->get_shape());
        copy.add_return(copy_instructions(*body, copy.get_parameters(), copy));
    }
    instruction_ref added = to.add_instruction(ins->get_operator(), std::move(inputs), std::move(modules));
    added->set_origin(ins->origin());
    return added;
}

std::vector<instruction_ref> copy_instructions(const module& from, const std::vector<instruction_ref>& inputs,
                                               module& to) {
    return replay(from, inputs, [&](instruction_ref ins, std::vector<instruction_ref> operands) {
        return copy_instruction(ins, std::move(operands), to);
    });
}

std::vector<instruction_ref> add_with_results(module& m, const std::string& origin, const operation& op,
                                              std::vector<instruction_ref> inputs, std::vector<module_ref> modules) {
    builder b{m, origin};
    return add_with_results(b, op, std::move(inputs), std::move(modules));
}

std::vector<instruction_ref> add_with_results(builder& b, const operation& op, std::vector<instruction_ref> inputs,
                                              std::vector<module_ref> modules) {
    instruction_ref tuple = b.add(op, std::move(inputs), std::move(modules));
    std::vector<instruction_ref> results;
    while (results.size() < tuple->get_shape().sub_shapes().size())
        results.push_back(b.add(get_tuple_elem{std::ssize(results)}, tuple));
    return results;
}

expr fresh_size() {
    static std::atomic<std::uint64_t> made = 0;
    return expr::symbol(to_text("found.", made++));
}

std::vector<expr> read_fresh_sizes(builder& b, instruction_ref tensor, interval range) {
    if (tensor->is_literal() && is_integer(tensor->type())) {
        const std::vector<std::int64_t> values = tensor->get_literal().to_vector<std::int64_t>();
        return {values.begin(), values.end()};
    }
    read_sizes read;
    while (read.defines.size() < tensor->get_shape().elements())
        read.defines.push_back(expr::symbol(fresh_size().name(), range));
    b.add(read, tensor);
    return read.defines;
}

body_builder::body_builder(module& outer, std::string name, std::string origin)
    : builder(*outer.create_module(std::move(name)), origin), outer_(&outer), origin_(std::move(origin)) {}

instruction_ref body_builder::pass(instruction_ref outer_value, const shape& s) {
    arguments_.push_back(outer_value);
    return get_module().add_parameter(to_text('x', arguments_.size() - 1), s);
}

instruction_ref body_builder::capture(instruction_ref outer_value) {
    if (const auto found = captured_.find(outer_value); found != captured_.end())
        return found->second;
    if (!is_plain_constant(outer_value))
        return captured_[outer_value] = pass(outer_value, outer_value->get_shape());
    std::vector<instruction_ref> inputs = outer_value->inputs();
    for (instruction_ref& input : inputs)
        input = capture(input);
    return captured_[outer_value] = copy_instruction(outer_value, std::move(inputs), get_module());
}

instruction_ref body_builder::captured_as(instruction_ref parameter) const {
    const auto found = std::ranges::find(captured_, parameter, &decltype(captured_)::value_type::second);
    return found == captured_.end() ? nullptr : found->first;
}

std::vector<instruction_ref> add_branch(const expr& condition, body_builder& first,
                                        const std::vector<instruction_ref>& first_results, body_builder& second,
                                        const std::vector<instruction_ref>& second_results,
                                        const size_namer& new_size) {
    first.get_module().add_return(first_results);
    second.get_module().add_return(second_results);
    // Both take the same parameters: all that either uses.
    std::vector<instruction_ref> arguments;
    for (body_builder* body : {&first, &second}) {
        body->get_module().remove_dead_code();
        for (instruction_ref argument : body->arguments())
            if (std::ranges::find(arguments, argument) == arguments.end())
                arguments.push_back(argument);
    }
    std::vector<module_ref> modules;
    for (const body_builder* body : {&first, &second})
        copy_body(*body, arguments, *modules.emplace_back(first.outer().create_module(body->get_module().name())));

    branch chosen{.when = {condition}};
    add_names(chosen.defines, branch::open_dims(*modules[0], *modules[1]).size(), new_size);
    return add_with_results(first.outer(), first.origin(), chosen, arguments, modules);
}

loop_builder::loop_builder(builder& outer, expr index, expr trips, std::string origin)
    : body_builder(outer.get_module(), "body", std::move(origin)), around_(outer),
      loop_{.trips = std::move(trips), .defines = {std::move(index)}} {}

instruction_ref loop_builder::carry_condition(instruction_ref initial) {
    if (loop_.carried != 0)
        fail("a loop's condition must be the first value that it carries");
    loop_.conditional = true;
    return carry(initial);
}

instruction_ref loop_builder::carry(instruction_ref initial, const std::vector<expr>& dims) {
    if (arguments().size() != loop_.carried_count())
        fail("all that a loop carries must come before what it captures");
    for (std::size_t d = 0; d < dims.size(); ++d)
        if (dims[d] != initial->dims().at(d) && !loop_.varies(dims[d]))
            loop_.defines.push_back(dims[d]);
    ++loop_.carried;
    return pass(initial, initial->get_shape().with_dims(dims));
}

instruction_ref loop_builder::item(instruction_ref outer_value, std::int64_t axis, bool reverse) {
    const expr& length = outer_value->dims()[normalize_axis(axis, outer_value->dims().size())];
    // With no items the body never runs, but it still needs their shape.
    if (length == 0) {
        std::vector<expr> dims = outer_value->dims();
        dims.erase(dims.begin() + static_cast<std::ptrdiff_t>(normalize_axis(axis, dims.size())));
        return broadcast(scalar(outer_value->type(), 0), dims);
    }
    instruction_ref position = reshape(add(sizes{{reverse ? length - 1 - index() : index()}}), {});
    return add(gather{axis}, capture(outer_value), position);
}

std::vector<instruction_ref> loop_builder::finish(std::vector<instruction_ref> next,
                                                  const std::vector<instruction_ref>& items,
                                                  const size_namer& new_size) {
    if (next.size() != loop_.carried_count())
        fail("the loop carries ", loop_.carried, " values, but its body gives ", next.size());
    next.insert(next.end(), items.begin(), items.end());
    get_module().add_return(std::move(next));
    get_module().remove_dead_code();
    add_names(loop_.defines, loop_.open_dims(get_module()).size(), new_size);
    std::vector<instruction_ref> results = add_with_results(around_, loop_, arguments(), {&get_module()});
    // With no name of its own, a loop has that of the node that it was built for.
    if (origin().empty()) {
        for (instruction_ref ins : get_module().instructions())
            if (ins->origin().empty() && !ins->is_parameter() && !ins->is_literal() && !ins->is_return() &&
                !results.empty())
                ins->set_origin(results.front()->origin());
        return results;
    }
    for (instruction_ref result : results) {
        result->set_origin(origin());
        result->input(0)->set_origin(origin());
    }
    return results;
}

} // namespace ingot::op
