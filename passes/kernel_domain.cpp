#include "passes/kernel_domain.hpp"

#include "src/base/expr_node.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>

namespace ingot {
namespace {

bool is_core(instruction_ref ins) { return ins->is<op::dot>() || ins->is<op::reduce>(); }

} // namespace

std::string_view name_of(kernel_family family) {
    switch (family) {
    case kernel_family::map:
        return "map";
    case kernel_family::reduce:
        return "reduce";
    case kernel_family::contract:
        return "contract";
    }
    __builtin_unreachable();
}

kernel_domain kernel_domain::around(instruction_ref core) {
    kernel_domain domain;
    domain.start(core);
    return domain;
}

kernel_domain::kernel_domain(const module& body) {
    for (instruction_ref ins : body.instructions()) {
        const bool follows_core = std::ranges::any_of(ins->inputs(), [&](auto input) { return is_placed(input); });
        if (is_core(ins) && cores_.empty())
            start(ins);
        else if ((follows_core || is_core(ins)) && !ins->is_return() && !try_place(ins))
            fail(ins->describe(), " cannot be in one kernel with ", cores_.front()->describe());
    }
    if (cores_.empty()) {
        dims_ = body.get_returns().at(0)->dims();
        reduced_.resize(dims_.size());
        position_ = index_symbols("#d", dims_);
    }
}

void kernel_domain::start(instruction_ref core) {
    const bool reduces = core->is<op::reduce>();
    family_ = reduces ? kernel_family::reduce : kernel_family::contract;
    dims_ = reduces ? core->input(0)->dims() : core->dims();
    reduced_ = reduces ? core->as<op::reduce>().reduced(dims_.size()) : std::vector<bool>(dims_.size());
    position_ = index_symbols("#d", dims_);
    cores_.push_back(core);
    placed_.emplace(core, placement{row_of(position_), reduces});
}

tensor_index kernel_domain::row_of(tensor_index at) const {
    for (std::size_t i = 0; i < at.size(); ++i)
        if (reduced_[i])
            at[i] = 0;
    return at;
}

bool kernel_domain::is_aligned(instruction_ref ins) const {
    const placement& place = placed_.at(ins);
    return !place.per_row && place.index == position_ && ins->dims() == dims_;
}

std::optional<kernel_domain::placement> kernel_domain::place_reduction(instruction_ref ins) const {
    instruction_ref input = ins->input(0);
    if (family_ != kernel_family::reduce || input->dims() != dims_ ||
        ins->as<op::reduce>().reduced(dims_.size()) != reduced_ || (is_placed(input) && !is_aligned(input)))
        return std::nullopt;
    return placement{row_of(position_), true};
}

std::optional<kernel_domain::placement> kernel_domain::place_elementwise(instruction_ref ins) const {
    std::optional<placement> result;
    for (instruction_ref input : ins->inputs()) {
        const auto found = placed_.find(input);
        if (found == placed_.end())
            continue;
        if (result && (result->index != found->second.index || result->per_row != found->second.per_row))
            return std::nullopt;
        if (!result || found->second.reshapes > result->reshapes)
            result = found->second;
    }
    return result;
}

std::optional<kernel_domain::placement> kernel_domain::place_view(instruction_ref ins) const {
    if (ins->inputs().size() != 1 || !is_placed(ins->input(0)))
        return std::nullopt;
    instruction_ref input = ins->input(0);
    const placement& from = placed_.at(input);
    if (ins->is<op::transpose>())
        return placement{permute(from.index, ins->as<op::transpose>().permutation), from.per_row, from.reshapes};
    if (ins->is<op::reshape>() && from.reshapes < most_reshapes)
        return placement{reshape_index(from.index, input->dims(), ins->dims()), from.per_row, from.reshapes + 1};
    if (ins->is<op::multibroadcast>() && from.per_row && ins->dims() == dims_) {
        // Each position must get the value of its own row.
        const index_map map = ins->get_operator().source_of({ins->input_shapes(), ins->get_shape(), position_, {}});
        if (map.sources.at(0).index == from.index)
            return placement{position_};
    }
    return std::nullopt;
}

bool kernel_domain::try_place(instruction_ref ins) {
    std::optional<placement> place;
    if (ins->is<op::reduce>())
        place = place_reduction(ins);
    else
        place = is_elementwise(ins) ? place_elementwise(ins) : place_view(ins);
    if (!place)
        return false;
    if (is_core(ins))
        cores_.push_back(ins);
    placed_.emplace(ins, std::move(*place));
    return true;
}

tensor_index kernel_domain::index_of(instruction_ref ins, const tensor_index& at) const {
    const auto found = placed_.find(ins);
    if (found == placed_.end() || found->second.index == position_)
        return at;
    tensor_index index = found->second.index;
    for (expr& each : index) {
        each = recombine(each.transform([&](const expr& symbol) {
            const auto own = std::ranges::find(position_, symbol);
            return own == position_.end() ? symbol : at[static_cast<std::size_t>(own - position_.begin())];
        }));
    }
    return index;
}

tensor_index kernel_domain::position_of(instruction_ref ins, tensor_index index) const {
    while (is_placed(ins) && !is_core(ins) && !ins->is<op::multibroadcast>()) {
        if (is_rearrangement(ins))
            index =
                ins->get_operator().source_of({ins->input_shapes(), ins->get_shape(), index, {}}).sources.at(0).index;
        ins = *std::ranges::find_if(ins->inputs(), [&](instruction_ref input) { return is_placed(input); });
    }
    return index;
}

} // namespace ingot
