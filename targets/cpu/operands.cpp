#include "targets/cpu/operands.hpp"

#include <bit>

namespace ingot::cpu {
namespace {

/// The steps of a line along all of K that lie in a layer, which starts at a multiple of `lanes`.
index_range steps_of(const product_layer& layer, const product_tiling& tiling, int lanes) {
    return {layer.number * (tiling.layer_depth / lanes), ceil_div(layer.depth.end, lanes)};
}

/// The address that is `ahead` elements past the element `index` of an operand that is read in place.
kernel::buffer address_of(codegen::emitter& e, instruction_ref operand, const tensor_index& index, const expr& ahead) {
    const codegen::direct_read read = e.source().find_direct_read(operand, {index}).value();
    return e.input_buffer(read.input).at(e.indices().evaluate(read.offset + ahead));
}

} // namespace

/// It interleaves the two halves, once for each bit of the size.
kernel::values transposed_square(kernel::values rows) {
    const std::size_t half = rows.size() / 2;
    std::vector<int> low;
    std::vector<int> high;
    for (std::size_t i = 0; i < rows.size(); ++i) {
        low.push_back(static_cast<int>(i / 2 + i % 2 * rows.size()));
        high.push_back(low.back() + static_cast<int>(half));
    }
    for (std::size_t done = 1; done < rows.size(); done *= 2) {
        kernel::values next;
        for (std::size_t i = 0; i < half; ++i) {
            next.push_back(shuffle(rows[i], rows[i + half], low));
            next.push_back(shuffle(rows[i], rows[i + half], high));
        }
        rows = std::move(next);
    }
    return rows;
}

left_strip::left_strip(codegen::emitter& e, const product_tiling& tiling) : e_(&e), tiling_(&tiling) {
    const tile_shape& tile = tiling.tile;
    if (tiling.left_route == operand_route::across_depth) {
        depth_stride_ = std::bit_ceil(static_cast<unsigned>(tile.rows));
        elements_ = e.code().local(tiling.type, depth_stride_ * tiling.layer_depth);
    } else if (tiling.left_route == operand_route::along_depth) {
        // The spare vector takes what the last run writes past its end, and keeps the rows in different cache sets.
        row_stride_ = (ceil_div(tiling.layer_depth, tile.lanes).constant() + 1) * tile.lanes;
        elements_ = e.code().local(tiling.type, row_stride_ * tile.rows);
    }
}

std::vector<kernel::buffer> left_strip::fill(const product_layer& layer, const expr& first_row,
                                             const expr& height) const {
    const operand_route route = tiling_->left_route;
    if (route == operand_route::across_depth)
        fill_columns(layer, first_row);
    else if (route == operand_route::along_depth)
        loop(*e_, {0, height}, tiling_->tile.rows, [&](const expr& i) {
            fill_row(layer, row_or_last(first_row + i), elements_.at(e_->indices().evaluate(i * row_stride_)));
        });

    std::vector<kernel::buffer> rows;
    for (int i = 0; i < tiling_->tile.rows; ++i)
        rows.push_back(route == operand_route::in_place ? in_place(layer, first_row + i)
                                                        : elements_.at(i * row_stride_));
    return rows;
}

expr left_strip::row_or_last(const expr& row) const { return hold(*e_, min(row, tiling_->rows - 1), tiling_->rows); }

kernel::buffer left_strip::in_place(const product_layer& layer, const expr& row) const {
    return address_of(*e_, tiling_->left, matrix_index(layer.batch, row_or_last(row), 0), layer.depth.begin);
}

void left_strip::fill_row(const product_layer& layer, const expr& row, const kernel::buffer& to) const {
    const int lanes = tiling_->tile.lanes;
    const auto copy = [&](const vector_line& line, const index_range& steps, const expr& start) {
        loop_steps(*e_, line, steps, [&](const vector_step& step) {
            const codegen::position at{matrix_index(layer.batch, row, start + step.element), step.valid};
            to.store(e_->indices().evaluate(start + step.number * lanes - layer.depth.begin),
                     splat(cast(e_->compute(tiling_->left, at), to.type()), lanes));
        });
    };
    const std::int64_t run = tiling_->run;
    if (run == 0) {
        copy({tiling_->depth, lanes}, steps_of(layer, *tiling_, lanes), 0);
        return;
    }
    const vector_line line{run, lanes};
    loop(*e_, {layer.depth.begin / run, layer.depth.end / run}, tiling_->depth / run,
         [&](const expr& number) { copy(line, line.all(), number * run); });
}

void left_strip::fill_columns(const product_layer& layer, const expr& first_row) const {
    const auto lanes = static_cast<int>(depth_stride_);
    const expr lane = codegen::index_values::lane(lanes);
    const expr valid = less(lane, min(tiling_->rows - first_row, tiling_->tile.rows));
    loop(*e_, layer.depth, tiling_->depth, [&](const expr& k) {
        const kernel::value x = e_->compute(tiling_->left, {matrix_index(layer.batch, first_row + lane, k), valid});
        elements_.store(e_->indices().evaluate((k - layer.depth.begin) * lanes), splat(cast(x, tiling_->type), lanes));
    });
}

right_group::right_group(codegen::emitter& e, const product_tiling& tiling) : e_(&e), tiling_(&tiling) {
    if (tiling.right_route != operand_route::in_place)
        elements_ = e.code().local(tiling.type, tiling.group_panels * tiling.layer_depth * tiling.tile.columns());
}

void right_group::fill(const product_layer& layer, const index_range& panels) const {
    if (tiling_->right_route == operand_route::across_depth)
        fill_by_rows(layer, panels);
    else if (tiling_->right_route == operand_route::along_depth)
        fill_by_columns(layer, panels);
}

kernel::buffer right_group::panel(const product_layer& layer, const index_range& panels, const expr& number) const {
    const int width = tiling_->tile.columns();
    if (tiling_->right_route != operand_route::in_place)
        return elements_.at(e_->indices().evaluate((number - panels.begin) * tiling_->layer_depth * width));
    return in_place(layer.batch, number, layer.depth.begin);
}

kernel::buffer right_group::in_place(const tensor_index& batch, const expr& panel, const expr& k) const {
    const int width = tiling_->tile.columns();
    return address_of(*e_, tiling_->right, matrix_index(batch, 0, panel * width), k * width);
}

void right_group::fill_by_rows(const product_layer& layer, const index_range& panels) const {
    const int width = tiling_->tile.columns();
    loop(*e_, layer.depth, tiling_->depth, [&](const expr& k) {
        loop_steps(*e_, {tiling_->columns, width}, panels, [&](const vector_step& step) {
            const kernel::value x =
                e_->compute(tiling_->right, {matrix_index(layer.batch, k, step.element), step.valid});
            panel(layer, panels, step.number)
                .store(e_->indices().evaluate((k - layer.depth.begin) * width), splat(cast(x, tiling_->type), width));
        });
    });
}

void right_group::fill_by_columns(const product_layer& layer, const index_range& panels) const {
    const tile_shape& tile = tiling_->tile;
    const int lanes = tile.lanes;
    // A square passes through the stack, so that the operand's code is emitted once and not for each of its columns.
    const kernel::buffer square = e_->code().local(tiling_->type, lanes * lanes);
    const auto copy_square = [&](const expr& first_column, const vector_step& step, const kernel::buffer& to) {
        loop(*e_, {0, lanes}, lanes, [&](const expr& i) {
            const expr column = hold(*e_, min(first_column + i, tiling_->columns - 1), tiling_->columns);
            const kernel::value x =
                e_->compute(tiling_->right, {matrix_index(layer.batch, step.element, column), step.valid});
            square.store(e_->indices().evaluate(i * lanes), splat(cast(x, tiling_->type), lanes));
        });
        kernel::values columns;
        for (int i = 0; i < lanes; ++i)
            columns.push_back(square.load(i * lanes, lanes));
        const kernel::values rows = transposed_square(columns);
        for (int i = 0; i < lanes; ++i)
            to.store(i * tile.columns(), rows[i]);
    };
    const index_range vectors{panels.begin * tile.vectors, panels.end * tile.vectors};
    loop(*e_, vectors, tiling_->panels() * tile.vectors, [&](const expr& vector) {
        const kernel::buffer to = panel(layer, panels, vector / tile.vectors);
        loop_steps(*e_, {tiling_->depth, lanes}, steps_of(layer, *tiling_, lanes), [&](const vector_step& step) {
            const expr offset =
                (step.number * lanes - layer.depth.begin) * tile.columns() + vector % tile.vectors * lanes;
            copy_square(vector * lanes, step, to.at(e_->indices().evaluate(offset)));
        });
    });
}

} // namespace ingot::cpu
