#include "src/ops/ordering/ordering.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"

#include <ingot/generate.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

namespace ingot::op {
namespace {

template <class T>
T combine(scan_kind kind, T a, T b) {
    if (kind == scan_kind::sum)
        return wrapping_add(a, b);
    if (kind == scan_kind::prod)
        return wrapping_mul(a, b);
    if (kind == scan_kind::min)
        return smaller(a, b);
    const T most = larger(a, b);
    if constexpr (std::floating_point<T>)
        if (kind == scan_kind::log_sum_exp && std::isfinite(most))
            return most + std::log1p(std::exp(smaller(a, b) - most));
    return most;
}

template <class T>
bool is_less(T a, T b) {
    return a < b || (std::isnan(b) && !std::isnan(a));
}

axis_split split_at(const argument& tensor, std::int64_t axis) {
    return {tensor.get_shape(), normalize_axis(axis, tensor.get_shape().ndim())};
}

/// Sorts each row, and keeps as many positions of each row as `output` has room for.
argument sorted_positions(const shape& output, const argument& input, std::int64_t axis, bool descending) {
    return with_exact_type(input.get_shape().type(), [&]<class T>(T) {
        argument result{output};
        const elements<T> x{input};
        const elements<std::int64_t> out{result};
        const axis_split from = split_at(input, axis);
        const axis_split to = split_at(result, axis);
        std::vector<std::pair<T, std::int64_t>> items(static_cast<std::size_t>(from.length));
        const auto comes_before = [&](const auto& a, const auto& b) {
            const auto [low, high] = descending ? std::pair{b.first, a.first} : std::pair{a.first, b.first};
            return is_less(low, high) || (a.second < b.second && !is_less(high, low));
        };
        for (std::int64_t row = 0; row < from.rows(); ++row) {
            for (std::int64_t i = 0; i < from.length; ++i)
                items[static_cast<std::size_t>(i)] = {x[from.at(row, i)], i};
            std::ranges::sort(items, comes_before);
            for (std::int64_t i = 0; i < to.length; ++i)
                out.set(to.at(row, i), items[static_cast<std::size_t>(i)].second);
        }
        return result;
    });
}

void require_same_rows(const input_shapes& inputs, std::size_t along) {
    expect_same_type(inputs, 0, 1);
    expect_rank(inputs, 1, inputs[0].ndim());
    for (std::size_t d = 0; d < inputs[0].ndim(); ++d)
        if (d != along)
            inputs.require(equal(inputs[0].dims()[d], inputs[1].dims()[d]), inputs[0], " and ", inputs[1],
                           " may differ only along axis ", along);
}

/// The int64 positions that sort each row.
struct argsort {
    static constexpr std::string_view name = "argsort";
    std::int64_t axis = 0;
    bool descending = false;

    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("descending", self.descending)); }

    topk_indices all_of(const shape& x) const { return {axis, x.dims()[normalize_axis(axis, x.ndim())], descending}; }
    shape compute_shape(const input_shapes& inputs) const { return all_of(inputs[0]).compute_shape(inputs); }
    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        return b.add(all_of(inputs[0]->get_shape()), inputs);
    }
};

const op_registration registered{scan{scan_kind::sum},
                                 scan{scan_kind::prod},
                                 scan{scan_kind::max},
                                 scan{scan_kind::min},
                                 scan{scan_kind::log_sum_exp},
                                 topk_indices{},
                                 argsort{},
                                 search_sorted{},
                                 reduce_segments{}};

} // namespace

std::string_view scan::name() const {
    constexpr std::array names{"prefix_scan_sum", "prefix_scan_prod", "prefix_scan_max", "prefix_scan_min",
                               "prefix_scan_log_sum_exp"};
    return names.at(static_cast<std::size_t>(kind));
}

double scan::identity() const {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return std::array{0.0, 1.0, -infinity, infinity, -infinity}.at(static_cast<std::size_t>(kind));
}

shape scan::compute_shape(const input_shapes& inputs) const {
    const shape& x = only_input(inputs, kind == scan_kind::log_sum_exp ? type_class::floats : type_class::numbers);
    normalize_axis(axis, x.ndim());
    return x;
}

argument scan::evaluate(const shape& output, const input_values& inputs) const {
    return with_exact_type(output.type(), [&]<class T>(T) {
        argument result{output};
        const elements<T> x{inputs[0]};
        const elements<T> out{result};
        const T first = elements<T>{fill_argument(shape{compute_type(output.type())}, identity())}[0];
        const axis_split split = split_at(result, axis);
        for (std::int64_t row = 0; row < split.rows(); ++row) {
            T total = first;
            for (std::int64_t i = 0; i < split.length; ++i) {
                const std::int64_t at = split.at(row, reverse ? split.length - 1 - i : i);
                const T next = combine(kind, total, x[at]);
                out.set(at, exclusive ? total : next);
                total = next;
            }
        }
        return result;
    });
}

shape topk_indices::compute_shape(const input_shapes& inputs) const {
    const shape& x = only_input(inputs);
    std::vector<expr> dims = x.dims();
    expr& length = dims[normalize_axis(axis, dims.size())];
    inputs.require(both(less_equal(0, k), less_equal(k, length)), "k is ", k, " but axis ", axis, " of ", x, " has ",
                   length, " elements");
    length = k;
    return {int64_type, dims};
}

argument topk_indices::evaluate(const shape& output, const input_values& inputs) const {
    return sorted_positions(output, inputs[0], axis, largest);
}

shape search_sorted::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(2);
    require_same_rows(inputs, normalize_axis(axis, input_of(inputs, 0).ndim()));
    return inputs[1].with_type(int64_type);
}

argument search_sorted::evaluate(const shape& output, const input_values& inputs) const {
    return with_exact_type(inputs[0].get_shape().type(), [&]<class T>(T) {
        argument result{output};
        const elements<T> sorted{inputs[0]};
        const elements<T> values{inputs[1]};
        const elements<std::int64_t> out{result};
        const axis_split from = split_at(inputs[0], axis);
        const axis_split to = split_at(result, axis);
        for (std::int64_t row = 0; row < to.rows(); ++row) {
            for (std::int64_t i = 0; i < to.length; ++i) {
                std::int64_t low = 0;
                for (std::int64_t high = from.length; low < high;) {
                    const std::int64_t middle = std::midpoint(low, high);
                    if (is_less(sorted[from.at(row, middle)], values[to.at(row, i)]))
                        low = middle + 1;
                    else
                        high = middle;
                }
                out.set(to.at(row, i), low);
            }
        }
        return result;
    });
}

scan_kind reduce_segments::kind() const {
    constexpr std::array<std::string_view, 4> names{"add", "mul", "max", "min"};
    const auto* found = std::ranges::find(names, reduction);
    if (found == names.end())
        fail("the reduction '", reduction, "' is not add, mul, max or min");
    return static_cast<scan_kind>(found - names.begin());
}

shape reduce_segments::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(3);
    kind();
    const shape& data = input_of(inputs, 0, type_class::numbers);
    const std::size_t along = normalize_axis(axis, data.ndim());
    require_same_rows(inputs, along);
    const shape& starts = input_of(inputs, 2, type_class::integers);
    expect_rank(inputs, 2, data.ndim());
    for (std::size_t d = 0; d < data.ndim(); ++d)
        if (d == along || starts.dims()[d] != 1)
            inputs.require(equal(starts.dims()[d], data.dims()[d] + (d == along ? 1 : 0)), "the starts ", starts,
                           " do not fit the data ", data);
    return data;
}

argument reduce_segments::evaluate(const shape& output, const input_values& inputs) const {
    const std::size_t along = normalize_axis(axis, output.ndim());
    const integer_list update_extents = extents_of(inputs[1].get_shape());
    const integer_list update_strides = row_major_strides(update_extents);
    integer_list start_strides = row_major_strides(extents_of(inputs[2].get_shape()));
    for (std::size_t d = 0; d < output.ndim(); ++d)
        start_strides[d] = inputs[2].get_shape().lens()[d] == 1 ? 0 : start_strides[d];
    const auto start_at = [&](std::int64_t offset) {
        return std::clamp<std::int64_t>(elements<std::int64_t>{inputs[2]}[offset], 0, update_extents[along]);
    };
    const scan_kind how = kind();
    return with_exact_type(output.type(), [&]<class T>(T) {
        argument result{output};
        const elements<T> data{inputs[0]};
        const elements<T> updates{inputs[1]};
        const elements<T> out{result};
        std::int64_t next = 0;
        for_each_index(extents_of(output), [&](const integer_list& index) {
            const std::int64_t place = offset_of(index, start_strides);
            const std::int64_t row = offset_of(index, update_strides) - index[along] * update_strides[along];
            T total = data[next];
            for (std::int64_t j = start_at(place); j < start_at(place + start_strides[along]); ++j)
                total = combine(how, total, updates[row + j * update_strides[along]]);
            out.set(next++, total);
        });
        return result;
    });
}

} // namespace ingot::op
