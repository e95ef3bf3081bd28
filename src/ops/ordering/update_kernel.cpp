// The kernel of `scatter_in_place`, for every target. A *piece* is one vector of a window. No two threads touch the
// same element, so there are no atomics, and updates with equal targets apply in their order.
#include "src/base/expr_node.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/ordering/updates.hpp"
#include "src/ops/shape_rules.hpp"

#include <ingot/own_kernel.hpp>

#include <numeric>

namespace ingot::op {
namespace {

using kernel::value;
using kernel::values;
using input = scatter_in_place::input;

class update_kernel {
public:
    update_kernel(const scatter_in_place& op, kernel_builder& k)
        : op_(&op), k_(&k), f_(&k.code()), type_(k.input_shapes()[input::data].type()),
          count_(k.input_shapes()[input::updates].dims()[0]),
          window_(sublist(k.input_shapes()[input::updates].dims(), 1)), lanes_(choose_lanes()),
          pieces_(product(window_) / lanes_) {}

    /// Each thread takes its pieces of all updates, one update after another.
    void walk_in_order() const {
        const int in_block = is_host() ? 64 : k_->threads();
        k_->for_each_block(ceil_div(pieces_, in_block) * min(count_, 1), [&](const value& block) {
            const value first = block * in_block;
            f_->loop(0, k_->size(count_), 1, [&](const value& update) {
                const value target = k_->input(input::targets).load(update);
                if_in_range(target, [&] {
                    k_->for_each_in_block(min(k_->size(pieces_) - first, in_block), [&](const value& i) {
                        const value place = place_of(target, first + i);
                        const value x = load_update(update, first + i);
                        store(place, replaces() ? x : combined(load_data(place), x));
                    });
                });
            });
        });
    }

    /// Of the neighbours in the order that have one target, the last replaces, or the first combines them all.
    void walk_sorted() const {
        k_->for_each(count_ * pieces_, [&](const value& number) {
            const value rank = number / k_->size(pieces_);
            const value piece = number - rank * k_->size(pieces_);
            const value target = target_at(rank);
            const auto shares_target = [&](const value& other) {
                const value within = max(min(other, k_->size(count_) - 1), 0);
                return (within == other) & (target_at(within) == target);
            };
            f_->when(!shares_target(rank + (replaces() ? 1 : -1)), [&] {
                if_in_range(target, [&] {
                    const value place = place_of(target, piece);
                    const auto add_next = [&](const values& now) {
                        return values{now[0] + 1, combined(now[1], load_update(update_at(now[0]), piece))};
                    };
                    const auto has_next = [&](const values& now) { return shares_target(now[0]); };
                    store(place, replaces() ? load_update(update_at(rank), piece)
                                            : f_->loop_while({rank, load_data(place)}, has_next, add_next)[1]);
                });
            });
        });
    }

private:
    bool is_host() const { return k_->threads() == 1; }
    bool replaces() const { return op_->reduction == "none"; }

    int choose_lanes() const {
        if (window_.empty() || op_->strides.back() != 1)
            return 1;
        const auto bytes = static_cast<std::int64_t>(size_of(type_));
        std::int64_t lanes = std::gcd(content(window_.back()), (is_host() ? f_->target().vector_bytes : 16) / bytes);
        if (is_host())
            return static_cast<int>(lanes);
        // A GPU's vectors must be aligned.
        for (std::size_t d = 0; d + 1 < window_.size(); ++d)
            lanes = std::gcd(lanes, content(op_->strides[d]));
        return static_cast<int>(std::gcd(lanes, op_->unit));
    }

    kernel::access aligned() const { return {is_host() ? 0 : lanes_ * static_cast<int>(size_of(type_))}; }

    value update_at(const value& rank) const {
        return max(min(k_->input(input::order).load(rank), k_->size(count_) - 1), 0);
    }
    value target_at(const value& rank) const { return k_->input(input::targets).load(update_at(rank)); }

    void if_in_range(const value& target, const std::function<void()>& body) const {
        const shape& data = k_->input_shapes()[input::data];
        const value is_inside =
            (target >= 0) & (target <= k_->size(op_->last_target(data, k_->input_shapes()[input::updates])));
        k_->require(is_inside, to_text("an index is out of range for data of ", data));
        f_->when(is_inside, body);
    }

    value place_of(const value& target, const value& piece) const {
        value place = target * op_->unit;
        value rest = piece * lanes_;
        for (std::size_t d = window_.size(); d-- > 0;) {
            const value outer = d == 0 ? f_->zero(int64_type) : rest / k_->size(window_[d]);
            place = place + (rest - outer * k_->size(window_[d])) * k_->size(op_->strides[d]);
            rest = outer;
        }
        return place;
    }

    value load_update(const value& update, const value& piece) const {
        return k_->input(input::updates).load((update * k_->size(pieces_) + piece) * lanes_, lanes_, aligned());
    }
    value load_data(const value& place) const {
        return kernel::convert(k_->output().load(place, lanes_, aligned()), compute_type(type_));
    }
    void store(const value& place, const value& x) const {
        k_->output().store(place, x.type() == type_ ? x : kernel::convert(x, type_), aligned());
    }

    value combined(const value& total, const value& update) const {
        const scan_kind kind = reduce_segments{0, op_->reduction}.kind();
        const value x = kernel::convert(update, total.type());
        if (type_ == bool_type)
            return kind == scan_kind::sum || kind == scan_kind::max ? total | x : total & x;
        if (kind == scan_kind::sum || kind == scan_kind::prod)
            return kind == scan_kind::sum ? total + x : total * x;
        return kind == scan_kind::max ? max(total, x) : min(total, x);
    }

    const scatter_in_place* op_;
    kernel_builder* k_;
    kernel::function* f_;
    element_type type_;
    expr count_;
    std::vector<expr> window_;
    int lanes_;
    expr pieces_;
};

} // namespace

void scatter_in_place::generate(kernel_builder& k) const {
    const update_kernel writer{*this, k};
    if (sorted)
        writer.walk_sorted();
    else
        writer.walk_in_order();
}

} // namespace ingot::op
