#include "src/verify/rounding_model.hpp"

#include "src/ops/quantization.hpp"
#include "src/verify/own_kernels.hpp"
#include "src/verify/widen.hpp"

#include <ingot/make_op.hpp>
#include <ingot/verify.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <set>
#include <unordered_set>

namespace ingot::verification {

struct rounding_model::state {
    std::uint64_t sample = 0;
    std::uint64_t work = 0;
    std::mt19937_64 random;

    /// From 0.5 to 1 in magnitude, of either sign.
    double random_factor() {
        const double unit = static_cast<double>(static_cast<std::int64_t>(random())) * 0x1p-64;
        return unit + std::copysign(0.5, unit);
    }
};

namespace {

std::span<double> doubles(const argument& a) { return {reinterpret_cast<double*>(a.data()), a.get_shape().elements()}; }

double epsilon(element_type type) { return ulp(type, 1); }

argument magnitudes(const argument& a) {
    if (!is_float(a.get_shape().type()))
        return a;
    argument result(a.get_shape());
    std::ranges::transform(doubles(a), doubles(result).begin(), [](double x) { return std::abs(x); });
    return result;
}

/// True if `type` holds every element, and all whole numbers below it, exactly.
bool has_small_whole_numbers(const argument& a, element_type type) {
    if (!is_float(a.get_shape().type()))
        return true;
    const double limit = 1 / epsilon(type);
    return std::ranges::all_of(doubles(a), [&](double x) { return std::abs(x) <= limit && x == std::floor(x); });
}

/// Evaluates an op in double, and adds an error to each element of the result.
struct perturbed {
    operation exact;
    /// The type to which a target may round the result.
    element_type stored;
    /// The type to which it may round an operand of a sum that it re-associates.
    element_type summed;
    bool has_inexact_input;
    std::shared_ptr<rounding_model::state> shared;
    /// The type whose rounding each term of a product may have.
    element_type term = stored;

    /// What a product of matrices keeps from sample 0, since it is costly.
    struct memory {
        argument result;
        argument term_magnitudes;
    };
    std::shared_ptr<memory> kept = std::make_shared<memory>();

    std::string_view name() const { return "perturbed"; }
    shape compute_shape(const input_shapes& inputs) const { return exact.compute_shape(inputs); }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const bool is_dot = exact.name() == "dot";
        const bool reuse = is_dot && shared->sample > 0 && !has_inexact_input;
        argument result = reuse ? kept->result : exact.evaluate(output, inputs);
        shared->work += output.elements() * (reuse ? 1 : term_count(output, inputs));
        if (shared->sample == 0 && is_dot)
            *kept = {has_inexact_input ? argument{} : result, term_magnitudes(output, inputs)};
        if (shared->sample == 0 || is_exact(inputs, result))
            return result;
        return with_errors(result, is_dot ? kept->term_magnitudes : term_magnitudes(output, inputs),
                           static_cast<double>(term_count(output, inputs)));
    }

    bool is_scatter() const { return exact.name() == "reduce_segments" || exact.name() == "scatter_along"; }

    bool is_sum() const {
        return exact.name() == "add" || exact.name() == "sub" || exact.name() == "reduce_sum" ||
               exact.name() == "dot" || exact.name() == "prefix_scan_sum" ||
               (is_scatter() && exact == exact.with_attributes({{"reduction", "add"}}));
    }

    /// Masks and positions that are computed in floats have no error.
    bool is_exact(const input_values& inputs, const argument& result) const {
        const auto whole = [&](const argument& a) { return has_small_whole_numbers(a, stored); };
        return (is_sum() || exact.name() == "mul") && whole(result) && std::ranges::all_of(inputs, whole);
    }

    /// How many terms or factors make one element.
    std::size_t term_count(const shape& output, const input_values& inputs) const {
        const shape& first = inputs.at(0).get_shape();
        if (exact.name().starts_with("prefix_scan") || is_scatter()) {
            const shape& terms = inputs.at(inputs.size() / 2).get_shape();
            const auto axis = exact.get_attributes().front().content.to<std::int64_t>();
            return terms.lens()[normalize_axis(axis, terms.ndim())] + 1;
        }
        const std::size_t count = exact.name() == "dot"
                                      ? first.lens().back()
                                      : first.elements() / std::max<std::size_t>(output.elements(), 1);
        return std::max<std::size_t>(count, 1);
    }

    /// For each element of a sum, the sum of its terms' magnitudes. Zeros for any other op.
    argument term_magnitudes(const shape& output, const input_values& inputs) const {
        if (!is_sum())
            return argument(output);
        input_values positive;
        std::ranges::transform(inputs, std::back_inserter(positive), magnitudes);
        return (exact.name() == "sub" ? make_op("add") : exact).evaluate(output, positive);
    }

    argument with_errors(const argument& result, const argument& terms, double count) const {
        // A function may err by a few ulp. The roundings of a long sum add up as a random walk: over the result if
        // the terms have one sign, over the terms if they cancel. Matrix units truncate, which adds a slow drift.
        const double arithmetic = epsilon(compute_type(stored));
        const double of_result = arithmetic * (3 + std::sqrt(count));
        double of_terms = count == 1 ? epsilon(summed) : arithmetic * (2 + std::sqrt(count) / 16);
        // A scale that is moved onto an operand of a product rounds each of its elements again.
        if (exact.name() == "dot")
            of_terms += epsilon(term) / std::sqrt(count);
        const double least_normal = ulp(compute_type(stored), 0) / arithmetic;

        const double scale = scale_of_sample();
        argument moved(result.get_shape());
        const std::span<double> from = doubles(result);
        const std::span<double> sums = doubles(terms);
        const std::span<double> to = doubles(moved);
        for (std::size_t i = 0; i < from.size(); ++i) {
            const double size = std::abs(from[i]);
            double bound = of_result * size + of_terms * sums[i];
            // A result that is subnormal in the arithmetic's type may be flushed to zero.
            if (size > 0)
                bound += size < least_normal ? std::max(size, ulp(stored, size)) : ulp(stored, size);
            to[i] = std::isfinite(bound) ? from[i] + bound * scale * shared->random_factor() : from[i];
        }
        return moved;
    }

    /// Full errors can jump over what smaller ones reach, such as the top of a curve. So after the first samples,
    /// every other one gives each op a random share of its error.
    double scale_of_sample() const {
        constexpr std::uint64_t full_samples = 6;
        constexpr std::array shares{0.0, 1.0 / 8, 1.0 / 2, 1.0};
        return shared->sample > full_samples && shared->sample % 2 == 1 ? shares[shared->random() % shares.size()] : 1;
    }
};

bool rounds(instruction_ref ins, bool has_inexact_input) {
    static const std::set<std::string_view> exact_ops{"abs",        "bit_cast", "ceil", "floor",     "get_tuple_elem",
                                                      "max",        "min",      "neg",  "nearbyint", "reduce_max",
                                                      "reduce_min", "where"};
    const operation& op = ins->get_operator();
    if (ins->type() == tuple_type || !is_float(ins->type()) || op.is_view() || !op.can_evaluate() ||
        ins->inputs().empty())
        return false;
    // A decomposition's casts to 16 bits may be dropped for extra precision. Other casts only meet near-ties.
    if (op.name() == "convert")
        return has_inexact_input && size_of(ins->type()) == 2;
    return !exact_ops.contains(op.name());
}

} // namespace

double ulp(element_type type, double x) {
    const float_format& format = format_of(type);
    const int least_exponent = 1 - format.bias;
    const int exponent = x == 0 ? least_exponent : std::max(std::ilogb(x), least_exponent);
    return std::ldexp(1.0, exponent - format.mantissa_bits);
}

rounding_model::rounding_model(const program& p, element_type precision) : state_(std::make_shared<state>()) {
    const program primitives = decomposed(p);
    std::unordered_set<instruction_ref> inexact;
    const auto is_inexact = [&](instruction_ref ins) { return inexact.contains(ins); };
    // A product of dequantised FP8 values may be done on their codes.
    std::unordered_set<instruction_ref> from_fp8;
    const auto is_from_fp8 = [&](instruction_ref ins) { return from_fp8.contains(ins); };
    const auto choose = [&](instruction_ref ins) -> operation {
        if (ins->get_operator().can_generate() || ins->get_operator().has_external_kernel()) {
            inexact.insert(ins);
            return own_kernel_with_errors(ins, [it = state_] { return it->sample == 0 ? 0 : it->random_factor(); });
        }
        const bool keeps_codes = ins->name() == "convert" || ins->name() == "mul" || ins->get_operator().is_view();
        if (keeps_codes &&
            std::ranges::any_of(ins->inputs(), [&](auto x) { return op::is_fp8(x->type()) || is_from_fp8(x); }))
            from_fp8.insert(ins);
        // What reaches a submodule is not traced, so all in it is taken as inexact.
        const bool has_inexact_input = !primitives.get_main_module()->has_instruction(ins) ||
                                       !ins->module_inputs().empty() || std::ranges::any_of(ins->inputs(), is_inexact);
        const bool has_error = rounds(ins, has_inexact_input);
        if (has_error || has_inexact_input)
            inexact.insert(ins);
        if (!has_error)
            return ins->get_operator();
        // The operands are widened like any others. FP8 sums reach float32 only at intervals, and until then the matrix
        // units cut each term to 13 bits of the running sum.
        if (ins->name() == "quant_dot")
            return perturbed{make_op("dot"), float_type, float_type, has_inexact_input, state_, half_type};
        const bool lowered = ins->type() == float_type;
        if (ins->name() == "dot" && lowered && precision == float_type &&
            std::ranges::all_of(ins->inputs(), is_from_fp8))
            return perturbed{ins->get_operator(), float_type, float_type, has_inexact_input, state_, half_type};
        return perturbed{ins->name() == "convert" ? make_op("convert", {{"target_type", double_type}})
                                                  : ins->get_operator(),
                         lowered ? precision : ins->type(), lowered ? precision : compute_type(ins->type()),
                         has_inexact_input, state_};
    };
    perturbed_ = widen(primitives, choose).compile(make_target("ref"));
    for (instruction_ref output : primitives.get_main_module()->get_returns())
        inexact_outputs_.push_back(is_inexact(output));
}

std::vector<argument> rounding_model::sample(const parameter_map& inputs, std::uint64_t number) {
    state_->sample = number;
    state_->work = 0;
    state_->random.seed(number);
    return evaluate(*perturbed_, inputs);
}

std::uint64_t rounding_model::work() const { return state_->work; }

} // namespace ingot::verification
