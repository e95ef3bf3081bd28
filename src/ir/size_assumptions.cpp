#include "src/ir/size_assumptions.hpp"

#include <algorithm>

namespace ingot {

bool size_guard::is_trivial() const {
    return conditions.empty() && std::ranges::all_of(places, [](const auto& each) { return each.second.size() < 2; });
}

bool size_guard::holds(const std::function<std::optional<std::int64_t>(const input_axis&)>& size_at) const {
    symbol_values sizes;
    for (const auto& [name, axes] : places) {
        std::optional<std::int64_t> first;
        for (const input_axis& place : axes) {
            const std::optional<std::int64_t> size = size_at(place);
            if (first && size && size != first)
                return false;
            first = first ? first : size;
        }
        if (first && !conditions.empty())
            sizes.emplace(name, *first);
    }
    return std::ranges::all_of(conditions, [&](const expr& condition) {
        try {
            return condition.evaluate(sizes) != 0;
        } catch (const error&) {
            // A size is missing, or so large that no tensor can have it.
            return true;
        }
    });
}

module_snapshot::module_snapshot(const module& m) : output_names_(m.get_output_names()) { add(m); }

bool module_snapshot::step::operator==(const step& other) const {
    return op == other.op && result == other.result && inputs == other.inputs && data == other.data &&
           !owner.owner_before(other.owner) && !other.owner.owner_before(owner);
}

void module_snapshot::add(const module& m) {
    std::unordered_map<instruction_ref, std::size_t> numbers;
    for (instruction_ref ins : m.instructions()) {
        for (module_ref body : ins->module_inputs())
            add(*body);
        numbers.emplace(ins, steps_.size());
        step& added = steps_.emplace_back(step{ins->get_operator(), ins->get_shape()});
        for (instruction_ref input : ins->inputs())
            added.inputs.push_back(numbers.at(input));
        if (ins->is_literal()) {
            added.data = ins->get_literal().data();
            added.owner = ins->get_literal().get_argument().owner();
        }
    }
}

} // namespace ingot
