#include "src/ir/op_registry.hpp"
#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <array>

namespace ingot::op {
namespace {

void expect_scatter(const input_shapes& inputs, const std::string& reduction) {
    constexpr std::array<std::string_view, 5> reductions{"none", "add", "mul", "max", "min"};
    if (std::ranges::find(reductions, reduction) == reductions.end())
        fail("the reduction '", reduction, "' is not none, add, mul, max or min");
    inputs.expect_count(3);
    input_of(inputs, 0);
    input_of(inputs, 1, type_class::integers);
    expect_same_type(inputs, 0, 2);
}

bool accumulates(const std::string& reduction) { return reduction == "add" || reduction == "mul"; }

/// Applies the updates in order, each to the offset in the data that `targets` has for it, unless that is negative.
argument scatter_to(const integer_list& targets, const std::string& reduction, const input_values& inputs) {
    const shape& output = inputs[0].get_shape();
    if (reduction == "none") {
        argument result = copy_of(region{inputs[0]}, output);
        const auto size = static_cast<std::int64_t>(size_of(output.type()));
        for (std::int64_t i = 0; i < std::ssize(targets); ++i)
            if (targets[i] >= 0)
                std::copy_n(inputs[2].data() + i * size, size, result.data() + targets[i] * size);
        return result;
    }
    const scan_kind kind = reduce_segments{0, reduction}.kind();
    return with_exact_type(output.type(), [&]<class T>(T) {
        std::vector<T> totals = elements<T>{inputs[0]}.read(0, static_cast<std::int64_t>(output.elements()));
        const elements<T> updates{inputs[2]};
        for (std::int64_t i = 0; const std::int64_t target : targets) {
            const T x = updates[i++];
            if (target < 0)
                continue;
            T& total = totals[static_cast<std::size_t>(target)];
            if (kind == scan_kind::sum)
                total = output.type() == bool_type ? larger(total, x) : wrapping_add(total, x);
            else if (kind == scan_kind::prod)
                total = wrapping_mul(total, x);
            else
                total = kind == scan_kind::max ? larger(total, x) : smaller(total, x);
        }
        return tabulate(output, [&](std::int64_t i) { return totals[static_cast<std::size_t>(i)]; });
    });
}

/// The indices as int64 from 0 up. They go through a gather, which reports those that are out of range.
instruction_ref checked_positions(builder& b, instruction_ref indices, const expr& extent) {
    return b.add(gather{0}, b.add(iota{extent}), indices);
}

/// A `scatter_along` of any type.
instruction_ref add_scatter(builder& b, instruction_ref data, instruction_ref targets, instruction_ref updates,
                            std::size_t along, const std::string& reduction) {
    if (data->type() == bool_type && reduction != "none") {
        const std::string logical = reduction == "add" || reduction == "max" ? "max" : "min";
        return b.convert(
            add_scatter(b, b.convert(data, uint8_type), targets, b.convert(updates, uint8_type), along, logical),
            bool_type);
    }
    const scatter_along how{static_cast<std::int64_t>(along), reduction};
    if (!accumulates(reduction))
        return b.add(how, data, targets, updates);
    return b.convert(b.add(how, widen(b, data), targets, widen(b, updates)), data->type());
}

/// As ONNX's ScatterElements: (data, indices, updates), the inverse of `gather_elements`.
struct scatter_elements {
    static constexpr std::string_view name = "scatter_elements";
    std::int64_t axis = 0;
    std::string reduction = "none";

    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("reduction", self.reduction)); }

    shape compute_shape(const input_shapes& inputs) const {
        expect_scatter(inputs, reduction);
        inputs.require_same_dims(1, 2);
        const input_shapes gathered{{inputs[0], inputs[1]}};
        make_op("gather_elements", {{"axis", axis}}).compute_shape(gathered);
        for (const size_check& check : gathered.checks())
            inputs.require(check.condition, check.message);
        return inputs[0];
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const std::size_t along = normalize_axis(axis, output.ndim());
        const integer_list extents = extents_of(output);
        const integer_list strides = row_major_strides(extents);
        integer_list targets;
        for_each_index(extents_of(inputs[1].get_shape()), [&](const integer_list& index) {
            const std::int64_t position = position_at(inputs[1], std::ssize(targets), extents[along]);
            targets.push_back(offset_of(index, strides) + (position - index[along]) * strides[along]);
        });
        return scatter_to(targets, reduction, inputs);
    }

    /// Indices that are only broadcast along a dimension, as in a sum over a graph's edges, are read once for it.
    static instruction_ref without_repeats(builder& b, instruction_ref indices, std::size_t along) {
        if (!indices->is<multibroadcast>())
            return indices;
        instruction_ref source = indices->input(0);
        std::vector<expr> dims =
            join(std::vector<expr>(indices->dims().size() - source->dims().size(), 1), source->dims());
        source = b.reshape(source, dims);
        for (std::size_t d = 0; d < dims.size(); ++d)
            if (d == along || dims[d] != 1)
                dims[d] = indices->dims()[d];
        return b.broadcast(source, dims);
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref data = inputs[0];
        const std::size_t rank = data->dims().size();
        const std::size_t along = normalize_axis(axis, rank);
        const expr length = data->dims()[along];
        std::vector<expr> dims = data->dims();
        dims[along] = inputs[1]->dims()[along];
        if (inputs[1]->dims() == dims)
            return add_scatter(b, data, checked_positions(b, without_repeats(b, inputs[1], along), length),
                               b.reshape(inputs[2], dims), along, reduction);
        // The rows that the indices lack get targets past the end.
        instruction_ref targets = checked_positions(b, inputs[1], length);
        targets = pad_to(b, apply(b, pointwise_kind::sub, targets, size_like(b, targets, length)), dims);
        targets = apply(b, pointwise_kind::add, targets, size_like(b, targets, length));
        return add_scatter(b, data, targets, pad_to(b, b.reshape(inputs[2], inputs[1]->dims()), dims), along,
                           reduction);
    }
};

/// As ONNX's ScatterND: (data, indices, updates), the inverse of `gathernd`.
struct scatternd {
    static constexpr std::string_view name = "scatternd";
    std::string reduction = "none";

    static auto reflect(auto& self) { return fields(field("reduction", self.reduction)); }

    static std::size_t coordinates(const shape& indices) {
        return static_cast<std::size_t>(indices.dims().back().constant());
    }

    shape compute_shape(const input_shapes& inputs) const {
        expect_scatter(inputs, reduction);
        const input_shapes gathered{{inputs[0], inputs[1]}};
        const shape wanted = make_op("gathernd").compute_shape(gathered);
        for (const size_check& check : gathered.checks())
            inputs.require(check.condition, check.message);
        expect_rank(inputs, 2, wanted.ndim());
        for (std::size_t d = 0; d < wanted.ndim(); ++d)
            inputs.require(equal(inputs[2].dims()[d], wanted.dims()[d]), "the updates are ", inputs[2], " but must be ",
                           wanted);
        return inputs[0];
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const shape& indices = inputs[1].get_shape();
        const integer_list extents = extents_of(output);
        const integer_list strides = row_major_strides(extents);
        const std::int64_t run = count_of(sublist(extents, coordinates(indices)));
        integer_list targets;
        std::int64_t next = 0;
        for_each_index(sublist(extents_of(indices), 0, indices.ndim() - 1), [&](const integer_list&) {
            std::int64_t start = 0;
            for (std::size_t d = 0; d < coordinates(indices); ++d)
                start += strides[d] * position_at(inputs[1], next++, extents[d]);
            for (std::int64_t i = 0; i < run; ++i)
                targets.push_back(start + i);
        });
        return scatter_to(targets, reduction, inputs);
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const std::vector<expr>& dims = inputs[0]->dims();
        const std::size_t used = coordinates(inputs[1]->get_shape());
        const expr count = product(sublist(inputs[1]->dims(), 0, inputs[1]->dims().size() - 1));
        const expr run = product(sublist(dims, used));
        instruction_ref rows = b.reshape(inputs[1], {count, used});
        instruction_ref targets = b.broadcast(b.scalar(int64_type, 0), {count, 1});
        for (std::size_t d = 0; d < used; ++d)
            targets =
                apply(b, pointwise_kind::add, apply(b, pointwise_kind::mul, targets, size_like(b, targets, dims[d])),
                      checked_positions(b, b.slice(rows, 1, d, d + 1), dims[d]));
        return b.reshape(add_scatter(b, b.reshape(inputs[0], {product(sublist(dims, 0, used)), run}), targets,
                                     b.reshape(inputs[2], {count, run}), 0, reduction),
                         dims);
    }
};

const op_registration registered{scatter_elements{}, scatternd{}, scatter_along{}, scatter_atomic{}};

} // namespace

shape scatter_along::compute_shape(const input_shapes& inputs) const {
    expect_scatter(inputs, reduction);
    const shape& data = input_of(inputs, 0, replaces() ? type_class::any : type_class::numbers);
    if (inputs[1].type() != int64_type)
        fail("the targets are ", inputs[1], " but must be int64");
    if (accumulates(reduction) && data.type() != compute_type(data.type()))
        fail("the data are ", data, " but must be ", compute_type(data.type()), " for the reduction ", reduction);
    const std::size_t along = normalize_axis(axis, data.ndim());
    expect_rank(inputs, 1, data.ndim());
    expect_rank(inputs, 2, data.ndim());
    for (std::size_t d = 0; d < data.ndim(); ++d) {
        const expr& extent = inputs[2].dims()[d];
        const expr& of_targets = inputs[1].dims()[d];
        inputs.require(d == along ? 1 : equal(extent, data.dims()[d]), "the updates ", inputs[2], " do not fit ", data);
        inputs.require(d != along && of_targets == 1 ? 1 : equal(of_targets, extent), "the targets ", inputs[1],
                       " do not fit the updates ", inputs[2]);
    }
    return data;
}

shape scatter_atomic::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(2);
    inputs.require_same_dims(0, 1);
    if (reduction != "add" && reduction != "max")
        fail("the reduction '", reduction, "' is not add or max");
    if (inputs[0].type() != int64_type || (inputs[1].type() != uint32_type && inputs[1].type() != uint64_type))
        fail("the targets must be int64, and the updates uint32 or uint64");
    require_not_negative(inputs, {length});
    std::vector<expr> dims = inputs[1].dims();
    dims[normalize_axis(axis, dims.size())] = length;
    return inputs[1].with_dims(dims);
}

instruction_ref scatter_atomic::decompose(builder& b, const input_refs& inputs) const {
    const shape result = compute_shape(input_shapes{{inputs[0]->get_shape(), inputs[1]->get_shape()}});
    return b.add(scatter_along{axis, reduction}, b.broadcast(b.scalar(result.type(), 0), result.dims()), inputs[0],
                 inputs[1]);
}

argument scatter_along::evaluate(const shape& output, const input_values& inputs) const {
    const std::size_t along = normalize_axis(axis, output.ndim());
    const integer_list extents = extents_of(output);
    const integer_list strides = row_major_strides(extents);
    const argument spread =
        multibroadcast{}.evaluate(inputs[1].get_shape().with_dims(inputs[2].get_shape().dims()), {inputs[1]});
    const elements<std::int64_t> given{spread};
    integer_list targets;
    for_each_index(extents_of(spread.get_shape()), [&](const integer_list& index) {
        const std::int64_t target = given[std::ssize(targets)];
        const bool is_inside = target >= 0 && target < extents[along];
        targets.push_back(is_inside ? offset_of(index, strides) + (target - index[along]) * strides[along] : -1);
    });
    return scatter_to(targets, reduction, inputs);
}

} // namespace ingot::op
