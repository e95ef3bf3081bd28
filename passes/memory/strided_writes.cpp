#include "passes/memory/strided_writes.hpp"

#include "passes/analysis/attribute_of.hpp"
#include "passes/analysis/graph_element.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "src/base/expr_node.hpp"
#include "src/ops/attention/caches.hpp"
#include "src/ops/ordering/updates.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

#include <algorithm>
#include <numeric>

namespace ingot {
namespace {

using op::join;
using op::sublist;
using op::term;
/// Gives the offset in the base for an index of some tensor.
using placement = std::function<expr(const tensor_index&)>;
using write_list = std::vector<strided_write>;

constexpr int deepest = 16;

struct assignment {
    instruction_ref data;
    instruction_ref part;
    op::slice_scatter where;
};

/// A `slice_scatter`, or a concat that has one tensor's own elements in all parts but one.
std::optional<assignment> as_assignment(instruction_ref ins) {
    if (ins->is<op::slice_scatter>())
        return assignment{ins->input(0), ins->input(1), ins->as<op::slice_scatter>()};
    if (!ins->is<op::concat>() || ins->inputs().size() > 3)
        return std::nullopt;
    const std::int64_t axis = ins->as<op::concat>().axis;
    const std::size_t along = normalize_axis(axis, ins->dims().size());
    assignment found{nullptr, nullptr, {axis}};
    expr start = 0;
    for (instruction_ref part : ins->inputs()) {
        const auto is_kept = [&] {
            const tensor_index own = index_symbols("#kept", part->dims());
            tensor_index moved = own;
            moved[along] = moved[along] + start;
            return sources_of(part, own).at(0).index == moved;
        };
        if (part->is<op::slice>() && part->input(0)->dims() == ins->dims() &&
            (found.data == nullptr || found.data == part->input(0)) && is_kept())
            found.data = part->input(0);
        else if (std::exchange(found.part, part) == nullptr)
            found.where.start = start;
        else
            return std::nullopt;
        start = start + part->dims()[along];
    }
    return found.data != nullptr && found.part != nullptr ? std::optional{found} : std::nullopt;
}

/// False if `x` is only repeated along the axis that is `from_end` before its last.
bool varies_along(instruction_ref x, std::size_t from_end, int depth = 0) {
    if (from_end >= x->dims().size() || x->dims().rbegin()[static_cast<std::ptrdiff_t>(from_end)] == 1)
        return false;
    return depth == deepest / 2 || (!x->is<op::multibroadcast>() && !is_elementwise(x)) ||
           std::ranges::any_of(x->inputs(), [&](instruction_ref in) { return varies_along(in, from_end, depth + 1); });
}

/// Finds the start and the strides of a write, if its offsets are linear. `locate` gives the data's index from those
/// of an update and of its coordinates.
std::optional<strided_write>
with_strides(strided_write write, const placement& place,
             const std::function<tensor_index(tensor_index own, const tensor_index& given)>& locate) {
    std::vector<expr> extents;
    std::ranges::transform(write.coordinates, std::back_inserter(extents), &strided_write::coordinate::extent);
    const tensor_index own = index_symbols("#update", write.dims);
    const tensor_index given = index_symbols("#given", extents);
    const tensor_index all = join(own, given);
    const expr offset = place(locate(own, given));
    const auto after_step = [&](const expr& along) {
        return offset.transform([&](const expr& symbol) -> expr {
            return std::ranges::count(all, symbol) == 0 ? symbol : expr{symbol == along ? 1 : 0};
        });
    };
    write.start = after_step(0);
    expr linear = write.start;
    for (const expr& symbol : all) {
        const expr& stride = write.strides.emplace_back(after_step(symbol) - write.start);
        if (!is_nonnegative(stride))
            return std::nullopt;
        linear = linear + stride * symbol;
    }
    for (std::size_t i = 0; i < given.size(); ++i)
        write.coordinates[i].stride = write.strides[own.size() + i];
    write.strides.resize(own.size());
    return linear == offset ? std::optional{write} : std::nullopt;
}

std::optional<strided_write> write_of_elements(instruction_ref ins, const placement& place) {
    instruction_ref indices = ins->input(1);
    const std::size_t rank = ins->dims().size();
    const std::size_t along = normalize_axis(attribute_of<std::int64_t>(ins, "axis"), rank);
    strided_write write{.updates = ins->input(2),
                        .dims = indices->dims(),
                        .coordinates = {{.source = indices, .extent = ins->dims()[along]}},
                        .reduction = attribute_of<std::string>(ins, "reduction")};
    for (std::size_t d = 0; d < rank; ++d)
        write.is_listed.push_back(d == along || varies_along(indices, rank - 1 - d));
    return with_strides(write, place, [&](tensor_index own, const tensor_index& given) {
        own[along] = given[0];
        return own;
    });
}

std::optional<strided_write> write_by_coordinates(instruction_ref ins, const placement& place) {
    instruction_ref indices = ins->input(1);
    const std::size_t listed = indices->dims().size() - 1;
    const auto used = static_cast<std::size_t>(indices->dims().back().constant());
    strided_write write{.updates = ins->input(2),
                        .dims = join(sublist(indices->dims(), 0, listed), sublist(ins->dims(), used)),
                        .is_listed = std::vector(listed, true),
                        .reduction = attribute_of<std::string>(ins, "reduction")};
    write.is_listed.resize(write.dims.size());
    for (std::size_t d = 0; d < used; ++d)
        write.coordinates.push_back({.source = indices, .column = d, .extent = ins->dims()[d]});
    return with_strides(write, place, [&](const tensor_index& own, const tensor_index& given) {
        return join(given, sublist(own, listed));
    });
}

std::optional<strided_write> write_of_rows(instruction_ref ins, const placement& place) {
    const std::size_t along = normalize_axis(ins->as<op::write_rows>().axis, ins->dims().size());
    strided_write write{.updates = ins->input(1), .dims = ins->dims(), .is_listed = {true}};
    write.dims[along] = ins->input(1)->dims()[along];
    write.is_listed.resize(write.dims.size());
    write.coordinates.push_back({.source = ins->input(2),
                                 .extent = max(ins->dims()[along] - write.dims[along], 0) + 1,
                                 .counts_from_end = false});
    return with_strides(write, place, [&](tensor_index own, const tensor_index& given) {
        own[along] = own[along] + given[0];
        return own;
    });
}

/// The offset in `base` of an element, if only views that keep or drop elements lie between.
std::optional<expr> offset_in_base(graph_element at, instruction_ref base) {
    while (at.ins != base)
        if ((!is_rearrangement(at.ins) && !at.ins->is<op::slice>()) || !at.leave_view())
            return std::nullopt;
    return linearize(at.index, base->dims());
}

std::optional<write_list> writes_in(instruction_ref ins, instruction_ref base, const placement& place, int depth);

std::optional<write_list> writes_of_assignment(const assignment& found, instruction_ref base, const placement& place,
                                               int depth) {
    const std::size_t along = normalize_axis(found.where.axis, found.data->dims().size());
    const placement of_part = [&](tensor_index index) {
        index[along] = found.where.start + index[along] * found.where.step;
        return place(index);
    };
    if (std::optional<write_list> inner = writes_in(found.part, base, of_part, depth + 1))
        return inner;
    strided_write whole{.updates = found.part, .dims = found.data->dims()};
    whole.dims[along] = found.part->dims()[along];
    whole.is_listed.resize(whole.dims.size());
    const auto write = with_strides(whole, of_part, [](tensor_index own, const tensor_index&) { return own; });
    return write ? std::optional{write_list{*write}} : std::nullopt;
}

/// The writes after which `base` has the elements of `ins` where `place` says, and its own elsewhere.
std::optional<write_list> writes_in(instruction_ref ins, instruction_ref base, const placement& place, int depth) {
    const tensor_index index = index_symbols("#own", ins->dims());
    if (const std::optional<expr> offset = offset_in_base({ins, index}, base))
        return *offset == place(index) ? std::optional{write_list{}} : std::nullopt;
    if (depth == deepest)
        return std::nullopt;
    if (is_rearrangement(ins)) {
        const placement of_input = [&](const tensor_index& at) {
            return place(ins->is<op::reshape>() ? reshape_index(at, ins->input(0)->dims(), ins->dims())
                                                : permute(at, ins->as<op::transpose>().permutation));
        };
        return writes_in(ins->input(0), base, of_input, depth + 1);
    }
    instruction_ref data = edited_input(ins);
    std::optional<write_list> all = data == nullptr ? std::nullopt : writes_in(data, base, place, depth + 1);
    if (!all)
        return std::nullopt;
    if (const std::optional<assignment> found = as_assignment(ins)) {
        // A part that is told by its changes to the base must not meet earlier changes.
        const auto more = writes_of_assignment(*found, all->empty() ? base : nullptr, place, depth);
        return more ? std::optional{join(*all, *more)} : std::nullopt;
    }
    const std::optional<strided_write> write = ins->is<op::write_rows>()    ? write_of_rows(ins, place)
                                               : ins->name() == "scatternd" ? write_by_coordinates(ins, place)
                                                                            : write_of_elements(ins, place);
    return write ? std::optional{join(*all, write_list{*write})} : std::nullopt;
}

/// A coordinate's values, for the listed dimensions of the updates alone.
term values_of(builder& b, const strided_write::coordinate& each, const std::vector<expr>& listed) {
    term x{b, each.source};
    if (each.column) {
        x = x.slice(-1, *each.column, *each.column + 1);
    } else if (x.dims().size() == listed.size()) {
        // An empty window has no index to take.
        std::vector<expr> present(listed.size());
        std::ranges::transform(listed, x.dims(), present.begin(),
                               [](const expr& a, const expr& c) { return min(a, c); });
        x = {b, op::pad_to(b, op::crop_to(b, x.get(), present), listed)};
    }
    const bool wraps = each.counts_from_end && is_signed(x.type());
    x = x.reshaped(listed).to(int64_type);
    return wraps ? where(x < 0, x + each.extent, x) : x;
}

/// In units of `unit`, and -1 where a coordinate is out of range.
term targets_of(builder& b, const strided_write& write, const std::vector<expr>& listed, std::int64_t unit) {
    term target = term{b, op::sizes_as_tensor(b, shape{int64_type}, {write.start / unit})}.broadcast(listed);
    for (std::size_t d = 0; d < listed.size(); ++d)
        if (write.is_listed[d] && write.strides[d] != 0)
            target = target + op::positions(b, listed[d]).placed_at(d, listed.size()) * (write.strides[d] / unit);
    std::optional<term> is_outside;
    for (const strided_write::coordinate& each : write.coordinates) {
        const term x = values_of(b, each, listed);
        const term own = (x < 0) | (x > each.extent - 1);
        is_outside = is_outside ? *is_outside | own : own;
        target = target + x * (each.stride / unit);
    }
    return is_outside ? where(*is_outside, -1, target) : target;
}

/// The axis of the row-major `dims`, apart from the first, at one position of which `write` replaces everything.
std::optional<std::size_t> axis_of_row(const strided_write& write, const std::vector<expr>& dims) {
    if (write.coordinates.size() != 1 || write.reduction != "none" || write.start != 0)
        return std::nullopt;
    using extent_and_stride = std::pair<expr, expr>;
    std::vector<extent_and_stride> window;
    for (std::size_t d = 0; d < write.dims.size(); ++d) {
        if (write.dims[d] != 1 && write.is_listed[d])
            return std::nullopt;
        if (write.dims[d] != 1)
            window.emplace_back(write.dims[d], write.strides[d]);
    }
    std::optional<std::size_t> axis;
    std::vector<extent_and_stride> others;
    for (std::size_t d = 0; d < dims.size(); ++d) {
        const extent_and_stride own{dims[d], product(sublist(dims, d + 1))};
        if (d > 0 && !axis && own == extent_and_stride{write.coordinates[0].extent, write.coordinates[0].stride})
            axis = d;
        else if (dims[d] != 1)
            others.push_back(own);
    }
    return window == others && axis && proved(less(0, dims[*axis])) ? axis : std::nullopt;
}

} // namespace

instruction_ref edited_input(instruction_ref ins) {
    if (ins->name() == "scatter_elements" || ins->name() == "scatternd" || ins->is<op::write_rows>())
        return ins->input(0);
    const std::optional<assignment> found = as_assignment(ins);
    return found ? found->data : nullptr;
}

std::optional<edit> as_edit(instruction_ref ins) {
    instruction_ref data = edited_input(ins);
    if (data == nullptr)
        return std::nullopt;
    edit found{.base = data};
    for (; is_rearrangement(found.base); found.base = found.base->input(0))
        found.views.push_back(found.base);
    // A kernel can store a reshape of its result for nothing, while one behind the writes may need a copy.
    if (!found.views.empty() && found.views.back()->is<op::reshape>() && !found.base->is_parameter() &&
        !found.base->is<op::scatter_in_place>() && !found.base->get_operator().is_view()) {
        found.base = found.views.back();
        found.views.pop_back();
    }
    const placement place = [&](const tensor_index& index) {
        return offset_in_base({data, index}, found.base).value();
    };
    std::optional<write_list> writes = writes_in(ins, found.base, place, 0);
    if (!writes)
        return std::nullopt;
    found.writes = std::move(*writes);
    return found;
}

instruction_ref as_written_row(builder& b, instruction_ref ins, instruction_ref base) {
    const tensor_index index = index_symbols("#own", ins->dims());
    graph_element at{ins, index};
    while (is_rearrangement(at.ins))
        if (!at.leave_view() || at.ins->outputs().size() != 1)
            return nullptr;
    const std::optional<edit> found = as_edit(at.ins);
    const auto has_one_reader = [](instruction_ref each) { return each->outputs().size() == 1; };
    if (!found || found->base != base || found->writes.size() != 1 || ins->dims() != base->dims() ||
        !has_one_reader(base) || !std::ranges::all_of(found->views, has_one_reader) ||
        offset_in_base({edited_input(at.ins), at.index}, base) != linearize(index, base->dims()))
        return nullptr;
    strided_write write = found->writes[0];
    // A coordinate that has one place to choose from, as the batch's may, is only checked.
    const auto has_no_choice = [](const strided_write::coordinate& it) { return it.extent == 1; };
    std::vector<strided_write::coordinate> checked;
    std::ranges::copy_if(write.coordinates, std::back_inserter(checked), has_no_choice);
    if (checked.size() == write.coordinates.size())
        checked.clear();
    else
        std::erase_if(write.coordinates, has_no_choice);
    const std::optional<std::size_t> axis = axis_of_row(write, base->dims());
    if (!axis)
        return nullptr;
    std::vector<expr> row = base->dims();
    row[*axis] = 1;
    const std::vector<expr> single(write.dims.size(), 1);
    term start = values_of(b, write.coordinates[0], single);
    for (const strided_write::coordinate& each : checked)
        start = where(equal(values_of(b, each, single), 0), start, -1);
    return b.add(op::write_rows{static_cast<std::int64_t>(*axis)}, base, b.reshape(write.updates, row),
                 start.reshaped({1}).broadcast({row[0]}).get());
}

instruction_ref add_write(builder& b, instruction_ref data, const strided_write& write, bool prefers_sorted,
                          const std::vector<instruction_ref>& after) {
    op::scatter_in_place scatter{.unit = content(write.start), .reduction = write.reduction};
    std::vector<expr> listed = write.dims;
    std::vector<expr> dims{1};
    for (std::size_t d = 0; d < listed.size(); ++d) {
        if (write.is_listed[d]) {
            dims[0] = dims[0] * listed[d];
            scatter.unit = std::gcd(scatter.unit, content(write.strides[d]));
        } else if (listed[d] != 1) {
            const bool continues = dims.size() > 1 && scatter.strides.back() == write.strides[d] * listed[d];
            (continues ? scatter.strides.back() : scatter.strides.emplace_back()) = write.strides[d];
            expr& length = continues ? dims.back() : dims.emplace_back(1);
            length = length * listed[d];
            listed[d] = 1;
        }
    }
    for (const strided_write::coordinate& each : write.coordinates)
        scatter.unit = std::gcd(scatter.unit, content(each.stride));
    scatter.unit = std::max<std::int64_t>(scatter.unit, 1);

    std::vector<std::int64_t> order = identity_permutation(listed.size());
    std::ranges::sort(order, {}, [&](std::int64_t d) { return std::pair{!write.is_listed[d], d}; });
    instruction_ref updates = b.reshape(b.transpose(b.reshape(write.updates, write.dims), order), dims);
    instruction_ref targets = targets_of(b, write, listed, scatter.unit).reshaped({dims[0]}).get();
    std::vector<instruction_ref> inputs{data, targets, updates};
    // Sums of narrow floats round once, so they must meet in a register.
    const bool rounds = write.reduction != "none" && compute_type(data->type()) != data->type();
    scatter.sorted = (prefers_sorted || rounds) && dims[0].range().high > 1;
    // The limits tell the sort how few bits there are. No target beyond them is written.
    if (scatter.sorted)
        inputs.push_back(
            b.add(make_op("argsort"),
                  clamp(op::term{b, targets}, -1, data->get_shape().element_count() / scatter.unit + 1).get()));
    return b.add(scatter, join(inputs, after));
}

} // namespace ingot
