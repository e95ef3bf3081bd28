#include "src/onnx/loops.hpp"

#include <algorithm>
#include <exception>
#include <utility>

namespace ingot::onnx {
namespace {

class loop_importer {
public:
    loop_importer(scope& outer, const std::string& origin, const std::vector<any_value>& initial)
        : outer_(&outer), around_(outer.get_module(), origin), origin_(origin), initial_(&initial) {
        for (const any_value& each : initial)
            forms_.push_back(each.form());
    }

    std::vector<any_value> run(const expr& trips, instruction_ref condition, const loop_body& body) {
        std::exception_ptr first_error;
        for (;;) {
            try {
                if (std::optional<std::vector<any_value>> results = attempt(trips, condition, body))
                    return std::move(*results);
            } catch (const error&) {
                if (first_error)
                    std::rethrow_exception(first_error);
                if (initial_->empty())
                    throw;
                // A branch that the first iteration does not take may be impossible at the first sizes.
                first_error = std::current_exception();
                all_vary_ = true;
            }
        }
    }

private:
    std::vector<instruction_ref> flattened(builder& b, const std::vector<any_value>& values) const {
        std::vector<instruction_ref> tensors;
        for (std::size_t i = 0; i < values.size(); ++i)
            flatten(b, values[i], forms_[i], tensors);
        return tensors;
    }

    std::vector<any_value> unflattened(std::span<const instruction_ref>& tensors) const {
        std::vector<any_value> values;
        values.reserve(forms_.size());
        for (const value_form& form : forms_)
            values.push_back(unflatten(form, tensors));
        return values;
    }

    std::vector<instruction_ref> carry(op::loop_builder& loop) {
        std::vector<instruction_ref> carried = flattened(around_, *initial_);
        std::vector<bool> is_table;
        for (const value_form& form : forms_) {
            is_table.insert(is_table.end(), form.optional ? 2 : 1, false);
            is_table.insert(is_table.end(), form.items ? 1 : 0, true);
        }
        for (std::size_t i = 0; i < carried.size(); ++i) {
            std::vector<expr> dims = carried[i]->dims();
            for (std::size_t d = 0; d < (is_table[i] ? 1 : dims.size()); ++d)
                if (all_vary_ || varying_.contains({i, d}))
                    dims[d] = outer_->state().names.make("carried");
            carried[i] = loop.carry(carried[i], dims);
        }
        return carried;
    }

    /// True if the forms were not general enough.
    bool widen_forms(const scope& inner, const std::vector<any_value>& next, std::size_t outer_sizes) {
        if (next.size() != forms_.size())
            refuse("it carries ", forms_.size(), " values, but its body gives ", next.size());
        const std::vector<value_form> before = forms_;
        for (std::size_t i = 0; i < next.size(); ++i)
            forms_[i] = forms_[i].merged_with(form_outside(inner, next[i], outer_sizes));
        // The tensors get other positions.
        if (!std::ranges::equal(before, forms_, {}, &value_form::optional, &value_form::optional))
            varying_.clear();
        return before != forms_;
    }

    /// True if a size changes that was taken to be fixed.
    bool find_varying(const std::vector<instruction_ref>& carried, const std::vector<instruction_ref>& next) {
        const std::size_t before = varying_.size();
        for (std::size_t i = 0; i < carried.size(); ++i) {
            if (carried[i]->type() != next[i]->type() || carried[i]->dims().size() != next[i]->dims().size())
                refuse("a carried value is ", carried[i]->get_shape(), " before an iteration but ",
                       next[i]->get_shape(), " after it; a type or a rank that changes is not supported");
            for (std::size_t d = 0; d < next[i]->dims().size() && !all_vary_; ++d)
                if (carried[i]->dims()[d] != next[i]->dims()[d])
                    varying_.emplace(i, d);
        }
        return varying_.size() != before;
    }

    /// Gives nothing if it learnt something that calls for another.
    std::optional<std::vector<any_value>> attempt(expr trips, instruction_ref condition, const loop_body& body) {
        size_names& names = outer_->state().names;
        if (condition != nullptr && !conditional_)
            trips = trips * outer_->sizes().exact(around_, condition).at(0);
        const std::size_t outer_sizes = names.count();
        op::loop_builder loop{around_, names.make("iteration"), trips, origin_};
        if (conditional_)
            loop.carry_condition(condition != nullptr ? condition : around_.scalar(bool_type, 1));
        const std::vector<instruction_ref> carried = carry(loop);
        std::span<const instruction_ref> parameters{carried};
        scope inner{*outer_, loop};
        const iteration step = body(inner, loop, unflattened(parameters));

        const bool can_stop =
            step.condition != nullptr && inner.known().replacement_of(step.condition) != std::vector<expr>{1};
        const bool was_conditional = std::exchange(conditional_, conditional_ || can_stop);
        if (widen_forms(inner, step.next, outer_sizes))
            return std::nullopt;
        std::vector<instruction_ref> next = flattened(loop, step.next);
        if (find_varying(carried, next) || conditional_ != was_conditional)
            return std::nullopt;
        if (conditional_)
            next.insert(next.begin(), step.condition);
        else if (trips == expr::largest_size)
            fail("it has no trip count, and its condition stays true, so it would never end");

        const std::vector<instruction_ref> tensors = loop.finish(next, step.items, [&] { return names.make("item"); });
        auto rest = std::span{tensors}.subspan(conditional_ ? 1 : 0);
        std::vector<any_value> results = unflattened(rest);
        std::ranges::transform(rest, std::back_inserter(results), any_value::tensor);
        return results;
    }

    scope* outer_;
    builder around_;
    std::string origin_;
    const std::vector<any_value>* initial_;
    std::vector<value_form> forms_;
    /// The position of a carried tensor, and an axis of it.
    std::set<std::pair<std::size_t, std::size_t>> varying_;
    bool all_vary_ = false;
    bool conditional_ = false;
};

} // namespace

std::vector<any_value> add_loop(scope& outer, const std::string& origin, const expr& trips, instruction_ref condition,
                                const std::vector<any_value>& initial, const loop_body& body) {
    return loop_importer{outer, origin, initial}.run(trips, condition, body);
}

value_form form_outside(const scope& inner, const any_value& value, std::size_t outer_sizes) {
    value_form form = value.form();
    if (form.items && form.items->dims)
        for (std::optional<expr>& dim : *form.items->dims)
            if (dim && inner.state().names.has_newer(*dim, outer_sizes))
                dim.reset();
    return form;
}

instruction_ref tensor_of(const any_value& value, std::string_view what) {
    if (!value.is_tensor())
        fail(what, " must be a tensor");
    return value.parts.front();
}

instruction_ref as_flag(builder& b, instruction_ref x) {
    if (x->type() != bool_type || refuted(equal(x->get_shape().element_count(), 1)))
        fail("the condition is ", x->get_shape(), " but must be one bool");
    return b.reshape(x, {});
}

} // namespace ingot::onnx
