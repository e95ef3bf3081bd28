// Several threads share a row, and each reduction of the body is one pass over it. Where a thread's share is resident,
// the passes are unrolled and the emitter uses again what it has loaded, so the row is read once.
#include "targets/gpu/arch/card.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/reduce/row_exchange.hpp"
#include "targets/gpu/reduce/row_prefetch.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

using codegen::position;
using kernel::value;
using kernel::values;

int rows_per_block(const row_vectors& vectors, const row_schedule& schedule) {
    if (schedule.blocks > 1 || schedule.turns > 1)
        return 1;
    const int threads = vectors.along() || schedule.parts == 1 ? 128 : schedule.parts <= 32 ? 256 : 512;
    return std::max(threads / schedule.parts, 1);
}

/// The blocks, or clusters, of the grid. One that takes several turns steps by this many rows, and with a multiple of
/// their alignment all of its ragged rows start alike.
expr count_clusters(const chip& target, const row_vectors& vectors, const row_schedule& schedule) {
    if (schedule.turns == 1)
        return ceil_div(vectors.rows(), rows_per_block(vectors, schedule) * schedule.repeats);
    const int multiple = vectors.ragged ? vectors.lanes * schedule.aligned_vectors : 1;
    const expr least = ceil_div(vectors.rows(), schedule.turns);
    const auto filling = [&](const expr& multiprocessors) { return max(least, 4 * multiprocessors / schedule.blocks); };
    const bool fills_card = filling(target.nominal_multiprocessors) == least;
    return ceil_div(fills_card ? least : filling(runtime::multiprocessors_symbol()), multiple) * multiple;
}

row_place place_of(const block& here, const row_vectors& vectors, const row_schedule& schedule) {
    const int rows = rows_per_block(vectors, schedule);
    return {.rows_per_block = rows,
            .row = vectors.along() ? here.thread / schedule.parts : here.thread % rows,
            .part = vectors.along() ? here.thread % schedule.parts : here.thread / rows,
            .rank = here.number % schedule.blocks};
}

class reduce_generator {
public:
    reduce_generator(const chip& target, codegen::emitter& body, const row_schedule& schedule)
        : vectors_(body.source()), schedule_(schedule), clusters_(count_clusters(target, vectors_, schedule)),
          here_(target, body, rows_per_block(vectors_, schedule) * schedule.parts, clusters_ * schedule.blocks),
          place_(place_of(here_, vectors_, schedule)), exchange_(here_, vectors_, schedule, place_),
          share_(place_.rank * schedule.parts + place_.part) {
        // In registers and within a block, a second pass costs less than the arithmetic that merging needs.
        const bool merges_passes =
            !schedule.resident || (vectors_.along() && (schedule.blocks > 1 || needs_one_pass(body.source())));
        for (instruction_ref core : body.source().domain().cores()) {
            const auto includes_core = [&](const running_reduction& pass) {
                return std::ranges::count(pass.cores(), core) != 0;
            };
            if (std::ranges::none_of(passes_, includes_core))
                passes_.emplace_back(here_, core, merges_passes);
        }
    }

    expr run() {
        if (schedule_.repeats > 1) {
            do_tiny_rows();
            return clusters_;
        }
        const expr wanted = here_.number / schedule_.blocks * place_.rows_per_block + place_.row;
        if (schedule_.turns == 1) {
            const expr row = here_.clamp(wanted, vectors_.rows());
            find_edges(row);
            do_row(row, less(wanted, vectors_.rows()), 0);
            return clusters_ * schedule_.blocks;
        }
        const expr first = here_.indices().bind(here_.indices().evaluate(wanted), clusters_);
        const expr turns = bound(ceil_div(vectors_.rows() + clusters_ - first, clusters_) - 1, schedule_.turns + 1);
        find_edges(first);
        const auto positions_at = [&](const expr& turn) {
            const expr row = first + turn * clusters_;
            return row_prefetch::turn_positions{vectors_at(row, 0),
                                                vectors_.ragged ? std::optional{edge_at(row)} : std::nullopt};
        };
        const row_prefetch ahead{here_, positions_at, turns, schedule_.stages};
        exchange_.await_cluster();
        ahead.for_each_turn([&](const expr& turn) { do_row(first + turn * clusters_, 1, turn); });
        return clusters_ * schedule_.blocks;
    }

private:
    expr bound(const expr& e, const expr& extent) const {
        return here_.indices().bind(here_.indices().evaluate(e), extent);
    }

    void find_edges(const expr& row) {
        whole_vectors_ = vectors_.columns();
        if (!vectors_.ragged)
            return;
        // In this form it cancels the row's own offset in an address, which then shows its alignment.
        const int alignment = vectors_.lanes * schedule_.aligned_vectors;
        const expr start = row * vectors_.layout.columns();
        first_column_ = ceil_div(start, alignment) * alignment - start;
        const expr head = bound(first_column_, alignment);
        whole_vectors_ = max(vectors_.layout.columns() - head, 0) / vectors_.lanes;
        edge_column_ = select(less(share_, head), share_, share_ + whole_vectors_ * vectors_.lanes);
    }

    /// The vectors of a row that this thread holds at one time. Its shares of a ragged row's edges are not among them.
    std::vector<position> vectors_at(const expr& row, const expr& round) const {
        const expr lane = codegen::index_values::lane(vectors_.lanes);
        std::vector<position> positions;
        for (int step = 0; step < schedule_.steps; ++step) {
            const expr vector = (round * schedule_.steps + step) * (schedule_.parts * schedule_.blocks) + share_;
            positions.push_back({vectors_.along()
                                     ? vectors_.layout.index(row, first_column_ + vector * vectors_.lanes + lane)
                                     : vectors_.layout.index(row * vectors_.lanes + lane, vector),
                                 less(vector, whole_vectors_)});
        }
        return positions;
    }

    position edge_at(const expr& row) const {
        return {vectors_.layout.index(row, edge_column_), less(edge_column_, vectors_.layout.columns())};
    }

    /// Visits this thread's part of a row, some positions at a time, and carries values along.
    values over_row(const expr& row, values carried,
                    const std::function<values(const std::vector<position>&, const values&)>& visit) const {
        if (schedule_.resident) {
            std::vector<position> positions = vectors_at(row, 0);
            if (vectors_.ragged)
                positions.push_back(edge_at(row));
            return visit(positions, carried);
        }
        const expr rounds = ceil_div(vectors_.columns(), schedule_.steps * schedule_.parts * schedule_.blocks);
        carried = here_.indices().loop(
            rounds, carried, [&](const expr& round, const values& now) { return visit(vectors_at(row, round), now); });
        return vectors_.ragged ? visit({edge_at(row)}, carried) : carried;
    }

    values own_share(const running_reduction& pass, const expr& row) const {
        const auto absorb = [&](const std::vector<position>& positions, const values& state) {
            std::vector<running_reduction::element> elements;
            here_.body->with_late_faults([&] {
                for (const position& at : positions) {
                    const bool is_edge = vectors_.ragged && at == edge_at(row);
                    const value x =
                        splat(here_.body->compute_in_domain(pass.input(), at), is_edge ? 1 : vectors_.lanes);
                    elements.push_back({x, proved(at.valid) ? value{} : here_.indices().test(at.valid)});
                }
            });
            return pass.absorb(state, elements);
        };
        return over_row(row, pass.start(vectors_.along() ? 1 : vectors_.lanes), absorb);
    }

    /// Starts the row's loads, and those of what its results are combined with, such as a loss's target. Left to the
    /// end, each of those would be a wait with nothing else in flight.
    void load_early(const expr& row, const position& whole_row) const {
        codegen::emitter& body = *here_.body;
        if (schedule_.resident)
            for (instruction_ref read : reads_at_each_position(body.source()))
                for (const position& at : vectors_at(row, 0))
                    body.compute_in_domain(read, at);
        const kernel_domain& domain = body.source().domain();
        for (instruction_ref ins : body.source().body().instructions())
            if (is_elementwise(ins) && domain.is_placed(ins) && domain.is_per_row(ins))
                for (instruction_ref input : ins->inputs())
                    if (!domain.is_placed(input))
                        body.compute(input, {domain.index_of(ins, whole_row.index)});
    }

    /// With few rows a kernel is as long as its waits. Weights come from far away, so their loads go first, and overlap
    /// the kernel before this one.
    void load_weights(const expr& row) const {
        constexpr int most_elements = 32;
        constexpr int many_rows = 64;
        const codegen::fused_kernel& source = here_.body->source();
        if (!schedule_.resident || schedule_.turns > 1 || schedule_.steps * vectors_.lanes > most_elements ||
            !vectors_.along() || proved(less(many_rows * here_.target->nominal_multiprocessors, vectors_.rows())))
            return;
        for (instruction_ref read : reads_at_each_position(source))
            if (source.is_constant(read))
                for (const position& at : vectors_at(row, 0))
                    here_.body->compute_stored(read, at);
    }

    /// All lanes of a warp must get here.
    void reduce_groups(const std::vector<position>& positions) const {
        const kernel_domain& domain = here_.body->source().domain();
        for (instruction_ref group : domain.groups()) {
            const running_reduction pass{here_, group, false};
            for (const position& at : positions) {
                const value x = splat(here_.body->compute_in_domain(group->input(0), at), vectors_.lanes);
                const values own = pass.absorb(pass.start(1), {{x}});
                here_.body->define(group, at, pass.merge({own}, domain.group_length(group) / vectors_.lanes)[0]);
            }
        }
    }

    /// A group's results are stored by the thread that holds its first element.
    void store_position(const position& at) const {
        const codegen::fused_kernel& source = here_.body->source();
        for (std::size_t i = 0; i < source.outputs().size(); ++i) {
            const int length = source.domain().group_length(source.outputs()[i]);
            if (!source.is_per_row(i))
                here_.when(equal(share_ % std::max(length / vectors_.lanes, 1), 0), [&] { here_.body->store(i, at); });
        }
    }

    void store_row(const expr& row, const expr& exists) const {
        over_row(row, {}, [&](const std::vector<position>& positions, const values&) {
            reduce_groups(positions);
            if (!schedule_.resident)
                here_.compute_outputs(positions);
            here_.when(exists,
                       [&] { std::ranges::for_each(positions, [&](const position& at) { store_position(at); }); });
            return values{};
        });
    }

    void do_tiny_rows() {
        find_edges(0);
        std::vector<expr> wanted;
        for (int i = 0; i < schedule_.repeats; ++i) {
            wanted.push_back((here_.number * schedule_.repeats + i) * place_.rows_per_block + place_.row);
            for (instruction_ref read : reads_at_each_position(here_.body->source()))
                for (const position& at : vectors_at(here_.clamp(wanted.back(), vectors_.rows()), 0))
                    here_.body->compute_in_domain(read, at);
        }
        for (const expr& row : wanted)
            do_row(here_.clamp(row, vectors_.rows()), less(row, vectors_.rows()), 0);
    }

    void do_row(const expr& row, const expr& exists, const expr& turn) const {
        codegen::emitter& body = *here_.body;
        const position whole_row{vectors_at(row, 0).front().index};
        const bool stores_positions = writes_positions(body.source());
        load_weights(row);
        // A single element that is loaded late would hold up its whole block.
        if (vectors_.ragged)
            for (instruction_ref read : reads_at_each_position(body.source()))
                body.compute_in_domain(read, edge_at(row));
        if (!stores_positions)
            load_early(row, whole_row);
        for (std::size_t i = 0; i < passes_.size(); ++i) {
            const running_reduction& pass = passes_[i];
            const values own = own_share(pass, row);
            if (i == 0 && schedule_.turns == 1)
                exchange_.await_cluster();
            const values results =
                pass.finish(exchange_.merge(pass, own, turn * passes_.size() + i), vectors_.layout.columns());
            for (std::size_t k = 0; k < results.size(); ++k)
                body.define(pass.cores()[k], whole_row, results[k]);
        }
        if (stores_positions)
            store_row(row, exists);
        here_.when(both(exists, equal(share_, 0)), [&] { body.store_rows(whole_row); });
    }

    row_vectors vectors_;
    row_schedule schedule_;
    expr clusters_;
    block here_;
    row_place place_;
    row_exchange exchange_;
    /// This thread's number among all that take its row.
    expr share_;
    std::vector<running_reduction> passes_;

    expr whole_vectors_;
    /// In a ragged row: where the first whole vector starts, and the element at an edge that this thread takes.
    expr first_column_;
    expr edge_column_;
};

} // namespace

std::vector<codegen::kernel_plan> plan_reduce(const chip& target, const codegen::fused_kernel& source, bool general) {
    std::vector<codegen::kernel_plan> plans;
    for (const auto& [guard, schedule] : choose_row_schedules(target, source, general))
        plans.push_back({guard, [&target, schedule](codegen::emitter& body) {
                             return reduce_generator{target, body, schedule}.run();
                         }});
    return plans;
}

} // namespace ingot::gpu
