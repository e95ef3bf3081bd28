// The views whose source depends on which part of the result an element is in.

#include "src/ir/op_registry.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/shape_rules.hpp"

#include <ingot/generate.hpp>

#include <algorithm>

namespace ingot::op {
namespace {

const op_registration registered{pad{}, concat{}};

} // namespace

double pad::fill_for(element_type type) const {
    if (!is_float(type) || !std::isfinite(value))
        return value;
    return std::clamp(value, -format_of(type).largest, format_of(type).largest);
}

shape pad::compute_shape(const input_shapes& inputs) const {
    const shape& input = only_input(inputs);
    const std::size_t rank = input.ndim();
    if (pads.size() != 2 * rank)
        fail("'pads' is ", pads, " but must have ", 2 * rank, " values for ", input);
    std::vector<expr> dims = input.dims();
    for (std::size_t d = 0; d < rank; ++d)
        dims[d] = pads[d] + dims[d] + pads[rank + d];
    require_not_negative(inputs, dims);
    return input.with_dims(dims);
}

argument pad::evaluate(const shape& output, const input_values& inputs) const {
    region to{fill_argument(output, fill_for(output.type()))};
    region from{inputs[0]};
    integer_list shared;
    for (std::size_t d = 0; d < output.ndim(); ++d) {
        const expr first = max(pads[d], 0);
        const expr last = min(pads[d] + inputs[0].get_shape().dims()[d], output.dims()[d]);
        if (last.constant() <= first.constant())
            return to.tensor;
        shared.push_back((last - first).constant());
        to.start += first.constant() * to.strides[d];
        from.start += (first - pads[d]).constant() * from.strides[d];
    }
    copy_region(to, from, shared);
    return to.tensor;
}

index_map pad::source_of(const index_query& query) const {
    const std::vector<expr>& dims = query.inputs[0].dims();
    index_source source{0, query.index};
    for (std::size_t d = 0; d < dims.size(); ++d) {
        source.index[d] = query.index[d] - pads[d];
        if (pads[d].range().high > 0)
            source.when = both(source.when, less_equal(0, source.index[d]));
        if (pads[dims.size() + d].range().high > 0)
            source.when = both(source.when, less(source.index[d], dims[d]));
    }
    return {{source}, fill_for(query.output.type())};
}

shape concat::compute_shape(const input_shapes& inputs) const {
    const shape& first = input_of(inputs, 0);
    const std::size_t along = normalize_axis(axis, first.ndim());
    std::vector<expr> dims = first.dims();
    for (std::size_t i = 1; i < inputs.size(); ++i) {
        expect_same_type(inputs, 0, i);
        expect_rank(inputs, i, first.ndim());
        for (std::size_t d = 0; d < dims.size(); ++d) {
            if (d == along)
                dims[d] = dims[d] + inputs[i].dims()[d];
            else
                inputs.require(equal(dims[d], inputs[i].dims()[d]), first, " and ", inputs[i],
                               " may differ only along axis ", along);
        }
    }
    return first.with_dims(dims);
}

argument concat::evaluate(const shape& output, const input_values& inputs) const {
    const std::size_t along = normalize_axis(axis, output.ndim());
    region to{argument{output}};
    for (const argument& input : inputs) {
        const integer_list extents = extents_of(input.get_shape());
        copy_region(to, region{input}, extents);
        to.start += extents[along] * to.strides[along];
    }
    return to.tensor;
}

index_map concat::source_of(const index_query& query) const {
    const std::size_t along = normalize_axis(axis, query.output.ndim());
    const expr& position = query.index[along];
    index_map result;
    expr start = 0;
    for (std::size_t i = 0; i < query.inputs.size(); ++i) {
        const expr end = start + query.inputs[i].dims()[along];
        index_source source{i, query.index};
        source.index[along] = position - start;
        if (start != 0)
            source.when = less_equal(start, position);
        if (end != query.output.dims()[along])
            source.when = both(source.when, less(position, end));
        if (end != start && !refuted(source.when))
            result.sources.push_back(std::move(source));
        start = end;
    }
    return result;
}

} // namespace ingot::op
