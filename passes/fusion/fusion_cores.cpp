// The first two walks of fusion: what the kernel of a product or a reduction takes in after it.
#include "passes/fusion/fusion_state.hpp"
#include "passes/fusion/ordering_cores.hpp"
#include "passes/memory/storage.hpp"
#include "src/ops/attention/caches.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/entropy.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot::fusion {
namespace {

/// Keeps a kernel's code small.
constexpr std::size_t most_placed = 80;

/// True for an elementwise output whose only other use is a view that is an output too, and that keeps whole rows.
bool is_output_twice(state& plan, instruction_ref ins) {
    if (!is_elementwise(ins) || !plan.at(ins).pinned || ins->dims().empty())
        return false;
    kernel_domain domain = kernel_domain::around(ins);
    for (instruction_ref view = ins;;) {
        std::vector<instruction_ref> users = view->outputs();
        std::erase_if(users, [](instruction_ref user) { return user->is_return(); });
        if (users.empty())
            return view != ins && !view->dims().empty() &&
                   domain.index_of(view, domain.position()).back() == domain.position().back();
        view = users.front();
        if (users.size() > 1 || !is_simple_view(view) || !domain.try_place(view))
            return false;
    }
}

/// The first of an attention's results starts its kernel, and the others join it.
void place_attention(state& plan, instruction_ref ins) {
    node& self = plan.at(ins);
    for (instruction_ref other : ins->input(0)->outputs())
        if (const auto home = plan.at(other).home; home && !self.home && other->is<op::attention>())
            if (auto& domain = plan.kernels[*home].domain; domain && domain->try_place(ins))
                self.home = home;
    if (!self.home) {
        self.home = plan.kernels.size();
        plan.kernels.push_back({.domain = kernel_domain::around(ins), .dims = ins->dims(), .rank = {self.home, 0}});
    }
    self.newest = self.home;
    self.placed = true;
}

/// Places a product in the kernel of an earlier one that it is the dual of, if all that it reads is ready by then.
void place_dual(state& plan, instruction_ref ins) {
    node& self = plan.at(ins);
    for (instruction_ref other : ins->input(0)->outputs()) {
        const std::optional<std::size_t> home = is_product(other) ? plan.at(other).home : std::nullopt;
        if (!home || self.newest >= home)
            continue;
        auto& domain = plan.kernels[*home].domain;
        if (domain && meet_elementwise(ins, other) && domain->try_place(ins)) {
            self.newest = home;
            self.placed = true;
            return;
        }
    }
}

/// Nothing joins what is a kernel already.
void place_existing(state& plan, instruction_ref ins) {
    node& self = plan.at(ins);
    self.home = is_kernel(ins) ? plan.kernels.size() : plan.at(ins->input(0)).home;
    self.newest = self.home;
    self.placed = true;
    if (is_kernel(ins))
        plan.kernels.push_back({.rank = {self.home, 0}, .existing = ins});
}

void place(state& plan, instruction_ref ins) {
    if (is_kernel(kernel_of(ins))) {
        place_existing(plan, ins);
        return;
    }
    if (ins->is<op::attention>()) {
        place_attention(plan, ins);
        return;
    }
    node& self = plan.at(ins);
    for (instruction_ref input : ins->inputs()) {
        self.newest = std::max(self.newest, plan.at(input).newest);
        self.is_score = self.is_score || plan.at(input).is_score || ins->is<op::attention_scores>();
    }
    if (self.is_score)
        return;
    const auto is_ready = [&](instruction_ref input) {
        return plan.at(input).newest != self.newest || plan.at(input).placed;
    };
    if (plan.target.joins_ops && self.newest && !is_product(ins) && std::ranges::all_of(ins->inputs(), is_ready)) {
        auto& domain = plan.kernels[*self.newest].domain;
        self.placed = domain && domain->placed_count() < most_placed &&
                      (domain->try_place(ins) || (plan.target.takes_groups && domain->try_place_group(ins)));
    }
    if (is_product(ins) && plan.target.takes_dual && plan.target.takes_dual(ins))
        place_dual(plan, ins);
    if (!self.placed && (is_product(ins) || ins->is<op::reduce>() || ordering_family(ins) ||
                         (plan.target.joins_ops && is_output_twice(plan, ins)))) {
        self.newest = plan.kernels.size();
        self.placed = true;
        kernel_domain domain = kernel_domain::around(ins);
        std::vector<expr> dims = domain.dims();
        plan.kernels.push_back({.domain = std::move(domain), .dims = std::move(dims), .rank = {self.newest, 0}});
    }
    if (self.placed)
        self.home = self.newest;
}

class trimmer {
public:
    explicit trimmer(state& plan) : plan_(&plan) {}

    void run() {
        for (instruction_ref ins : plan_->order) {
            if (is_derivable(ins))
                derivable_.insert(ins);
            if (can_be_in_place(ins))
                joinable_.insert(ins);
        }
        std::for_each(plan_->order.rbegin(), plan_->order.rend(), [&](instruction_ref ins) { trim(ins); });
    }

private:
    /// True for a cheap function of values that its kernel has to store anyway, or of 8-bit codes.
    bool is_derivable(instruction_ref ins) const {
        if (plan_->at(ins).placed && widens(ins) && size_of(ins->input(0)->type()) == 1 &&
            ins->input(0)->type() != bool_type)
            return true;
        const auto is_at_hand = [&](instruction_ref input) {
            return plan_->placed_together(input, ins) ? derivable_.contains(input) || plan_->is_used_elsewhere(input)
                                                      : uniform_value(input).has_value();
        };
        return plan_->at(ins).placed && (is_elementwise(ins) || is_simple_view(ins)) && ops_of(ins) <= 1 &&
               std::ranges::all_of(ins->inputs(), is_at_hand);
    }

    /// A value lies in one place only. One small part may need a kernel of its own, which then replaces the concat's.
    bool can_be_in_place(instruction_ref ins) const {
        if (!ins->is<op::concat>() || !plan_->target.joins_ops || plan_->target.is_group)
            return false;
        std::unordered_set<instruction_ref> seen;
        constexpr std::int64_t large = 1 << 21;
        std::size_t loose = 0;
        for (instruction_ref part : ins->inputs()) {
            if (is_source(part) || is_own_kernel(kernel_of(part)) || plan_->at(part).pinned ||
                !seen.insert(part).second)
                return false;
            const bool fills_a_kernel = operands_of(part) > most_operands / 2;
            const bool is_large_work =
                !is_simple_view(part) && typical_value(part->get_shape().element_count()) >= large;
            loose += plan_->at(part).placed || joinable_.contains(part) || fills_a_kernel || is_large_work ? 0 : 1;
        }
        return loose <= 1;
    }

    bool is_better_left_to_readers(instruction_ref ins, std::size_t home) const {
        if (is_simple_view(ins))
            return true;
        const auto& domain = plan_->kernels[home].domain;
        return (widens(ins) || derivable_.contains(ins) || (domain && domain->is_shifted(ins))) &&
               !feeds_product_.contains(ins);
    }

    void trim(instruction_ref ins) {
        node& self = plan_->at(ins);
        const auto has_user = [&](const auto& predicate) { return std::ranges::any_of(ins->outputs(), predicate); };
        if (has_user([&](instruction_ref user) {
                return is_product(user) || user->is<op::attention_scores>() ||
                       (user->is<op::attention>() && user->input(op::attention::values) == ins) ||
                       (is_simple_view(user) && feeds_product_.contains(user));
            }))
            feeds_product_.insert(ins);

        // Any other concat is folded into the loads of its readers.
        const bool is_extended = ins->outputs().size() > 1 && has_user([&](instruction_ref user) {
                                     return user->is<op::concat>() && user->input(0) == ins;
                                 });
        self.in_place = op::is_cache_in_place(ins) ||
                        ((self.pinned || feeds_product_.contains(ins) || is_extended) && can_be_in_place(ins));
        if (self.in_place)
            for (instruction_ref part : ins->inputs())
                plan_->at(part).pinned = true;

        if (!self.home || self.pinned ||
            has_user([&](instruction_ref user) { return plan_->placed_together(ins, user); }))
            return;
        if (is_better_left_to_readers(ins, *self.home)) {
            self.placed = false;
            self.home.reset();
        }
    }

    state* plan_;
    std::unordered_set<instruction_ref> derivable_;
    std::unordered_set<instruction_ref> joinable_;
    std::unordered_set<instruction_ref> feeds_product_;
};

} // namespace

bool state::placed_together(instruction_ref a, instruction_ref b) {
    return !b->is_return() && at(a).placed && at(b).placed && at(a).home == at(b).home;
}

bool state::is_used_elsewhere(instruction_ref ins) {
    return !std::ranges::all_of(ins->outputs(), [&](instruction_ref user) { return placed_together(ins, user); });
}

bool is_source(instruction_ref ins) { return ins->is_parameter() || ins->is_literal(); }
bool is_simple_view(instruction_ref ins) { return ins->get_operator().is_view() && ins->inputs().size() == 1; }
bool widens(instruction_ref ins) {
    return ins->is<op::convert>() && size_of(ins->type()) > size_of(ins->input(0)->type());
}

std::size_t operands_of(instruction_ref ins) {
    const std::size_t more = std::max<std::size_t>(ins->inputs().size(), 1) - 1;
    if (!ins->is<op::concat>())
        return more;
    // A part's index has a term for each symbolic length before it, so the work grows with the square of their number.
    constexpr std::size_t symbolic_part = 4;
    const std::size_t axis = normalize_axis(ins->as<op::concat>().axis, ins->dims().size());
    const auto is_symbolic = [&](instruction_ref part) { return !part->dims()[axis].is_constant(); };
    return more + symbolic_part * std::count_if(ins->inputs().begin() + 1, ins->inputs().end(), is_symbolic);
}

int ops_of(instruction_ref ins) {
    // Computed again, it would be another number.
    if (ins->is<op::entropy>())
        return cheap_ops + 1;
    if (!ins->is<op::pointwise>())
        return static_cast<int>(ins->inputs().size()) - (is_simple_view(ins) ? 1 : 0);
    using enum op::pointwise_kind;
    switch (ins->as<op::pointwise>().kind) {
    case mod:
    case fmod:
    case pow:
    case exp:
    case log:
    case sin:
    case cos:
    case tanh:
    case erf:
        return cheap_ops + 1;
    case div:
    case sqrt:
    case rsqrt:
        return cheap_ops / 2;
    default:
        return 1;
    }
}

state place_around_cores(const module& m, const passes::fuse& target) {
    state plan{.order = m.instructions(), .target = target};
    std::erase_if(plan.order, [](instruction_ref ins) { return ins->is_return(); });
    for (std::size_t i = 0; i < plan.order.size(); ++i)
        plan.nodes[plan.order[i]].position = i;
    for (instruction_ref ins : m.get_returns())
        plan.at(ins).pinned = true;
    for (instruction_ref ins : plan.order) {
        plan.at(ins).pinned =
            plan.at(ins).pinned || ins->is<op::stored_transpose>() || std::ranges::any_of(ins->outputs(), is_kernel);
        place(plan, ins);
    }
    trimmer{plan}.run();
    return plan;
}

} // namespace ingot::fusion
