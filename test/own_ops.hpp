#pragma once

#include <ingot/builder.hpp>
#include <ingot/make_op.hpp>
#include <ingot/own_kernel.hpp>

#include <algorithm>
#include <numeric>

/// Ops that bring their kernels, as a user writes them.
namespace ingot::test {

/// a * x + exp(y)
struct scale_and_add {
    static constexpr std::string_view name = "scale_and_add";
    double a = 2;
    int lanes = 4;

    static auto reflect(auto& self) { return fields(field("a", self.a), field("lanes", self.lanes)); }
    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(2);
        inputs.require_same_dims(0, 1);
        return inputs[0];
    }
    argument evaluate(const shape& output, const input_values& inputs) const {
        std::vector<double> x = inputs[0].reals();
        std::ranges::transform(x, inputs[1].reals(), x.begin(),
                               [&](double u, double v) { return a * u + std::exp(v); });
        return argument::from_values(output, x);
    }
    void generate(kernel_builder& k) const {
        k.flops = 3 * k.output_shapes()[0].element_count();
        k.for_each_vector(k.output_shapes()[0].element_count(), lanes, [&](const kernel::value& i, int count) {
            k.store(0, i, k.load(0, i, count) * a + kernel::exp(k.load(1, i, count)));
        });
    }
};

/// Of each row of a matrix: the sum, and the number of positive elements.
struct row_totals {
    static constexpr std::string_view name = "row_totals";

    shape compute_shape(const input_shapes& inputs) const {
        const std::vector<expr> rows{inputs[0].dims().at(0)};
        return shape{std::vector{inputs[0].with_dims(rows), shape{int64_type, rows}}};
    }
    argument evaluate(const shape& output, const input_values& inputs) const {
        const std::vector<double> x = inputs[0].reals();
        std::vector<double> sums(inputs[0].get_shape().lens()[0]);
        std::vector<std::int64_t> counts(sums.size());
        for (std::size_t i = 0; i < x.size(); ++i) {
            const std::size_t row = i / inputs[0].get_shape().lens()[1];
            sums[row] += x[i];
            counts[row] += x[i] > 0 ? 1 : 0;
        }
        return argument::sequence({argument::from_values(output.sub_shapes()[0], sums),
                                   argument::from_values(output.sub_shapes()[1], counts)});
    }
    void generate(kernel_builder& k) const {
        using kernel::value;
        const shape& x = k.input_shapes()[0];
        k.set_threads(128);
        k.for_each_block(x.dims()[0], [&](const value& row) {
            const value length = k.size(x.dims()[1]);
            const auto element = [&](const value& i) { return k.load(0, row * length + i); };
            const auto is_positive = [&](const value& i) { return cast(element(i) > 0, int64_type); };
            const value sum = k.reduce(length, k.code().zero(compute_type(x.type())), element, std::plus{});
            const value count = k.reduce(length, k.code().zero(int64_type), is_positive, std::plus{});
            k.code().when(k.thread() == 0, [&] {
                k.store(0, row, sum);
                k.store(1, row, count);
            });
        });
    }
};

/// Reverses the last axis, which has a fixed length, through shared memory.
struct mirror {
    static constexpr std::string_view name = "mirror";

    shape compute_shape(const input_shapes& inputs) const { return inputs[0]; }
    argument evaluate(const shape& output, const input_values& inputs) const {
        std::vector<double> x = inputs[0].reals();
        const auto length = static_cast<std::ptrdiff_t>(output.lens().back());
        for (auto row = x.begin(); row != x.end(); row += length)
            std::reverse(row, row + length);
        return argument::from_values(output, x);
    }
    void generate(kernel_builder& k) const {
        using kernel::value;
        const shape& x = k.input_shapes()[0];
        const std::int64_t length = x.dims().back().constant();
        k.for_each_block(x.element_count() / length, [&](const value& row) {
            const kernel::buffer held = k.shared(x.type(), length);
            k.for_each_in_block(length, [&](const value& i) { held.store(i, k.input(0).load(row * length + i)); });
            k.barrier();
            k.for_each_in_block(length,
                                [&](const value& i) { k.output().store(row * length + i, held.load(length - 1 - i)); });
        });
    }
};

/// The running sum of all elements, by a host function.
struct running_sum {
    static constexpr std::string_view name = "running_sum";

    shape compute_shape(const input_shapes& inputs) const {
        if (inputs[0].type() != float_type)
            fail("it takes only float");
        return inputs[0];
    }
    argument evaluate(const shape& output, const input_values& inputs) const {
        std::vector<double> x = inputs[0].reals();
        std::partial_sum(x.begin(), x.end(), x.begin());
        return argument::from_values(output, x);
    }
    void external_kernel(external_call& call) const {
        call.host_function([](const std::vector<argument>& inputs, const std::vector<argument>& outputs) {
            const auto* x = reinterpret_cast<const float*>(inputs[0].data());
            auto* y = reinterpret_cast<float*>(outputs[0].data());
            double sum = 0;
            for (std::size_t i = 0; i < inputs[0].get_shape().elements(); ++i) {
                if (std::isnan(x[i]))
                    throw std::domain_error("element " + std::to_string(i) + " is NaN");
                y[i] = static_cast<float>(sum += x[i]);
            }
        });
    }
};

/// For the text form. It may be called any number of times.
inline void register_own_ops() {
    static const bool registered = [] {
        for (const operation& op : std::vector<operation>{scale_and_add{}, row_totals{}, mirror{}, running_sum{}})
            register_op(op);
        return true;
    }();
    static_cast<void>(registered);
}

} // namespace ingot::test
