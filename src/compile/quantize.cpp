// Writes a float model's products as products of dequantised codes. `multiply_codes` and fusion do the rest.

#include "src/compile/quantize.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/compile/weight_codes.hpp"
#include "src/ops/quantization.hpp"

#include <ingot/precision.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <unordered_map>

namespace ingot {
namespace {

using quantizing::weight_codes;
using quantizing::weight_matrix;

bool is_made_of_literal(instruction_ref ins) {
    while (is_rearrangement(ins) || (ins->is<op::convert>() && is_float(ins->input(0)->type())))
        ins = ins->input(0);
    return ins->is_literal() && size_of(ins->type()) > 1;
}

argument value_of(instruction_ref ins) {
    return ins->is_literal() ? ins->get_literal().get_argument()
                             : ins->get_operator().evaluate(ins->get_shape(), {value_of(ins->input(0))});
}

/// A product or a convolution with constant weights.
struct layer {
    module* owner = nullptr;
    instruction_ref ins = nullptr;
    instruction_ref weights = nullptr;

    bool is_dot() const { return ins->is<op::dot>(); }
    quantizing::stored_weights stored() const {
        const bool turned = is_dot() && is_matrix_transpose(weights);
        const quantizing::stored_weights result{value_of(turned ? weights->input(0) : weights), is_dot() && !turned};
        if (!result.is_finite())
            fail("the weights of ", ins->describe(), " are not all finite; leave it out with keep_fp32");
        return result;
    }
};

std::optional<layer> as_layer(module& m, instruction_ref ins, bool with_convolutions) {
    const bool is_dot = ins->is<op::dot>();
    if ((!is_dot && !(with_convolutions && ins->name() == "convolution")) || compute_type(ins->type()) != float_type ||
        size_of(ins->type()) == 1)
        return std::nullopt;
    instruction_ref weights = before_broadcast(ins->input(1));
    const std::span<const expr> dims = ins->input(1)->dims();
    if (!is_made_of_literal(weights) || is_made_of_literal(before_broadcast(ins->input(0))) ||
        weights->get_shape().dynamic() || weights->get_shape().elements() == 0 ||
        !std::ranges::equal(weights->dims(), is_dot ? dims.last(2) : dims))
        return std::nullopt;
    // An outer product or a depthwise convolution has no sum over channels to gain from.
    if (weights->dims()[is_dot ? 0 : 1] == 1)
        return std::nullopt;
    return layer{&m, ins, weights};
}

void find_layers(module& m, bool only_weights, std::vector<layer>& found) {
    for (instruction_ref ins : m.instructions())
        if (const std::optional<layer> each = as_layer(m, ins, !only_weights))
            found.push_back(*each);
    // Calibration cannot watch the activations in a branch or a loop.
    if (only_weights)
        for (module_ref body : m.get_sub_modules())
            find_layers(*body, only_weights, found);
}

/// Takes [rows, depth] to the dimensions of the layer's second operand.
instruction_ref as_operand(builder& b, const layer& it, instruction_ref weights) {
    const std::vector<expr>& dims = it.ins->input(1)->dims();
    return it.is_dot() ? b.broadcast(b.transpose(weights, {1, 0}), dims) : b.reshape(weights, dims);
}

void pack_in_four_bits(const layer& it, const compile_options& options) {
    module& m = *it.owner;
    const element_type type = it.ins->type();
    const weight_codes made = codes_by_group(it.stored(), static_cast<std::size_t>(options.weight_group_size),
                                             type == float_type ? options.precision : type);
    builder b{m, it.ins};
    instruction_ref codes = b.add(op::unpack{uint4_type}, b.constant(literal{made.codes}));
    const operation dequantize = make_op("dequantizelinear", {{"block", {options.weight_group_size}}});
    instruction_ref weights = b.add(dequantize, op::crop_to(b, codes, {it.weights->dims()[1], it.weights->dims()[0]}),
                                    b.convert(b.constant(literal{made.scales}), type), b.constant(literal{made.zeros}));
    m.replace_instruction(it.ins, op::dot{}, it.ins->input(0), as_operand(b, it, weights));
}

/// The layers that read one activation in one way, and so share its codes.
struct readers {
    std::vector<layer> layers;
    /// The largest magnitudes in the samples: one for each k of a product, or one in all for a convolution.
    std::vector<double> seen;
    /// The sum of each row's largest magnitude, and the number of rows.
    double row_total = 0;
    double rows = 0;

    /// True if a few rows are so large that one scale would leave the others only a small part of int8's range.
    bool has_uneven_rows() const { return std::ranges::max(seen) * rows > 3 * row_total; }
    instruction_ref activation() const { return layers.front().ins->input(0); }
};

std::vector<readers> group_by_activation(const std::vector<layer>& layers) {
    std::vector<readers> groups;
    std::map<std::pair<instruction_ref, bool>, std::size_t> numbers;
    for (const layer& it : layers) {
        const std::size_t number = numbers.try_emplace({it.ins->input(0), it.is_dot()}, groups.size()).first->second;
        groups.resize(std::max(groups.size(), number + 1));
        groups[number].layers.push_back(it);
    }
    return groups;
}

/// The module with two outputs for each group: what it adds to `seen`, and the largest magnitude in each row.
program observer_of(const module& observed, const std::vector<readers>& groups) {
    program observer{observed};
    module& m = *observer.get_main_module();
    std::unordered_map<instruction_ref, instruction_ref> copies;
    const std::vector<instruction_ref> in_order = m.instructions();
    for (instruction_ref ins : observed.instructions())
        copies.emplace(ins, in_order.at(copies.size()));

    m.remove_instruction(*std::ranges::find_if(in_order, &instruction::is_return));
    builder b{m};
    std::vector<instruction_ref> results;
    for (const readers& group : groups) {
        instruction_ref x = b.elementwise("abs", {copies.at(group.activation())});
        const std::size_t reduced = x->dims().size() - (group.layers.front().is_dot() ? 1 : 0);
        results.push_back(b.add(op::reduce{op::reduce_kind::max, op::axes_between(0, reduced)}, x));
        results.push_back(group.layers.front().is_dot() ? b.add(op::reduce{op::reduce_kind::max, {-1}}, x)
                                                        : results.back());
    }
    m.add_return(results);
    return observer;
}

void calibrate(const module& m, std::vector<readers>& groups, const compile_options& options) {
    const executable observer = observer_of(m, groups).compile(make_target("cpu"), {.use_cache = options.use_cache});
    for (std::size_t number = 0; number < options.calibration.size(); ++number) {
        std::vector<argument> results;
        try {
            results = observer.eval(options.calibration[number]);
        } catch (const error& failure) {
            fail("calibration sample ", number, ": ", failure.what());
        }
        for (std::size_t i = 0; i < groups.size(); ++i) {
            const std::vector<double> largest = results[2 * i].reals();
            for (const double in_row : results[2 * i + 1].reals()) {
                groups[i].row_total += in_row;
                ++groups[i].rows;
            }
            groups[i].seen.resize(largest.size());
            for (std::size_t k = 0; k < largest.size(); ++k) {
                if (std::isnan(largest[k]) || largest[k] > std::numeric_limits<float>::max())
                    fail("calibration sample ", number, " gives NaN or an infinity to ",
                         groups[i].layers.front().ins->describe(),
                         "; mend the sample, or leave that out with keep_fp32");
                groups[i].seen[k] = std::max(groups[i].seen[k], largest[k]);
            }
        }
    }
}

/// What to divide each channel of the activation by, and to multiply its weights by, so that both have the same
/// largest magnitude. A few large channels then no longer take all of int8's range from the others.
std::vector<double> balancing_factors(const std::vector<double>& seen, const std::vector<weight_matrix>& matrices) {
    // A channel that the samples left quiet may not stay so.
    constexpr double quietest = 1.0 / 64;
    std::vector<double> weights(seen.size());
    for (const weight_matrix& matrix : matrices)
        for (std::size_t i = 0; i < matrix.rows; ++i)
            std::ranges::transform(weights, matrix.row(i), weights.begin(),
                                   [](double most, float x) { return std::max<double>(most, std::abs(x)); });
    const double loudest = std::ranges::max(seen);
    const double heaviest = std::ranges::max(weights);
    std::vector<double> factors(seen.size(), 1);
    for (std::size_t k = 0; k < seen.size() && heaviest > 0; ++k)
        factors[k] = std::sqrt(std::max(seen[k] / loudest, quietest) / std::max(weights[k] / heaviest, quietest));
    return factors;
}

instruction_ref as_literal(builder& b, const std::vector<double>& values) {
    return b.constant(literal{shape{float_type, {values.size()}}, values});
}

/// The activation over `factors`, which are one or one for each channel, rounded to codes and back.
instruction_ref with_fixed_scale(builder& b, const readers& group, std::vector<double> factors,
                                 element_type code_type) {
    double largest = 0;
    for (std::size_t k = 0; k < group.seen.size(); ++k)
        largest = std::max(largest, group.seen[k] / factors[k % factors.size()]);
    // FP8 loses nothing by leaving room for inputs that are larger than the samples.
    const double headroom = is_float(code_type) ? 2 : 1;
    const double scale = std::max(largest * headroom / quantizing::largest_code(code_type), 0x1p-100);
    for (double& factor : factors)
        factor *= scale;
    instruction_ref codes =
        b.add(make_op("quantizelinear", {{"out_type", code_type}}), group.activation(), as_literal(b, factors));
    return b.add(make_op("dequantizelinear"), codes, b.scalar(float_type, scale));
}

/// The same in int8, with a scale for each row that is found at the call.
instruction_ref with_row_scales(builder& b, instruction_ref activation, std::vector<double> factors) {
    for (double& factor : factors)
        factor = 1 / factor;
    instruction_ref x = b.elementwise("mul", {b.convert(activation, float_type), as_literal(b, factors)});
    const std::vector<std::int64_t> row{0};
    instruction_ref scales = b.add(make_op("quantization_scale", {{"out_type", int8_type}, {"block", row}}), x);
    instruction_ref codes = b.add(make_op("quantizelinear", {{"out_type", int8_type}, {"block", row}}), x, scales);
    return b.add(make_op("dequantizelinear", {{"block", row}}), codes, scales);
}

void quantize_both_operands(module& m, const readers& group, element_type code_type) {
    const layer& first = group.layers.front();
    if (std::ranges::max(group.seen) == 0)
        fail("the calibration samples give only zeros to ", first.ins->describe(),
             "; use real inputs, or leave that out with keep_fp32");
    std::vector<weight_matrix> matrices;
    for (const layer& it : group.layers)
        matrices.emplace_back(it.stored());
    const bool balances = first.is_dot() && is_integer(code_type);
    const std::vector<double> factors = balances ? balancing_factors(group.seen, matrices) : std::vector<double>{1};
    for (weight_matrix& matrix : matrices)
        for (std::size_t i = 0; i < matrix.rows && balances; ++i)
            std::ranges::transform(matrix.row(i), factors, matrix.row(i).begin(),
                                   [](float x, double factor) { return static_cast<float>(x * factor); });

    builder b{m, first.ins};
    instruction_ref x = balances && group.has_uneven_rows() ? with_row_scales(b, group.activation(), factors)
                                                            : with_fixed_scale(b, group, factors, code_type);

    for (std::size_t i = 0; i < matrices.size(); ++i) {
        const layer& it = group.layers[i];
        const weight_codes made = codes_by_row(matrices[i], code_type);
        builder own{m, it.ins};
        // The product is in float32, as the scales need its range.
        const operation product = it.ins->get_operator();
        const element_type type = it.ins->type();
        instruction_ref weights =
            own.add(make_op("dequantizelinear"), own.constant(literal{made.codes}), own.constant(literal{made.scales}));
        m.replace_instruction(it.ins, op::convert{type}, own.add(product, x, as_operand(own, it, weights)));
    }
}

void remove_all_dead_code(module& m) {
    m.remove_dead_code();
    for (module_ref body : m.get_sub_modules())
        remove_all_dead_code(*body);
}

void erase_matched(const module& m, std::vector<std::string>& unmatched) {
    for (instruction_ref ins : m.instructions())
        std::erase_if(unmatched, [&](const std::string& glob) { return passes::is_named(ins, {glob}); });
    for (module_ref body : m.get_sub_modules())
        erase_matched(*body, unmatched);
}

} // namespace

void check_conversion_options(const module& m, const compile_options& options) {
    std::vector<std::string> unmatched = options.keep_fp32;
    if (!unmatched.empty())
        erase_matched(m, unmatched);
    if (!unmatched.empty())
        fail("keep_fp32 has '", unmatched.front(), "', which matches the name of no node");
    if (options.precision != float_type && options.precision != half_type && options.precision != bf16_type)
        fail("the precision must be float, half or bf16, not ", options.precision);
    if ((options.quantize == quantization::int8 || options.quantize == quantization::fp8) &&
        options.calibration.empty())
        fail("int8 and FP8 need calibration samples: a few real inputs of the model");
    const std::int64_t group = options.weight_group_size;
    if (options.quantize == quantization::int4_weights && (group < 16 || group > 4096 || group % 16 != 0))
        fail("the weights' group size is ", group, " but must be a multiple of 16, up to 4096");
}

void quantize_pass::apply(module& m) const {
    check_conversion_options(m, options);
    m.ensure_return();
    remove_all_dead_code(m);

    const bool only_weights = options.quantize == quantization::int4_weights;
    std::vector<layer> layers;
    find_layers(m, only_weights, layers);
    if (layers.empty())
        fail("there is nothing to quantise: the model has no matrix product",
             only_weights ? "" : " or convolution outside its branches and loops", " with constant float weights");
    std::erase_if(layers, [&](const layer& it) { return passes::is_named(it.ins, options.keep_fp32); });

    if (only_weights) {
        for (const layer& it : layers)
            pack_in_four_bits(it, options);
    } else if (!layers.empty()) {
        std::vector<readers> groups = group_by_activation(layers);
        calibrate(m, groups, options);
        for (const readers& group : groups)
            quantize_both_operands(m, group, options.quantize == quantization::int8 ? int8_type : fp8e4m3fn_type);
    }
    remove_all_dead_code(m);
}

program quantize(const program& p, const compile_options& options) {
    check_conversion_options(*p.get_main_module(), options);
    program result = p;
    if (options.quantize != quantization::none)
        quantize_pass{options}.apply(*result.get_main_module());
    return result;
}

} // namespace ingot
