// This pass only judges where an update in place pays. `scatter_in_place` is a function of its inputs like any op, so
// later passes need not know of it, and `complete_kernels` copies the data if a reader has ended up behind it.
#include "passes/memory/update_in_place.hpp"

#include "passes/control/stages.hpp"
#include "passes/memory/storage.hpp"
#include "passes/memory/strided_writes.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/ordering/updates.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/analysis/constants.hpp>

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace ingot::passes {
namespace {

using value_set = std::unordered_set<instruction_ref>;

/// `roots`, and all that `step` leads to from those.
template <class Step>
value_set closure_of(std::vector<instruction_ref> roots, const Step& step) {
    value_set found;
    while (!roots.empty()) {
        instruction_ref next = roots.back();
        roots.pop_back();
        if (found.insert(next).second)
            std::ranges::copy(step(next), std::back_inserter(roots));
    }
    return found;
}

/// What is computed from the old value and needed after `update`, which must therefore be stored before it. Nothing
/// if that is the old value itself.
std::optional<std::vector<instruction_ref>> early_readers(const module& m, instruction_ref base,
                                                          instruction_ref update) {
    const value_set later = closure_of({update}, std::mem_fn(&instruction::outputs));
    const value_set earlier = closure_of({update}, std::mem_fn(&instruction::inputs));
    // No kernel computes another's product again.
    const auto is_done = [&](instruction_ref ins) {
        return later.contains(ins) || (ins != base && is_product(ins) && earlier.contains(ins));
    };
    const value_set readers = closure_of(
        {base}, [&](instruction_ref ins) { return is_done(ins) ? std::vector<instruction_ref>{} : ins->outputs(); });
    const auto is_late = [&](instruction_ref user) {
        return user != update && (user->is_return() || later.contains(user));
    };
    std::vector<instruction_ref> needed;
    for (instruction_ref ins : m.instructions()) {
        if (!readers.contains(ins) || is_done(ins) || std::ranges::none_of(ins->outputs(), is_late))
            continue;
        while (ins != base && (is_rearrangement(ins) || ins->is<op::multibroadcast>()))
            ins = ins->input(0);
        if (ins == base)
            return std::nullopt;
        if (std::ranges::count(needed, ins) == 0)
            needed.push_back(ins);
    }
    return needed;
}

class rewriter {
public:
    /// Updates of the `inputs` that end in one of the `outputs` need no memory of their own.
    rewriter(module& m, const std::vector<instruction_ref>& inputs, const std::vector<instruction_ref>& outputs)
        : module_(&m), inputs_(inputs.begin(), inputs.end()), to_tied_(edits_behind(outputs)),
          to_output_(edits_behind(m.get_returns())) {}

    void run(bool sorts) {
        for (instruction_ref ins : module_->instructions()) {
            const std::optional<edit> found = as_edit(ins);
            if (!found || !pays(ins, *found))
                continue;
            const auto after = early_readers(*module_, found->base, ins);
            if (!after)
                continue;
            for (instruction_ref reader : *after)
                move_ahead(reader, ins);
            builder b{*module_, ins};
            instruction_ref value = found->base;
            std::vector<instruction_ref> first = *after;
            for (const strided_write& write : found->writes)
                value = add_write(b, value, write, sorts, std::exchange(first, {}));
            for (instruction_ref view : std::views::reverse(found->views))
                value = b.add(view->get_operator(), value);
            module_->replace_instruction(ins, value);
        }
        module_->remove_dead_code();
    }

private:
    static value_set edits_behind(const std::vector<instruction_ref>& outputs) {
        return closure_of(outputs, [](instruction_ref ins) {
            instruction_ref source = is_rearrangement(ins) ? ins->input(0) : edited_input(ins);
            return source == nullptr ? std::vector<instruction_ref>{} : std::vector{source};
        });
    }

    void move_ahead(instruction_ref reader, instruction_ref update) const {
        const std::vector<instruction_ref> all = module_->instructions();
        if (std::ranges::find(all, reader) > std::ranges::find(all, update))
            module_->move_instructions(reader, update);
    }

    bool pays(instruction_ref ins, const edit& found) {
        instruction_ref base = found.base;
        if (base->is_parameter())
            return inputs_.contains(base) && to_tied_.contains(ins);
        // An assignment to a slice costs its readers nothing, unless it has to be stored.
        const bool is_scatter =
            std::ranges::any_of(found.writes, [](const strided_write& each) { return !each.coordinates.empty(); });
        if (!is_scatter && !to_output_.contains(ins))
            return false;
        if (base->is<op::scatter_in_place>())
            return true;
        instruction_ref source = base->is<op::reshape>() ? base->input(0) : base;
        if (source->get_operator().is_view() || constants_.can_eval(source) || (!is_scatter && !is_product(source)))
            return false;
        constexpr int least_ratio = 4;
        expr written = 0;
        for (const strided_write& each : found.writes)
            written = written + product(each.dims);
        return typical_value(written) <= typical_value(base->get_shape().element_count()) / least_ratio;
    }

    module* module_;
    value_set inputs_;
    value_set to_tied_;
    value_set to_output_;
    constant_evaluator constants_;
};

} // namespace

void update_in_place::apply(module& m) const {
    m.ensure_return();
    if (op::has_control(m)) {
        // The runtime knows at each run of a stage whether an input's memory is free to take.
        for (module_ref stage : straight_modules(m))
            rewriter{*stage, stage->get_parameters(), stage->get_returns()}.run(sorts);
        return;
    }
    std::vector<instruction_ref> inputs;
    std::vector<instruction_ref> outputs;
    for (const tie_info& each : resolve_ties(m, tie)) {
        inputs.push_back(m.get_parameters()[each.input]);
        outputs.push_back(m.get_returns()[each.output]);
    }
    rewriter{m, inputs, outputs}.run(sorts);
}

} // namespace ingot::passes
