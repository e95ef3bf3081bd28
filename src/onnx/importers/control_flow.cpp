// If, Loop and Scan.

#include "src/onnx/loops.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

using op::sublist;

/// One side of an If.
struct branch_import {
    op::body_builder body;
    scope inner;
    std::vector<any_value> results;

    branch_import(node& n, const char* name, const graph& source)
        : body(n.get_module(), name, n.source().name), inner(n.get_scope(), body),
          results(inner.add_graph(source, n.source(), {})) {}

    /// An optional that is surely empty has no rank of its own, so it takes the other side's.
    void adapt_absent(std::size_t i, const any_value& other) {
        any_value& own = results[i];
        if (own.items || other.items || own.present == nullptr ||
            inner.known().integers_of(own.present) != std::vector<expr>{0})
            return;
        const shape& like = other.parts[0]->get_shape();
        own.parts[0] = body.broadcast(body.scalar(like.type(), 0), std::vector<expr>(like.ndim(), 0));
    }
};

outputs import_if(node& n) {
    const auto then_graph = n.required<graph_ref>("then_branch");
    const auto else_graph = n.required<graph_ref>("else_branch");
    if (then_graph->outputs.size() != else_graph->outputs.size())
        fail("its branches have ", then_graph->outputs.size(), " and ", else_graph->outputs.size(), " outputs");
    const expr condition = n.exact_values(as_flag(n, n.input(0))).at(0);
    if (condition.is_constant())
        return n.get_scope().add_graph(proved(condition) ? *then_graph : *else_graph, n.source(), {});

    const std::size_t outer_sizes = n.get_scope().state().names.count();
    branch_import first{n, "then", *then_graph};
    branch_import second{n, "else", *else_graph};
    std::vector<value_form> forms;
    std::vector<instruction_ref> first_tensors;
    std::vector<instruction_ref> second_tensors;
    for (std::size_t i = 0; i < first.results.size(); ++i) {
        first.adapt_absent(i, second.results[i]);
        second.adapt_absent(i, first.results[i]);
        forms.push_back(form_outside(first.inner, first.results[i], outer_sizes)
                            .merged_with(form_outside(second.inner, second.results[i], outer_sizes)));
        flatten(first.body, first.results[i], forms.back(), first_tensors);
        flatten(second.body, second.results[i], forms.back(), second_tensors);
        if (first_tensors.back()->dims().size() != second_tensors.back()->dims().size())
            scope::wait_for_call(n.get_scope().trace(condition),
                                 to_text("output ", i, " is ", first_tensors.back()->get_shape(), " in one branch and ",
                                         second_tensors.back()->get_shape(), " in the other"));
    }
    const std::vector<instruction_ref> tensors = op::add_branch(condition, first.body, first_tensors, second.body,
                                                                second_tensors, [&] { return n.new_size("branch"); });
    std::span<const instruction_ref> rest{tensors};
    std::vector<any_value> results;
    results.reserve(forms.size());
    for (const value_form& form : forms)
        results.push_back(unflatten(form, rest));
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
        inputs.insert(inputs.begin(), {any_value::tensor(sizes_as_tensor(loop, shape{int64_type}, {loop.index()})),
                                       any_value::tensor(loop.scalar(bool_type, 1))});
        const std::vector<any_value> results = inner.add_graph(*body, n.source(), std::move(inputs));
        return iteration{sublist(results, 1, 1 + initial.size()),
                         tensors_of(sublist(results, 1 + initial.size()), "a scan output"),
                         as_flag(loop, tensor_of(results[0], "the condition"))};
    };
    return add_loop(n.get_scope(), n.source().name, trips, condition, initial, step);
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
            const std::vector<any_value> results = inner.add_graph(*body_, node_->source(), std::move(given));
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
