// Fusion takes three walks over the module.
//
// 1. Forwards, each product and reduction starts a kernel, and takes in whatever follows it element for element.
//    An instruction can only join the newest kernel that it depends on, so kernels never form a cycle.
// 2. Backwards, a kernel gives up the tail that its readers can compute more cheaply than it can store, and
//    each concat that has to be stored is left to the kernels of its parts, if they can write it in place.
// 3. Backwards, each instruction that is still free is either recomputed by every kernel that needs it, or stored:
//    by the first of those kernels if that computes each element once anyway, else by a map kernel of its own.
#include "passes/fusion/fusion_plan.hpp"

#include "passes/fusion/fusion_state.hpp"
#include "passes/fusion/ordering_cores.hpp"
#include "passes/memory/storage.hpp"
#include "src/base/expr_node.hpp"
#include "src/ops/attention/caches.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/entropy.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/ordering/updates.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/reductions/inline_sum.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace ingot {
namespace {

using fusion::cheap_ops;
using fusion::is_simple_view;
using fusion::is_source;
using fusion::kernel;
using fusion::most_operands;
using fusion::node;

// These keep a kernel's code and its generator's recursion small.
constexpr int most_depth = 200;
constexpr std::size_t most_copies = 16;
/// Reading twice as much of such a value costs less than a launch that stores it.
constexpr std::int64_t tiny_elements = 1024;
constexpr std::int64_t many_repeats = 4096;

/// What recomputing a free instruction costs, if none of the free instructions before it is stored.
struct recompute_cost {
    int ops = 0;
    int loads = 0;
    /// It comes from inputs and literals alone.
    bool from_sources = true;
    /// On the way it is unpacked, or widened from a literal of bytes, so storing it would undo its quantisation.
    bool decodes = false;
    /// It is an `inline_sum` or follows one, so it is never stored.
    bool is_inline = false;

    bool is_decoding() const { return decodes && from_sources && ops <= cheap_ops; }

    void add(const recompute_cost& more) {
        ops = std::min(ops + more.ops, cheap_ops + 1);
        loads = std::min(loads + more.loads, cheap_ops + 1);
        from_sources = from_sources && more.from_sources;
        decodes = decodes || more.decodes;
        is_inline = is_inline || more.is_inline;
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
    /// It is a broadcast that is needed at only one of the positions that it repeats to.
    bool selected = false;
    /// It is on the way to weights that are decoded where they are read.
    bool for_decoding = false;
    /// It is on the way to an attention's scores.
    bool for_scores = false;
    /// It is on the way to an attention's keys or values.
    bool for_keys = false;
    /// It is a product's right operand, or that with its last two dimensions swapped.
    bool for_matrices = false;
    int depth = 0;
    int reshapes = 0;
};

bool decodes_weights(instruction_ref ins) {
    if (!ins->is<op::convert>() || size_of(ins->type()) == 1)
        return ins->is<op::extract_bits>();
    instruction_ref codes = ins->input(0);
    while (is_simple_view(codes) && !codes->is<op::multibroadcast>())
        codes = codes->input(0);
    return codes->is_literal() && codes->dims().size() >= 2 && size_of(codes->type()) == 1 &&
           codes->type() != bool_type;
}

/// How many of its innermost dimensions a lookup takes whole. 0 for any other op.
std::size_t whole_dims_of(instruction_ref ins) {
    if (ins->name() == "gathernd")
        return ins->dims().size() + 1 - ins->input(1)->dims().size();
    if (!ins->is<op::gather>())
        return ins->name() == "gather_matrices" ? 2 : 0;
    const std::size_t rank = ins->input(0)->dims().size();
    return rank - 1 - normalize_axis(ins->as<op::gather>().axis, rank);
}

/// True for a cache that is read through a table of pages, or that has codes, and is then at most decoded.
bool is_read_from_cache(instruction_ref ins, int depth = 0) {
    constexpr int deepest = 10;
    const bool is_cache = ins->is_parameter() || op::is_cache_in_place(ins) || ins->is<op::scatter_in_place>();
    if (whole_dims_of(ins) >= 1 || (is_cache && size_of(ins->type()) == 1 && ins->type() != bool_type))
        return true;
    const bool passes = is_simple_view(ins) || ins->is<op::convert>() || ins->is<op::extract_bits>() ||
                        ins->name() == "mul" || ins->name() == "sub";
    // A scale or a zero point is the same for many elements.
    const bool decodes = !ins->is<op::pointwise>() || (passes && ins->input(1)->is<op::multibroadcast>() &&
                                                       !ins->input(0)->is<op::multibroadcast>());
    return passes && decodes && depth < deepest && is_read_from_cache(ins->input(0), depth + 1);
}

class planner {
public:
    planner(const module& m, const passes::fuse& target)
        : plan_(fusion::place_around_cores(m, target)), returns_(m.get_returns()) {}

    std::vector<planned_kernel> run() {
        std::ranges::for_each(plan_.order, [&](instruction_ref ins) { find_cost(ins); });
        std::for_each(plan_.order.rbegin(), plan_.order.rend(), [&](instruction_ref ins) { settle(ins); });
        return schedule();
    }

private:
    node& at(instruction_ref ins) { return plan_.at(ins); }

    void find_cost(instruction_ref ins) {
        recompute_cost& cost = costs_[ins];
        if (at(ins).placed || at(ins).in_place || is_source(ins) || ins->is<op::stored_transpose>()) {
            cost.loads = is_scalar_literal(ins) ? 0 : 1;
            cost.from_sources = is_source(ins);
            return;
        }
        cost.add({.ops = fusion::ops_of(ins), .decodes = decodes_weights(ins), .is_inline = ins->is<op::inline_sum>()});
        for (const instruction_ref& input : ins->inputs())
            if (&input == ins->inputs().data() || input != ins->input(0) || !is_elementwise(ins))
                cost.add(costs_.at(input));
        // Its input will be stored, rather than computed for each repeat.
        if (ins->is<op::multibroadcast>() && cost.ops > cheap_ops && !cost.is_inline && !cost.decodes &&
            ins->get_shape().element_count() != ins->input(0)->get_shape().element_count())
            cost = {.loads = 1, .from_sources = false};
        // What is repeated so often, as a norm's mean is, comes from the cache.
        if (ins->is<op::multibroadcast>() && ins->input(0)->get_shape().element_count() != 1 &&
            typical_value(ins->get_shape().element_count()) / many_repeats >=
                typical_value(ins->input(0)->get_shape().element_count()))
            cost.loads = 0;
    }

    void add_use(instruction_ref ins, const use& next) {
        if (is_source(ins) || at(ins).placed)
            return;
        uses_[ins].push_back(next);
    }

    /// An attention reads its operands as a product does, and each score and bound once. The few queries of a step of
    /// decoding are not worth a launch of their own.
    void pass_on_in_attention(instruction_ref ins, const use& own) {
        if (ins->is<op::attention>() && ins->as<op::attention>().result != "values")
            return;
        constexpr std::int64_t few_queries = 16;
        const bool has_many_queries = ins->dims()[ins->dims().size() - 2].range().high > few_queries;
        for (std::size_t slot = 0; slot < ins->inputs().size(); ++slot) {
            instruction_ref input = ins->input(slot);
            const std::size_t path = at(input).is_score ? 1 : hash_combine(at(ins).position, slot) | 1U;
            const bool is_operand = slot == 1 || (slot == 0 && ins->is<op::attention_scores>() && has_many_queries);
            add_use(input, {.kernel = own.kernel,
                            .path = path,
                            .repeated = is_operand,
                            .by_product = is_operand,
                            .for_scores = at(input).is_score,
                            .for_keys = slot == 1});
        }
    }

    /// Tells the inputs of `ins` that it is computed for `own`.
    void pass_on(instruction_ref ins, use own) {
        if (ins->is<op::attention>() || ins->is<op::attention_scores>()) {
            pass_on_in_attention(ins, own);
            return;
        }
        ++own.depth;
        own.reshapes += ins->is<op::reshape>() ? 1 : 0;
        own.for_decoding = own.for_decoding || costs_.at(ins).is_decoding();
        own.by_product =
            (own.by_product || is_product(ins)) && !ins->is<op::staged_transpose>() && !costs_.at(ins).is_inline;
        // A sort reads each key as often as a product does an operand.
        own.by_product = own.by_product || (ordering_family(ins) == kernel_family::sort && !reads_once(ins));
        const bool moves = !is_elementwise(ins) && !ins->is<op::reduce>();
        const bool repeats = moves && !own.selected && !is_rearrangement(ins) && !ins->is<op::slice>() &&
                             !ins->is<op::concat>() && !ins->is<op::pad>() && !reads_once(ins);
        for (std::size_t slot = 0; slot < ins->inputs().size(); ++slot) {
            use next = own;
            const bool is_read_once =
                slot == 0 ? ins->is<op::stored_rows>() : slot == 1 && ins->is<op::reduce_segments>();
            next.repeated = own.repeated || (repeats && !is_read_once);
            next.selected = slot == 1 && selects_one_position(ins);
            next.for_matrices = is_product(ins) ? slot == 1 : own.for_matrices && is_matrix_transpose(ins);
            if (moves)
                next.path = hash_combine(hash_combine(own.path, at(ins).position), slot) | 1U;
            add_use(ins->input(slot), next);
        }
    }

    void settle_placed(instruction_ref ins, std::size_t home) {
        kernel& owner = plan_.kernels[home];
        if (owner.existing != nullptr)
            return;
        use own{.kernel = home};
        if (owner.domain && !ins->is<op::reduce>() && !owner.domain->is_aligned(ins))
            for (const expr& each : owner.domain->index_of(ins, owner.domain->position()))
                own.path = hash_combine(own.path, each.hash()) | 1U;
        // A value with no dimensions has no index to tell it by.
        own.path |= static_cast<std::size_t>(ins->dims() != owner.dims && !ins->is<op::reduce>());
        if (plan_.is_used_elsewhere(ins))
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
        const std::size_t more = fusion::operands_of(ins);
        for (std::size_t i = 0; i < uses.size(); ++i) {
            const use& each = uses[i];
            if (each.depth >= most_depth || (ins->is<op::reshape>() && each.reshapes >= most_reshapes) ||
                (more > 0 && plan_.kernels[each.kernel].operands + more > most_operands) ||
                (i >= most_copies && uses[i - most_copies].kernel == each.kernel))
                return false;
        }
        return true;
    }

    bool should_recompute(instruction_ref ins) {
        const std::vector<use>& uses = uses_[ins];
        if (at(ins).is_score)
            return true;
        if (at(ins).pinned || !fits(ins, uses))
            return false;
        if (is_simple_view(ins) || (plan_.target.is_group && !ins->is<op::entropy>()))
            return true;
        if (!plan_.target.joins_ops)
            return false;
        if (costs_.at(ins).is_inline || costs_.at(ins).is_decoding() || std::ranges::all_of(uses, &use::for_decoding))
            return true;
        // A loader looks up a row of keys, or a product's whole matrix, once for all its elements.
        if ((std::ranges::all_of(uses, &use::for_keys) &&
             (is_read_from_cache(ins) || (fusion::widens(ins) && ins->type() == float_type))) ||
            (std::ranges::all_of(uses, &use::for_matrices) && whole_dims_of(ins) >= 2))
            return true;
        // A product reads each element of an operand many times, and fastest straight from memory.
        if (std::ranges::any_of(uses, &use::by_product))
            return false;
        if ((uses.size() == 1 && !uses.front().repeated) || fusion::widens(ins))
            return true;
        const bool one_kernel = uses.front().kernel == uses.back().kernel;
        // A lookup checks each index, which is too much to do for each score in every layer, as for a mask.
        if (!one_kernel && ins->get_operator().is_view() && !ins->is<op::concat>() &&
            std::ranges::all_of(uses, &use::repeated) && std::ranges::any_of(uses, &use::for_scores))
            return false;
        const recompute_cost& cost = costs_.at(ins);
        // An epilogue has no time for what depends only on the channel, such as a batch norm's scale.
        const auto is_in_epilogue = [&](const use& each) {
            const auto& domain = plan_.kernels[each.kernel].domain;
            return each.repeated && domain && domain->family() == kernel_family::contract;
        };
        if (cost.from_sources && cost.loads > 1 && cost.ops > cheap_ops / 2 &&
            std::ranges::any_of(uses, is_in_epilogue))
            return false;
        const bool is_tiny = ins->get_shape().element_count().range().high <= tiny_elements;
        return cost.ops <= cheap_ops && (one_kernel || cost.loads <= 1 || (is_tiny && cost.loads <= 2));
    }

    /// The first kernel that needs `ins`, if it can write it out as it goes.
    std::optional<use> find_host(instruction_ref ins) {
        const std::vector<use>& uses = uses_[ins];
        // The host might read the concat that `ins` is a part of, or follow the existing kernel that reads `ins`.
        const auto comes_first = [&](instruction_ref user) {
            return !user->is_return() && (at(user).in_place || is_kernel(user));
        };
        if (!plan_.target.joins_ops || std::ranges::any_of(ins->outputs(), comes_first))
            return std::nullopt;
        const std::size_t first =
            std::ranges::min(uses, {}, [&](const use& each) { return plan_.kernels[each.kernel].rank; }).kernel;
        std::vector<use> there;
        std::ranges::copy_if(uses, std::back_inserter(there), [&](const use& each) { return each.kernel == first; });
        const kernel& host = plan_.kernels[first];
        if (there.size() != 1 || there[0].path != 0 || host.dims != ins->dims() || !fits(ins, there) ||
            host.operands >= most_operands)
            return std::nullopt;
        return there[0];
    }

    /// In a group, results that need neither each other nor a core share the map that walks their dimensions.
    std::optional<use> find_sibling(instruction_ref ins) {
        if (!plan_.target.is_group || at(ins).newest)
            return std::nullopt;
        const auto found = std::ranges::find_if(plan_.kernels, [&](const kernel& each) {
            return !each.domain && each.existing == nullptr && each.dims == ins->dims() &&
                   each.operands < most_operands;
        });
        if (found == plan_.kernels.end())
            return std::nullopt;
        return use{.kernel = static_cast<std::size_t>(found - plan_.kernels.begin())};
    }

    std::size_t add_kernel_for(instruction_ref ins) {
        plan_.kernels.push_back({.dims = ins->dims(), .rank = {at(ins).newest, at(ins).position + 1}});
        return plan_.kernels.size() - 1;
    }

    void store_in(std::size_t home, instruction_ref ins) {
        at(ins).home = home;
        plan_.kernels[home].results.push_back(ins);
        ++plan_.kernels[home].operands;
    }

    void settle_free(instruction_ref ins) {
        std::vector<use>& uses = uses_[ins];
        merge_equal_uses(uses);
        if (!should_recompute(ins)) {
            const std::optional<use> host = uses.empty() ? find_sibling(ins) : find_host(ins);
            uses = {host ? *host : use{.kernel = add_kernel_for(ins)}};
            store_in(uses[0].kernel, ins);
        }
        for (const use& each : uses) {
            plan_.kernels[each.kernel].operands += fusion::operands_of(ins);
            pass_on(ins, each);
        }
    }

    void settle(instruction_ref ins) {
        const node& self = at(ins);
        if (self.placed && self.home)
            settle_placed(ins, *self.home);
        else if (self.in_place)
            store_in(add_kernel_for(ins), ins);
        else if (!is_source(ins))
            settle_free(ins);
        uses_.erase(ins);
    }

    planned_kernel gather_body(std::size_t number) {
        const kernel& source = plan_.kernels[number];
        if (source.existing != nullptr)
            return {.inputs = source.existing->inputs(), .existing = source.existing};
        planned_kernel plan{.family = source.domain ? source.domain->family() : kernel_family::map,
                            .results = {source.results.rbegin(), source.results.rend()},
                            .in_place = !source.results.empty() && at(source.results.front()).in_place};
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
        for (instruction_ref ins : std::views::reverse(returns_))
            if (const auto home = at(ins).home)
                pending.push_back(*home);
        for (std::size_t number = plan_.kernels.size(); number-- > 0;)
            if (plan_.kernels[number].domain || plan_.kernels[number].existing != nullptr)
                pending.push_back(number);

        enum class progress : std::uint8_t { waiting, opened, done };
        std::vector<progress> states(plan_.kernels.size());
        std::vector<planned_kernel> opened(plan_.kernels.size());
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

    fusion::state plan_;
    std::vector<instruction_ref> returns_;
    std::unordered_map<instruction_ref, recompute_cost> costs_;
    std::unordered_map<instruction_ref, std::vector<use>> uses_;
};

} // namespace

std::vector<planned_kernel> plan_fusion(const module& m, const passes::fuse& target) {
    return planner{m, target}.run();
}

} // namespace ingot
