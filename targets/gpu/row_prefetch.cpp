#include "targets/gpu/row_prefetch.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot::gpu {
namespace {

int bytes_of(instruction_ref ins, int lanes) { return lanes * static_cast<int>(size_of(ins->type())); }

} // namespace

std::vector<instruction_ref> reads_at_each_position(const fused::fused_kernel& source) {
    const kernel_domain& domain = source.domain();
    std::vector<instruction_ref> pending = source.outputs();
    for (instruction_ref core : domain.cores())
        pending.push_back(core->input(0));
    std::unordered_set<instruction_ref> seen;
    std::vector<instruction_ref> reads;
    while (!pending.empty()) {
        instruction_ref ins = pending.back();
        pending.pop_back();
        if (!seen.insert(ins).second || (domain.is_placed(ins) && !domain.is_aligned(ins)))
            continue;
        if (is_elementwise(ins))
            pending.insert(pending.end(), ins->inputs().begin(), ins->inputs().end());
        else if (!domain.is_placed(ins))
            reads.push_back(ins);
    }
    return reads;
}

row_prefetch::row_prefetch(const block& here, positions_at positions, expr turns, int stages)
    : here_(&here), positions_(std::move(positions)), turns_(std::move(turns)), stages_(stages),
      reads_(reads_at_each_position(here.body->source())) {
    constexpr int most_fixed_elements = 64;
    const expr some_turn = expr::index("#turn", expr::largest_size);
    const std::vector<fused::position> some = positions_(some_turn).vectors;
    steps_ = some.size();
    std::vector<instruction_ref> fixed;
    for (instruction_ref ins : reads_) {
        const auto read = here.body->find_direct_read(ins, {some.front().index});
        if (!read || !proved(read->valid))
            continue;
        const fused::lane_pattern pattern = here.indices().pattern_of(read->offset);
        const int bytes = bytes_of(ins, pattern.lanes);
        const auto count = static_cast<std::int64_t>(steps_) * pattern.lanes;
        if (!read->offset.depends_on(some_turn)) {
            if (count * (std::ssize(fixed) + 1) <= most_fixed_elements)
                fixed.push_back(ins);
        } else if (pattern.consecutive && bytes >= 4 && bytes <= widest_access &&
                   lanes_dividing(pattern.first, pattern.lanes) == pattern.lanes &&
                   here.code().shared_bytes() + stages * here.threads * bytes * std::ssize(some) <=
                       here.target->shared_bytes) {
            streams_.push_back({ins, here.code().shared(ins->type(), count * stages * here.threads), pattern.lanes});
        }
    }
    for (int turn = 0; turn < stages; ++turn)
        fetch(turn);
    for (instruction_ref ins : fixed) {
        fixtures_.push_back({ins});
        for (const fused::position& at : positions_(0).vectors)
            fixtures_.back().vectors.push_back(here.body->compute_stored(ins, at));
    }
}

kernel::value row_prefetch::slot(const stream& of, const expr& turn, std::size_t step) const {
    return here_->indices().evaluate(((turn % stages_ * steps_ + step) * here_->threads + here_->thread) * of.lanes);
}

void row_prefetch::fetch(const expr& turn) const {
    fused::index_values& indices = here_->indices();
    here_->when(less(turn, turns_), [&] {
        const std::vector<fused::position> positions = positions_(turn).vectors;
        for (const stream& each : streams_) {
            for (std::size_t step = 0; step < steps_; ++step) {
                const auto read = here_->body->find_direct_read(each.ins, positions[step]);
                if (!read)
                    fail("a row of ", each.ins->describe(), " cannot be copied as the first one was");
                const kernel::value from = indices.evaluate(indices.pattern_of(read->offset).first);
                here_->hardware().copy_async(
                    each.ring.at(slot(each, turn, step)), here_->body->input_buffer(read->input).at(from),
                    bytes_of(each.ins, each.lanes), proved(read->valid) ? kernel::value{} : indices.test(read->valid));
            }
        }
    });
    here_->hardware().commit_copies(here_->code());
}

kernel::values row_prefetch::load_edges(const expr& turn) const {
    kernel::values loaded;
    if (const auto edge = positions_(turn).edge)
        for (instruction_ref ins : reads_)
            loaded.push_back(here_->body->compute_stored(ins, {edge->index, both(edge->valid, less(turn, turns_))}));
    return loaded;
}

void row_prefetch::for_each_turn(const std::function<void(const expr&)>& body) const {
    here_->indices().loop(turns_, load_edges(0), [&](const expr& turn, const kernel::values& edges) {
        here_->hardware().wait_copies(here_->code(), stages_ - 1);
        const turn_positions now = positions_(turn);
        for (std::size_t step = 0; step < steps_; ++step) {
            for (const stream& each : streams_)
                here_->body->define(
                    each.ins, now.vectors[step],
                    each.ring.load(slot(each, turn, step), each.lanes, {bytes_of(each.ins, each.lanes)}));
            for (const fixture& each : fixtures_)
                here_->body->define(each.ins, now.vectors[step], each.vectors[step]);
        }
        if (now.edge)
            for (std::size_t i = 0; i < reads_.size(); ++i)
                here_->body->define(reads_[i], *now.edge, edges[i]);
        fetch(turn + stages_);
        kernel::values next_edges = load_edges(turn + 1);
        body(turn);
        return next_edges;
    });
}

} // namespace ingot::gpu
