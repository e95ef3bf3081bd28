#include "targets/gpu/contraction.hpp"

#include "targets/fused/accesses.hpp"
#include "targets/gpu/block.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

/// True if every `lanes` neighbours along one direction are one aligned piece of an input.
bool comes_in_pieces(const fused::fused_kernel& source, const contraction& whole, const contraction_operand& operand,
                     bool depth_major, int lanes) {
    const expr& major = depth_major ? whole.depth : operand.rows;
    if (lanes_dividing(major, lanes) != lanes)
        return false;
    const expr lane = fused::index_values::lane(lanes);
    const expr along = expr::index("#piece", major / lanes) * lanes + lane;
    const expr across = expr::index("#across", depth_major ? operand.rows : whole.depth);
    const auto read = source.find_direct_read(
        operand.ins, {operand.index(index_symbols("#batch", whole.batch), depth_major ? across : along,
                                    depth_major ? along : across)});
    return read && !read->valid.depends_on(lane) && !(read->offset - lane).depends_on(lane) &&
           lanes_dividing(read->offset - lane, lanes) == lanes;
}

/// True if every `lanes` neighbours along one direction are computed from neighbours in the largest input.
bool is_computed_in_pieces(const fused::fused_kernel& source, const contraction& whole,
                           const contraction_operand& operand, bool depth_major, int lanes) {
    const expr lane = fused::index_values::lane(lanes);
    const expr along = expr::index("#piece", (depth_major ? whole.depth : operand.rows) / lanes) * lanes + lane;
    const expr across = expr::index("#across", depth_major ? operand.rows : whole.depth);
    const fused::accesses reads =
        fused::reads_for(source, operand.ins,
                         operand.index(index_symbols("#batch", whole.batch), depth_major ? across : along,
                                       depth_major ? along : across));
    const auto largest = std::ranges::max_element(reads, {}, [](const fused::element_access& each) {
        return typical_value(each.tensor->get_shape().element_count());
    });
    return largest != reads.end() &&
           (!(largest->offset - lane).depends_on(lane) || fused::lanes_per_element(largest->offset, lanes) != 0);
}

/// Whether a step along k moves less far in memory than a step to the next row.
bool is_nearer_along_depth(const fused::fused_kernel& source, const contraction& whole,
                           const contraction_operand& operand) {
    const auto offset_at = [&](int row, int depth) {
        const auto read =
            source.find_direct_read(operand.ins, {operand.index(tensor_index(whole.batch.size()), row, depth)});
        return read ? typical_value(read->offset) : 0;
    };
    return operand.rows == 1 ||
           std::abs(offset_at(0, 1) - offset_at(0, 0)) <= std::abs(offset_at(1, 0) - offset_at(0, 0));
}

contraction_operand examine(const fused::fused_kernel& source, const contraction& whole, instruction_ref ins,
                            bool is_right) {
    const std::vector<expr>& dims = whole.core->dims();
    contraction_operand operand{.ins = ins, .is_right = is_right, .rows = dims[dims.size() - (is_right ? 1 : 2)]};
    if (operand.ins->get_shape().element_count() == 0)
        return operand;
    for (int lanes = widest_access / static_cast<int>(size_of(operand.ins->type())); lanes > 1; lanes /= 2) {
        for (const bool depth_major : {true, false}) {
            if (comes_in_pieces(source, whole, operand, depth_major, lanes)) {
                operand.depth_major = depth_major;
                operand.direct_lanes = lanes;
                return operand;
            }
        }
    }
    operand.depth_major = is_nearer_along_depth(source, whole, operand);
    operand.direct_lanes = comes_in_pieces(source, whole, operand, operand.depth_major, 1) ? 1 : 0;
    if (operand.depth_major)
        operand.computed_lanes = lanes_dividing(whole.depth, widest_access / static_cast<int>(size_of(ins->type())));
    for (const bool depth_major : {true, false}) {
        const int most = widest_access / static_cast<int>(size_of(ins->type()));
        const int lanes = lanes_dividing(depth_major ? whole.depth : operand.rows, most);
        if (operand.direct_lanes == 0 && lanes > 1 &&
            is_computed_in_pieces(source, whole, operand, depth_major, lanes)) {
            operand.depth_major = depth_major;
            operand.computed_lanes = lanes;
            break;
        }
    }
    return operand;
}

} // namespace

tensor_index contraction_operand::index(tensor_index batch, const expr& row, const expr& depth) const {
    batch.push_back(is_right ? depth : row);
    batch.push_back(is_right ? row : depth);
    return batch;
}

contraction::contraction(const fused::fused_kernel& source)
    : core(source.domain().cores().at(0)), batch(core->dims().begin(), core->dims().end() - 2),
      depth(core->input(0)->dims().back()) {
    left = examine(source, *this, core->input(0), false);
    right = examine(source, *this, core->input(1), true);
    if (source.domain().cores().size() > 1) {
        twin_core = source.domain().cores()[1];
        twin = examine(source, *this, twin_core->input(1), true);
    }
}

contraction contraction::part(std::size_t number) const {
    contraction alone = *this;
    alone.core = number == 1 && twin ? twin_core : core;
    alone.right = right_of(number);
    alone.twin.reset();
    return alone;
}

} // namespace ingot::gpu
