// MIGraphX's ops with submodules. Each copies their instructions, into this module or into an `if` or a `loop`.

#include "src/ir/builtin_ops.hpp"
#include "src/ir/replay.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/expansion.hpp"

#include <set>

namespace ingot::op {
namespace {

/// The names of the parameters that are not values from around the module. Those come last.
std::vector<std::string> declared_names(const module& body) {
    std::vector<std::string> names;
    for (instruction_ref parameter : body.get_parameters())
        if (!parameter->as<builtin::parameter>().is_captured)
            names.push_back(parameter->parameter_name());
    return names;
}

/// The input for each parameter, where the first inputs are for the parameters of all `bodies`, sorted by name.
input_refs bound_by_name(const module& body, const module_refs& bodies, const input_refs& inputs) {
    std::set<std::string> names;
    for (module_ref each : bodies)
        std::ranges::copy(declared_names(*each), std::inserter(names, names.end()));
    const std::vector<std::string> own = declared_names(body);
    const std::size_t captured = body.get_parameters().size() - own.size();
    if (inputs.size() != names.size() + captured)
        fail("it needs an input for each of the parameters ", names);
    input_refs bound;
    for (const std::string& name : own)
        bound.push_back(inputs[std::distance(names.begin(), names.find(name))]);
    return join(bound, sublist(inputs, names.size()));
}

void expect_types(const module& body, const input_refs& inputs) {
    for (std::size_t i = 0; instruction_ref parameter : body.get_parameters())
        if (const shape& given = inputs.at(i++)->get_shape(); given.type() != parameter->type())
            fail("'", parameter->parameter_name(), "' of '", body.name(), "' is ", parameter->get_shape(),
                 " but is given ", given);
}

/// The condition that the inputs have the parameters' dimensions. A scalar and a list of one count as equal.
expr fits(const module& body, const input_refs& inputs) {
    expr condition = 1;
    for (std::size_t i = 0; instruction_ref parameter : body.get_parameters()) {
        const std::vector<expr>& given = inputs.at(i++)->dims();
        const std::vector<expr>& taken = parameter->dims();
        if (given.size() != taken.size())
            condition = both(condition, given.size() + taken.size() == 1 ? equal(product(given), product(taken)) : 0);
        for (std::size_t d = 0; d < given.size() && given.size() == taken.size(); ++d)
            condition = both(condition, equal(given[d], taken[d]));
    }
    return condition;
}

/// Appends what `body` computes to the module of `b`, which must add at its end.
input_refs inlined(builder& b, const module& body, input_refs inputs) {
    expect_types(body, inputs);
    const expr condition = fits(body, inputs);
    const std::string message = to_text("the inputs ", shape{to_shapes(inputs)}, " do not fit '", body.name(), "'");
    for (std::size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = b.reshape(only_if(b, inputs[i], condition, message), body.get_parameters()[i]->dims());
    return copy_instructions(body, inputs, b.get_module());
}

using branch_body = std::function<input_refs(builder&, const input_refs&)>;

/// An `if` of two bodies that take `inputs`. `chosen` has its condition, unless there is a `flag`.
input_refs add_if(builder& b, branch chosen, const input_refs& flag, const input_refs& inputs,
                  const std::array<branch_body, 2>& bodies) {
    module_refs modules;
    for (const branch_body& build : bodies) {
        body_builder body{b.get_module(), modules.empty() ? "then" : "else", {}};
        input_refs parameters;
        for (instruction_ref input : inputs)
            parameters.push_back(body.pass(input, input->get_shape()));
        modules.emplace_back(&body.get_module())->add_return(build(body, parameters));
    }
    chosen.defines.resize(branch::open_dims(*modules[0], *modules[1]).size());
    std::ranges::generate(chosen.defines, fresh_size);
    return add_with_results(b, chosen, join(flag, inputs), modules);
}

/// Applies a submodule of scalars to each element. Its parameters take the inputs in the order of their names.
struct elementwise_body {
    static constexpr std::string_view name = "pointwise";

    static void check(const input_shapes& inputs) { input_of(inputs, 0); }

    static instruction_ref build(builder& b, const input_refs& inputs, const module_refs& modules) {
        if (modules.size() != 1)
            fail("it takes one submodule");
        const std::vector<expr> dims = inputs[0]->dims();
        input_refs bound = bound_by_name(*modules[0], modules, inputs);
        expect_types(*modules[0], bound);
        for (instruction_ref& input : bound)
            input = b.broadcast(input, dims);
        return one_or_tuple(b, replay(*modules[0], bound, [&](instruction_ref ins, const input_refs& operands) {
                                if (ins->is_literal())
                                    return b.broadcast(b.reshape(b.constant(ins->get_literal()), {}), dims);
                                // Between scalars, a view does nothing.
                                if ((ins->get_operator().is_view() && operands.size() == 1 && !ins->is<pad>() &&
                                     ins->get_shape().element_count() == 1) ||
                                    ins->name() == "identity")
                                    return operands[0];
                                if (!ins->get_operator().attributes().get("pointwise", false) &&
                                    ins->name() != "bit_cast" && !ins->name().ends_with("quantizelinear"))
                                    fail("its submodule has a ", ins->name(), ", which is not elementwise");
                                return b.add(ins->get_operator(), operands);
                            }));
    }
};

/// An `if` whose branches take their parameters in the order of the names of both.
struct branch_by_name {
    static constexpr std::string_view name = "if";
    bool by_name = false;

    static auto reflect(auto& self) { return fields(field("by_name", self.by_name)); }
    static void check(const input_shapes& inputs) { input_of(inputs, 0); }

    static instruction_ref build(builder& b, const input_refs& inputs, const module_refs& modules) {
        if (modules.size() != 2)
            fail("it takes two submodules");
        const auto running = [&](module_ref body) {
            return [&, body](builder& inner, const input_refs& given) {
                return inlined(inner, *body, bound_by_name(*body, modules, given));
            };
        };
        return b.add(make_tuple{}, add_if(b, {}, {b.convert(inputs[0], bool_type)}, sublist(inputs, 1),
                                          {running(modules[0]), running(modules[1])}));
    }
};

/// Runs the first submodule whose parameters, in the order of their names, have the inputs' shapes.
struct select_module {
    static constexpr std::string_view name = "select_module";
    /// It is ignored, as the submodules tell the results' shapes.
    std::string output_dyn_shapes;

    static auto reflect(auto& self) { return fields(field("output_dyn_shapes", self.output_dyn_shapes)); }
    static void check(const input_shapes& inputs) { input_of(inputs, 0); }

    static input_refs choose(builder& b, const input_refs& inputs, const module_refs& modules) {
        module_ref first = modules.front();
        const auto run = [&](builder& inner, const input_refs& given) {
            return inlined(inner, *first, bound_by_name(*first, {first}, given));
        };
        const auto others = [&](builder& inner, const input_refs& given) {
            return choose(inner, given, sublist(modules, 1));
        };
        if (modules.size() == 1)
            return run(b, inputs);
        return add_if(b, {.when = {fits(*first, bound_by_name(*first, {first}, inputs))}}, {}, inputs, {run, others});
    }

    static instruction_ref build(builder& b, input_refs inputs, module_refs modules) {
        expr any_fits = 0;
        std::erase_if(modules, [&](module_ref body) {
            const expr condition = fits(*body, bound_by_name(*body, {body}, inputs));
            any_fits = either(any_fits, condition);
            return refuted(condition);
        });
        inputs[0] = only_if(b, inputs[0], any_fits, to_text("no submodule takes ", shape{to_shapes(inputs)}));
        // Only the body of a branch is sure to add at its module's end.
        if (modules.size() == 1)
            modules.push_back(modules.front());
        return b.add(make_tuple{}, choose(b, inputs, modules));
    }
};

/// ONNX's Loop of (trips, condition, carried values...). Its body takes the iteration's number, the condition and the
/// carried values, and gives the last two and any items. Each stack of items has zeros up to `max_iterations`.
struct bounded_loop {
    static constexpr std::string_view name = "loop";
    std::int64_t max_iterations = 10;
    /// 1 for each stack that is in reverse order.
    std::vector<std::int64_t> scan_output_directions;

    static auto reflect(auto& self) {
        return fields(field("max_iterations", self.max_iterations),
                      field("scan_output_directions", self.scan_output_directions));
    }
    static void check(const input_shapes& inputs) { inputs.expect_count(2, SIZE_MAX); }

    instruction_ref stack_of(builder& b, instruction_ref items, std::size_t i) const {
        std::vector<expr> dims = items->dims();
        items = only_if(b, items, less_equal(dims[0], max_iterations),
                        to_text("the loop runs more than its 'max_iterations' of ", max_iterations, " times"));
        if (!scan_output_directions.empty() && scan_output_directions[i] != 0)
            items = b.add(make_op("reverse", {{"axes", 0}}), items);
        dims[0] = max_iterations;
        return pad_to(b, items, dims);
    }

    instruction_ref build(builder& b, const input_refs& inputs, const module_refs& modules) const {
        if (modules.size() != 1 || modules[0]->get_parameters().size() != inputs.size() ||
            declared_names(*modules[0]).size() < 2)
            fail("it takes one submodule, with a parameter for each input");
        const module& body = *modules[0];
        const std::size_t carried = declared_names(body).size() - 1;
        const std::size_t results = body.get_returns().size();
        if (results < carried ||
            (!scan_output_directions.empty() && scan_output_directions.size() != results - carried))
            fail("its body must give the condition, each carried value, and an item for each of any "
                 "'scan_output_directions'");

        const term trips = term{b, inputs[0]}.to(int64_type);
        const expr most = read_fresh_sizes(b, inputs[0]->is_literal() && inputs[0]->type() == int64_type
                                                  ? inputs[0]
                                                  : clamp(trips, 0, expr{expr::largest_size}).get())
                              .at(0);
        loop_builder loop{b, fresh_size(), min(most, expr::largest_size)};
        input_refs given{nullptr, loop.carry_condition(b.convert(inputs[1], bool_type))};
        for (std::size_t i = 2; i < inputs.size(); ++i)
            given.push_back(i <= carried ? loop.carry(inputs[i]) : loop.capture(inputs[i]));
        given[0] = sizes_as_tensor(loop, body.get_parameters()[0]->get_shape(), {loop.index()});
        input_refs next = inlined(loop, body, given);
        next[0] = loop.convert(next[0], bool_type);
        for (std::size_t i = 0; i < carried; ++i)
            if (next[i]->dims().size() + given[i + 1]->dims().size() == 1)
                next[i] = loop.reshape(next[i], given[i + 1]->dims());

        input_refs ends = loop.finish(sublist(next, 0, carried), sublist(next, carried), fresh_size);
        for (std::size_t i = carried; i < ends.size(); ++i)
            ends[i] = stack_of(b, ends[i], i - carried);
        return b.add(make_tuple{}, sublist(ends, 1));
    }
};

const op_registration registered{expanding<elementwise_body>{}, expanding<select_module>{}};

const op_respelling respelled[] = {
    respell(expanding<branch_by_name>{}, "by_name"),
    {"loop",
     {"max_iterations", "scan_output_directions"},
     [](const value& given) {
         operation op = expanding<bounded_loop>{};
         op.from_value(given);
         return op;
     }},
};

} // namespace
} // namespace ingot::op
