#include "passes/simplify/join_weights.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <functional>

namespace ingot::passes {
namespace {

using parts = std::vector<instruction_ref>;

/// The last axis of a reshape's input that has as many elements ahead of it as `axis` of its result. Joining along
/// either puts the same runs of elements side by side.
std::optional<std::size_t> axis_before_reshape(instruction_ref ins, std::size_t axis) {
    const std::span<const expr> from = ins->input(0)->dims();
    for (std::size_t i = from.size(); i-- > 0;)
        if (product(from.first(i)) == product(std::span{ins->dims()}.first(axis)))
            return i;
    return std::nullopt;
}

/// One step from the parts towards their literals.
struct joiner {
    builder* b;
    parts all;
    std::size_t axis;
    /// True if something else uses one of the values that lie between here and the whole.
    bool is_shared = false;
    int depth = 0;

    instruction_ref join() const {
        constexpr int deepest = 24;
        instruction_ref first = all.front();
        const auto fits = [&](instruction_ref part) {
            return part->name() == first->name() && part->type() == first->type() && !part->get_shape().dynamic() &&
                   part->dims().size() == first->dims().size() && whole_dims(part) == whole_dims(first);
        };
        if (depth == deepest || !std::ranges::all_of(all, fits))
            return nullptr;
        if (first->is_literal())
            return is_needed_elsewhere() ? nullptr : b->add(op::concat{static_cast<std::int64_t>(axis)}, all);
        if (first->is<op::multibroadcast>())
            return join_broadcasts();
        if (first->is<op::reshape>())
            return join_reshapes();
        if (!agree(&instruction::get_operator))
            return nullptr;
        if (first->is<op::transpose>())
            return apply_along(static_cast<std::size_t>(first->as<op::transpose>().permutation[axis]));
        return is_elementwise(first) || resizes_other_axes() ? apply_along(axis) : nullptr;
    }

    template <class Property>
    bool agree(const Property& property) const {
        return std::ranges::all_of(
            all, [&](instruction_ref part) { return std::invoke(property, part) == std::invoke(property, all[0]); });
    }

    bool is_needed_elsewhere() const { return is_shared || !std::ranges::all_of(all, is_used_once); }

    bool resizes_other_axes() const {
        if (const auto* padded = all[0]->get_operator().get_if<op::pad>())
            return padded->pads[axis] == 0 && padded->pads[axis + all[0]->dims().size()] == 0;
        return all[0]->is<op::slice>() && std::ranges::none_of(all[0]->as<op::slice>().axes, [&](std::int64_t cut) {
                   return normalize_axis(cut, all[0]->dims().size()) == axis;
               });
    }

    std::vector<expr> whole_dims(instruction_ref part) const {
        std::vector<expr> dims = part->dims();
        dims[axis] = 0;
        for (instruction_ref each : all)
            dims[axis] = dims[axis] + (axis < each->dims().size() ? each->dims()[axis] : 0);
        return dims;
    }

    instruction_ref join_inputs(std::size_t input, std::size_t along) const {
        parts inputs;
        for (instruction_ref part : all)
            inputs.push_back(part->input(input));
        return joiner{b, inputs, along, is_needed_elsewhere(), depth + 1}.join();
    }

    instruction_ref apply_along(std::size_t along) const {
        parts inputs;
        for (std::size_t i = 0; i < all[0]->inputs().size(); ++i) {
            inputs.push_back(join_inputs(i, along));
            if (inputs.back() == nullptr)
                return nullptr;
        }
        return b->add(all[0]->get_operator(), inputs);
    }

    instruction_ref join_reshapes() const {
        const auto source_axis = [&](instruction_ref part) { return axis_before_reshape(part, axis); };
        const std::optional<std::size_t> along = source_axis(all[0]);
        instruction_ref joined = along && agree(source_axis) ? join_inputs(0, *along) : nullptr;
        return joined == nullptr ? nullptr : b->reshape(joined, whole_dims(all[0]));
    }

    instruction_ref join_broadcasts() const {
        const std::size_t added = all[0]->dims().size() - all[0]->input(0)->dims().size();
        if (!agree([](instruction_ref part) { return part->input(0)->dims().size(); }))
            return nullptr;
        const auto extent = [&](instruction_ref part) {
            return axis < added ? expr{1} : part->input(0)->dims()[axis - added];
        };
        instruction_ref joined = nullptr;
        if (extent(all[0]) == 1 && agree([](instruction_ref part) { return part->input(0); }))
            joined = all[0]->input(0);
        else if (axis >= added &&
                 std::ranges::all_of(all, [&](instruction_ref part) { return extent(part) == part->dims()[axis]; }))
            joined = join_inputs(0, axis - added);
        return joined == nullptr ? nullptr : b->broadcast(joined, whole_dims(all[0]));
    }
};

} // namespace

instruction_ref join_weights(builder& b, const std::vector<instruction_ref>& parts, std::size_t axis) {
    return joiner{&b, parts, axis}.join();
}

} // namespace ingot::passes
