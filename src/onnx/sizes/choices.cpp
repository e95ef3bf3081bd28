#include "src/onnx/sizes/choices.hpp"

#include "src/onnx/context.hpp"
#include "src/onnx/loops.hpp"

#include <algorithm>
#include <array>

namespace ingot::onnx {
namespace {

std::size_t rank_of(instruction_ref x) { return x->dims().size(); }

/// One side of a choice, in a submodule of its own.
struct side {
    op::body_builder body;
    scope inner;
    std::vector<any_value> results;
    /// Why it cannot run, if so.
    std::optional<std::string> failure;
    /// What the submodule returns.
    std::vector<instruction_ref> tensors;

    side(scope& outer, const choice& wanted, bool holds)
        : body(outer.get_module(), holds ? "then" : "else", wanted.origin), inner(outer, body) {
        inner.learn(wanted.condition, holds);
        failure = failure_of([&] { results = wanted.add_side(inner, holds); });
    }

    instruction_ref zeros(element_type type, const std::vector<expr>& dims) {
        return body.broadcast(body.scalar(type, 0), dims);
    }

    /// Stands for a case that only the other side has. Fixed sizes stay, so that they are still known outside.
    instruction_ref stand_in(instruction_ref other) {
        std::vector<expr> dims = other->dims();
        std::ranges::replace_if(dims, [](const expr& dim) { return !dim.is_constant(); }, expr{0});
        return zeros(other->type(), dims);
    }

    /// An optional that is surely empty has no rank of its own, so it takes the other side's.
    void adapt_absent(std::size_t i, const any_value& other) {
        any_value& own = results[i];
        if (own.items || other.items || own.present == nullptr ||
            inner.known().integers_of(own.present) != std::vector<expr>{0})
            return;
        own.parts[0] = zeros(other.parts[0]->type(), std::vector<expr>(rank_of(other.parts[0]), 0));
    }
};

/// Makes an `if` of two sides that can both run.
class joiner {
public:
    joiner(scope& outer, const choice& wanted, side& first, side& second, std::size_t outer_sizes)
        : outer_(&outer), wanted_(&wanted), sides_{&first, &second}, outer_sizes_(outer_sizes) {}

    std::vector<any_value> run() && {
        std::vector<result_plan> plans;
        for (std::size_t i = 0; i < sides_[0]->results.size(); ++i) {
            const auto is_container = [&](const side* each) { return each->results[i].is_container(); };
            plans.push_back(std::ranges::any_of(sides_, is_container) ? add_container(i) : add_tensor(i));
        }
        for (side* each : sides_)
            if (!each->tensors.empty())
                each->tensors.front() = each->inner.with_requirements(each->tensors.front());
        const std::vector<instruction_ref> tensors =
            op::add_branch(wanted_->condition, sides_[0]->body, sides_[0]->tensors, sides_[1]->body, sides_[1]->tensors,
                           [&] { return outer_->state().names.make("branch"); });
        std::span<const instruction_ref> rest{tensors};
        std::vector<any_value> results;
        results.reserve(plans.size());
        for (const result_plan& plan : plans)
            results.push_back(plan.cases.empty() ? unflatten(plan.form, rest) : take_cases(plan, rest));
        return results;
    }

private:
    /// One case of a result.
    struct joint_case {
        /// On each side: its tensor or null, and when it holds there.
        std::array<instruction_ref, 2> tensors{};
        std::array<expr, 2> when;
        /// Its elements, if it is of one side only and they are known outside.
        std::optional<std::vector<expr>> elements;
    };
    struct result_plan {
        value_form form;
        /// None if the result has only one.
        std::vector<joint_case> cases;
        /// True if only the sides know which case holds. They then return its number too.
        bool is_numbered = false;
    };

    bool is_inner(const expr& e) const { return outer_->state().names.has_newer(e, outer_sizes_); }

    std::optional<std::vector<expr>> known_outside(std::size_t s, instruction_ref x) const {
        const std::optional<std::vector<expr>> elements = sides_[s]->inner.known().replacement_of(x);
        const auto inner = [&](const expr& e) { return is_inner(e); };
        return elements && !is_float(x->type()) && std::ranges::none_of(*elements, inner) ? elements : std::nullopt;
    }

    result_plan add_container(std::size_t i) {
        for (side* each : sides_)
            each->results[i] = with_one_rank(each->inner, each->results[i], std::nullopt, wanted_->origin);
        sides_[0]->adapt_absent(i, sides_[1]->results[i]);
        sides_[1]->adapt_absent(i, sides_[0]->results[i]);
        const auto form_of = [&](const side* each) {
            return form_outside(each->inner, each->results[i], outer_sizes_);
        };
        const value_form form = form_of(sides_[0]).merged_with(form_of(sides_[1]));
        for (side* each : sides_)
            flatten(each->body, each->results[i], form, each->tensors);
        if (instruction_ref a = sides_[0]->tensors.back(), b = sides_[1]->tensors.back(); rank_of(a) != rank_of(b))
            scope::wait_for_call(
                outer_->trace(wanted_->condition),
                to_text("output ", i, " is ", a->get_shape(), " in one branch and ", b->get_shape(), " in the other"));
        return {form};
    }

    /// A list of integers may become a shape, so its length decides a rank, and its elements an axis.
    bool can_merge(instruction_ref a, instruction_ref b, bool has_cases) const {
        if (rank_of(a) != rank_of(b))
            return false;
        if (!(has_cases || wanted_->keeps_shapes_apart) || is_float(a->type()) || rank_of(a) > 1 ||
            a->get_shape().dynamic() || b->get_shape().dynamic())
            return true;
        // Values that have cases already are merged where they can be, or their number would double with each node.
        const std::optional<std::vector<expr>> first = known_outside(0, a);
        const std::optional<std::vector<expr>> second = known_outside(1, b);
        return a->dims() == b->dims() && (has_cases || !first || !second || first == second);
    }

    std::vector<joint_case> pair_cases(const any_value& a, const any_value& b) const {
        const auto when = [](const any_value& value, std::size_t k) { return value.has_cases() ? value.when[k] : 1; };
        std::vector<joint_case> cases;
        for (std::size_t k = 0; k < a.parts.size(); ++k)
            cases.push_back({{a.parts[k], nullptr}, {when(a, k), 0}});
        for (std::size_t k = 0; k < b.parts.size(); ++k) {
            if (b.parts[k]->type() != a.parts[0]->type())
                refuse("its branches give ", a.parts[0]->get_shape(), " and ", b.parts[k]->get_shape(),
                       ", which must agree in their types");
            const auto found = std::ranges::find_if(cases, [&](const joint_case& each) {
                return each.tensors[1] == nullptr &&
                       can_merge(each.tensors[0], b.parts[k], a.has_cases() || b.has_cases());
            });
            joint_case& joined = found != cases.end() ? *found : cases.emplace_back();
            joined.tensors[1] = b.parts[k];
            joined.when[1] = when(b, k);
        }
        std::ranges::sort(cases, {}, [](const joint_case& each) {
            return rank_of(each.tensors[each.tensors[0] != nullptr ? 0 : 1]);
        });
        return cases;
    }

    result_plan add_tensor(std::size_t i) {
        result_plan plan{.cases = pair_cases(sides_[0]->results[i], sides_[1]->results[i])};
        for (joint_case& each : plan.cases) {
            for (std::size_t s = 0; s < 2; ++s) {
                instruction_ref own = each.tensors[s];
                sides_[s]->tensors.push_back(own != nullptr ? own : sides_[s]->stand_in(each.tensors[1 - s]));
                if (own == nullptr)
                    each.elements = known_outside(1 - s, each.tensors[1 - s]);
                plan.is_numbered = plan.is_numbered || is_inner(each.when[s]);
            }
        }
        if (plan.cases.size() == 1)
            return {};
        if (wanted_->on_ranks_differ)
            wanted_->on_ranks_differ();
        // The number is the size of an empty tensor, which the host knows without waiting.
        for (std::size_t s = 0; s < 2 && plan.is_numbered; ++s) {
            expr number = 0;
            for (std::size_t k = 1; k < plan.cases.size(); ++k)
                number = number + plan.cases[k].when[s] * k;
            sides_[s]->tensors.push_back(sides_[s]->zeros(bool_type, {0, number}));
        }
        return plan;
    }

    any_value take_cases(const result_plan& plan, std::span<const instruction_ref>& rest) const {
        builder b{outer_->get_module(), wanted_->origin};
        const expr& condition = wanted_->condition;
        const std::size_t count = plan.cases.size();
        any_value value;
        for (std::size_t k = 0; k < count; ++k) {
            const auto& [tensors, when, elements] = plan.cases[k];
            value.parts.push_back(elements ? sizes_as_tensor(b, rest[k]->get_shape(), *elements) : rest[k]);
            value.when.push_back(plan.is_numbered ? equal(rest[count]->dims()[1], k)
                                                  : both(condition, when[0]) + both(negate(condition), when[1]));
        }
        rest = rest.subspan(count + (plan.is_numbered ? 1 : 0));
        return value;
    }

    scope* outer_;
    const choice* wanted_;
    std::array<side*, 2> sides_;
    std::size_t outer_sizes_;
};

} // namespace

std::vector<any_value> add_choice(scope& outer, const choice& wanted) {
    if (const std::optional<bool> holds = outer.knows(wanted.condition))
        return wanted.add_side(outer, *holds);
    const std::size_t outer_sizes = outer.state().names.count();
    side first{outer, wanted, true};
    side second{outer, wanted, false};
    if (!first.failure && !second.failure)
        return joiner{outer, wanted, first, second, outer_sizes}.run();
    if (first.failure && second.failure)
        fail(*first.failure);
    const bool holds = !first.failure;
    outer.require(wanted.condition, holds, wanted.origin,
                  to_text(wanted.refusal, ": ", holds ? *second.failure : *first.failure));
    return wanted.add_side(outer, holds);
}

any_value with_one_rank(scope& around, const any_value& value, std::optional<std::size_t> rank,
                        const std::string& origin) {
    if (!value.has_cases())
        return value;
    const auto found =
        std::ranges::find(value.parts, rank, [](instruction_ref x) { return std::optional{rank_of(x)}; });
    const auto k = static_cast<std::size_t>(std::min(found, value.parts.end() - 1) - value.parts.begin());
    around.require(value.when[k], true, origin,
                   to_text("a result of its subgraph must have ", rank_of(value.parts[k]), " dimensions"));
    return any_value::tensor(value.parts[k]);
}

std::vector<instruction_ref> flat_with_shape(builder& b, const any_value& value) {
    std::vector<instruction_ref> pieces;
    std::vector<expr> dims(std::max<std::size_t>(rank_of(value.parts.back()), 1), 0);
    expr rank = 0;
    for (std::size_t k = 0; k < value.parts.size(); ++k) {
        instruction_ref x = value.parts[k];
        const expr count = x->get_shape().element_count();
        pieces.push_back(b.slice(b.reshape(x, {count}), 0, 0, value.when[k] * count));
        for (std::size_t d = 0; d < rank_of(x); ++d)
            dims[d] = dims[d] + value.when[k] * x->dims()[d];
        rank = rank + value.when[k] * rank_of(x);
    }
    instruction_ref all_dims = sizes_as_tensor(b, {int64_type, std::vector<expr>{dims.size()}}, dims);
    return {b.add(op::concat{0}, pieces), b.slice(all_dims, 0, 0, rank)};
}

} // namespace ingot::onnx
