#include "src/ops/attention/mend_recurrence.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/shape_rules.hpp"

#include <ingot/own_kernel.hpp>

#include <cmath>

namespace ingot::op {
namespace {

const op_registration registered{mend_recurrence{}};

using input = mend_recurrence::input;

/// One head's recurrence, for the reference.
class head_walk {
public:
    head_walk(const mend_recurrence& op, const input_values& inputs)
        : op_(&op), lens_(inputs[input::queries].get_shape().lens()),
          width_(inputs[input::values].get_shape().lens()[3]),
          decays_(op.has_decay ? inputs[input::decay].get_shape().lens()[3] : 0) {
        for (const argument& each : inputs)
            x_.push_back(each.reals());
    }

    void run(std::vector<double>& results, std::vector<double>& states) const {
        const std::size_t heads = lens_[2];
        for (std::size_t head = 0; head < lens_[0] * heads; ++head) {
            for (std::size_t j = 0; j < width_ && x_[input::wanted][head] != 0; ++j) {
                const auto place = [&](std::size_t i) { return (((head * lens_[4]) + i) * width_) + j; };
                std::vector<double> column(lens_[4]);
                for (std::size_t i = 0; i < column.size(); ++i)
                    column[i] = x_[input::state][place(i)];
                for (std::size_t t = 0; t < lens_[1]; ++t)
                    step((((head / heads * lens_[1]) + t) * heads) + (head % heads), j, column, results);
                for (std::size_t i = 0; i < column.size(); ++i)
                    states[place(i)] = column[i];
            }
        }
    }

private:
    double dot(input with, std::size_t row, const std::vector<double>& column) const {
        double sum = 0;
        for (std::size_t i = 0; i < column.size(); ++i)
            sum += x_[with][(row * column.size()) + i] * column[i];
        return sum;
    }

    void step(std::size_t row, std::size_t j, std::vector<double>& column, std::vector<double>& results) const {
        // A factor that is 0 in float32 makes an infinity NaN.
        for (std::size_t i = 0; i < column.size() && op_->has_decay; ++i)
            column[i] *= std::exp(static_cast<float>(x_[input::decay][(row * decays_) + (i % decays_)]));
        double update = x_[input::values][(row * width_) + j];
        if (op_->has_beta)
            update = x_[op_->beta()][row] * (update - dot(input::keys, row, column));
        for (std::size_t i = 0; i < column.size(); ++i)
            column[i] += x_[input::keys][(row * column.size()) + i] * update;
        for (std::size_t reader = row * lens_[3]; reader < (row + 1) * lens_[3]; ++reader)
            results[(reader * width_) + j] = dot(input::queries, reader, column);
    }

    const mend_recurrence* op_;
    std::vector<std::size_t> lens_;
    std::size_t width_;
    std::size_t decays_;
    std::vector<std::vector<double>> x_;
};

/// A block takes a head. The columns of its state do not meet, so each is one thread's, and lies in the output.
class head_kernel {
    using value = kernel::value;

public:
    head_kernel(const mend_recurrence& op, kernel_builder& k, value head)
        : op_(&op), k_(&k), f_(&k.code()), head_(std::move(head)), tokens_(size(input::queries, 1)),
          heads_(size(input::queries, 2)), readers_(size(input::queries, 3)), depth_(size(input::queries, 4)),
          width_(size(input::values, 3)) {}

    void clear() const {
        const value zero = f_->zero(float_type);
        k_->for_each_in_block(depth_ * width_, [&](const value& i) { k_->store(1, place(0, i), zero); });
        for_rows([&](const value& row) {
            k_->for_each_in_block(readers_ * width_,
                                  [&](const value& i) { k_->store(0, row * readers_ * width_ + i, zero); });
        });
    }

    void walk() const {
        k_->for_each_in_block(width_, [&](const value& j) {
            set_column(j, [&](const value& i) { return k_->load(input::state, place(i, j)); });
            for_rows([&](const value& row) { step(row, j); });
        });
    }

private:
    value size(input of, std::size_t axis) const { return k_->size(k_->input_shapes()[of].dims()[axis]); }
    value place(const kernel::operand& i, const value& j) const { return (head_ * depth_ + i) * width_ + j; }
    value element(const value& i, const value& j) const { return k_->output(1).load(place(i, j)); }

    void for_rows(const std::function<void(const value&)>& body) const {
        const value entry = head_ / heads_;
        f_->loop(0, tokens_, 1, [&](const value& t) { body((entry * (tokens_ - 1) + t) * heads_ + head_); });
    }

    void set_column(const value& j, const std::function<value(const value&)>& make) const {
        f_->loop(0, depth_, 1, [&](const value& i) { k_->store(1, place(i, j), make(i)); });
    }

    value dot(input with, const value& row, const value& j) const {
        return f_->loop(0, depth_, 1, {f_->zero(float_type)}, [&](const value& i, const kernel::values& sum) {
            return kernel::values{sum[0] + k_->load(with, row * depth_ + i) * element(i, j)};
        })[0];
    }

    void step(const value& row, const value& j) const {
        if (op_->has_decay)
            set_column(j, [&](const value& i) {
                const value decays = size(input::decay, 3);
                return element(i, j) * exp(k_->load(input::decay, row * decays + min(i, decays - 1)));
            });
        value update = k_->load(input::values, row * width_ + j);
        if (op_->has_beta)
            update = k_->load(op_->beta(), row) * (update - dot(input::keys, row, j));
        set_column(j, [&](const value& i) { return element(i, j) + k_->load(input::keys, row * depth_ + i) * update; });
        f_->loop(row * readers_, (row + 1) * readers_, 1,
                 [&](const value& reader) { k_->store(0, reader * width_ + j, dot(input::queries, reader, j)); });
    }

    const mend_recurrence* op_;
    kernel_builder* k_;
    kernel::function* f_;
    value head_;
    value tokens_;
    value heads_;
    value readers_;
    value depth_;
    value width_;
};

} // namespace

shape mend_recurrence::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(beta() + (has_beta ? 1 : 0));
    const std::vector<expr>& q = inputs[queries].dims();
    if (q.size() != 5 || inputs[values].ndim() != 4 || (has_decay && inputs[decay].ndim() != 4))
        fail("the queries must have 5 dimensions, and the values and the decay 4");
    const auto expect = [&](std::size_t i, element_type type, const std::vector<expr>& dims) {
        if (inputs[i].type() != type || inputs[i].ndim() != dims.size())
            fail("input ", i, " is ", inputs[i], " but must be ", shape{type, dims});
        for (std::size_t d = 0; d < dims.size(); ++d)
            inputs.require(equal(inputs[i].dims()[d], dims[d]), "input ", i, " is ", inputs[i], " but must be ",
                           shape{type, dims});
    };
    const expr& width = inputs[values].dims()[3];
    expect(wanted, bool_type, {q[0], q[2]});
    expect(queries, float_type, q);
    expect(keys, float_type, {q[0], q[1], q[2], q[4]});
    expect(values, float_type, {q[0], q[1], q[2], width});
    expect(state, float_type, {q[0], q[2], q[4], width});
    if (has_decay)
        expect(decay, float_type, {q[0], q[1], q[2], inputs[decay].dims()[3] == 1 ? 1 : q[4]});
    if (has_beta)
        expect(beta(), float_type, {q[0], q[1], q[2], 1});
    return shape{std::vector{shape{float_type, std::vector{q[0], q[1], q[2], q[3], width}}, inputs[state]}};
}

argument mend_recurrence::evaluate(const shape& output, const input_values& inputs) const {
    const std::vector<shape>& parts = output.sub_shapes();
    std::vector<double> results(parts[0].elements());
    std::vector<double> states(parts[1].elements());
    head_walk{*this, inputs}.run(results, states);
    return argument::sequence({argument::from_reals(parts[0], results), argument::from_reals(parts[1], states)});
}

void mend_recurrence::generate(kernel_builder& k) const {
    k.for_each_block(k.input_shapes()[wanted].element_count(), [&](const kernel::value& head) {
        const head_kernel own{*this, k, head};
        const kernel::value is_wanted = cast(k.load(wanted, head), bool_type);
        k.code().when(is_wanted, [&] { own.walk(); });
        k.code().when(!is_wanted, [&] { own.clear(); });
    });
}

} // namespace ingot::op
