// Writes a float model's products as products of dequantised codes. `multiply_codes` and fusion do the rest.

#include "src/quantize/quantize.hpp"

#include "passes/control/stages.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/ops/quantization.hpp"
#include "src/quantize/calibration.hpp"
#include "src/quantize/float_readers.hpp"
#include "src/quantize/four_bit_codes.hpp"
#include "src/quantize/outliers.hpp"

#include <ingot/precision.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace ingot {
namespace {

using namespace quantizing;

/// Takes [rows, depth] to the dimensions of the layer's second operand.
instruction_ref as_operand(builder& b, const layer& it, instruction_ref weights) {
    const std::vector<expr>& dims = it.ins->input(1)->dims();
    return it.is_dot() ? b.broadcast(b.transpose(weights, {1, 0}), dims) : b.reshape(weights, dims);
}

instruction_ref as_literal(builder& b, const std::vector<double>& values) {
    return b.constant(literal{shape{float_type, {values.size()}}, values});
}

/// In float32.
instruction_ref divided_by_channel(builder& b, instruction_ref activation, std::vector<double> factors) {
    for (double& factor : factors)
        factor = 1 / factor;
    return b.elementwise("mul", {b.convert(activation, float_type), as_literal(b, factors)});
}

void pack_in_four_bits(const layer& it, instruction_ref activation, const stored_weights& stored,
                       const rounding_plan& plan, const compile_options& options) {
    module& m = *it.owner;
    const element_type type = it.ins->type();
    const weight_codes made = codes_by_group(stored, static_cast<std::size_t>(options.weight_group_size),
                                             type == float_type ? options.precision : type, plan);
    builder b{m, it.ins};
    instruction_ref codes = b.add(op::unpack{uint4_type}, b.constant(literal{made.codes}));
    const operation dequantize = make_op("dequantizelinear", {{"block", {options.weight_group_size}}});
    instruction_ref weights = b.add(dequantize, op::crop_to(b, codes, {it.weights->dims()[1], it.weights->dims()[0]}),
                                    b.convert(b.constant(literal{made.scales}), type), b.constant(literal{made.zeros}));
    m.replace_instruction(it.ins, op::dot{}, activation, as_operand(b, it, weights));
}

void quantize_weights(module& m, const std::vector<layer>& layers, const compile_options& options,
                      sample_runner& samples) {
    std::vector<layer> watched;
    std::vector<layer> others;
    for (const layer& it : layers)
        (it.owner == &m && !options.calibration.empty() ? watched : others).push_back(it);
    const std::vector<readers> groups = group_by_activation(watched);
    std::vector<second_moments> moments = measure_moments(m, groups, samples);
    for (std::size_t i = 0; i < groups.size(); ++i) {
        const std::vector<double> factors =
            options.int8_activations ? shrink_outliers(moments[i]) : std::vector<double>{};
        const rounding_plan plan{moments[i]};
        instruction_ref x = groups[i].activation();
        builder b{m, groups[i].first_reader()};
        x = factors.empty() ? x : b.convert(divided_by_channel(b, x, factors), x->type());
        for (const layer& it : groups[i].layers)
            pack_in_four_bits(it, x, factors.empty() ? it.stored() : scaled_by_depth(it.stored(), factors), plan,
                              options);
    }
    for (const layer& it : others) {
        const stored_weights stored = it.stored();
        pack_in_four_bits(it, it.ins->input(0), stored, rounding_plan{stored.largest_by_depth()}, options);
    }
}

/// What to divide each channel of the activation by, and to multiply its weights by, so that both have the same
/// largest magnitude. A few large channels then no longer take all of int8's range from the others.
std::vector<double> balancing_factors(const readers& group, const activation_range& range) {
    // A channel that the samples left quiet may not stay so. Few rows show only the loud ones.
    constexpr double quietest = 1.0 / 64;
    std::vector<double> seen = range.largest;
    const double mean = std::reduce(seen.begin(), seen.end()) / static_cast<double>(seen.size());
    if (range.has_few_rows())
        std::ranges::replace_if(seen, [&](double x) { return x < mean; }, mean);
    std::vector<double> weights(seen.size());
    for (const layer& it : group.layers)
        std::ranges::transform(weights, it.stored().largest_by_depth(), weights.begin(),
                               [](double most, double x) { return std::max(most, x); });
    const double loudest = std::ranges::max(seen);
    const double heaviest = std::ranges::max(weights);
    std::vector<double> factors(seen.size(), 1);
    for (std::size_t k = 0; k < seen.size() && heaviest > 0; ++k)
        factors[k] = std::sqrt(std::max(seen[k] / loudest, quietest) / std::max(weights[k] / heaviest, quietest));
    return factors;
}

/// How an activation becomes codes.
struct activation_scales {
    /// What it is divided by first: one factor, or one for each channel.
    std::vector<double> factors{1};
    /// None if each row gets its own at the call.
    std::optional<double> scale;

    std::vector<double> steps() const {
        std::vector<double> result = factors;
        for (double& step : result)
            step *= scale.value_or(1);
        return result;
    }
};

/// Scales that clip nothing in the samples.
activation_scales scales_for(const readers& group, const activation_range& range, element_type code_type) {
    if (std::ranges::max(range.largest) == 0)
        fail("the calibration samples give only zeros to ", group.first_reader()->describe(),
             "; use real inputs, or leave that out with keep_fp32");
    activation_scales made;
    if (group.is_by_channel() && is_integer(code_type)) {
        made.factors = balancing_factors(group, range);
        if (range.has_uneven_rows() || range.has_few_rows())
            return made;
    }
    double largest = 0;
    for (std::size_t k = 0; k < range.largest.size(); ++k)
        largest = std::max(largest, range.largest[k] / made.factors[k % made.factors.size()]);
    // FP8 loses nothing by leaving room for inputs that are larger than the samples.
    const double headroom = is_float(code_type) ? 2 : 1;
    made.scale = std::max(largest * headroom / largest_code(code_type), 0x1p-100);
    return made;
}

void clip_by_error(const module& m, const std::vector<readers>& groups, std::vector<activation_scales>& scales,
                   sample_runner& samples) {
    std::vector<readers> fixed;
    std::vector<std::vector<double>> steps;
    for (std::size_t i = 0; i < groups.size(); ++i) {
        if (scales[i].scale) {
            fixed.push_back(groups[i]);
            steps.push_back(scales[i].steps());
        }
    }
    const std::vector<double> shares = best_clipping(m, fixed, steps, samples);
    auto share = shares.begin();
    for (activation_scales& each : scales)
        if (each.scale)
            *each.scale *= *share++;
}

/// The activation over its factors, rounded to codes and back. Its quantiser is added to `quantizers`.
instruction_ref with_fixed_scale(builder& b, instruction_ref activation, const std::vector<double>& steps, double scale,
                                 element_type code_type, std::vector<instruction_ref>& quantizers) {
    instruction_ref codes =
        b.add(make_op("quantizelinear", {{"out_type", code_type}}), activation, as_literal(b, steps));
    quantizers.push_back(codes);
    return b.add(make_op("dequantizelinear"), codes, b.scalar(float_type, scale));
}

/// A division by the scale would take several times as long as the rest of an epilogue.
void multiply_by_reciprocal(module& m, instruction_ref quantizer) {
    builder b{m, quantizer};
    instruction_ref one = b.scalar(float_type, 1);
    instruction_ref factor = b.constant(literal{b.elementwise("div", {one, quantizer->input(1)})->eval()});
    m.replace_instruction(quantizer, operation{quantizer->get_operator()},
                          b.elementwise("mul", {b.convert(quantizer->input(0), float_type), factor}), one);
}

/// Each filter of a grouped convolution has other inputs, so those get none.
error_feedback feedback_for(const layer& it, const activation_range& range, const std::vector<double>& factors,
                            std::size_t depth) {
    if (!it.is_dot() && it.weights->dims()[1] != std::ssize(range.sums))
        return error_feedback{depth};
    std::vector<double> means;
    std::vector<double> squares;
    for (std::size_t k = 0; k < depth; ++k) {
        const std::size_t channel = k / (depth / range.sums.size());
        const double factor = factors[k % factors.size()];
        means.push_back(range.sums[channel] / range.count / factor);
        squares.push_back(range.squares[channel] / range.count / (factor * factor));
    }
    return {means, squares};
}

/// Has a sum or a depthwise convolution read the `dequantizelinear` that stands for `activation`.
void read_codes(module& m, instruction_ref reader, instruction_ref activation, instruction_ref dequantized) {
    builder b{m, reader};
    if (reader->name() == "add") {
        std::vector<instruction_ref> terms = reader->inputs();
        std::ranges::replace(terms, activation, b.convert(dequantized, reader->type()));
        m.replace_instruction(reader, operation{reader->get_operator()}, terms);
        return;
    }
    // The scale moves into the filters.
    instruction_ref filters = b.elementwise("mul", {b.convert(reader->input(1), float_type), dequantized->input(1)});
    filters = filters->can_eval() ? b.constant(literal{filters->eval()}) : filters;
    instruction_ref sums = b.add(reader->get_operator(), b.convert(dequantized->input(0), float_type), filters);
    m.replace_instruction(reader, b.convert(sums, reader->type()));
}

void quantize_both_operands(module& m, const readers& group, const activation_range& range,
                            const activation_scales& scales, element_type code_type,
                            std::vector<instruction_ref>& quantizers) {
    builder b{m, group.first_reader()};
    instruction_ref activation = group.activation();
    instruction_ref x = scales.scale
                            ? with_fixed_scale(b, activation, scales.steps(), *scales.scale, code_type, quantizers)
                            : passes::with_row_scales(b, divided_by_channel(b, activation, scales.factors));
    for (const layer& it : group.layers) {
        const stored_weights stored = it.stored();
        const weight_codes made =
            codes_by_row(stored, scales.factors, feedback_for(it, range, scales.factors, stored.depth()), code_type);
        builder own{m, it.ins};
        // The product is in float32, as the scales need its range.
        const operation product = it.ins->get_operator();
        const element_type type = it.ins->type();
        instruction_ref weights =
            own.add(make_op("dequantizelinear"), own.constant(literal{made.codes}), own.constant(literal{made.scales}));
        if (type == float_type)
            m.replace_instruction(it.ins, product, x, as_operand(own, it, weights));
        else
            m.replace_instruction(it.ins, op::convert{type}, own.add(product, x, as_operand(own, it, weights)));
    }
    for (instruction_ref reader : group.float_readers)
        read_codes(m, reader, activation, x);
}

void quantize_to_eight_bits(module& m, const std::vector<layer>& layers, const compile_options& options,
                            sample_runner& samples) {
    const element_type code_type = options.quantize == quantization::int8 ? int8_type : fp8e4m3fn_type;
    std::vector<readers> groups = group_by_activation(layers);
    add_float_readers(m, groups, options.keep_fp32);
    const std::vector<activation_range> ranges = measure_ranges(m, groups, samples);
    std::vector<activation_scales> scales;
    for (std::size_t i = 0; i < groups.size(); ++i)
        scales.push_back(scales_for(groups[i], ranges[i], code_type));
    // FP8's errors are relative, so a narrower range would gain nothing.
    if (is_integer(code_type))
        clip_by_error(m, groups, scales, samples);
    std::vector<instruction_ref> quantizers;
    for (std::size_t i = 0; i < groups.size(); ++i)
        quantize_both_operands(m, groups[i], ranges[i], scales[i], code_type, quantizers);
    m.remove_dead_code();
    for (instruction_ref each : quantizers)
        for (instruction_ref hoisted : passes::hoist_quantize::hoist(m, each))
            multiply_by_reciprocal(m, hoisted);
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
    std::vector<layer> layers = find_layers(m, only_weights);
    if (layers.empty())
        fail("there is nothing to quantise: the model has no matrix product",
             only_weights ? "" : " or convolution outside its branches and loops", " with constant float weights");
    std::erase_if(layers, [&](const layer& it) { return passes::is_named(it.ins, options.keep_fp32); });

    const target device = options.calibration.empty() ? machine : calibration_target(machine);
    sample_runner samples{options, device, options.quantize == quantization::int8 ? 2U : 1U, progress};
    if (only_weights)
        quantize_weights(m, layers, options, samples);
    else
        quantize_to_eight_bits(m, layers, options, samples);
    remove_all_dead_code(m);
}

program quantize(const program& p, const compile_options& options) {
    check_conversion_options(*p.get_main_module(), options);
    program result = p;
    if (options.quantize != quantization::none)
        quantize_pass{options, make_target("cpu")}.apply(*result.get_main_module());
    if (options.int8_activations)
        run_passes(*result.get_main_module(), {passes::in_stages(passes::quantize_activations{options.keep_fp32})});
    return result;
}

} // namespace ingot
