// A scatter that replaces elements within rows, in one kernel. A block takes some whole rows, or a part of one. In
// shared memory, each of its elements finds the number of its last update, from 1 on; then it is that update, or the
// data.
#include "src/ops/ordering/scatter_along.hpp"
#include "targets/codegen/ordering.hpp"
#include "targets/gpu/block.hpp"
#include "targets/gpu/passes/atomic_scatter.hpp"
#include "targets/gpu/sort/ordering.hpp"
#include "targets/kernel/atomics.hpp"

namespace ingot::gpu {
namespace {

using codegen::position;
using kernel::value;

constexpr int threads = 256;
constexpr int in_flight = 4;

class row_scatter {
public:
    row_scatter(const chip& target, codegen::emitter& e)
        : core_(core_of(e.source())), lead_(core_->dims().begin(), core_->dims().end() - 1),
          length_(core_->dims().back().constant()), updates_(core_->input(2)->dims().back().constant()),
          width_(std::min(length_, passes::row_scatter_tile)),
          rows_(std::max<std::int64_t>(passes::row_scatter_tile / std::max(length_, updates_), 1)),
          parts_((length_ + width_ - 1) / width_), blocks_(ceil_div(product(lead_), rows_) * parts_),
          here_(target, e, threads, blocks_), first_column_(here_.number % parts_ * width_),
          last_(e.code().shared(uint32_type, rows_ * width_)) {}

    expr run() const {
        for_each_item(rows_ * width_, [&](const expr& i) {
            return [this, i] { last_.store(here_.indices().evaluate(i), here_.code().zero(uint32_type)); };
        });
        here_.barrier();
        for_each_item(rows_ * updates_, [&](const expr& i) { return enter_update(i); });
        here_.barrier();
        const int lanes = lanes_dividing(length_, std::min(widest_access / bytes_of(core_->type()), 8));
        for_each_item(rows_ * width_ / lanes, [&](const expr& i) { return finish_vector(i * lanes, lanes); });
        return blocks_;
    }

private:
    using action = std::function<void()>;

    /// `start` emits an item's loads, and gives what follows them.
    void for_each_item(std::int64_t count, const std::function<action(const expr&)>& start) const {
        const std::int64_t together = std::min<std::int64_t>((count + threads - 1) / threads, in_flight);
        here_.indices().loop(ceil_div(expr{count}, together * threads), [&](const expr& turn) {
            std::vector<std::pair<expr, action>> started;
            here_.body->with_late_faults([&] {
                for (int i = 0; i < together; ++i) {
                    const expr item = (turn * together + i) * threads + here_.thread;
                    started.emplace_back(less(item, count), start(here_.clamp(item, count)));
                }
            });
            for (const auto& [exists, rest] : started)
                here_.when(exists, rest);
        });
    }

    expr row_of(const expr& own_row) const { return here_.number / parts_ * rows_ + own_row; }
    tensor_index index_of(const expr& own_row, const expr& column) const {
        tensor_index index = delinearize(here_.clamp(row_of(own_row), product(lead_)), lead_);
        index.push_back(column);
        return index;
    }

    action enter_update(const expr& item) const {
        tensor_index at = index_of(item / updates_, item % updates_);
        for (std::size_t d = 0; d < lead_.size(); ++d)
            at[d] = core_->input(1)->dims()[d] == 1 ? 0 : at[d];
        const value place =
            here_.body->compute(core_->input(1), {at}) - cast(here_.indices().evaluate(first_column_), int64_type);
        return [this, item, place] {
            here_.code().when((place >= 0) & (place < width_), [&] {
                kernel::atomic_max(last_.at(here_.indices().word(item / updates_ * width_) + cast(place, int32_type)),
                                   cast(here_.indices().word(item % updates_ + 1), uint32_type));
            });
        };
    }

    action finish_vector(const expr& first, int lanes) const {
        codegen::emitter& e = *here_.body;
        const expr vector = (first_column_ + first % width_) / lanes;
        const position at{index_of(first / width_,
                                   here_.clamp(vector, length_ / lanes) * lanes + codegen::index_values::lane(lanes))};
        const value data = splat(e.compute_stored(core_->input(0), at), lanes);
        const value last = last_.load(e.indices().evaluate(first), lanes, {std::min(4 * lanes, widest_access)});
        position source = codegen::with_index(
            at, lead_.size(), e.indices().bind(cast(kernel::max(last, 1) - 1, e.indices().type()), updates_));
        source.valid = less(0, e.indices().bind(cast(last, e.indices().type()), updates_ + 1));
        const value update = splat(e.compute_stored(core_->input(2), source), lanes);
        const expr exists = both(less(row_of(first / width_), product(lead_)), less(vector, length_ / lanes));
        return [=, this, &e] {
            e.define(core_, at, select(last > 0, update, data));
            here_.when(exists, [&] { e.store_positions(at); });
        };
    }

    instruction_ref core_;
    std::vector<expr> lead_;
    /// Of a row.
    std::int64_t length_;
    std::int64_t updates_;
    /// Of a block.
    std::int64_t width_;
    std::int64_t rows_;
    /// The blocks that share a row.
    std::int64_t parts_;
    expr blocks_;
    block here_;
    expr first_column_;
    kernel::buffer last_;
};

} // namespace

expr generate_row_scatter(const chip& target, codegen::emitter& e) { return row_scatter{target, e}.run(); }

} // namespace ingot::gpu
