// Fusion takes three walks over the module.
//
// 1. Forwards, each product and reduction starts a kernel, and takes in whatever follows it element for element.
//    An instruction can only join the newest kernel that it depends on, so kernels never form a cycle.
// 2. Backwards, a kernel gives up the tail that its readers can compute more cheaply than it can store.
// 3. Backwards, each instruction that is still free is either recomputed by every kernel that needs it, or stored:
//    by the first of those kernels if that computes each element once anyway, else by a map kernel of its own.
#include "passes/fusion_plan.hpp"

#include "src/base/expr_node.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot {
namespace {

// These keep a kernel's code, its list of parameters and its generator's recursion small.
constexpr std::size_t most_placed = 80;
constexpr std::size_t most_operands = 200;
constexpr int most_depth = 200;
constexpr std::size_t most_copies = 16;

/// What recomputing a free instruction costs, if none of the free instructions before it is stored.
struct recompute_cost {
    static constexpr int cheap_ops = 16;

    int ops = 0;
    int loads = 0;

    void add(const recompute_cost& more) {
        ops = std::min(ops + more.ops, cheap_ops + 1);
        loads = std::min(loads + more.loads, cheap_ops + 1);
    }
};

/// One way in which a kernel needs an instruction.
struct use {
    std::size_t kernel = 0;
    /// Stands for the views on the way. It is 0 where each position of the domain needs the element of its own index.
    std::size_t path = 0;
    /// Each element is needed many times.
    bool repeated = false;
    bool by_product = false;
    int depth = 0;
    int reshapes = 0;
};

struct node {
    std::size_t position = 0;
    /// The newest kernel with a core that it depends on.
    std::optional<std::size_t> newest;
    /// The kernel that it is placed in, or stored by.
    std::optional<std::size_t> home;
    bool placed = false;
    bool returned = false;
    bool feeds_product = false;
    /// It is a cheap function of values that its kernel has to store anyway.
    bool derivable = false;
    recompute_cost cost;
    std::vector<use> uses;
};

struct kernel {
    /// Only kernels with a core have one.
    std::optional<kernel_domain> domain;
    std::vector<expr> dims;
    /// A kernel reads only from kernels of lower rank.
    std::pair<std::optional<std::size_t>, std::size_t> rank;
    std::size_t operands = 0;
    std::vector<instruction_ref> results;
};

bool is_source(instruction_ref ins) { return ins->is_parameter() || ins->is_literal(); }
bool is_simple_view(instruction_ref ins) { return ins->get_operator().is_view() && ins->inputs().size() == 1; }

int ops_of(instruction_ref ins) {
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
        return recompute_cost::cheap_ops + 1;
    case div:
    case sqrt:
    case rsqrt:
        return recompute_cost::cheap_ops / 2;
    default:
        return 1;
    }
}

class planner {
public:
    explicit planner(const module& m) : order_(m.instructions()), returns_(m.get_returns()) {
        std::erase_if(order_, [](instruction_ref ins) { return ins->is_return(); });
        for (std::size_t i = 0; i < order_.size(); ++i)
            nodes_[order_[i]].position = i;
        for (instruction_ref ins : returns_)
            at(ins).returned = true;
    }

    std::vector<planned_kernel> run() {
        std::ranges::for_each(order_, [&](instruction_ref ins) { place(ins); });
        std::ranges::for_each(order_, [&](instruction_ref ins) { find_derivable(ins); });
        std::for_each(order_.rbegin(), order_.rend(), [&](instruction_ref ins) { trim(ins); });
        std::ranges::for_each(order_, [&](instruction_ref ins) { find_cost(ins); });
        std::for_each(order_.rbegin(), order_.rend(), [&](instruction_ref ins) { settle(ins); });
        return schedule();
    }

private:
    node& at(instruction_ref ins) { return nodes_.at(ins); }

    bool placed_together(instruction_ref a, instruction_ref b) {
        return !b->is_return() && at(a).placed && at(b).placed && at(a).home == at(b).home;
    }
    bool is_used_elsewhere(instruction_ref ins) {
        return !std::ranges::all_of(ins->outputs(), [&](instruction_ref user) { return placed_together(ins, user); });
    }

    void place(instruction_ref ins) {
        node& self = at(ins);
        for (instruction_ref input : ins->inputs())
            self.newest = std::max(self.newest, at(input).newest);
        const auto is_ready = [&](instruction_ref input) {
            return at(input).newest != self.newest || at(input).placed;
        };
        if (self.newest && !ins->is<op::dot>() && std::ranges::all_of(ins->inputs(), is_ready)) {
            auto& domain = kernels_[*self.newest].domain;
            self.placed = domain && domain->placed_count() < most_placed && domain->try_place(ins);
        }
        if (!self.placed && (ins->is<op::dot>() || ins->is<op::reduce>())) {
            self.newest = kernels_.size();
            self.placed = true;
            kernel_domain domain = kernel_domain::around(ins);
            std::vector<expr> dims = domain.dims();
            kernels_.push_back({.domain = std::move(domain), .dims = std::move(dims), .rank = {self.newest, 0}});
        }
        if (self.placed)
            self.home = self.newest;
    }

    void find_derivable(instruction_ref ins) {
        const auto is_at_hand = [&](instruction_ref input) {
            return placed_together(input, ins) ? at(input).derivable || is_used_elsewhere(input)
                                               : uniform_value(input).has_value();
        };
        at(ins).derivable = at(ins).placed && (is_elementwise(ins) || is_simple_view(ins)) && ops_of(ins) <= 1 &&
                            std::ranges::all_of(ins->inputs(), is_at_hand);
    }

    void trim(instruction_ref ins) {
        node& self = at(ins);
        self.feeds_product = std::ranges::any_of(ins->outputs(), [&](instruction_ref user) {
            return user->is<op::dot>() || (is_simple_view(user) && at(user).feeds_product);
        });
        if (!self.placed || self.returned ||
            std::ranges::any_of(ins->outputs(), [&](instruction_ref user) { return placed_together(ins, user); }))
            return;
        const bool widens = ins->is<op::convert>() && size_of(ins->type()) > size_of(ins->input(0)->type());
        if (is_simple_view(ins) || ((widens || self.derivable) && !self.feeds_product)) {
            self.placed = false;
            self.home.reset();
        }
    }

    void find_cost(instruction_ref ins) {
        recompute_cost& cost = at(ins).cost;
        if (at(ins).placed || is_source(ins)) {
            cost.loads = is_scalar_literal(ins) ? 0 : 1;
            return;
        }
        cost.add({.ops = ops_of(ins)});
        for (const instruction_ref& input : ins->inputs())
            if (&input == ins->inputs().data() || input != ins->input(0) || !is_elementwise(ins))
                cost.add(at(input).cost);
    }

    void add_use(instruction_ref ins, const use& next) {
        if (is_source(ins) || at(ins).placed)
            return;
        at(ins).uses.push_back(next);
    }

    /// Tells the inputs of `ins` that it is computed for `own`.
    void pass_on(instruction_ref ins, use own) {
        ++own.depth;
        own.reshapes += ins->is<op::reshape>() ? 1 : 0;
        own.by_product = own.by_product || ins->is<op::dot>();
        const bool moves = !is_elementwise(ins) && !ins->is<op::reduce>();
        own.repeated = own.repeated || (moves && !is_rearrangement(ins) && !ins->is<op::slice>() &&
                                        !ins->is<op::concat>() && !ins->is<op::pad>());
        for (std::size_t slot = 0; slot < ins->inputs().size(); ++slot) {
            use next = own;
            if (moves)
                next.path = hash_combine(hash_combine(own.path, at(ins).position), slot) | 1U;
            add_use(ins->input(slot), next);
        }
    }

    void settle_placed(instruction_ref ins, std::size_t home) {
        kernel& owner = kernels_[home];
        use own{.kernel = home};
        if (owner.domain && !ins->is<op::reduce>() && !owner.domain->is_aligned(ins))
            for (const expr& each : owner.domain->index_of(ins, owner.domain->position()))
                own.path = hash_combine(own.path, each.hash()) | 1U;
        // A value with no dimensions has no index to tell it by.
        own.path |= static_cast<std::size_t>(ins->dims() != owner.dims && !ins->is<op::reduce>());
        if (is_used_elsewhere(ins))
            owner.results.push_back(ins);
        owner.operands += ins->inputs().size();
        pass_on(ins, own);
    }

    static void merge_equal_uses(std::vector<use>& uses) {
        std::ranges::sort(uses, {}, [](const use& u) { return std::pair{u.kernel, u.path}; });
        std::vector<use> merged;
        for (const use& next : uses) {
            if (merged.empty() || merged.back().kernel != next.kernel || merged.back().path != next.path)
                merged.push_back(next);
            merged.back().depth = std::max(merged.back().depth, next.depth);
        }
        uses = std::move(merged);
    }

    bool fits(instruction_ref ins, const std::vector<use>& uses) const {
        const std::size_t more = std::max<std::size_t>(ins->inputs().size(), 1) - 1;
        for (std::size_t i = 0; i < uses.size(); ++i) {
            const use& each = uses[i];
            if (each.depth >= most_depth || (ins->is<op::reshape>() && each.reshapes >= most_reshapes) ||
                (more > 0 && kernels_[each.kernel].operands + more > most_operands) ||
                (i >= most_copies && uses[i - most_copies].kernel == each.kernel))
                return false;
        }
        return true;
    }

    bool should_recompute(instruction_ref ins) {
        const node& self = at(ins);
        const std::vector<use>& uses = self.uses;
        if (self.returned || !fits(ins, uses))
            return false;
        if (is_simple_view(ins))
            return true;
        // A product reads each element of an operand many times, and fastest straight from memory.
        if (std::ranges::any_of(uses, &use::by_product))
            return false;
        if (uses.size() == 1 && !uses.front().repeated)
            return true;
        const bool one_kernel = uses.front().kernel == uses.back().kernel;
        return self.cost.ops <= recompute_cost::cheap_ops && (one_kernel || self.cost.loads <= 1);
    }

    /// The first kernel that needs `ins`, if it can write it out as it goes.
    std::optional<use> find_host(instruction_ref ins) {
        const std::vector<use>& uses = at(ins).uses;
        if (uses.empty())
            return std::nullopt;
        const std::size_t first =
            std::ranges::min(uses, {}, [&](const use& each) { return kernels_[each.kernel].rank; }).kernel;
        std::vector<use> there;
        std::ranges::copy_if(uses, std::back_inserter(there), [&](const use& each) { return each.kernel == first; });
        const kernel& host = kernels_[first];
        if (there.size() != 1 || there[0].path != 0 || host.dims != ins->dims() || !fits(ins, there) ||
            host.operands >= most_operands)
            return std::nullopt;
        return there[0];
    }

    void settle(instruction_ref ins) {
        node& self = at(ins);
        if (is_source(ins))
            return;
        if (self.placed && self.home) {
            settle_placed(ins, *self.home);
            return;
        }
        merge_equal_uses(self.uses);
        if (!should_recompute(ins)) {
            const std::optional<use> host = find_host(ins);
            if (!host)
                kernels_.push_back({.dims = ins->dims(), .rank = {self.newest, self.position + 1}});
            self.uses = {host.value_or(use{.kernel = kernels_.size() - 1})};
            self.home = self.uses[0].kernel;
            kernels_[self.uses[0].kernel].results.push_back(ins);
            ++kernels_[self.uses[0].kernel].operands;
        }
        for (const use& each : self.uses) {
            kernels_[each.kernel].operands += std::max<std::size_t>(ins->inputs().size(), 1) - 1;
            pass_on(ins, each);
        }
        self.uses = {};
    }

    planned_kernel gather_body(std::size_t number) {
        const kernel& source = kernels_[number];
        planned_kernel plan{.family = source.domain ? source.domain->family() : kernel_family::map,
                            .results = {source.results.rbegin(), source.results.rend()}};
        std::unordered_set<instruction_ref> seen;
        for (std::vector<instruction_ref> pending = plan.results; !pending.empty();) {
            instruction_ref ins = pending.back();
            pending.pop_back();
            if (!seen.insert(ins).second)
                continue;
            if (is_source(ins) ? !is_scalar_literal(ins) : at(ins).home.value_or(number) != number) {
                plan.inputs.push_back(ins);
                continue;
            }
            plan.body.push_back(ins);
            pending.insert(pending.end(), ins->inputs().rbegin(), ins->inputs().rend());
        }
        std::ranges::sort(plan.body, {}, [&](instruction_ref ins) { return at(ins).position; });
        return plan;
    }

    /// Kernels with a core keep the module's order. A map kernel waits until it is needed, to keep scratch small.
    std::vector<planned_kernel> schedule() {
        std::vector<std::size_t> pending;
        for (auto ins = returns_.rbegin(); ins != returns_.rend(); ++ins)
            if (const auto home = at(*ins).home)
                pending.push_back(*home);
        for (std::size_t number = kernels_.size(); number-- > 0;)
            if (kernels_[number].domain)
                pending.push_back(number);

        enum class progress : std::uint8_t { waiting, opened, done };
        std::vector<progress> states(kernels_.size());
        std::vector<planned_kernel> opened(kernels_.size());
        std::vector<planned_kernel> done;
        while (!pending.empty()) {
            const std::size_t number = pending.back();
            if (states[number] == progress::waiting) {
                states[number] = progress::opened;
                opened[number] = gather_body(number);
                for (instruction_ref input : opened[number].inputs)
                    if (const auto home = at(input).home)
                        pending.push_back(*home);
                continue;
            }
            pending.pop_back();
            if (states[number] == progress::opened)
                done.push_back(std::move(opened[number]));
            states[number] = progress::done;
        }
        return done;
    }

    std::vector<instruction_ref> order_;
    std::vector<instruction_ref> returns_;
    std::unordered_map<instruction_ref, node> nodes_;
    std::vector<kernel> kernels_;
};

} // namespace

std::vector<planned_kernel> plan_fusion(const module& m) { return planner{m}.run(); }

} // namespace ingot
