// A thread has two roles. It holds one column of the weights, and takes that column's share of a product. If it is
// among the first `hidden`, it also holds one unit of each state, and does the elementwise work for it. A product's
// operand and its result pass between the roles through shared memory, so each product costs two barriers.
#include "src/ops/primitives.hpp"
#include "targets/codegen/arithmetic.hpp"
#include "targets/gpu/recurrent/persistent_rnn.hpp"

#include <ingot/module.hpp>
#include <ingot/own_kernel.hpp>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace ingot::gpu {
namespace {

using kernel::values;

kernel::value apply_op(const operation& op, const values& operands) {
    module scratch;
    std::vector<instruction_ref> inputs;
    for (const kernel::value& each : operands)
        inputs.push_back(scratch.add_parameter(to_text('x', inputs.size()), shape{each.type(), std::vector<expr>{}}));
    return codegen::apply_elementwise(scratch.add_instruction(op, inputs), operands, false);
}

class persistent_kernel {
    using value = kernel::value;
    /// A value's number, and which run of `hidden` elements of its width.
    using gate = std::pair<std::int64_t, std::int64_t>;
    using gate_values = std::map<gate, value>;

public:
    persistent_kernel(const persistent_rnn& op, kernel_builder& k, const value& row)
        : op_(&op), k_(&k), f_(&k.code()), first_op_(std::ssize(k.input_shapes()) - 1),
          hidden_(k.input_shapes()[0].dims()[1].constant()), columns_(k.input_shapes().back().dims()[1].constant()),
          lanes_(static_cast<int>(std::gcd(hidden_, 4))),
          register_rows_(std::clamp<std::int64_t>(op.register_rows, 0, hidden_) / lanes_ * lanes_), row_(row),
          steps_(k.size(op.steps)), batch_(k.size(k.input_shapes()[0].dims()[0])),
          thread_(cast(k.thread(), int32_type)), unit_(min(thread_, hidden_ - 1)), is_unit_(thread_ < hidden_),
          operand_(k.shared(float_type, hidden_)), products_(k.shared(float_type, columns_)) {
        std::int64_t column = 0;
        for (std::size_t i = 0; i < op.ops.size(); ++i)
            if (op.ops[i].get_if<op::dot>() != nullptr)
                first_columns_[first_op_ + static_cast<std::int64_t>(i)] = std::exchange(column, column + op.widths[i]);
    }

    void run() {
        load_weights();
        gate_values constants;
        values carried;
        for (std::int64_t i = 0; i < first_op_; ++i) {
            const std::vector<expr>& dims = k_->input_shapes()[i].dims();
            for (gate each{i, 0}; each.second * hidden_ < dims.back().constant(); ++each.second) {
                if (i < op_->carried)
                    carried.push_back(load(each, f_->zero(int64_type)));
                else if (dims.size() == 2)
                    constants[each] = load(each, f_->zero(int64_type));
                else
                    streamed_.push_back(each);
            }
        }
        std::ranges::copy(prefetch(f_->zero(int64_type)), std::back_inserter(carried));
        const values last = f_->loop(0, steps_, 1, carried, [&](const value& step, const values& now) {
            gate_values given = constants;
            for (std::int64_t i = 0; i < std::ssize(now); ++i)
                given[i < op_->carried ? gate{i, 0} : streamed_[i - op_->carried]] = now[i];
            // The next step's inputs are under way during this one.
            const values ahead = prefetch(step + 1);
            values next = advance(step, given);
            next.insert(next.end(), ahead.begin(), ahead.end());
            return next;
        });
        f_->when(is_unit_, [&] {
            for (std::int64_t i = 0; i < op_->carried; ++i)
                k_->store(i, (row_ * hidden_) + k_->thread(), last[i]);
        });
    }

private:
    kernel::access whole() const { return {.alignment = lanes_ * 4}; }
    /// Neighbouring threads read neighbouring vectors, and each only those that it wrote.
    value shared_offset(std::int64_t row) const {
        return (thread_ * lanes_) + ((row - register_rows_) * k_->threads());
    }

    void load_weights() {
        if (register_rows_ < hidden_)
            shared_weights_ = k_->shared(float_type, (hidden_ - register_rows_) * k_->threads());
        const value column = min(thread_, columns_ - 1);
        for (std::int64_t row = 0; row < hidden_; row += lanes_) {
            values run;
            for (int lane = 0; lane < lanes_; ++lane)
                run.push_back(k_->load(first_op_, column + ((row + lane) * columns_)));
            if (row < register_rows_)
                weights_.push_back(kernel::concat(run));
            else
                shared_weights_.store(shared_offset(row), kernel::concat(run), whole());
        }
    }

    value load(const gate& which, const value& step) const {
        const std::vector<expr>& dims = k_->input_shapes()[which.first].dims();
        const value row = dims.end()[-2] == 1 ? step : (step * batch_) + row_;
        return k_->load(which.first, dims.back() == 1 ? row
                                                      : (row * dims.back().constant()) + cast(unit_, int64_type) +
                                                            (which.second * hidden_));
    }

    values prefetch(const value& step) const {
        values loaded;
        values zeros;
        for (const gate& each : streamed_)
            zeros.push_back(f_->zero(compute_type(k_->input_shapes()[each.first].type())));
        const auto load_all = [&] {
            for (const gate& each : streamed_)
                loaded.push_back(load(each, op_->is_reversed(each.first) ? steps_ - 1 - step : step));
            return loaded;
        };
        return f_->branch(is_unit_ & (step < steps_), load_all, [&] { return zeros; });
    }

    /// Looks through slices and broadcasts.
    gate source_of(gate which) const {
        if (which.first < first_op_)
            return k_->input_shapes()[which.first].dims().back() == 1 ? gate{which.first, 0} : which;
        const auto* part = op_->ops[which.first - first_op_].get_if<op::slice>();
        return part == nullptr ? which
                               : source_of({op_->operands[which.first - first_op_][0],
                                            which.second + (part->starts.at(0).constant() / hidden_)});
    }

    /// None for a product, which lies in shared memory.
    std::vector<gate> operands_of(const gate& which) const {
        std::vector<gate> sources;
        if (!first_columns_.contains(which.first))
            for (const std::int64_t id : op_->operands[which.first - first_op_])
                sources.push_back(source_of({id, which.second}));
        return sources;
    }

    /// A division ends in a branch, across which nothing overlaps. So the work goes in rounds: all that needs no new
    /// quotient, then each `tanh`, which divides last, and then the divisions. This gives an op's turn in that order.
    int schedule(const gate& which, std::map<gate, int>& turns) const {
        constexpr int round = 3;
        if (which.first < first_op_)
            return 0;
        if (const auto found = turns.find(which); found != turns.end())
            return found->second;
        int ready = 0;
        for (const gate& each : operands_of(which))
            ready = std::max(ready, (schedule(each, turns) + round - 1) / round * round);
        const std::string& name = op_->ops[which.first - first_op_].name();
        return turns[which] = ready + (name == "div" ? 2 : name == "tanh" ? 1 : 0);
    }

    /// This thread's unit of those values.
    values compute(const std::vector<std::int64_t>& wanted, gate_values known) const {
        std::map<gate, int> turns;
        for (const std::int64_t id : wanted)
            schedule(source_of({id, 0}), turns);
        std::set<std::pair<int, gate>> order;
        for (const auto& [which, turn] : turns)
            order.emplace(turn, which);
        for (const auto& [turn, which] : order) {
            values inputs;
            for (const gate& each : operands_of(which))
                inputs.push_back(known.at(each));
            known[which] = inputs.empty()
                               ? products_.load(thread_ + (first_columns_.at(which.first) + (which.second * hidden_)))
                               : apply_op(op_->ops[which.first - first_op_], inputs);
        }
        values results;
        for (const std::int64_t id : wanted)
            results.push_back(known.at(source_of({id, 0})));
        return results;
    }

    value column_product() const {
        value sums = f_->zero(float_type, lanes_);
        for (std::int64_t row = 0; row < hidden_; row += lanes_) {
            const value weights = row < register_rows_ ? weights_[row / lanes_]
                                                       : shared_weights_.load(shared_offset(row), lanes_, whole());
            sums = fma(operand_.load(row, lanes_, whole()), weights, sums);
        }
        for (int half = lanes_ / 2; half > 0; half /= 2)
            sums = slice(sums, 0, half) + slice(sums, half, half);
        return sums;
    }

    /// Gives the next states.
    values advance(const value& step, const gate_values& given) const {
        for (const auto& [id, first] : first_columns_) {
            f_->when(is_unit_, [&] { operand_.store(thread_, compute(op_->operands[id - first_op_], given)[0]); });
            k_->barrier();
            f_->when((thread_ >= first) & (thread_ < first + op_->widths[id - first_op_]),
                     [&] { products_.store(thread_, column_product()); });
            k_->barrier();
        }
        const auto finish = [&] {
            values next = compute(op_->results, given);
            for (std::size_t i = op_->carried; i < next.size(); ++i)
                k_->store(i, (((step * batch_) + row_) * hidden_) + k_->thread(), next[i]);
            next.resize(op_->carried);
            return next;
        };
        return f_->branch(is_unit_, finish, [&] { return values(op_->carried, f_->zero(float_type)); });
    }

    const persistent_rnn* op_;
    kernel_builder* k_;
    kernel::function* f_;
    /// The number of the first op's result, and of the input that has the weights.
    std::int64_t first_op_;
    std::int64_t hidden_;
    std::int64_t columns_;
    int lanes_;
    std::int64_t register_rows_;
    value row_;
    value steps_;
    value batch_;
    value thread_;
    value unit_;
    value is_unit_;
    kernel::buffer operand_;
    kernel::buffer products_;
    kernel::buffer shared_weights_;
    values weights_;
    /// Of each product, by its number.
    std::map<std::int64_t, std::int64_t> first_columns_;
    std::vector<gate> streamed_;
};

} // namespace

void persistent_rnn::generate(kernel_builder& k) const {
    const shape& weights = k.input_shapes().back();
    const expr batch = k.input_shapes()[0].dims()[0];
    k.set_threads(static_cast<int>(threads_for(weights.dims()[1].constant())));
    if (k.threads() == 1)
        fail("it runs only on a GPU; compile the program from before the pass persist_recurrences");
    k.flops = 2 * steps * batch * weights.element_count();
    k.for_each_block(batch, [&](const kernel::value& row) { persistent_kernel{*this, k, row}.run(); });
}

} // namespace ingot::gpu
