#include "targets/gpu/tile/tile_source.hpp"

#include "src/ops/primitives.hpp"
#include "targets/codegen/accesses.hpp"
#include "targets/gpu/block.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

using codegen::index_values;

/// Any `lanes` neighbours along one direction.
tensor_index any_piece(const tile_source& matrix, bool k_major, int lanes) {
    const expr along =
        expr::index("#piece", (k_major ? matrix.depth : matrix.rows) / lanes) * lanes + index_values::lane(lanes);
    const expr across = expr::index("#across", k_major ? matrix.rows : matrix.depth);
    return matrix.index(index_symbols("#batch", matrix.batch), k_major ? across : along, k_major ? along : across);
}

/// True if those are one aligned piece of an input.
bool comes_in_pieces(const codegen::fused_kernel& source, const tile_source& matrix, bool k_major, int lanes) {
    if (lanes_dividing(k_major ? matrix.depth : matrix.rows, lanes) != lanes)
        return false;
    const expr lane = index_values::lane(lanes);
    const auto varies = [&](const expr& e) { return e.depends_on(lane); };
    bool is_scattered = false;
    int lookups = 0;
    const auto read =
        source.find_direct_read(matrix.ins, {any_piece(matrix, k_major, lanes)},
                                [&](instruction_ref, std::size_t, const codegen::position& at, const expr& extent) {
                                    is_scattered =
                                        is_scattered || std::ranges::any_of(at.index, varies) || varies(at.valid);
                                    return expr::index(to_text("#found", lookups++), extent);
                                });
    return read && !is_scattered && !varies(read->valid) && !varies(read->offset - lane) &&
           lanes_dividing(read->offset - lane, lanes) == lanes;
}

/// True if they are computed from neighbours in the largest input.
bool is_computed_in_pieces(const codegen::fused_kernel& source, const tile_source& matrix, bool k_major, int lanes) {
    const expr lane = index_values::lane(lanes);
    const codegen::accesses reads = codegen::reads_for(source, matrix.ins, any_piece(matrix, k_major, lanes));
    const auto largest = std::ranges::max_element(reads, {}, [](const codegen::element_access& each) {
        return typical_value(each.tensor->get_shape().element_count());
    });
    return largest != reads.end() &&
           (!(largest->offset - lane).depends_on(lane) || codegen::lanes_per_element(largest->offset, lanes) != 0);
}

/// Whether a step along K moves less far in memory than a step to the next row.
bool is_nearer_along_k(const codegen::fused_kernel& source, const tile_source& matrix) {
    const auto offset_at = [&](int row, int k) {
        const auto read =
            source.find_direct_read(matrix.ins, {matrix.index(tensor_index(matrix.batch.size()), row, k)});
        return read ? typical_value(read->offset) : 0;
    };
    return matrix.rows == 1 ||
           std::abs(offset_at(0, 1) - offset_at(0, 0)) <= std::abs(offset_at(1, 0) - offset_at(0, 0));
}

void find_pieces(const codegen::fused_kernel& source, tile_source& matrix, std::optional<bool> given) {
    const int most = widest_access / bytes_of(matrix.type());
    for (matrix.direct_lanes = most; matrix.direct_lanes > 1; matrix.direct_lanes /= 2) {
        for (const bool k_major : {true, false}) {
            matrix.k_major = k_major;
            if (given.value_or(k_major) == k_major && comes_in_pieces(source, matrix, k_major, matrix.direct_lanes))
                return;
        }
    }
    matrix.k_major = given ? *given : is_nearer_along_k(source, matrix);
    matrix.direct_lanes = !given && comes_in_pieces(source, matrix, matrix.k_major, 1) ? 1 : 0;
    const auto lanes_along = [&](bool k_major) { return lanes_dividing(k_major ? matrix.depth : matrix.rows, most); };
    if (matrix.k_major || given)
        matrix.computed_lanes = lanes_along(matrix.k_major);
    for (const bool k_major : {true, false}) {
        const int lanes = lanes_along(k_major);
        if (!given && matrix.direct_lanes == 0 && lanes > 1 && is_computed_in_pieces(source, matrix, k_major, lanes)) {
            matrix.k_major = k_major;
            matrix.computed_lanes = lanes;
            return;
        }
    }
}

} // namespace

void tile_source::examine(const codegen::fused_kernel& source, std::optional<bool> given_k_major) {
    k_major = given_k_major.value_or(true);
    if (ins->get_shape().element_count() == 0)
        return;
    find_pieces(source, *this, given_k_major);
    tma.reset();
    const auto locate = [&](const tensor_index& matrix, const expr& line, const expr& along) {
        return index(matrix, k_major ? line : along, k_major ? along : line);
    };
    for (const auto find : {tma_matrix::of_input, tma_matrix::of_chosen_input})
        if (!tma)
            tma = find(source, ins, batch, k_major ? rows : depth, k_major ? depth : rows, locate);
}

std::optional<std::size_t> tile_source::find_gathered_input(const codegen::fused_kernel& source) const {
    if (k_major || bytes_of(type(), direct_lanes) != widest_access)
        return std::nullopt;
    const expr row = expr::index("#along", rows);
    const auto varies = [&](const expr& e) { return e.depends_on(row); };
    bool is_scattered = false;
    int lookups = 0;
    const auto read =
        source.find_direct_read(ins, {index(index_symbols("#batch", batch), row, expr::index("#line", depth))},
                                [&](instruction_ref, std::size_t, const codegen::position& at, const expr& extent) {
                                    is_scattered =
                                        is_scattered || std::ranges::any_of(at.index, varies) || varies(at.valid);
                                    return expr::index(to_text("#found", lookups++), extent);
                                });
    if (!read || lookups == 0 || is_scattered || varies(read->valid) || varies(recombine(read->offset) - row))
        return std::nullopt;
    return read->input;
}

void start_loads(codegen::emitter& body, instruction_ref ins, const codegen::position& at) {
    std::vector<std::pair<instruction_ref, codegen::position>> found{{ins, at}};
    const auto add = [&](instruction_ref input, const codegen::position& where) {
        if (!refuted(where.valid) && std::ranges::count(found, std::pair{input, where}) == 0)
            found.emplace_back(input, where);
    };
    for (std::size_t done = 0; done < found.size();) {
        const auto [next, where] = found[done++];
        if (next->is_parameter())
            // With a second use, LLVM moves no conversion into a masked load's branch, where it would wait at once.
            body.code().intrinsic("llvm.fake.use", {}, {body.compute_stored(next, where)});
        else if (is_elementwise(next))
            for (instruction_ref input : next->inputs())
                add(input, where);
        else if (next->get_operator().is_view() && (next->inputs().size() == 1 || next->is<op::concat>()))
            for (const index_source& from : sources_of(next, where.index))
                add(next->input(from.input), {from.index, both(where.valid, from.when)});
    }
}

} // namespace ingot::gpu
