#include "src/ir/op_registry.hpp"
#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/reductions/precise_sum.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <array>

namespace ingot::op {
namespace {

template <class T>
T identity_of(reduce_kind kind, element_type type) {
    if (kind == reduce_kind::sum || kind == reduce_kind::prod)
        return kind == reduce_kind::sum ? 0 : 1;
    const double infinity = kind == reduce_kind::min ? HUGE_VAL : -HUGE_VAL;
    if constexpr (std::integral<T>) {
        if (type == bool_type)
            return kind == reduce_kind::min ? 1 : 0;
        std::uint64_t element = 0;
        write_real(type, &element, infinity);
        return static_cast<T>(read_integer(type, &element));
    } else {
        return infinity;
    }
}

template <class T>
T combine(reduce_kind kind, T a, T b) {
    if (kind == reduce_kind::sum)
        return wrapping_add(a, b);
    if (kind == reduce_kind::prod)
        return wrapping_mul(a, b);
    return kind == reduce_kind::max ? larger(a, b) : smaller(a, b);
}

/// The results of a reduction, before they are rounded.
template <class T>
std::vector<T> reduce_exactly(reduce_kind kind, const shape& output, const argument& input) {
    integer_list strides = row_major_strides(extents_of(output));
    for (std::size_t d = 0; d < strides.size(); ++d)
        if (output.lens()[d] == 1)
            strides[d] = 0;

    std::vector<T> results(output.elements(), identity_of<T>(kind, output.type()));
    const elements<T> x{input};
    std::int64_t next = 0;
    if constexpr (std::floating_point<T>) {
        if (kind == reduce_kind::sum) {
            std::vector<precise_sum> sums(results.size());
            for_each_index(extents_of(input.get_shape()), [&](const integer_list& index) {
                sums[static_cast<std::size_t>(offset_of(index, strides))] += x[next++];
            });
            std::ranges::transform(sums, results.begin(), &precise_sum::total);
            return results;
        }
    }
    for_each_index(extents_of(input.get_shape()), [&](const integer_list& index) {
        T& result = results[static_cast<std::size_t>(offset_of(index, strides))];
        result = combine(kind, result, x[next++]);
    });
    return results;
}

/// The mean of integers is truncated. Over no elements it is NaN, or 0 for integers.
struct reduce_mean {
    static constexpr std::string_view name = "reduce_mean";
    std::vector<std::int64_t> axes;

    static auto reflect(auto& self) { return fields(field("axes", self.axes)); }

    static value attributes() { return {{"reduce", true}}; }
    reduce sum() const { return {reduce_kind::sum, axes}; }

    expr count(const shape& input) const {
        const std::vector<bool> reduced = sum().reduced(input.ndim());
        expr result = 1;
        for (std::size_t d = 0; d < input.ndim(); ++d)
            result = reduced[d] ? result * input.dims()[d] : result;
        return result;
    }

    shape compute_shape(const input_shapes& inputs) const { return sum().compute_shape(inputs); }

    argument evaluate(const shape& output, const input_values& inputs) const {
        return with_exact_type(output.type(), [&]<class T>(T) {
            const std::vector<T> sums = reduce_exactly<T>(reduce_kind::sum, output, inputs[0]);
            const auto terms = static_cast<T>(count(inputs[0].get_shape()).constant());
            const T divisor = std::integral<T> ? std::max<T>(terms, 1) : terms;
            return tabulate(output, [&](std::int64_t i) { return sums[static_cast<std::size_t>(i)] / divisor; });
        });
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref x = inputs[0];
        const bool narrow_integer = is_integer(x->type()) && x->type() != uint64_type;
        instruction_ref total = b.add(sum(), narrow_integer ? b.convert(x, int64_type) : widen(b, x));
        return b.convert(apply(b, pointwise_kind::div, total, size_like(b, total, count(x->get_shape()))), x->type());
    }
};

/// `argmax` and `argmin`: the int64 position of the extreme along `axis`, which stays as 1. NaN beats any number.
struct arg_extreme {
    reduce_kind kind = reduce_kind::max;
    std::int64_t axis = 0;
    bool select_last_index = false;

    std::string_view name() const { return kind == reduce_kind::max ? "argmax" : "argmin"; }
    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("select_last_index", self.select_last_index));
    }

    shape compute_shape(const input_shapes& inputs) const {
        const shape& input = only_input(inputs, type_class::numbers);
        std::vector<expr> dims = input.dims();
        expr& length = dims[normalize_axis(axis, dims.size())];
        inputs.require(less(0, length), "axis ", axis, " of ", input, " must not be empty");
        length = 1;
        return {int64_type, dims};
    }

    template <class T>
    bool beats(T a, T b) const {
        return !std::isnan(b) && (std::isnan(a) || (kind == reduce_kind::max ? a > b : a < b));
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const shape& input = inputs[0].get_shape();
        const axis_split split{input, normalize_axis(axis, input.ndim())};
        return with_exact_type(input.type(), [&]<class T>(T) {
            const elements<T> x{inputs[0]};
            return tabulate(output, [&](std::int64_t row) {
                std::int64_t best = 0;
                for (std::int64_t i = 1; i < split.length; ++i) {
                    const T leader = x[split.at(row, best)];
                    const T next = x[split.at(row, i)];
                    if (select_last_index ? !beats(leader, next) : beats(next, leader))
                        best = i;
                }
                return best;
            });
        });
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref x = widen(b, inputs[0]);
        const std::size_t along = normalize_axis(axis, x->dims().size());
        instruction_ref wins = apply(b, pointwise_kind::equal, x, reduce_and_spread(b, reduce{kind, {axis}}, x));
        if (is_float(x->type()))
            wins = apply(b, pointwise_kind::logical_or, wins, apply(b, pointwise_kind::isnan, x));
        instruction_ref positions = positions_along(b, x->dims(), along);
        instruction_ref never = size_like(b, positions, select_last_index ? expr{0} : x->dims()[along]);
        return b.add(reduce{select_last_index ? reduce_kind::max : reduce_kind::min, {axis}},
                     apply(b, pointwise_kind::where, wins, positions, never));
    }
};

const op_registration registered{
    reduce{reduce_kind::sum},
    reduce{reduce_kind::prod},
    reduce{reduce_kind::max},
    reduce{reduce_kind::min},
    arg_extreme{reduce_kind::max},
    arg_extreme{reduce_kind::min},
    reduce_mean{},
};

} // namespace

std::string_view reduce::name() const {
    constexpr auto names = std::to_array<std::string_view>({"reduce_sum", "reduce_prod", "reduce_max", "reduce_min"});
    return names.at(static_cast<std::size_t>(kind));
}

std::vector<bool> reduce::reduced(std::size_t rank) const {
    return axis_mask(axes.empty() ? identity_permutation(rank) : axes, rank);
}

shape reduce::compute_shape(const input_shapes& inputs) const {
    const bool compares = kind == reduce_kind::max || kind == reduce_kind::min;
    const shape& input = only_input(inputs, compares ? type_class::any : type_class::numbers);
    const std::vector<bool> mask = reduced(input.ndim());
    std::vector<expr> dims = input.dims();
    for (std::size_t d = 0; d < dims.size(); ++d)
        if (mask[d])
            dims[d] = 1;
    return input.with_dims(dims);
}

argument reduce::evaluate(const shape& output, const input_values& inputs) const {
    return with_exact_type(output.type(), [&]<class T>(T) {
        argument result{output};
        elements<T>{result}.write(0, reduce_exactly<T>(kind, output, inputs[0]));
        return result;
    });
}

} // namespace ingot::op
