#include "targets/cpu/operands.hpp"

#include "targets/cpu/tiny_values.hpp"

#include <bit>

namespace ingot::cpu {
namespace {

/// Finding a short run takes longer than copying it, unless its place is a constant.
constexpr std::int64_t most_unrolled_runs = 32;

/// The steps of a line along all of K that lie in a layer, which starts at a multiple of `lanes`.
index_range steps_of(const product_layer& layer, const product_tiling& tiling, int lanes) {
    return {layer.number * (tiling.layer_depth / lanes), ceil_div(layer.depth.end, lanes)};
}

/// The address that is `ahead` elements past the element `index` of an operand that is read in place.
kernel::buffer address_of(codegen::emitter& e, instruction_ref operand, const tensor_index& index, const expr& ahead) {
    const codegen::direct_read read = e.source().find_direct_read(operand, {index}).value();
    return e.input_buffer(read.input).at(e.indices().evaluate(read.offset + ahead));
}

/// `lanes` elements of an operand, in the type that it has on the stack.
kernel::value elements_of(codegen::emitter& e, instruction_ref operand, const codegen::position& at, element_type type,
                          int lanes) {
    return splat(operand->type() == type ? e.compute_stored(operand, at) : cast(e.compute(operand, at), type), lanes);
}

/// A word for each lane, from one vector for each place in a word.
kernel::value interleaved(const kernel::values& places) {
    if (places.size() == 1)
        return places.front();
    const int lanes = places.front().lanes();
    std::vector<int> picks;
    for (int lane = 0; lane < lanes; ++lane)
        for (int place = 0; place < std::ssize(places); ++place)
            picks.push_back(place * lanes + lane);
    const kernel::value all = kernel::concat(places);
    return shuffle(all, all, picks);
}

/// Calls `body` with the first k of each word in a layer.
void loop_words(codegen::emitter& e, const product_tiling& tiling, const product_layer& layer,
                const std::function<void(const expr& k)>& body) {
    const int depth = tiling.instruction.depth;
    loop(e, {layer.depth.begin / depth, tiling.words(layer.depth.end)}, tiling.words(tiling.depth),
         [&](const expr& word) { body(word * depth); });
}

/// Whether K has the element at this place of the word that starts with `k`.
expr is_in_depth(const product_tiling& tiling, const expr& k, int place) {
    return place == 0 || tiling.depth % tiling.instruction.depth == 0 ? 1 : less(k + place, tiling.depth);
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
    const int depth = tiling.instruction.depth;
    word_stride_ = depth;
    if (tiling.left_route == operand_route::across_depth) {
        const std::int64_t lanes = std::bit_ceil(static_cast<unsigned>(tile.rows));
        row_stride_ = depth;
        word_stride_ = lanes * depth;
        elements_ = e.code().local(tiling.instruction.left, lanes * tiling.layer_depth);
    } else if (tiling.left_route == operand_route::along_depth) {
        // The spare vector takes the zeros after the last word, and keeps the rows in different cache sets.
        const std::int64_t lanes = tiling.deep_lanes();
        row_stride_ = (ceil_div(tiling.layer_depth, lanes).constant() + 1) * lanes;
        elements_ = e.code().local(tiling.instruction.left, row_stride_ * tile.rows);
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

kernel::value left_strip::has_tiny_values(const product_layer& layer, std::span<const kernel::buffer> rows) const {
    const bool is_one_line = tiling_->left_route == operand_route::across_depth;
    return cpu::has_tiny_values(*e_, is_one_line ? rows.first(1) : rows,
                                tiling_->words(layer.depth.end - layer.depth.begin) * word_stride_);
}

expr left_strip::row_or_last(const expr& row) const { return hold(*e_, min(row, tiling_->rows - 1), tiling_->rows); }

kernel::buffer left_strip::in_place(const product_layer& layer, const expr& row) const {
    return address_of(*e_, tiling_->left, matrix_index(layer.batch, row_or_last(row), 0), layer.depth.begin);
}

void left_strip::fill_row(const product_layer& layer, const expr& row, const kernel::buffer& to) const {
    const auto copy = [&](const expr& k, int lanes, const expr& valid) {
        const codegen::position at{matrix_index(layer.batch, row, k + codegen::index_values::lane(lanes)), valid};
        to.store(e_->indices().evaluate(k - layer.depth.begin), elements_of(*e_, tiling_->left, at, to.type(), lanes));
    };
    const int lanes = tiling_->deep_lanes();
    if (const std::int64_t run = tiling_->run; run == 0) {
        loop_steps(*e_, {tiling_->depth, lanes}, steps_of(layer, *tiling_, lanes),
                   [&](const vector_step& step) { copy(step.number * lanes, lanes, step.valid); });
    } else if (run < lanes && tiling_->layers() == 1 && tiling_->depth.constant() / run <= most_unrolled_runs) {
        for (std::int64_t k = 0; k < tiling_->depth.constant(); k += run)
            copy(k, static_cast<int>(run), 1);
    } else {
        // The end of a run is a shorter vector, as lanes beyond it would make a gather of the load.
        const auto rest = static_cast<int>(run % lanes);
        loop(*e_, {layer.depth.begin / run, layer.depth.end / run}, tiling_->depth / run, [&](const expr& number) {
            loop(*e_, {0, run / lanes}, run / lanes, [&](const expr& i) { copy(number * run + i * lanes, lanes, 1); });
            if (rest != 0)
                copy(number * run + (run - rest), rest, 1);
        });
    }
    if (const int depth = tiling_->instruction.depth; tiling_->depth % depth != 0)
        to.store(e_->indices().evaluate(layer.depth.end - layer.depth.begin), e_->code().zero(to.type(), depth));
}

void left_strip::fill_columns(const product_layer& layer, const expr& first_row) const {
    const int depth = tiling_->instruction.depth;
    const auto lanes = static_cast<int>(word_stride_ / depth);
    const expr lane = codegen::index_values::lane(lanes);
    const expr valid = less(lane, min(tiling_->rows - first_row, tiling_->tile.rows));
    loop_words(*e_, *tiling_, layer, [&](const expr& k) {
        kernel::values places;
        for (int place = 0; place < depth; ++place) {
            const expr exists = is_in_depth(*tiling_, k, place);
            const codegen::position at{matrix_index(layer.batch, first_row + lane, k + place), both(valid, exists)};
            const kernel::value x = elements_of(*e_, tiling_->left, at, elements_.type(), lanes);
            places.push_back(proved(exists) ? x : select(e_->indices().test(exists), x, 0));
        }
        elements_.store(e_->indices().evaluate((k - layer.depth.begin) * lanes), interleaved(places));
    });
}

right_group::right_group(codegen::emitter& e, const product_tiling& tiling) : e_(&e), tiling_(&tiling) {
    if (tiling.right_route != operand_route::in_place)
        elements_ = e.code().local(tiling.instruction.right, tiling.layer_depth * tiling.group_columns());
    if (tiling.instruction.what == dot_instruction::kind::vdpbf16ps)
        tiny_panels_ = e.code().local(bool_type, tiling.group_panels);
}

void right_group::fill(const product_layer& layer, const index_range& panels) const {
    if (tiling_->right_route == operand_route::across_depth)
        fill_by_rows(layer, panels);
    else if (tiling_->right_route == operand_route::along_depth)
        fill_by_columns(layer, panels);
    else if (tiling_->right_route == operand_route::decoded)
        fill_by_panels(layer, panels);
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

void right_group::find_tiny_values(const product_layer& layer, const index_range& panels) const {
    loop(*e_, panels, tiling_->panels(), [&](const expr& number) {
        const expr length = (layer.depth.end - layer.depth.begin) * tiling_->tile.columns();
        tiny_panels_.store(e_->indices().evaluate(number - panels.begin),
                           cpu::has_tiny_values(*e_, std::array{panel(layer, panels, number)}, length));
    });
}

kernel::value right_group::has_tiny_values(const index_range& panels, const expr& number) const {
    return tiny_panels_.load(e_->indices().evaluate(number - panels.begin));
}

void right_group::copy_words(const product_layer& layer, const index_range& panels, const expr& k,
                             const vector_step& columns) const {
    const int width = tiling_->tile.columns();
    kernel::values places;
    for (int place = 0; place < tiling_->instruction.depth; ++place) {
        const codegen::position at{matrix_index(layer.batch, k + place, columns.element),
                                   both(columns.valid, is_in_depth(*tiling_, k, place))};
        places.push_back(elements_of(*e_, tiling_->right, at, elements_.type(), width));
    }
    panel(layer, panels, columns.number)
        .store(e_->indices().evaluate((k - layer.depth.begin) * width), interleaved(places));
}

void right_group::fill_by_panels(const product_layer& layer, const index_range& panels) const {
    const int width = tiling_->tile.columns();
    loop_steps(*e_, {tiling_->columns, width}, panels, [&](const vector_step& step) {
        const weight_panel columns{layer.batch, step.number * width, width};
        loop_turns(*e_, tiling_->groups, columns, layer.depth, {}, [&](const expr& k, const kernel::values&) {
            for (int i = 0; i < tiling_->groups.turn; i += tiling_->instruction.depth)
                copy_words(layer, panels, k + i, step);
            return kernel::values{};
        });
    });
}

void right_group::fill_by_rows(const product_layer& layer, const index_range& panels) const {
    loop_words(*e_, *tiling_, layer, [&](const expr& k) {
        loop_steps(*e_, {tiling_->columns, tiling_->tile.columns()}, panels,
                   [&](const vector_step& step) { copy_words(layer, panels, k, step); });
    });
}

void right_group::fill_by_columns(const product_layer& layer, const index_range& panels) const {
    const tile_shape& tile = tiling_->tile;
    const int depth = tiling_->instruction.depth;
    const int lanes = tile.lanes;
    const int deep_lanes = tiling_->deep_lanes();
    const element_type type = elements_.type();
    const element_type word_type = depth == 1 ? type : (size_of(type) * depth == 4 ? uint32_type : uint16_type);
    // A square passes through the stack, so that the operand's code is emitted once and not for each of its columns.
    const kernel::buffer square = e_->code().local(word_type, lanes * lanes);
    const auto copy_square = [&](const expr& first_column, const vector_step& step, const kernel::buffer& to) {
        loop(*e_, {0, lanes}, lanes, [&](const expr& i) {
            const expr column = hold(*e_, min(first_column + i, tiling_->columns - 1), tiling_->columns);
            const codegen::position at{matrix_index(layer.batch, step.element, column), step.valid};
            square.store(e_->indices().evaluate(i * lanes),
                         bitcast(elements_of(*e_, tiling_->right, at, type, deep_lanes), word_type));
        });
        kernel::values columns;
        for (int i = 0; i < lanes; ++i)
            columns.push_back(square.load(i * lanes, lanes));
        const kernel::values rows = transposed_square(columns);
        for (int i = 0; i < lanes; ++i)
            to.as(word_type).store(i * tile.columns(), rows[i]);
    };
    const index_range vectors{panels.begin * tile.vectors, panels.end * tile.vectors};
    loop(*e_, vectors, tiling_->panels() * tile.vectors, [&](const expr& vector) {
        const kernel::buffer to = panel(layer, panels, vector / tile.vectors);
        const index_range steps = steps_of(layer, *tiling_, deep_lanes);
        loop_steps(*e_, {tiling_->depth, deep_lanes}, steps, [&](const vector_step& step) {
            const expr offset =
                (step.number * deep_lanes - layer.depth.begin) * tile.columns() + vector % tile.vectors * deep_lanes;
            copy_square(vector * lanes, step, to.at(e_->indices().evaluate(offset)));
        });
    });
}

} // namespace ingot::cpu
