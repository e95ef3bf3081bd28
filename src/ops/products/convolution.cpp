#include "src/ir/op_registry.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/window.hpp"

namespace ingot::op {
namespace {

/// Moves the axis at `from` to the position `to`.
instruction_ref move_axis(builder& b, instruction_ref x, std::size_t from, std::size_t to) {
    integer_list order = identity_permutation(x->dims().size());
    order.erase(order.begin() + static_cast<std::ptrdiff_t>(from));
    order.insert(order.begin() + static_cast<std::ptrdiff_t>(to), static_cast<std::int64_t>(from));
    return b.transpose(x, order);
}

/// Adds `weight` times each of `taken` to the same number of `sums`.
void add_scaled(std::span<double> sums, double weight, const std::vector<double>& taken) {
    for (std::size_t i = 0; i < taken.size(); ++i)
        sums[i] += weight * taken[i];
}

/// [batch, channels, spatial...] with weights [filters, channels / group, window...], as ONNX's Conv with no bias.
/// `quant_convolution` has the types of `quant_dot`.
struct convolution {
    bool quantized = false;
    std::vector<expr> padding;
    integer_list stride;
    integer_list dilation;
    std::int64_t group = 1;

    std::string_view name() const { return quantized ? "quant_convolution" : "convolution"; }
    element_type result_type(element_type operand) const { return quantized ? quantized_sum_type(operand) : operand; }
    static auto reflect(auto& self) {
        return fields(field("padding", self.padding), field("stride", self.stride), field("dilation", self.dilation),
                      field("group", self.group));
    }

    sliding_window window(const shape& weights) const {
        return {sublist(weights.dims(), 2), padding, stride, dilation};
    }

    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(2);
        const shape& input = input_of(inputs, 0, quantized ? type_class::any : type_class::floats);
        const shape& weights = inputs[1];
        expect_same_type(inputs, 0, 1);
        if (weights.ndim() < 3)
            fail("the weights are ", weights, " but must have at least 3 dimensions");
        const std::vector<expr> positions = window(weights).checked_positions(inputs);
        const expr& filters = weights.dims()[0];
        inputs.require(group < 1 ? 0 : equal(filters % group, 0), "'group' is ", group,
                       " but must be positive and divide the ", filters, " filters");
        const expr channels = weights.dims()[1] * group;
        inputs.require(equal(input.dims()[1], channels), "the weights ", weights, " with group=", group, " take ",
                       channels, " channels, but the input is ", input);
        return {result_type(input.type()), join(std::vector<expr>{input.dims()[0], filters}, positions)};
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const shape& input = inputs[0].get_shape();
        const sliding_window windows = window(inputs[1].get_shape());
        std::vector<integer_list> places;
        for_each_index(windows.lengths(),
                       [&](const integer_list& place) { places.push_back(windows.offsets(input, place)); });

        const std::vector<double> weights = inputs[1].reals();
        const std::size_t filters = output.lens()[1] / static_cast<std::size_t>(group);
        const std::size_t filter_size = inputs[1].get_shape().lens()[1] * places.size();
        const axis_split images{input, 1};
        const std::int64_t channels = images.length / group;

        argument result{output};
        std::vector<double> taken(places.front().size());
        // Each step makes all filters of one group for one image.
        for (std::int64_t step = 0; step < images.outer * group; ++step) {
            std::vector<double> sums(filters * taken.size());
            std::size_t weight = static_cast<std::size_t>(step % group) * filters * filter_size;
            for (std::int64_t channel = step * channels; channel < (step + 1) * channels; ++channel) {
                const std::vector<double> plane =
                    elements<double>{inputs[0]}.read(channel * images.inner, images.inner);
                for (const integer_list& offsets : places) {
                    for (std::size_t i = 0; i < taken.size(); ++i)
                        taken[i] = offsets[i] < 0 ? 0 : plane[static_cast<std::size_t>(offsets[i])];
                    for (std::size_t f = 0; f < filters; ++f)
                        add_scaled(std::span{sums}.subspan(f * taken.size()), weights[weight + f * filter_size], taken);
                    ++weight;
                }
            }
            elements<double>{result}.write(step * std::ssize(sums), sums);
        }
        return result;
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref weights = inputs[1];
        const shape output = compute_shape(input_shapes{{inputs[0]->get_shape(), weights->get_shape()}});
        instruction_ref windows = window(weights->get_shape()).unfolded(b, inputs[0], 0, 0);
        const bool depthwise = group > 1 && weights->dims()[1] == 1;
        return b.reshape(depthwise ? weighted_sum(b, windows, weights) : matrix_product(b, windows, weights),
                         output.dims());
    }

    /// A row for each position, whose depth is the window and, innermost, the channel; a column for each filter.
    instruction_ref matrix_product(builder& b, instruction_ref windows, instruction_ref weights) const {
        const std::size_t rank = weights->dims().size();
        const std::vector<expr> batch{windows->dims()[0]};
        const std::vector<expr> positions = sublist(windows->dims(), 2, rank);
        const std::vector<expr> filters{weights->dims()[0] / group};
        const std::vector<expr> depth{product(sublist(weights->dims(), 1))};
        const std::vector<expr> rows{product(join(batch, positions))};
        const std::vector<expr> groups(group > 1 ? 1 : 0, group);
        const std::size_t lead = groups.size();

        instruction_ref left =
            b.reshape(windows, join(batch, groups, sublist(weights->dims(), 1, 2), sublist(windows->dims(), 2)));
        left = move_axis(b, move_axis(b, left, lead, 0), lead + 1, left->dims().size() - 1);
        left = b.reshape(left, join(groups, rows, depth));

        instruction_ref right = b.reshape(move_axis(b, weights, 1, rank - 1), join(groups, filters, depth));
        right = move_axis(b, right, lead, lead + 1);

        const operation multiply = quantized ? operation{quant_dot{}} : dot{};
        instruction_ref result = b.reshape(b.add(multiply, left, right), join(groups, batch, positions, filters));
        return move_axis(b, move_axis(b, result, result->dims().size() - 1, lead + 1), 0, lead);
    }

    /// With one channel to a group, a matrix product would be all padding.
    instruction_ref weighted_sum(builder& b, instruction_ref windows, instruction_ref weights) const {
        const std::size_t rank = weights->dims().size();
        const expr filters = weights->dims()[0];
        const expr batch = windows->dims()[0];
        const std::vector<expr> rest = sublist(windows->dims(), 2);
        const std::vector<expr> dims = join(std::vector<expr>{batch, filters}, rest);
        if (filters != group) {
            windows = b.reshape(windows, join(std::vector<expr>{batch, group, 1}, rest));
            windows = b.broadcast(windows, join(std::vector<expr>{batch, group, filters / group}, rest));
        }
        const element_type type = result_type(weights->type());
        instruction_ref left = b.convert(b.reshape(windows, dims), compute_type(type));
        const std::vector<expr> aligned =
            join(std::vector<expr>{filters}, std::vector<expr>(rank - 2, 1), sublist(weights->dims(), 2));
        instruction_ref right = b.convert(b.broadcast(b.reshape(weights, aligned), dims), left->type());
        const reduce sum{reduce_kind::sum, axes_between(rank, dims.size())};
        return b.convert(b.add(sum, apply(b, pointwise_kind::mul, left, right)), type);
    }
};

const op_registration registered{convolution{}, convolution{.quantized = true}};

} // namespace
} // namespace ingot::op
