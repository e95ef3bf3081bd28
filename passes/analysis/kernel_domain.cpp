#include "passes/analysis/kernel_domain.hpp"

#include "passes/analysis/graph_element.hpp"
#include "passes/fusion/ordering_cores.hpp"
#include "src/base/expr_node.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <bit>

namespace ingot {
namespace {

bool is_core(instruction_ref ins) {
    return is_product(ins) || ins->is<op::reduce>() || ins->is<op::attention>() || ordering_family(ins);
}

/// True for the core of a map: a result of which the kernel also stores a view.
bool is_stored_and_viewed(instruction_ref ins) {
    const auto is_view = [](instruction_ref user) { return !user->is_return() && user->get_operator().is_view(); };
    return is_elementwise(ins) && std::ranges::any_of(ins->outputs(), &instruction::is_return) &&
           std::ranges::any_of(ins->outputs(), is_view);
}

bool is_dual(instruction_ref product, const std::vector<instruction_ref>& cores) {
    return cores.size() == 1 && product->get_operator() == cores[0]->get_operator() &&
           product->input(0) == cores[0]->input(0) && product->get_shape() == cores[0]->get_shape();
}

} // namespace

std::string_view name_of(kernel_family family) {
    switch (family) {
    case kernel_family::map:
        return "map";
    case kernel_family::reduce:
        return "reduce";
    case kernel_family::scan:
        return "scan";
    case kernel_family::sort:
        return "sort";
    case kernel_family::scatter:
        return "scatter";
    case kernel_family::contract:
        return "contract";
    case kernel_family::attention:
        return "attention";
    }
    __builtin_unreachable();
}

kernel_domain kernel_domain::around(instruction_ref core) {
    kernel_domain domain;
    domain.start(core);
    return domain;
}

kernel_domain::kernel_domain(const module& body) {
    const std::vector<instruction_ref> all = body.instructions();
    const bool is_map = std::ranges::none_of(all, is_core);
    for (instruction_ref ins : all) {
        const bool follows_core = std::ranges::any_of(ins->inputs(), [&](auto input) { return is_placed(input); });
        if ((is_map ? is_stored_and_viewed(ins) : is_core(ins)) && cores_.empty())
            start(ins);
        else if ((follows_core || is_core(ins)) && !ins->is_return() && !try_place(ins) && !try_place_group(ins))
            fail(ins->describe(), " cannot be in one kernel with ", cores_.front()->describe());
    }
    if (cores_.empty()) {
        dims_ = body.get_returns().at(0)->dims();
        reduced_.resize(dims_.size());
        position_ = index_symbols("#d", dims_);
    }
}

std::vector<kernel_domain> kernel_domain::paddings(const module& body) const {
    std::vector<kernel_domain> found;
    for (instruction_ref ins : body.instructions()) {
        instruction_ref pad = is_placed(ins) ? placed_.at(ins).pad : nullptr;
        if (pad == ins)
            found.push_back(around(pad));
        else if (pad != nullptr)
            std::ranges::find(found, pad, [](const kernel_domain& each) { return each.cores_[0]; })->try_place(ins);
    }
    return found;
}

void kernel_domain::start(instruction_ref core) {
    const bool reduces = core->is<op::reduce>();
    if (!is_elementwise(core))
        family_ = reduces ? kernel_family::reduce : ordering_family(core).value_or(kernel_family::contract);
    dims_ = reduces ? core->input(0)->dims() : core->dims();
    reduced_ = reduces ? core->as<op::reduce>().reduced(dims_.size()) : std::vector<bool>(dims_.size());
    position_ = index_symbols("#d", dims_);
    cores_.push_back(core);
    placed_.emplace(core, placement{row_of(position_), reduces});
    // An attention's maximum and total have one element for each row of its values.
    if (core->is<op::attention>()) {
        family_ = kernel_family::attention;
        reduced_.back() = true;
    }
}

tensor_index kernel_domain::row_of(tensor_index at) const {
    for (std::size_t i = 0; i < at.size(); ++i)
        if (reduced_[i])
            at[i] = 0;
    return at;
}

bool kernel_domain::is_aligned(instruction_ref ins) const {
    const placement& place = placed_.at(ins);
    return !place.per_row && !place.shifted && place.index == position_ && ins->dims() == dims_;
}

std::optional<kernel_domain::placement> kernel_domain::place_reduction(instruction_ref ins) const {
    instruction_ref input = ins->input(0);
    if (family_ != kernel_family::reduce || !groups_.empty() || input->dims() != dims_ ||
        ins->as<op::reduce>().reduced(dims_.size()) != reduced_ || (is_placed(input) && !is_aligned(input)))
        return std::nullopt;
    return placement{row_of(position_), true};
}

std::optional<kernel_domain::placement> kernel_domain::place_elementwise(instruction_ref ins) const {
    std::optional<placement> result;
    instruction_ref first = nullptr;
    for (instruction_ref input : ins->inputs()) {
        if (!is_placed(input) || input == first)
            continue;
        const placement& next = placed_.at(input);
        if (!result) {
            result = next;
            first = input;
            continue;
        }
        // Two values that agree at every position may still have their holes in different places.
        if (result->index != next.index || result->per_row != next.per_row || result->when != next.when ||
            group_length(first) != group_length(input) || result->pad != nullptr || next.pad != nullptr)
            return std::nullopt;
        result->reshapes = std::max(result->reshapes, next.reshapes);
        result->shifted = result->shifted || next.shifted;
    }
    return result;
}

std::optional<kernel_domain::placement> kernel_domain::place_shift(instruction_ref ins) const {
    placement place = placed_.at(ins->input(0));
    if (ins->is<op::pad>()) {
        if (place.pad != nullptr || product(dims_) == 0 ||
            !std::ranges::all_of(ins->as<op::pad>().pads, is_nonnegative))
            return std::nullopt;
        place.pad = ins;
    }
    const tensor_index own = index_symbols("#s", ins->dims());
    const tensor_index source = sources_of(ins, own).at(0).index;
    for (std::size_t i = 0; i < own.size(); ++i) {
        const expr shift = source[i] - own[i];
        if (has_index(shift))
            return std::nullopt;
        expr& index = place.index[i];
        index = index - shift;
        if (ins->is<op::slice>() && shift != 0)
            place.when = both(place.when, less_equal(0, index));
        if (ins->is<op::slice>() && shift + ins->dims()[i] != ins->input(0)->dims()[i])
            place.when = both(place.when, less(index, ins->dims()[i]));
    }
    place.shifted = true;
    return place;
}

std::optional<kernel_domain::placement> kernel_domain::place_view(instruction_ref ins) const {
    if (ins->inputs().size() != 1 || !is_placed(ins->input(0)))
        return std::nullopt;
    instruction_ref input = ins->input(0);
    placement from = placed_.at(input);
    if (ins->is<op::slice>() || ins->is<op::pad>())
        return from.group == nullptr ? place_shift(ins) : std::nullopt;
    if (ins->is<op::transpose>()) {
        from.index = permute(from.index, ins->as<op::transpose>().permutation);
        return from;
    }
    if (ins->is<op::reshape>() && from.reshapes++ < most_reshapes) {
        from.index = reshape_index(from.index, input->dims(), ins->dims());
        return from;
    }
    if (ins->is<op::multibroadcast>() && from.group != nullptr && input->dims() == from.group->dims() &&
        from.index == placed_.at(from.group).index && ins->dims() == from.group->input(0)->dims())
        return placed_.at(from.group->input(0));
    if (ins->is<op::multibroadcast>() && from.per_row && !from.shifted && ins->dims() == dims_) {
        // Each position must get the value of its own row.
        if (sources_of(ins, position_).at(0).index == from.index)
            return placement{position_};
    }
    return std::nullopt;
}

bool kernel_domain::try_place(instruction_ref ins) {
    if (works_in_result(cores_.front()))
        return false;
    std::optional<placement> place;
    if (ins->is<op::reduce>())
        place = place_reduction(ins);
    else if (ins->is<op::attention>() && family_ == kernel_family::attention && ins->inputs() == cores_[0]->inputs())
        place = placement{row_of(position_), true};
    else if (is_product(ins))
        place = is_dual(ins, cores_) ? std::optional{placement{position_}} : std::nullopt;
    else
        place = is_elementwise(ins) ? place_elementwise(ins) : place_view(ins);
    if (!place)
        return false;
    if (is_core(ins))
        cores_.push_back(ins);
    placed_.emplace(ins, std::move(*place));
    return true;
}

bool kernel_domain::try_place_group(instruction_ref ins) {
    // One vector never spans two groups, and one warp always holds a whole group.
    constexpr std::int64_t shortest = 16;
    constexpr std::int64_t longest = 256;
    if (family_ != kernel_family::reduce || dims_.empty() || !reduced_.back() || !ins->is<op::reduce>() ||
        !is_placed(ins->input(0)) || ins->dims().empty())
        return false;
    const std::vector<expr>& dims = ins->input(0)->dims();
    const std::int64_t length = dims.back().is_constant() ? dims.back().constant() : 0;
    placement place = placed_.at(ins->input(0));
    if (length < shortest || length > longest || !std::has_single_bit(static_cast<std::uint64_t>(length)) ||
        content(dims_.back()) % length != 0 || place.per_row || place.shifted || place.group != nullptr ||
        !std::equal(dims.begin(), dims.end() - 1, ins->dims().begin()) || ins->dims().back() != 1)
        return false;

    const expr member = expr::index("#member", length);
    tensor_index at = position_;
    at.back() = expr::index("#group", dims_.back() / length) * length + member;
    const tensor_index index = index_of(ins->input(0), at);
    if (index.back() != member ||
        std::any_of(index.begin(), index.end() - 1, [&](const expr& i) { return i.depends_on(member); }))
        return false;
    place.index.back() = 0;
    place.group = ins;
    groups_.push_back(ins);
    placed_.emplace(ins, std::move(place));
    return true;
}

int kernel_domain::group_length(instruction_ref ins) const {
    instruction_ref group = is_placed(ins) ? placed_.at(ins).group : nullptr;
    return group == nullptr ? 1 : static_cast<int>(group->input(0)->dims().back().constant());
}

tensor_index kernel_domain::index_of(instruction_ref ins, const tensor_index& at) const {
    const auto found = placed_.find(ins);
    if (found == placed_.end() || found->second.index == position_)
        return at;
    tensor_index index = found->second.index;
    for (expr& each : index)
        each = recombine(moved_to(each, at));
    return index;
}

expr kernel_domain::condition_of(instruction_ref ins, const tensor_index& at) const {
    return is_placed(ins) ? moved_to(placed_.at(ins).when, at) : 1;
}

expr kernel_domain::moved_to(const expr& e, const tensor_index& at) const {
    return e.transform([&](const expr& symbol) {
        const auto own = std::ranges::find(position_, symbol);
        return own == position_.end() ? symbol : at[static_cast<std::size_t>(own - position_.begin())];
    });
}

tensor_index kernel_domain::position_of(instruction_ref ins, tensor_index index) const {
    while (is_placed(ins) && std::ranges::find(cores_, ins) == cores_.end()) {
        if (ins->is<op::multibroadcast>()) {
            instruction_ref group = placed_.at(ins->input(0)).group;
            if (group == nullptr)
                break;
            ins = group;
        }
        if (is_rearrangement(ins))
            index =
                ins->get_operator().source_of({ins->input_shapes(), ins->get_shape(), index, {}}).sources.at(0).index;
        ins = *std::ranges::find_if(ins->inputs(), [&](instruction_ref input) { return is_placed(input); });
    }
    return index;
}

} // namespace ingot
