#include "targets/cpu/seams.hpp"

#include "passes/analysis/graph_element.hpp"
#include "src/ops/views/extend.hpp"
#include "targets/codegen/reduction.hpp"

#include <algorithm>
#include <ranges>
#include <set>

namespace ingot::cpu {
namespace {

/// Those of one view, along one of its own dimensions.
std::vector<expr> seams_of(instruction_ref view, std::size_t axis) {
    const std::size_t rank = view->dims().size();
    const expr& length = view->dims()[axis];
    if (const auto* pad = view->get_operator().get_if<op::pad>())
        return {pad->pads[axis], length - pad->pads[rank + axis]};
    if (const auto* extend = view->get_operator().get_if<op::extend>();
        extend && normalize_axis(extend->axis, rank) == axis)
        return {extend->before, length - extend->after};
    std::vector<expr> seams;
    if (view->is<op::concat>() && normalize_axis(view->as<op::concat>().axis, rank) == axis)
        for (instruction_ref part : view->inputs())
            seams.push_back((seams.empty() ? 0 : seams.back()) + part->dims()[axis]);
    return seams;
}

std::vector<std::int64_t> seams_along(const codegen::fused_kernel& source, std::size_t dim) {
    const codegen::row_layout layout(source);
    const tensor_index row = index_symbols("@row", layout.row_dims());
    // One way to each instruction is enough, since seams decide only speed.
    std::unordered_map<instruction_ref, tensor_index> read_at;
    for (instruction_ref output : source.outputs())
        read_at.emplace(output, layout.index(row, tensor_index{}));
    std::set<std::int64_t> seams;
    const std::vector<instruction_ref> all = source.body().instructions();
    for (instruction_ref ins : std::views::reverse(all)) {
        if (!read_at.contains(ins))
            continue;
        const tensor_index index = read_at.at(ins);
        if (is_elementwise(ins))
            for (instruction_ref input : ins->inputs())
                read_at.emplace(input, index);
        if (!ins->get_operator().is_view() || (ins->inputs().size() != 1 && !ins->is<op::concat>()))
            continue;
        for (const index_source& from : sources_of(ins, index))
            read_at.emplace(ins->input(from.input), from.index);
        for (std::size_t axis = 0; axis < index.size(); ++axis)
            for (const expr& seam : seams_of(ins, axis))
                if (const expr place = seam - (index[axis] - row[dim]);
                    place.is_constant() && proved(both(less(0, place), less(place, layout.row_dims()[dim]))))
                    seams.insert(place.constant());
    }
    return {seams.begin(), seams.end()};
}

} // namespace

bool makes_seams(instruction_ref ins) { return ins->is<op::pad>() || ins->is<op::concat>() || ins->is<op::extend>(); }

bool has_seams(const codegen::fused_kernel& source) {
    return std::ranges::any_of(source.body().instructions(), makes_seams);
}

seams find_seams(const codegen::fused_kernel& source) {
    if (!source.domain().cores().empty() || !has_seams(source))
        return {};
    const std::vector<expr> dims = codegen::row_layout(source).row_dims();
    for (std::size_t end = dims.size(); end > 0 && dims[end - 1].is_constant(); --end)
        if (std::vector<std::int64_t> places = seams_along(source, end - 1); !places.empty())
            return {end - 1, std::move(places)};
    return {};
}

} // namespace ingot::cpu
