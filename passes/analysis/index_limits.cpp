#include "passes/analysis/index_limits.hpp"

#include "passes/control/stages.hpp"
#include "passes/passes.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/group.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

namespace ingot {
namespace {

bool holds_integers(instruction_ref ins) { return ins->type() != tuple_type && is_integer(ins->type()); }

/// Follows the integer values that end up as indices back to their sources.
class limit_finder {
public:
    explicit limit_finder(const module& primitives) {
        for (instruction_ref parameter : primitives.get_parameters())
            known_sizes_.insert(parameter->dims().begin(), parameter->dims().end());
        visit(primitives);
    }

    std::optional<expr> of(instruction_ref ins) const {
        const auto found = limits_.find(ins);
        return found == limits_.end() ? std::nullopt : std::optional(found->second);
    }

private:
    void visit(const module& m) {
        const std::vector<instruction_ref> all = m.instructions();
        for (instruction_ref ins : std::views::reverse(all))
            visit(ins);
    }

    void visit_control(instruction_ref ins) {
        constexpr std::int64_t small_size = 4;
        if (ins->is<op::read_sizes>())
            limit(ins->input(0), small_size);
        for (module_ref body : ins->module_inputs()) {
            const std::vector<instruction_ref> results = body->get_returns();
            for (instruction_ref element : ins->outputs())
                if (const auto largest = of(element))
                    limit(results.at(static_cast<std::size_t>(element->as<op::get_tuple_elem>().index)), *largest);
            visit(*body);
            const std::vector<instruction_ref>& parameters = body->get_parameters();
            for (std::size_t i = 0; i < parameters.size(); ++i)
                if (const auto largest = of(parameters[i]))
                    limit(ins->input(ins->inputs().size() - parameters.size() + i), *largest);
        }
    }

    void visit(instruction_ref ins) {
        if (op::is_control(ins) || ins->is<op::group>())
            visit_control(ins);
        const std::vector<bool> is_index = ins->get_operator().is_view() ? limit_lookups(ins) : std::vector<bool>{};
        const auto largest = of(ins);
        if (!largest)
            return;
        const bool keeps_values = ins->get_operator().is_view() || ins->name() == "convert" || ins->name() == "where" ||
                                  ins->name() == "min" || ins->name() == "max";
        for (std::size_t i = 0; i < ins->inputs().size(); ++i) {
            // An offset or a length that arithmetic turns into an index is safest when it is small.
            if (is_index.empty() || !is_index[i])
                limit(ins->input(i), keeps_values ? *largest : 0);
        }
    }

    /// Returns for each input of a view whether it holds indices.
    std::vector<bool> limit_lookups(instruction_ref view) {
        const std::vector<shape> inputs = view->input_shapes();
        std::vector<bool> is_index(inputs.size());
        if (inputs.size() < 2)
            return is_index;
        const auto lookup = [&](std::size_t input, const tensor_index&, const expr& extent) {
            is_index[input] = true;
            if (std::ranges::all_of(extent.symbols(), [&](const expr& size) { return known_sizes_.contains(size); }))
                limit(view->input(input), max(extent - 1, 0));
            return expr::index(to_text("lookup", lookups_++), extent);
        };
        view->get_operator().source_of({inputs, view->get_shape(), index_symbols("i", view->dims()), lookup});
        return is_index;
    }

    void limit(instruction_ref ins, const expr& largest) {
        if (!holds_integers(ins))
            return;
        const auto type_limit = static_cast<std::int64_t>(round_to(ins->type(), expr::largest_size));
        expr& so_far = limits_.try_emplace(ins, type_limit).first->second;
        so_far = min(so_far, largest);
    }

    std::unordered_set<expr> known_sizes_;
    std::unordered_map<instruction_ref, expr> limits_;
    std::size_t lookups_ = 0;
};

} // namespace

std::map<std::string, expr> index_limits_of(const program& p) {
    if (std::ranges::none_of(p.get_main_module()->get_parameters(), holds_integers))
        return {};
    program primitives = p;
    run_passes(primitives, {passes::in_stages(passes::decompose{})});
    const limit_finder found(*primitives.get_main_module());
    std::map<std::string, expr> limits;
    for (instruction_ref parameter : primitives.get_main_module()->get_parameters())
        if (const auto largest = found.of(parameter))
            limits.emplace(parameter->parameter_name(), *largest);
    return limits;
}

} // namespace ingot
