#include "src/ops/expansion.hpp"
#include "src/ops/window.hpp"

namespace ingot::op {
namespace {

/// The maximum, the average, the sum or a norm of each window of [batch, channels, spatial...].
struct pooling {
    static constexpr std::string_view name = "pooling";
    /// `average`, `max`, `sum` or `lpnorm`.
    std::string mode = "average";
    std::vector<expr> padding;
    integer_list stride;
    integer_list lengths{1, 1};
    integer_list dilations;
    bool ceil_mode = false;
    bool count_include_pad = false;
    /// `ceil_mode` then adds no window that starts after the input's end.
    bool start_inside = false;
    std::int64_t lp_order = 2;
    /// These two, and `lpnorm`, are resolved as the op is added.
    std::string padding_mode = "default";
    bool dyn_global = false;

    static auto reflect(auto& self) {
        return fields(field("mode", self.mode), field("padding", self.padding), field("stride", self.stride),
                      field("lengths", self.lengths), field("dilations", self.dilations),
                      field("ceil_mode", self.ceil_mode), field("count_include_pad", self.count_include_pad),
                      field("start_inside", self.start_inside), field("lp_order", self.lp_order),
                      field("padding_mode", self.padding_mode), field("dyn_global", self.dyn_global));
    }

    sliding_window window() const {
        const last_window last = start_inside ? last_window::if_it_starts_inside : last_window::always;
        return {lengths, padding, stride, dilations, ceil_mode ? last : last_window::never};
    }
    bool adds() const { return mode != "max"; }
    bool averages() const { return mode == "average"; }

    bool is_resolved() const { return mode != "lpnorm" && padding_mode == "default" && !dyn_global; }

    /// A window after the input's end has no element, and its maximum is the lowest finite number.
    double least_maximum(element_type type) const {
        return ceil_mode && !start_inside && is_float(type) ? -format_of(type).largest : -HUGE_VAL;
    }

    instruction_ref expand(builder& b, const input_refs& inputs, const module_refs& /*modules*/) const {
        expect_choice("padding_mode", padding_mode, {"default", "same_lower", "same_upper"});
        if (is_resolved())
            return nullptr;
        expect_choice("mode", mode, {"average", "max", "sum", "lpnorm"});
        if (only_input(shapes_of(inputs), type_class::numbers).ndim() < 3)
            fail("the input must have at least 3 dimensions");
        const term x{b, inputs[0]};
        pooling rest = *this;
        if (mode == "lpnorm") {
            if (lp_order < 0)
                fail("'lp_order' must not be negative");
            rest.mode = "sum";
            const auto order = static_cast<double>(lp_order);
            const term size = abs(x.to(is_float(x.type()) ? compute_type(x.type()) : double_type));
            if (lp_order == 0)
                return b.broadcast(b.scalar(x.type(), 1), size.then(rest).dims());
            return (order == 2 ? sqrt((size * size).then(rest)) : pow(pow(size, order).then(rest), 1 / order))
                .to(x.type())
                .get();
        }
        if (dyn_global)
            return b.add(
                make_op("reduce_" + (averages() ? "mean" : mode), {{"axes", axes_between(2, x.dims().size())}}),
                inputs);
        rest.padding.clear();
        rest.padding = rest.window().same_padding(sublist(x.dims(), 2), padding_mode == "same_upper");
        rest.padding_mode = "default";
        rest.ceil_mode = false;
        return b.add(rest, inputs);
    }

    shape compute_shape(const input_shapes& inputs) const {
        if (!averages() && mode != "max" && mode != "sum" && mode != "lpnorm")
            fail("the mode '", mode, "' is not average, max, sum or lpnorm");
        if (!is_resolved())
            return shape_of_parts(inputs, [&](builder& b, const input_refs& parts) { return expand(b, parts, {}); });
        const shape& input = only_input(inputs, adds() ? type_class::floats : type_class::numbers);
        // The reference compares in double.
        if (input.type() == int64_type || input.type() == uint64_type)
            fail("64-bit integers are not supported; convert the input to a narrower type");
        const std::vector<expr> positions = window().checked_positions(inputs);
        return input.with_dims(join(sublist(input.dims(), 0, 2), positions));
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        if (!is_resolved())
            fail("this pooling has to be added to a module before it is evaluated");
        const shape& input = inputs[0].get_shape();
        const std::int64_t input_plane = axis_split{input, 1}.inner;
        const std::int64_t output_plane = axis_split{output, 1}.inner;
        std::vector<integer_list> places;
        for_each_index(lengths, [&](const integer_list& place) { places.push_back(window().offsets(input, place)); });

        const elements<double> x{inputs[0]};
        const bool adding = adds();
        const bool average = averages();
        const double least = least_maximum(output.type());
        return tabulate(output, [&](std::int64_t i) {
            double result = adding ? 0 : least;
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
            return average ? result / std::max(count, 1.0) : result;
        });
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref x = inputs[0];
        const std::size_t rank = x->dims().size();
        const integer_list window_axes = axes_between(rank, rank + lengths.size());
        instruction_ref result =
            adds() ? added(b, widen(b, x), window_axes)
                   : b.add(reduce{reduce_kind::max, window_axes}, window().unfolded(b, x, -HUGE_VAL, -HUGE_VAL));
        if (!adds() && std::isfinite(least_maximum(x->type())))
            result = max(term{b, result}, least_maximum(x->type())).get();
        return b.reshape(b.convert(result, x->type()), compute_shape(input_shapes{{x->get_shape()}}).dims());
    }

    instruction_ref added(builder& b, instruction_ref x, const integer_list& window_axes) const {
        const sliding_window windows = window();
        const reduce sum{reduce_kind::sum, window_axes};
        const auto total = [&] { return term{b, b.add(sum, windows.unfolded(b, x, 0, 0))}; };
        if (!averages())
            return total().get();
        if (windows.stays_inside(x->get_shape()) || (count_include_pad && !ceil_mode))
            return (total() / expr{count_of(lengths)}).get();
        // All channels have the same counts. They come first, so that the division can join the kernel of the sums.
        instruction_ref ones =
            b.broadcast(b.scalar(x->type(), 1), join(std::vector<expr>{1, 1}, sublist(x->dims(), 2)));
        const term count = max(term{b, b.add(sum, windows.unfolded(b, ones, count_include_pad ? 1 : 0, 0))}, 1);
        return (total() / count).get();
    }
};

/// For each window, the row-major position within its channel of its first largest element. NaN is the largest.
struct max_pooling_indices {
    static constexpr std::string_view name = "max_pooling_indices";
    pooling pool{.mode = "max", .lengths = {}, .start_inside = true};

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
