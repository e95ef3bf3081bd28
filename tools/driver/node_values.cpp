#include "node_values.hpp"

#include <ingot/make_op.hpp>

#include <algorithm>
#include <set>
#include <unordered_map>

#include <fnmatch.h>

namespace ingot::driver {
namespace {

void expect_whole_graph(const module& m) {
    for (instruction_ref ins : m.instructions())
        if (ins->name() == "compiled_at_call")
            fail("the graph depends on the values of inputs that give axes or ranks; give those with --input-value");
}

bool is_result_of_node(instruction_ref ins) {
    if (ins->is_parameter() || ins->is_literal() || ins->is_return() || ins->type() == tuple_type)
        return false;
    const auto is_outside = [&](instruction_ref user) { return user->origin() != ins->origin(); };
    return ins->origin().empty() || std::ranges::any_of(ins->outputs(), is_outside);
}

/// Walks back through the node's own instructions.
void add_sources(node_value& value, instruction_ref result,
                 const std::unordered_map<instruction_ref, std::size_t>& positions) {
    std::vector<instruction_ref> waiting = result->inputs();
    std::set<instruction_ref> seen;
    while (!waiting.empty()) {
        instruction_ref ins = waiting.back();
        waiting.pop_back();
        if (!seen.insert(ins).second)
            continue;
        if (const auto found = positions.find(ins); found != positions.end())
            value.sources.push_back(found->second);
        else if (ins->is_parameter())
            value.parameters.push_back(ins->parameter_name());
        else if (!is_result_of_node(ins))
            waiting.insert(waiting.end(), ins->inputs().begin(), ins->inputs().end());
    }
}

void set_outputs(module& m, const std::vector<instruction_ref>& outputs, const std::vector<std::string>& names) {
    m.remove_instruction(m.instructions().back());
    m.add_return(outputs, names);
}

/// Rounds a result for all its users, and gives the narrow form.
instruction_ref round_after(module& m, instruction_ref result, instruction_ref next, element_type type) {
    instruction_ref narrow = m.insert_instruction(next, make_op("convert", {{"target_type", type}}), result);
    instruction_ref wide = m.insert_instruction(next, make_op("convert", {{"target_type", result->type()}}), narrow);
    narrow->set_origin(result->origin());
    wide->set_origin(result->origin());
    m.replace_instruction(result, wide);
    m.replace_instruction(narrow, operation{narrow->get_operator()}, result);
    return narrow;
}

} // namespace

stored_types narrow_results(const program& p, const target& t, const compile_options& settings) {
    stored_types types;
    if (settings.precision == float_type)
        return types;
    expect_whole_graph(*p.get_main_module());
    // On ref, every instruction's result is stored.
    const program optimized = p.optimize(t, settings);
    for (instruction_ref ins : optimized.get_main_module()->instructions()) {
        const bool is_kernel = ins->name() == "fused";
        for (instruction_ref result : is_kernel ? ins->module_inputs().at(0)->get_returns() : std::vector{ins}) {
            while (result->get_operator().is_view())
                result = result->input(0);
            // A conversion rounds whether or not it is stored.
            if (result->type() == settings.precision && result->name() != "convert" && !result->origin().empty())
                types.emplace(result->origin(), result->type());
        }
    }
    return types;
}

std::vector<node_value> expose_nodes(program& p, const node_filter& wanted, const stored_types& narrow) {
    module& m = *p.get_main_module();
    expect_whole_graph(m);
    m.remove_dead_code();
    std::vector<instruction_ref> outputs = m.get_returns();
    std::vector<std::string> names = m.get_output_names();
    const std::vector<instruction_ref> all = m.instructions();

    std::vector<node_value> values;
    std::unordered_map<instruction_ref, std::size_t> positions;
    std::size_t computed = 0;
    for (instruction_ref ins : all) {
        if (!is_result_of_node(ins))
            continue;
        const std::string name = ins->origin().empty() ? to_text(ins->name(), '_', computed) : ins->origin();
        ++computed;
        if (!wanted(name, ins))
            continue;
        node_value value{.node = name, .op = std::string(ins->name()), .output = outputs.size()};
        add_sources(value, ins, positions);
        positions.emplace(ins, values.size());
        values.push_back(std::move(value));
        outputs.push_back(ins);
        names.push_back(name);
    }
    for (std::size_t i = 0; i < all.size(); ++i) {
        const auto position = positions.find(all[i]);
        const auto type = narrow.find(all[i]->origin());
        if (position != positions.end() && type != narrow.end() && all[i]->type() == float_type)
            outputs[values[position->second].output] = round_after(m, all[i], all[i + 1], type->second);
    }
    std::ranges::copy(m.get_returns(), outputs.begin());
    set_outputs(m, outputs, names);
    return values;
}

void add_dumped_values(program& p, const std::vector<std::string>& globs,
                       const std::multimap<std::string, std::string>& values, const stored_types& narrow) {
    std::set<std::string> unmatched(globs.begin(), globs.end());
    const auto matches = [&](const std::string& name) {
        bool found = false;
        for (const std::string& glob : globs) {
            if (name == glob || fnmatch(glob.c_str(), name.c_str(), 0) == 0) {
                unmatched.erase(glob);
                found = true;
            }
        }
        return found;
    };
    module& m = *p.get_main_module();
    const std::vector<instruction_ref> results = m.get_returns();
    std::ranges::for_each(m.get_output_names(), matches);
    const auto is_wanted = [&](const std::string& node, instruction_ref result) {
        bool found = matches(node);
        for (auto [value, end] = values.equal_range(node); value != end; ++value)
            found = matches(value->second) || found;
        return found && std::ranges::find(results, result) == results.end();
    };
    const std::vector<node_value> added = expose_nodes(p, is_wanted, narrow);
    if (!unmatched.empty())
        fail("--dump '", *unmatched.begin(), "' matches no node or value that is computed; ingot read shows the nodes");

    // A value's own name is the better one, where the node's results are just its values.
    std::vector<std::string> names = m.get_output_names();
    std::map<std::string, std::vector<std::size_t>> outputs;
    for (const node_value& each : added)
        outputs[each.node].push_back(each.output);
    for (const auto& [node, positions] : outputs)
        if (auto value = values.lower_bound(node); values.count(node) == positions.size())
            for (const std::size_t position : positions)
                names[position] = (value++)->second;
    set_outputs(m, m.get_returns(), names);
}

} // namespace ingot::driver
