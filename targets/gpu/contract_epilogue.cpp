#include "targets/gpu/contract_epilogue.hpp"

#include "passes/fusion_state.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_set>

namespace ingot::gpu {
namespace {

/// Calls `visit` with each placed instruction, and each view or input that it reads through elementwise ops alone.
void for_each_read(const fused::fused_kernel& source,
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

} // namespace

epilogue_work::epilogue_work(const fused::fused_kernel& source) {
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
    for (instruction_ref output : source.outputs())
        written_bytes += static_cast<int>(size_of(output->type()));
}

int contract_epilogue::lanes_for(const output_region& region) const {
    const int per_thread = region.rows * region.columns / region.threads;
    return lanes_dividing(product_->right.rows,
                          std::gcd(std::gcd(preferred_lanes(here_->body->source()), per_thread), region.columns));
}

std::vector<output_vector> contract_epilogue::vectors_of(const output_region& region, const expr& first,
                                                         int count) const {
    const int lanes = lanes_for(region);
    const int across = region.columns / lanes;
    const expr vectors = product_->right.rows / lanes;
    std::vector<output_vector> all;
    for (int i = 0; i < count; ++i) {
        const expr number = (first + i) * region.threads + region.thread;
        const expr m = region.corner.m + number / across;
        const expr vector = region.corner.n / lanes + number % across;
        output_vector next{.at = {region.corner.batch},
                           .is_inside = both(less(m, product_->left.rows), less(vector, vectors)),
                           .row = number / across,
                           .column = number % across * lanes,
                           .lanes = lanes};
        next.at.index.push_back(here_->clamp(m, product_->left.rows));
        // Vectors of one column have one index for it, and so share the loads of a bias.
        next.at.index.push_back(i > 0 && next.column == all.back().column
                                    ? all.back().at.index.back()
                                    : here_->clamp(vector, vectors) * lanes + fused::index_values::lane(lanes));
        all.push_back(std::move(next));
    }
    return all;
}

void contract_epilogue::start_loads(const std::vector<output_vector>& vectors) const {
    const kernel_domain& domain = here_->body->source().domain();
    for_each_read(here_->body->source(), [&](instruction_ref user, instruction_ref read) {
        for (const output_vector& each : vectors)
            here_->body->compute(read,
                                 {domain.index_of(user, each.at.index), domain.condition_of(user, each.at.index)});
    });
}

void contract_epilogue::define(const output_vector& where, const sum_reader& read) const {
    for (std::size_t part = 0; part < product_->parts(); ++part)
        here_->body->define(here_->body->source().domain().cores()[part], where.at,
                            read(where, static_cast<int>(part)));
}

void contract_epilogue::write(const std::vector<output_vector>& vectors, const sum_reader& read) const {
    // Along an axis of length 1, the vectors that overhang have the position of the first, whose sums must count.
    for (const output_vector& each : std::views::reverse(vectors))
        define(each, read);
    std::vector<fused::position> positions(vectors.size());
    std::ranges::transform(vectors, positions.begin(), &output_vector::at);
    here_->compute_outputs(positions);
    for (const output_vector& each : vectors)
        here_->when(each.is_inside, [&] { here_->body->store_positions(each.at); });
}

void contract_epilogue::write(const output_region& region, const sum_reader& read) const {
    const int count = region.rows * region.columns / region.threads / lanes_for(region);
    const int together = std::gcd(epilogue_work{here_->body->source()}.streamed_bytes > 0 ? 4 : 1, count);
    here_->indices().loop(count / together,
                          [&](const expr& turn) { write(vectors_of(region, turn * together, together), read); });
}

} // namespace ingot::gpu
