#include "targets/gpu/reduce/row_prefetch.hpp"

#include "src/ops/primitives.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot::gpu {
namespace {

int bytes_of(instruction_ref ins, int lanes) { return lanes * static_cast<int>(size_of(ins->type())); }
bool is_wide(instruction_ref ins) { return compute_type(ins->type()) == ins->type(); }
kernel::access whole_vector(instruction_ref ins, int lanes) { return {std::min(bytes_of(ins, lanes), widest_access)}; }

/// What a read takes from memory, and where: the value behind its broadcasts and conversions.
std::pair<instruction_ref, codegen::position> source_of(instruction_ref ins, codegen::position at) {
    for (; ins->is<op::multibroadcast>() || ins->is<op::convert>(); ins = ins->input(0))
        if (ins->is<op::multibroadcast>())
            at.index = ins->get_operator()
                           .source_of({ins->input_shapes(), ins->get_shape(), at.index, {}})
                           .sources.at(0)
                           .index;
    return {ins, std::move(at)};
}

} // namespace

std::vector<instruction_ref> reads_at_each_position(const codegen::fused_kernel& source) {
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
    const expr some_turn = expr::index("#turn", expr::largest_size);
    const std::vector<codegen::position> some = positions_(some_turn).vectors;
    steps_ = some.size();
    std::vector<instruction_ref> fixed;
    for (instruction_ref ins : reads_) {
        const auto [source, at] = source_of(ins, {some.front().index});
        const auto read = here.body->source().find_direct_read(source, at);
        if (!read || !proved(read->valid))
            continue;
        const codegen::lane_pattern pattern = here.indices().pattern_of(read->offset);
        const int bytes = bytes_of(ins, pattern.lanes);
        if (!read->offset.depends_on(some_turn)) {
            // Whole vectors of narrow values come from the cache as quickly as they would from shared memory.
            if (is_wide(source) || lanes_dividing(pattern.first, pattern.lanes) != pattern.lanes)
                fixed.push_back(ins);
        } else if (source == ins && pattern.consecutive && bytes >= 4 && bytes <= widest_access &&
                   lanes_dividing(pattern.first, pattern.lanes) == pattern.lanes) {
            if (const std::optional<stream> ring = allocate(ins, pattern.lanes, stages))
                streams_.push_back(*ring);
        }
    }
    for (int turn = 0; turn < stages; ++turn)
        fetch(turn);
    int free_register_bytes = 256;
    for (instruction_ref ins : fixed)
        hold(ins, free_register_bytes);
}

std::optional<row_prefetch::stream> row_prefetch::allocate(instruction_ref ins, int lanes, int turns) const {
    const auto vectors = static_cast<std::int64_t>(steps_) * turns * here_->threads;
    if (here_->code().shared_bytes() + vectors * bytes_of(ins, lanes) > here_->target->shared_bytes)
        return std::nullopt;
    return stream{ins, here_->code().shared(ins->type(), vectors * lanes), lanes};
}

void row_prefetch::hold(instruction_ref read, int& free_register_bytes) {
    fixture held;
    for (const codegen::position& each : positions_(0).vectors) {
        const auto [source, at] = source_of(read, each);
        held.ins = source;
        held.positions.push_back(at);
        held.vectors.push_back(here_->body->compute_stored(source, at));
    }
    instruction_ref ins = held.ins;
    const int lanes = held.vectors.front().lanes();
    const int bytes = bytes_of(ins, lanes) * static_cast<int>(steps_);
    // Narrow values would be widened ahead of the loop, and take twice the registers.
    if (bytes <= free_register_bytes && is_wide(ins)) {
        free_register_bytes -= bytes;
    } else if (const std::optional<stream> memory = allocate(ins, lanes, 1)) {
        for (std::size_t step = 0; step < steps_; ++step)
            memory->ring.store(slot(*memory, 0, step), splat(held.vectors[step], lanes), whole_vector(ins, lanes));
        held.vectors.clear();
        held.memory = *memory;
    } else {
        return;
    }
    fixtures_.push_back(std::move(held));
}

kernel::value row_prefetch::read_back(const stream& from, const expr& turn, std::size_t step) const {
    return from.ring.load(slot(from, turn, step), from.lanes, whole_vector(from.ins, from.lanes));
}

kernel::value row_prefetch::slot(const stream& of, const expr& turn, std::size_t step) const {
    return here_->indices().evaluate(((turn % stages_ * steps_ + step) * here_->threads + here_->thread) * of.lanes);
}

void row_prefetch::fetch(const expr& turn) const {
    codegen::index_values& indices = here_->indices();
    here_->when(less(turn, turns_), [&] {
        const std::vector<codegen::position> positions = positions_(turn).vectors;
        for (const stream& each : streams_) {
            for (std::size_t step = 0; step < steps_; ++step) {
                const auto read = here_->body->source().find_direct_read(each.ins, positions[step]);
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
                here_->body->define(each.ins, now.vectors[step], read_back(each, turn, step));
            for (const fixture& each : fixtures_)
                here_->body->define(each.ins, each.positions[step],
                                    each.vectors.empty() ? read_back(each.memory, 0, step) : each.vectors[step]);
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
