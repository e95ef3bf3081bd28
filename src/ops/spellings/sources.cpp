// MIGraphX's ops that make a tensor from sizes and a few values.

#include "src/ir/text_terms.hpp"
#include "src/ops/expansion.hpp"
#include "src/ops/size_source.hpp"

namespace ingot::op {
namespace {

/// The int64 sizes of the input's dimensions from `start` up to `end`.
struct dimensions_of {
    static constexpr std::string_view name = "dimensions_of";
    std::size_t start = 0;
    std::size_t end = 0;

    static auto reflect(auto& self) { return fields(field("start", self.start), field("end", self.end)); }

    void check(const input_shapes& inputs) const {
        if (start >= end || end > only_input(inputs).ndim())
            fail("'start' must be below 'end', and that at most the rank");
    }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        return sizes_as_tensor(b, {int64_type, std::vector<expr>{end - start}}, sublist(inputs[0]->dims(), start, end));
    }
};

/// The elements of a list of sizes. Those that the program states need no reading.
std::vector<expr> listed_sizes(builder& b, instruction_ref list) {
    if (list->dims().size() != 1 || !list->dims()[0].is_constant() || !is_integer(list->type()))
        fail("the sizes are ", list->get_shape(), " but must be a list of integers of a fixed length");
    return list->is<sizes>() ? list->as<sizes>().values : read_fresh_sizes(b, list);
}

/// Zeros, of a `shape` in the text form, or of `buf_type`. An input may give the sizes.
struct allocate {
    static constexpr std::string_view name = "allocate";
    std::optional<std::string> stated;
    std::optional<element_type> buf_type;

    static auto reflect(auto& self) { return fields(field("shape", self.stated), field("buf_type", self.buf_type)); }

    void check(const input_shapes& inputs) const {
        if (stated.has_value() == buf_type.has_value())
            fail("it needs either 'shape' or 'buf_type'");
        inputs.expect_count(stated ? 0 : 1, 1);
    }

    shape stated_shape() const {
        text::lexer source{*stated};
        return text::term_reader{source, {}}.read_shape();
    }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        const shape s = stated ? stated_shape() : shape{*buf_type};
        if (s.type() == tuple_type || (inputs.empty() && s.dynamic()))
            fail("it makes one tensor, and needs an input for sizes that are not fixed");
        return b.broadcast(b.scalar(s.type(), 0), inputs.empty() ? s.dims() : listed_sizes(b, inputs[0]));
    }
};

/// (value, like) has that value everywhere.
struct fill {
    static constexpr std::string_view name = "fill";

    static void check(const input_shapes& inputs) {
        inputs.expect_count(2);
        expect_same_type(inputs, 0, 1);
    }

    static instruction_ref decompose(builder& b, const input_refs& inputs) {
        return b.broadcast(b.reshape(inputs[0], {}), inputs[1]->dims());
    }
};

/// (x, sizes), as ONNX's Expand.
struct broadcast_with_dims {
    static constexpr std::string_view name = "broadcast_with_dims";

    static void check(const input_shapes& inputs) { inputs.expect_count(2); }

    static instruction_ref build(builder& b, const input_refs& inputs) {
        const std::vector<expr> listed = listed_sizes(b, inputs[1]);
        const std::vector<expr> dims = broadcast_dims(inputs[0]->dims(), listed);
        const input_shapes needs = shapes_of(inputs);
        require_broadcast(needs, listed, dims);
        instruction_ref x = inputs[0];
        for (const size_check& check : needs.checks())
            x = only_if(b, x, check.condition, check.message);
        return b.broadcast(x, dims);
    }
};

/// (indices, the depth unless it is an attribute, [off, on]). An index out of range gives a row that is all off.
struct onehot {
    static constexpr std::string_view name = "onehot";
    std::int64_t axis = -1;
    std::optional<expr> depth;

    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("depth", self.depth)); }
    void check(const input_shapes& inputs) const { inputs.expect_count(depth ? 2 : 3); }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        const expr count = depth ? *depth : fresh_sizes(b).read({b, inputs[1]});
        std::vector<expr> dims = inputs[0]->dims();
        const std::size_t along = normalize_axis(axis, dims.size() + 1);
        dims.insert(dims.begin() + static_cast<std::ptrdiff_t>(along), 1);
        const term index = term{b, inputs[0]}.to(int64_type).reshaped(dims);
        const term is_on =
            equal(where(index < 0, index + count, index), positions(b, count).placed_at(along, dims.size()));
        const term values = term{b, inputs.back()}.reshaped({2});
        return where(is_on, values.slice(0, 1, 2), values.slice(0, 0, 1)).get();
    }
};

/// (start, limit, step), as ONNX's Range, but of at most `max_output` elements.
struct dynamic_range {
    static constexpr std::string_view name = "dynamic_range";
    std::int64_t max_output = INT32_MAX;

    static auto reflect(auto& self) { return fields(field("max_output", self.max_output)); }

    static void check(const input_shapes& inputs) {
        inputs.expect_count(3);
        input_of(inputs, 0, type_class::numbers);
        expect_same_type(inputs, 0, 1);
        expect_same_type(inputs, 0, 2);
    }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        const auto given = [&](std::size_t i, element_type type) { return term{b, inputs[i]}.reshaped({}).to(type); };
        const term steps = ceil((given(1, double_type) - given(0, double_type)) / given(2, double_type));
        const term counted = where(abs(steps) < HUGE_VAL, clamp(steps, 0, expr{max_output}), -1);
        const expr count = read_fresh_sizes(b, counted.to(int64_type).get(), {-1, expr::largest_size}).at(0);
        const element_type wide = compute_type(inputs[0]->type());
        const term start{b, only_if(b, given(0, wide).get(), less_equal(0, count),
                                    "the step must not be 0, and the range must be finite")};
        return (start + positions(b, max(count, 0)).to(wide) * given(2, wide)).to(inputs[0]->type()).get();
    }
};

const op_registration registered{expanding<dimensions_of>{},       expanding<allocate>{}, composite<fill>{},
                                 expanding<broadcast_with_dims>{}, expanding<onehot>{},   expanding<dynamic_range>{}};

} // namespace
} // namespace ingot::op
