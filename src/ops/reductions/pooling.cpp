#include "src/ir/op_registry.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"
#include "src/ops/window.hpp"

namespace ingot::op {
namespace {

/// The maximum, the average or the sum of each window of [batch, channels, spatial...].
struct pooling {
    static constexpr std::string_view name = "pooling";
    /// `average`, `max` or `sum`.
    std::string mode = "average";
    std::vector<expr> padding;
    integer_list stride;
    integer_list lengths;
    integer_list dilations;
    bool ceil_mode = false;
    bool count_include_pad = false;

    static auto reflect(auto& self) {
        return fields(field("mode", self.mode), field("padding", self.padding), field("stride", self.stride),
                      field("lengths", self.lengths), field("dilations", self.dilations),
                      field("ceil_mode", self.ceil_mode), field("count_include_pad", self.count_include_pad));
    }

    sliding_window window() const { return {lengths, padding, stride, dilations, ceil_mode}; }
    bool adds() const { return mode != "max"; }
    bool averages() const { return mode == "average"; }

    shape compute_shape(const input_shapes& inputs) const {
        if (!averages() && mode != "max" && mode != "sum")
            fail("the mode '", mode, "' is not average, max or sum");
        const shape& input = only_input(inputs, adds() ? type_class::floats : type_class::numbers);
        // The reference compares in double.
        if (input.type() == int64_type || input.type() == uint64_type)
            fail("64-bit integers are not supported; convert the input to a narrower type");
        const std::vector<expr> positions = window().checked_positions(inputs);
        return input.with_dims(join(sublist(input.dims(), 0, 2), positions));
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const shape& input = inputs[0].get_shape();
        const std::int64_t input_plane = axis_split{input, 1}.inner;
        const std::int64_t output_plane = axis_split{output, 1}.inner;
        std::vector<integer_list> places;
        for_each_index(lengths, [&](const integer_list& place) { places.push_back(window().offsets(input, place)); });

        const elements<double> x{inputs[0]};
        const bool adding = adds();
        const bool average = averages();
        return tabulate(output, [&](std::int64_t i) {
            double result = adding ? 0 : -HUGE_VAL;
            double count = 0;
            for (const integer_list& offsets : places) {
                const std::int64_t offset = offsets[static_cast<std::size_t>(i % output_plane)];
                if (offset >= 0 || (count_include_pad && offset == sliding_window::in_padding))
                    ++count;
                if (offset < 0)
                    continue;
                const double next = x[i / output_plane * input_plane + offset];
                result = adding ? result + next : larger(result, next);
            }
            return average ? result / count : result;
        });
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref x = inputs[0];
        const std::size_t rank = x->dims().size();
        const integer_list window_axes = axes_between(rank, rank + lengths.size());
        instruction_ref result =
            adds() ? added(b, widen(b, x), window_axes)
                   : b.add(reduce{reduce_kind::max, window_axes}, window().unfolded(b, x, -HUGE_VAL, -HUGE_VAL));
        return b.reshape(b.convert(result, x->type()), compute_shape(input_shapes{{x->get_shape()}}).dims());
    }

    instruction_ref added(builder& b, instruction_ref x, const integer_list& window_axes) const {
        const sliding_window windows = window();
        const reduce sum{reduce_kind::sum, window_axes};
        instruction_ref total = b.add(sum, windows.unfolded(b, x, 0, 0));
        if (!averages())
            return total;
        const bool full = windows.stays_inside(x->get_shape()) || (count_include_pad && !ceil_mode);
        // Counting over the same positions as the sum lets the two share a kernel.
        instruction_ref count =
            full ? size_like(b, total, count_of(lengths))
                 : b.add(sum, windows.unfolded(b, b.scalar_like(x, 1), count_include_pad ? 1 : 0, 0));
        return apply(b, pointwise_kind::div, total, count);
    }
};

/// For each window, the row-major position within its channel of its first largest element. NaN is the largest.
struct max_pooling_indices {
    static constexpr std::string_view name = "max_pooling_indices";
    pooling pool{.mode = "max"};

    static auto reflect(auto& self) {
        return fields(field("padding", self.pool.padding), field("stride", self.pool.stride),
                      field("lengths", self.pool.lengths), field("dilations", self.pool.dilations),
                      field("ceil_mode", self.pool.ceil_mode));
    }

    shape compute_shape(const input_shapes& inputs) const { return pool.compute_shape(inputs).with_type(int64_type); }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const term x{b, inputs[0]};
        const std::size_t rank = x.dims().size();
        const std::vector<expr> channel = join(std::vector<expr>{1, 1}, sublist(x.dims(), 2));
        instruction_ref counted = b.reshape(b.add(iota{product(channel)}), channel);
        const term positions{b, pool.window().unfolded(b, counted, HUGE_VAL, HUGE_VAL)};
        const term values{b, pool.window().unfolded(b, x.get(), 0, 0)};
        const term largest = x.then(pool);
        term is_largest = equal(values, largest.placed_at(0, values.dims().size()));
        if (is_float(x.type()))
            is_largest = is_largest | term::call("isnan", {values});
        return where(is_largest, positions, HUGE_VAL)
            .then(reduce{reduce_kind::min, axes_between(rank, values.dims().size())})
            .reshaped(largest.dims())
            .get();
    }
};

const op_registration registered{pooling{}, max_pooling_indices{}};

} // namespace
} // namespace ingot::op
