#include "targets/cpu/passes/pack_weights.hpp"

#include "passes/analysis/literal_views.hpp"
#include "passes/fusion/fusion_state.hpp"
#include "src/base/pages.hpp"
#include "src/ops/building.hpp"

#include <algorithm>
#include <utility>

namespace ingot {
namespace {

/// An axis that is cut into blocks. The place within a block moves to the end.
struct cut {
    std::size_t axis = 0;
    std::int64_t length = 1;
};

/// A literal of `values` in blocks, and the views that restore them. The first cut's blocks move ahead of the axis
/// `lead`.
instruction_ref in_blocks(builder& b, argument values, const std::vector<cut>& cuts, std::size_t lead) {
    const std::vector<expr> dims = values.get_shape().dims();
    std::vector<expr> padded = dims;
    std::vector<expr> pads(2 * dims.size());
    std::vector<expr> split;
    std::vector<std::int64_t> order;
    std::vector<std::int64_t> places(cuts.size());
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
        const auto found = std::ranges::find(cuts, axis, &cut::axis);
        order.insert(found == cuts.begin() ? order.begin() + static_cast<std::ptrdiff_t>(lead) : order.end(),
                     std::ssize(split));
        split.push_back(found == cuts.end() ? dims[axis] : ceil_div(dims[axis], found->length));
        if (found == cuts.end())
            continue;
        padded[axis] = split.back() * found->length;
        pads[dims.size() + axis] = padded[axis] - dims[axis];
        places[static_cast<std::size_t>(found - cuts.begin())] = std::ssize(split);
        split.emplace_back(found->length);
    }
    order.insert(order.end(), places.begin(), places.end());

    const shape whole = values.get_shape();
    if (padded != dims)
        values = op::pad{pads}.evaluate(whole.with_dims(padded), {values});
    values =
        op::transpose{order}.evaluate(whole.with_dims(permute(split, order)), {values.reshape(whole.with_dims(split))});
    instruction_ref restored = b.transpose(b.constant(literal{values}), inverse_permutation(order));
    return op::crop_to(b, b.reshape(restored, padded), dims);
}

/// The same matrices from a packed literal, or `matrices` itself if they are not worth packing.
instruction_ref packed_copy(builder& b, instruction_ref matrices, const panel_shape& panels) {
    const std::vector<instruction_ref> chain = views_of_literal(matrices);
    if (chain.empty() || (chain.size() == 1 && matrices->dims().back() == panels.width && panels.depth == 1))
        return matrices;
    const std::size_t last = matrices->dims().size() - 1;
    std::vector<cut> cuts{{last, panels.width}};
    if (panels.depth > 1)
        cuts.push_back({last - 1, panels.depth});
    instruction_ref packed = in_blocks(b, evaluate_views(chain), cuts, last - 1);
    release_pages(chain.front()->get_literal().get_argument());
    return packed;
}

/// Where a literal has the columns, if it is taken to have these dimensions.
struct column_axis {
    instruction_ref values = nullptr;
    std::vector<expr> dims;
    cut columns;
};

/// Finds that for each literal behind decoded weights.
class decoder_walk {
public:
    decoder_walk(instruction_ref matrices, std::int64_t width) : width_(width), columns_(matrices->dims().back()) {
        const tensor_index index = index_symbols("@at", matrices->dims());
        column_ = index.back();
        depth_ = index.end()[-2];
        if (!column_.is_symbol() || !depth_.is_symbol() || !visit(matrices, index, 0) || !has_codes_)
            axes_.clear();
    }

    /// None unless all can be packed, since a kernel's lanes lie one way for all of them.
    const std::vector<column_axis>& axes() const { return axes_; }

private:
    /// False also for what fusion would store, and not decode in the product.
    bool visit(instruction_ref ins, const tensor_index& index, int reshapes) {
        if (ins->is_parameter() || ins->get_shape().dynamic())
            return false;
        if (ins->inputs().empty())
            return !ins->is_literal() || note_literal(ins, index, reshapes);
        ops_ += fusion::ops_of(ins);
        if (ops_ > fusion::cheap_ops)
            return false;
        if (is_elementwise(ins))
            return std::ranges::all_of(ins->inputs(), [&](auto input) { return visit(input, index, reshapes); });
        if (!ins->get_operator().is_view())
            return false;
        reshapes += ins->is<op::reshape>() ? 1 : 0;
        bool can_look_up = true;
        const auto lookup = [&](std::size_t input, const tensor_index& at, const expr& extent) {
            can_look_up = can_look_up && visit(ins->input(input), at, reshapes);
            return expr::index("@found", extent);
        };
        const index_map map = ins->get_operator().source_of({ins->input_shapes(), ins->get_shape(), index, lookup});
        return can_look_up && std::ranges::all_of(map.sources, [&](const index_source& from) {
                   return visit(ins->input(from.input), from.index, reshapes);
               });
    }

    bool note_literal(instruction_ref ins, const tensor_index& index, int reshapes) {
        const auto has_column = [&](const expr& i) { return i.depends_on(column_); };
        if (std::ranges::none_of(index, has_column) || !linearize(index, ins->dims()).depends_on(depth_))
            return true;
        has_codes_ = has_codes_ || size_of(ins->type()) == 1;
        const auto axis = static_cast<std::size_t>(std::ranges::find_if(index, has_column) - index.begin());
        const std::optional<column_axis> found = split_axis(ins, axis, index[axis]);
        if (!found || std::ranges::count_if(index, has_column) > 1 ||
            reshapes + (found->dims == ins->dims() ? 1 : 2) > most_reshapes)
            return false;
        if (std::ranges::count(axes_, ins, &column_axis::values) == 0)
            axes_.push_back(*found);
        return true;
    }

    /// Neighbouring columns may share a byte, or each may have several blocks along the axis.
    std::optional<column_axis> split_axis(instruction_ref ins, std::size_t axis, const expr& position) const {
        std::vector<expr> dims = ins->dims();
        for (std::int64_t shared = 1; shared <= 4 && width_ % shared == 0; shared *= 2)
            if (position == column_ / shared)
                return column_axis{ins, dims, {axis, width_ / shared}};
        const expr blocks = dims[axis] / columns_;
        if (dims[axis] % columns_ != 0 || (position - column_ * blocks).depends_on(column_))
            return std::nullopt;
        dims[axis] = blocks;
        dims.insert(dims.begin() + static_cast<std::ptrdiff_t>(axis), columns_);
        return column_axis{ins, dims, {axis, width_}};
    }

    std::int64_t width_;
    expr columns_;
    expr column_;
    expr depth_;
    std::vector<column_axis> axes_;
    int ops_ = 0;
    bool has_codes_ = false;
};

void pack_decoded(module& m, instruction_ref matrices, std::int64_t width) {
    const decoder_walk walk{matrices, width};
    for (const auto& [values, dims, columns] : walk.axes()) {
        builder b{m, values};
        const argument original = values->get_literal().get_argument();
        instruction_ref packed = in_blocks(b, original.reshape(shape{values->type(), dims}), {columns}, 0);
        m.replace_instruction(values, b.reshape(packed, values->dims()));
        release_pages(original);
        m.remove_instruction(values);
    }
}

} // namespace

void pack_weights::apply(module& m) const {
    std::unordered_map<instruction_ref, instruction_ref> copies;
    for (instruction_ref ins : m.instructions()) {
        if (!is_product(ins))
            continue;
        builder b(m, ins);
        instruction_ref matrices = without_batch_broadcast(ins->input(1));
        if (matrices->get_shape().dynamic() || matrices->get_shape().elements() == 0)
            continue;
        const panel_shape panels = panels_for(ins);
        if (2 * matrices->dims().back().constant() <= panels.width)
            continue;
        const auto [copy, is_new] = copies.try_emplace(matrices);
        if (is_new) {
            if (views_of_literal(matrices).empty())
                pack_decoded(m, matrices, panels.width);
            copy->second = packed_copy(b, matrices, panels);
        }
        if (copy->second == matrices)
            continue;
        instruction_ref unused = ins->input(1);
        m.replace_instruction(ins, operation{ins->get_operator()}, ins->input(0),
                              b.broadcast(copy->second, unused->dims()));
        // The old weights go at once, so that only one of them is ever held twice.
        while (unused != nullptr && unused->outputs().empty()) {
            instruction_ref source = unused->is_literal() ? nullptr : unused->input(0);
            copies.erase(unused);
            m.remove_instruction(std::exchange(unused, source));
        }
    }
}

} // namespace ingot
