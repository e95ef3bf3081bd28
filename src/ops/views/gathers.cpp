// The views that read positions from a second input.

#include "src/ir/op_registry.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::op {
namespace {

void expect_data_and_indices(const input_shapes& inputs) {
    inputs.expect_count(2);
    input_of(inputs, 0);
    input_of(inputs, 1, type_class::integers);
}

/// A kernel reads some other element in place of one that is out of range, so there has to be one.
void require_something_to_gather(const input_shapes& inputs, std::size_t axis) {
    expr safe = less(0, inputs[0].dims()[axis]);
    for (const expr& dim : inputs[1].dims())
        safe = either(safe, equal(dim, 0));
    inputs.require(safe, "every index is out of range, as dimension ", axis, " of ", inputs[0], " is empty");
}

/// Fills a tensor with runs of `length` elements of `data`, one after another.
class run_copier {
public:
    run_copier(const shape& output, const argument& data, std::int64_t length)
        : result_(output), data_(data.data()), next_(result_.data()),
          size_(static_cast<std::int64_t>(size_of(output.type()))), length_(length) {}

    void append(std::int64_t start) { next_ = std::copy_n(data_ + start * size_, length_ * size_, next_); }
    const argument& result() const { return result_; }

private:
    argument result_;
    const char* data_;
    char* next_;
    std::int64_t size_;
    std::int64_t length_;
};

/// As ONNX's GatherElements: the result has the indices' dimensions, and each index replaces its own place on `axis`.
struct gather_elements {
    static constexpr std::string_view name = "gather_elements";
    std::int64_t axis = 0;

    static auto reflect(auto& self) { return fields(field("axis", self.axis)); }

    shape compute_shape(const input_shapes& inputs) const {
        expect_data_and_indices(inputs);
        const shape& data = inputs[0];
        const shape& indices = inputs[1];
        expect_rank(inputs, 1, data.ndim());
        const std::size_t along = normalize_axis(axis, data.ndim());
        require_something_to_gather(inputs, along);
        for (std::size_t d = 0; d < data.ndim(); ++d)
            if (d != along)
                inputs.require(less_equal(indices.dims()[d], data.dims()[d]), "the indices ", indices,
                               " may exceed the data ", data, " only along axis ", along);
        return indices.with_type(data.type());
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const std::size_t along = normalize_axis(axis, output.ndim());
        const integer_list extents = extents_of(inputs[0].get_shape());
        const integer_list strides = row_major_strides(extents);
        run_copier out{output, inputs[0], 1};
        std::int64_t next = 0;
        for_each_index(extents_of(output), [&](const integer_list& index) {
            const std::int64_t position = position_at(inputs[1], next++, extents[along]);
            out.append(offset_of(index, strides) + (position - index[along]) * strides[along]);
        });
        return out.result();
    }

    index_map source_of(const index_query& query) const {
        const std::size_t along = normalize_axis(axis, query.output.ndim());
        tensor_index index = query.index;
        index[along] = query.lookup(1, query.index, query.inputs[0].dims()[along]);
        return {{{0, index}}};
    }
};

/// As ONNX's GatherND: the indices' last dimension holds coordinates in the data, after `batch_dims` shared dimensions.
struct gathernd {
    static constexpr std::string_view name = "gathernd";
    std::size_t batch_dims = 0;

    static auto reflect(auto& self) { return fields(field("batch_dims", self.batch_dims)); }

    static std::size_t coordinates(const shape& indices) {
        return static_cast<std::size_t>(indices.dims().back().constant());
    }

    shape compute_shape(const input_shapes& inputs) const {
        expect_data_and_indices(inputs);
        const shape& data = inputs[0];
        const shape& indices = inputs[1];
        if (batch_dims >= std::min(data.ndim(), indices.ndim()))
            fail("'batch_dims' must be at least 0, and below the ranks of ", data, " and ", indices);
        if (!indices.dims().back().is_constant() || coordinates(indices) > data.ndim() - batch_dims)
            fail("the last dimension of the indices ", indices, " must be fixed, and at most ",
                 data.ndim() - batch_dims);
        for (std::size_t d = 0; d < batch_dims; ++d)
            inputs.require(equal(data.dims()[d], indices.dims()[d]), data, " and ", indices, " must share their first ",
                           batch_dims, " dimensions");
        const std::size_t rest = batch_dims + coordinates(indices);
        for (std::size_t d = batch_dims; d < rest; ++d)
            require_something_to_gather(inputs, d);
        return data.with_dims(join(sublist(indices.dims(), 0, indices.ndim() - 1), sublist(data.dims(), rest)));
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const shape& indices = inputs[1].get_shape();
        const std::size_t rest = batch_dims + coordinates(indices);
        const integer_list extents = extents_of(inputs[0].get_shape());
        const integer_list strides = row_major_strides(extents);
        run_copier out{output, inputs[0], count_of(sublist(extents, rest))};
        std::int64_t next = 0;
        for_each_index(sublist(extents_of(indices), 0, indices.ndim() - 1), [&](const integer_list& index) {
            std::int64_t start = 0;
            for (std::size_t d = 0; d < rest; ++d)
                start += strides[d] * (d < batch_dims ? index[d] : position_at(inputs[1], next++, extents[d]));
            out.append(start);
        });
        return out.result();
    }

    index_map source_of(const index_query& query) const {
        const shape& indices = query.inputs[1];
        tensor_index coordinate = sublist(query.index, 0, indices.ndim() - 1);
        coordinate.emplace_back();
        tensor_index index = sublist(query.index, 0, batch_dims);
        for (std::size_t k = 0; k < coordinates(indices); ++k) {
            coordinate.back() = k;
            index.push_back(query.lookup(1, coordinate, query.inputs[0].dims()[batch_dims + k]));
        }
        return {{{0, join(index, sublist(query.index, indices.ndim() - 1))}}};
    }
};

const op_registration registered{gather{}, gather_elements{}, gathernd{}};

} // namespace

shape gather::compute_shape(const input_shapes& inputs) const {
    expect_data_and_indices(inputs);
    const shape& data = inputs[0];
    const std::size_t along = normalize_axis(axis, data.ndim());
    require_something_to_gather(inputs, along);
    return data.with_dims(join(sublist(data.dims(), 0, along), inputs[1].dims(), sublist(data.dims(), along + 1)));
}

argument gather::evaluate(const shape& output, const input_values& inputs) const {
    const shape& data = inputs[0].get_shape();
    const axis_split split{data, normalize_axis(axis, data.ndim())};
    const std::int64_t count = count_of(extents_of(inputs[1].get_shape()));
    run_copier out{output, inputs[0], split.inner};
    for (std::int64_t outer = 0; outer < split.outer; ++outer)
        for (std::int64_t i = 0; i < count; ++i)
            out.append((outer * split.length + position_at(inputs[1], i, split.length)) * split.inner);
    return out.result();
}

index_map gather::source_of(const index_query& query) const {
    const shape& data = query.inputs[0];
    const std::size_t along = normalize_axis(axis, data.ndim());
    const std::size_t rest = along + query.inputs[1].ndim();
    tensor_index index = sublist(query.index, 0, along);
    index.push_back(query.lookup(1, sublist(query.index, along, rest), data.dims()[along]));
    return {{{0, join(index, sublist(query.index, rest))}}};
}

} // namespace ingot::op
