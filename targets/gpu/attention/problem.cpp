#include "targets/gpu/attention/problem.hpp"

#include "passes/analysis/graph_element.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

key_span bounds_at(const block& here, const codegen::attention& problem, const tensor_index& entry, const expr& row,
                   std::size_t begin) {
    const tensor_index index = problem.row_index(entry, here.clamp(row, problem.rows), 0);
    const auto bound = [&](std::size_t i) {
        return cast(here.body->compute(problem.core->input(i), {index}), int32_type);
    };
    return {bound(begin), bound(begin + 1)};
}

/// Under a causal mask the last rows take longest, so they go first: those of as many matrices at a time as have
/// their keys and values in the cache together.
std::int64_t matrices_together(const codegen::attention& problem) {
    constexpr std::int64_t cache_bytes = std::int64_t{16} << 20;
    constexpr std::int64_t usual_keys = 4096;
    if (problem.sees_all_keys())
        return 1;
    const std::int64_t keys = problem.key_count.is_constant() ? problem.key_count.constant() : usual_keys;
    const std::int64_t matrices = content(product(problem.batch));
    std::int64_t together = std::clamp<std::int64_t>(
        cache_bytes / (keys * bytes_of(problem.type, problem.depth + problem.width)), 1, matrices);
    while (matrices % together != 0)
        --together;
    return together;
}

} // namespace

int slice_width(std::int64_t width) {
    // A multiple of what any tiling pads to, so that slices do not overlap.
    constexpr int unit = 64;
    const int slices = rounded_up(width, widest_slice) / widest_slice;
    return slices == 1 ? static_cast<int>(width) : rounded_up(width, slices * unit) / slices;
}

attention_problem::attention_problem(const codegen::fused_kernel& source)
    : attention(source), late_scale(type == float_type ? std::nullopt : scale) {
    const attention core_alone = *this;
    query_source = {queries(), batch, rows, depth, std::bind_front(&attention::row_index, core_alone)};
    key_source = {keys(),
                  batch,
                  depth,
                  key_count,
                  [=](const tensor_index& entry, const expr& column, const expr& key) {
                      return core_alone.key_index(entry, key, column);
                  },
                  true};
    value_source = {values(),
                    batch,
                    width,
                    values()->dims().end()[-2],
                    [=](const tensor_index& entry, const expr& column, const expr& key) {
                        return core_alone.value_index(entry, key, column);
                    },
                    true};
    query_source.examine(source, true);
    key_source.examine(source, false);
    value_source.examine(source, is_quantized());
    for (tile_source* each : {&key_source, &value_source})
        each->gathered_input = each->find_gathered_input(source);
}

bool attention_problem::has_values_in_keys() const {
    const tensor_index entry = index_symbols("#batch", batch);
    const expr key = expr::index("#key", key_count);
    const expr column = expr::index("#column", width);
    return !is_quantized() && width <= depth &&
           graph_element{keys(), key_index(entry, key, column)}.before_views() ==
               graph_element{values(), value_index(entry, key, column)}.before_views();
}

tile_grid attention_problem::grid(int block_rows) const {
    return {{}, product(batch), ceil_div(rows, block_rows), matrices_together(*this), parts * slices()};
}

attention_work attention_problem::work_at(const block& here, const tile_place& place, int block_rows) const {
    tensor_index entry = delinearize(place.row, batch);
    for (std::size_t i = 0; i < entry.size(); ++i)
        entry[i] = here.indices().bind(entry[i], batch[i]);
    const expr tiles = ceil_div(rows, block_rows);
    return {entry, here.indices().bind(tiles - 1 - place.column, tiles) * block_rows, place.part / slices(),
            place.part % slices() * slice_width(width)};
}

output_window attention_problem::window(const block& here, const attention_work& work) const {
    const auto locate = [this, &here, work](const expr& row) {
        tensor_index index = row_index(work.entry, here.clamp(row, rows), 0);
        index.pop_back();
        index.insert(index.begin(), work.part);
        return output_row{index, less(row, rows)};
    };
    return {{}, {work.first_row, work.first_column}, rows, width, locate};
}

key_span attention_problem::visible_keys(const block& here, const tensor_index& entry, const expr& row) const {
    return bounds_at(here, *this, entry, row, op::attention::begin);
}

key_span attention_problem::plain_keys(const block& here, const tensor_index& entry, const expr& row) const {
    const key_span visible = visible_keys(here, entry, row);
    const key_span plain = bounds_at(here, *this, entry, row, op::attention::plain_begin);
    return {max(plain.begin, visible.begin), min(plain.end, visible.end)};
}

} // namespace ingot::gpu
