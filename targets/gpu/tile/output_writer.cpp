#include "targets/gpu/tile/output_writer.hpp"

#include "passes/fusion/fusion_state.hpp"
#include "targets/codegen/accesses.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_set>

namespace ingot::gpu {
namespace {

/// Calls `visit` with each placed instruction, and each view or input that it reads through elementwise ops alone.
void for_each_read(const codegen::fused_kernel& source,
                   const std::function<void(instruction_ref user, instruction_ref read)>& visit) {
    const kernel_domain& domain = source.domain();
    for (instruction_ref user : source.body().instructions()) {
        if (!domain.is_placed(user) || !is_elementwise(user))
            continue;
        std::vector<instruction_ref> pending = user->inputs();
        std::unordered_set<instruction_ref> seen;
        while (!pending.empty()) {
            instruction_ref read = pending.back();
            pending.pop_back();
            if (domain.is_placed(read) || !seen.insert(read).second || uniform_value(read))
                continue;
            if (is_elementwise(read))
                pending.insert(pending.end(), read->inputs().begin(), read->inputs().end());
            else
                visit(user, read);
        }
    }
}

/// True if a product's first output has neighbouring rows together in memory, as an image with its channels first does.
bool lies_down_columns(const codegen::fused_kernel& source) {
    const kernel_domain& domain = source.domain();
    if (domain.family() != kernel_family::contract || source.is_per_row(0) || domain.dims().back() == 1)
        return false;
    const auto offset_of_row = [&](int row) {
        tensor_index at(domain.dims().size());
        at.end()[-2] = row;
        return typical_value(source.output_offset(0, domain.index_of(source.outputs()[0], at)));
    };
    return offset_of_row(1) - offset_of_row(0) == 1;
}

} // namespace

epilogue_work::epilogue_work(const codegen::fused_kernel& source) {
    for (instruction_ref ins : source.body().instructions())
        if (source.domain().is_placed(ins) && is_elementwise(ins))
            arithmetic += fusion::ops_of(ins);
    std::unordered_set<instruction_ref> seen;
    for_each_read(source, [&](instruction_ref, instruction_ref read) {
        if (!seen.insert(read).second)
            return;
        instruction_ref stored = read;
        while (fusion::is_simple_view(stored))
            stored = stored->input(0);
        const bool is_large =
            2 * typical_value(stored->get_shape().element_count()) > typical_value(read->get_shape().element_count());
        (is_large ? streamed_bytes : cached_bytes) += static_cast<int>(size_of(read->type()));
    });
}

output_vector vector_at(const block& here, const output_window& window, const coordinates& first, int lanes) {
    const auto [row, column] = window.first + first;
    output_row found = window.locate ? window.locate(row) : output_row{window.batch, less(row, window.rows)};
    if (!window.locate)
        found.index.push_back(here.clamp(row, window.rows));
    // Vectors of one column have one index for it, and so share the loads of a bias.
    const expr vectors = window.columns / lanes;
    found.index.push_back(here.clamp(column / lanes, vectors) * lanes + codegen::index_values::lane(lanes));
    return {{found.index}, both(found.is_inside, less(column / lanes, vectors)), first, lanes};
}

int lanes_for(const block& here, const output_region& region) {
    const int each = std::max(region.size.row * region.size.column / region.threads, 1);
    const int most = std::min(preferred_lanes(here.body->source()), region.most_lanes);
    return lanes_dividing(region.window.columns, std::gcd(std::gcd(most, each), region.size.column));
}

int count_vectors(const block& here, const output_region& region) {
    return rounded_up(region.size.row * region.size.column / lanes_for(here, region), region.threads) / region.threads;
}

std::vector<output_vector> vectors_of(const block& here, const output_region& region, const expr& first, int count) {
    const int lanes = lanes_for(here, region);
    const int across = region.size.column / lanes;
    const bool goes_down = region.size.row > 1 && lies_down_columns(here.body->source());
    const int inner = goes_down ? region.size.row : across;
    const int outer = goes_down ? across : region.size.row;
    std::vector<output_vector> all;
    for (int i = 0; i < count; ++i) {
        const expr number = (first + i) * region.threads + region.thread;
        const expr line = here.clamp(number / inner, outer);
        all.push_back(vector_at(
            here, region.window,
            goes_down ? coordinates{number % inner, line * lanes} : coordinates{line, number % inner * lanes}, lanes));
        all.back().is_inside = both(all.back().is_inside, less(number / inner, outer));
    }
    return all;
}

void start_loads(const block& here, const std::vector<output_vector>& vectors) {
    const kernel_domain& domain = here.body->source().domain();
    for_each_read(here.body->source(), [&](instruction_ref user, instruction_ref read) {
        for (const output_vector& each : vectors)
            here.body->compute(read, {domain.index_of(user, each.at.index), domain.condition_of(user, each.at.index)});
    });
}

void prefetch_streamed(const block& here, const output_region& region) {
    constexpr int line_bytes = 128;
    const codegen::fused_kernel& source = here.body->source();
    const int length = line_bytes / std::max(epilogue_work{source}.streamed_bytes, 1);
    const int across = rounded_up(region.size.column, length) / length;
    for (int first = 0; first < region.size.row * across; first += region.threads) {
        const expr line = here.clamp(first + region.thread, region.size.row * across);
        const output_vector where = vector_at(here, region.window, {line / across, line % across * length}, 1);
        for (const codegen::element_access& each : codegen::accesses_of(source, where.at.index))
            if (!each.output && each.tensor->is_parameter() && !each.depends_on_data() &&
                each.tensor->get_shape().element_count() == product(source.domain().dims()))
                here.body->input_buffer(source.input_number(each.tensor))
                    .prefetch(here.indices().evaluate(each.offset));
    }
}

void define_cores(const std::vector<output_vector>& vectors, const core_definer& define) {
    // Along an axis of length 1, the vectors that overhang have the position of the first, whose values must count.
    std::ranges::for_each(std::views::reverse(vectors), define);
}

void write_rows(const block& here, const output_vector& where) {
    const codegen::fused_kernel& source = here.body->source();
    const expr column = where.at.index.back() - codegen::index_values::lane(where.lanes);
    for (std::size_t i = 0; i < source.outputs().size(); ++i)
        if (source.is_per_row(i))
            here.when(both(where.is_inside, equal(column, 0)), [&] { here.body->store(i, where.at); });
}

void write(const block& here, const std::vector<output_vector>& vectors, const core_definer& define) {
    define_cores(vectors, define);
    std::vector<codegen::position> positions(vectors.size());
    std::ranges::transform(vectors, positions.begin(), &output_vector::at);
    here.compute_outputs(positions);
    for (const output_vector& each : vectors) {
        here.when(each.is_inside, [&] { here.body->store_positions(each.at); });
        write_rows(here, each);
    }
}

void write(const block& here, const output_region& region, const core_definer& define) {
    const int count = count_vectors(here, region);
    const int together = std::gcd(epilogue_work{here.body->source()}.streamed_bytes > 0 ? 4 : 1, count);
    here.indices().loop(count / together, [&](const expr& turn) {
        write(here, vectors_of(here, region, turn * together, together), define);
    });
}

} // namespace ingot::gpu
