// If, Loop and Scan.

#include "src/onnx/loops.hpp"
#include "src/onnx/sizes/choices.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

using op::sublist;

outputs import_if(node& n) {
    const auto then_graph = n.required<graph_ref>("then_branch");
    const auto else_graph = n.required<graph_ref>("else_branch");
    if (then_graph->outputs.size() != else_graph->outputs.size())
        refuse("its branches have ", then_graph->outputs.size(), " and ", else_graph->outputs.size(), " outputs");
    choice wanted{.origin = n.source().name,
                  .condition = n.exact_values(as_flag(n, n.input(0))).at(0),
                  .refusal = "this call takes a branch that cannot run"};
    wanted.add_side = [&](scope& inner, bool holds) {
        return inner.add_branch(holds ? *then_graph : *else_graph, n.source());
    };
    // A compile at the call gives fused kernels, where cases would give a branch for each node.
    wanted.on_ranks_differ = [&] {
        const input_needs needed = n.get_scope().trace(wanted.condition);
        if (!needed.reads_data && !n.get_scope().state().inputs->takes_any_sizes())
            scope::wait_for_call(needed, "its branches differ in rank");
    };
    return add_choice(n.get_scope(), wanted);
}

/// A body may declare its iteration's number and its condition as lists of one.
any_value as_declared(builder& b, instruction_ref scalar, const graph& body, std::size_t input) {
    const bool is_list = input < body.inputs.size() && body.inputs[input].dims && !body.inputs[input].dims->empty();
    return any_value::tensor(is_list ? b.reshape(scalar, {1}) : scalar);
}

/// The results of a Loop that never runs, from what the file declares; nothing if that does not tell them.
std::optional<std::vector<any_value>> without_iterations(node& n, const graph& body, std::vector<any_value> results) {
    for (const graph_input& item : std::span{body.declared_outputs}.subspan(1 + results.size())) {
        if (item.type == 0)
            return std::nullopt;
        std::vector<expr> dims{0};
        for (const dimension& dim : item.dims.value_or(std::vector<dimension>{}))
            dims.emplace_back(dim.size.value_or(0));
        results.push_back(any_value::tensor(n.broadcast(n.scalar(element_type_of(item.type), 0), dims)));
    }
    return results;
}

std::vector<instruction_ref> tensors_of(const std::vector<any_value>& values, std::string_view what) {
    std::vector<instruction_ref> tensors;
    tensors.reserve(values.size());
    for (const any_value& each : values)
        tensors.push_back(tensor_of(each, what));
    return tensors;
}

outputs import_loop(node& n) {
    const auto body = n.required<graph_ref>("body");
    std::vector<any_value> initial;
    for (std::size_t i = 2; i < n.input_count(); ++i)
        initial.push_back(n.any_input(i));
    if (body->outputs.size() <= initial.size())
        fail("its body must give a condition and ", initial.size(), " carried values");
    // Exporters write the largest int64 for no limit.
    const expr trips = n.has_input(0) ? min(n.size(0), expr::largest_size) : expr::largest_size;
    instruction_ref condition = n.has_input(1) ? as_flag(n, n.input(1)) : nullptr;
    const auto step = [&](scope& inner, op::loop_builder& loop, std::vector<any_value> inputs) {
        instruction_ref number = sizes_as_tensor(loop, shape{int64_type}, {loop.index()});
        inputs.insert(inputs.begin(),
                      {as_declared(loop, number, *body, 0), as_declared(loop, loop.scalar(bool_type, 1), *body, 1)});
        const std::vector<any_value> results = inner.add_graph(*body, n.source(), inputs, sublist(inputs, 1));
        return iteration{sublist(results, 1, 1 + initial.size()),
                         tensors_of(sublist(results, 1 + initial.size()), "a scan output"),
                         as_flag(loop, tensor_of(results[0], "the condition"))};
    };
    const auto add = [&] { return add_loop(n.get_scope(), n.source().name, trips, condition, initial, step); };
    const bool never_runs =
        proved(less_equal(trips, 0)) ||
        (condition != nullptr && n.get_scope().known().replacement_of(condition) == std::vector<expr>{0});
    if (!never_runs)
        return add();
    std::optional<std::vector<any_value>> results;
    if (const std::optional<std::string> failure = failure_of([&] { results = add(); })) {
        results = without_iterations(n, *body, initial);
        if (!results)
            fail(*failure);
    }
    return *results;
}

/// A list of Scan that has one number for each scan input or output, or is left out for zeros.
integer_list per_tensor(node& n, std::string_view name, std::size_t count) {
    integer_list list = n.find<integer_list>(name).value_or(integer_list(count, 0));
    if (list.size() != count)
        fail("'", name, "' is ", list, " but must have ", count, " values");
    return list;
}

class scan_importer {
public:
    /// Its states start at input `first`.
    scan_importer(node& n, std::size_t first) : node_(&n), body_(n.required<graph_ref>("body")) {
        for (std::size_t i = first; i < n.input_count(); ++i)
            inputs_.push_back(n.input(i));
        const auto scanned = n.required<std::int64_t>("num_scan_inputs");
        if (scanned < 1 || scanned > std::ssize(inputs_) || std::ssize(inputs_) - scanned > std::ssize(body_->outputs))
            fail("'num_scan_inputs' is ", scanned, ", which fits neither its inputs nor its body's outputs");
        states_ = inputs_.size() - static_cast<std::size_t>(scanned);
        backwards_ = per_tensor(n, n.opset() < 9 ? "directions" : "scan_input_directions", inputs_.size() - states_);
    }

    std::vector<instruction_ref> import() const {
        const integer_list axes = per_tensor(*node_, "scan_input_axes", backwards_.size());
        std::vector<instruction_ref> results = scan(node_->get_scope(), *node_, inputs_, axes);
        const integer_list directions = per_tensor(*node_, "scan_output_directions", results.size() - states_);
        const integer_list places = per_tensor(*node_, "scan_output_axes", results.size() - states_);
        for (std::size_t i = 0; i < places.size(); ++i) {
            instruction_ref& stacked = results[states_ + i];
            if (directions[i] != 0)
                stacked = node_->add(op::slice{{0}, {-1}, {-2 * expr::largest_size}, {-1}}, stacked);
            integer_list order = op::axes_between(1, stacked->dims().size());
            order.insert(order.begin() + static_cast<std::ptrdiff_t>(normalize_axis(places[i], order.size() + 1)), 0);
            stacked = node_->transpose(stacked, order);
        }
        return results;
    }

    /// Opset 8 has a batch ahead of all axes, and a length for each of its members. Zeros fill the shorter ones.
    std::vector<instruction_ref> import_batched() const {
        if (inputs_[states_]->dims().size() < 2)
            fail("a scan input is ", inputs_[states_]->get_shape(), " but must have a batch and a sequence axis");
        const expr longest = inputs_[states_]->dims()[1];
        const auto one_member = [&](scope& inner, op::loop_builder& loop, const std::vector<any_value>& /*carried*/) {
            std::vector<instruction_ref> inputs = inputs_;
            for (instruction_ref& input : inputs)
                input = loop.item(input);
            if (node_->has_input(0)) {
                const expr given = inner.sizes().exact(loop, loop.item(node_->input_of_rank(0, 1))).at(0);
                const expr length = inner.sizes().as_length(loop, given);
                for (instruction_ref& input : std::span{inputs}.subspan(states_))
                    input = loop.reshape(loop.slice(input, 0, 0, length),
                                         op::join(std::vector{length}, sublist(input->dims(), 1)));
            }
            std::vector<instruction_ref> results = scan(inner, loop, inputs, integer_list(backwards_.size(), 0));
            for (instruction_ref& stacked : std::span{results}.subspan(states_))
                stacked = op::pad_to(loop, stacked, op::join(std::vector{longest}, sublist(stacked->dims(), 1)));
            return iteration{.items = results};
        };
        const expr batch = inputs_[states_]->dims()[0];
        return tensors_of(add_loop(node_->get_scope(), node_->source().name, batch, nullptr, {}, one_member),
                          "a result");
    }

private:
    std::vector<instruction_ref> scan(scope& outer, builder& b, std::vector<instruction_ref> inputs,
                                      const integer_list& axes) const {
        std::optional<expr> trips;
        for (std::size_t i = 0; i < axes.size(); ++i) {
            std::vector<expr> dims = inputs[states_ + i]->dims();
            expr& length = dims[normalize_axis(axes[i], dims.size())];
            trips = length = trips.value_or(length);
            // It changes nothing, and has the length checked where that is not proved.
            inputs[states_ + i] = b.reshape(inputs[states_ + i], dims);
        }
        std::vector<any_value> initial;
        std::ranges::transform(sublist(inputs, 0, states_), std::back_inserter(initial), any_value::tensor);
        const auto step = [&](scope& inner, op::loop_builder& loop, std::vector<any_value> given) {
            for (std::size_t i = 0; i < axes.size(); ++i)
                given.push_back(any_value::tensor(loop.item(inputs[states_ + i], axes[i], backwards_[i] != 0)));
            const std::vector<any_value> results =
                inner.add_graph(*body_, node_->source(), given, sublist(given, 0, states_));
            return iteration{sublist(results, 0, states_), tensors_of(sublist(results, states_), "a scan output")};
        };
        return tensors_of(add_loop(outer, node_->source().name, trips.value_or(0), nullptr, initial, step), "a state");
    }

    node* node_;
    graph_ref body_;
    /// The states, then the scan inputs.
    std::vector<instruction_ref> inputs_;
    std::size_t states_ = 0;
    integer_list backwards_;
};

outputs import_scan(node& n) {
    return n.opset() < 9 ? scan_importer{n, 1}.import_batched() : scan_importer{n, 0}.import();
}

const importer_registration registered{{"If", import_if}, {"Loop", import_loop}, {"Scan", import_scan}};

} // namespace
} // namespace ingot::onnx
