#include "src/verify/suspects.hpp"

#include "src/verify/rounding_model.hpp"
#include "src/verify/widen.hpp"

#include <ingot/verify.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace ingot::verification {
namespace {

/// An element may be this many times as far out as any sample took it.
constexpr double margin = 2;
/// A sample that moves a float by more than this share of its output's largest magnitude has jumped. A bound that wide
/// would admit any value, so jumps explain a value only if many of them land near it, as those of a near-tie do.
constexpr double jump_share = 0.25;
/// How near, as a share of the jump, and how many of the jumps.
constexpr double landing_share = 1.0 / 32;
constexpr int jumps_per_landing = 4;

/// How many samples in a row may explain nothing before the rest counts as wrong. A near-tie flips in only some.
std::uint64_t patience(std::uint64_t work_of_sample) {
    constexpr std::uint64_t affordable_work = std::uint64_t{1} << 27U;
    return std::clamp<std::uint64_t>(affordable_work / (work_of_sample + 1), 12, 256);
}

/// True if both are finite, or the same one of NaN and the infinities.
bool same_kind(double a, double b) { return (std::isfinite(a) && std::isfinite(b)) || same_value(a, b); }

struct evidence : suspect {
    /// The reference with extra precision.
    double precise = 0;
    /// The model's sample without errors, and the farthest that another was from it.
    double unperturbed = 0;
    double spread = 0;
    /// Rounding was seen to decide between the expected kind of value and the actual one, as at sqrt(0).
    bool at_singularity = false;
    /// A move beyond this is a jump, and one that ends near the actual value is a landing.
    double least_jump = std::numeric_limits<double>::infinity();
    int jumps = 0;
    int landings = 0;

    void add_sample(double x) {
        if (!std::isfinite(x) || !std::isfinite(unperturbed)) {
            at_singularity |= same_kind(unperturbed, expected) && !same_kind(x, unperturbed) && same_kind(x, actual);
        } else if (const double move = std::abs(x - unperturbed); move > least_jump) {
            ++jumps;
            landings += std::abs(x - actual) <= landing_share * move ? 1 : 0;
        } else {
            spread = std::max(spread, move);
        }
    }

    double allowed_around(double centre) const {
        return margin * spread + (is_float(type) && std::isfinite(centre) ? ulp(type, centre) : 0);
    }

    bool is_near(double centre) const {
        if (std::isfinite(centre) && std::isinf(actual))
            return centre * actual > 0 && std::abs(centre) + margin * spread > format_of(type).largest;
        return same_value(actual, centre) || std::abs(actual - centre) <= allowed_around(centre);
    }

    bool is_near_tie() const { return landings > 0 && landings * jumps_per_landing >= jumps; }
    bool is_explained() const { return at_singularity || is_near_tie() || is_near(expected) || is_near(precise); }
};

/// The samples' errors are legal, but an index that they move may no longer be in range.
std::optional<std::vector<argument>> try_sample(rounding_model& model, const parameter_map& inputs,
                                                std::uint64_t number) {
    try {
        return model.sample(inputs, number);
    } catch (const error&) {
        return std::nullopt;
    }
}

/// The type to which float32 ops may round. TF32 has half's precision and float32's range, so the type that
/// bounds it is bf16.
element_type precision_of(const compile_options& options) {
    return options.tf32 && options.precision == float_type ? bf16_type : options.precision;
}

double largest_magnitude(const argument& tensor) {
    double largest = 0;
    for (const double x : tensor.reals())
        largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
    return largest;
}

/// Removes the open cases that samples explain. More samples only allow more, so it stops once none is left.
void explain_by_samples(std::vector<evidence>& open, rounding_model& model, const parameter_map& inputs,
                        const verify_options& options) {
    const std::vector<argument> unperturbed = model.sample(inputs, 0);
    std::vector<double> magnitudes;
    std::ranges::transform(unperturbed, std::back_inserter(magnitudes), largest_magnitude);
    for (evidence& each : open) {
        each.unperturbed = element_of(unperturbed[each.output], each.index);
        if (options.unbounded || !is_float(each.type))
            continue;
        // An output that cancels to nearly nothing has no size of its own, and may hold the noise of ordinary numbers.
        const double noise = std::sqrt(std::max(ulp(each.type, 1), ulp(precision_of(options.compile), 1)));
        each.least_jump = std::max(jump_share * magnitudes[each.output], noise);
    }
    std::uint64_t idle = 0;
    for (std::uint64_t number = 1; !open.empty(); ++number) {
        const std::uint64_t most_idle = patience(model.work());
        if (idle >= most_idle || number > 8 * most_idle)
            return;
        if (const auto outputs = try_sample(model, inputs, number)) {
            for (evidence& each : open)
                each.add_sample(element_of((*outputs)[each.output], each.index));
        }
        idle = std::erase_if(open, std::mem_fn(&evidence::is_explained)) > 0 ? 0 : idle + 1;
    }
}

} // namespace

double element_of(const argument& tensor, std::size_t index) {
    const element_type type = tensor.get_shape().type();
    return read_real(type, tensor.data() + index * size_of(type));
}

bool same_value(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

std::vector<suspect> unexplained(std::vector<suspect> suspects, const program& p, const parameter_map& inputs,
                                 const verify_options& options, bool expected_is_ref) {
    rounding_model model(p, precision_of(options.compile));
    std::vector<evidence> open;
    std::erase_if(suspects, [&](const suspect& each) {
        // Integers that differ but are the same double are beyond what rounding a float can tell apart.
        const bool excusable = model.is_inexact(each.output) && each.actual != each.expected;
        if (const evidence found{each, each.expected}; excusable && !found.is_explained())
            open.push_back(found);
        return excusable;
    });
    if (!open.empty() && expected_is_ref) {
        const std::vector<argument> precise = evaluate(widen(p).compile(make_target("ref")), inputs);
        for (evidence& each : open)
            each.precise = element_of(precise[each.output], each.index);
        std::erase_if(open, std::mem_fn(&evidence::is_explained));
    }
    if (!open.empty())
        explain_by_samples(open, model, inputs, options);
    for (evidence& each : open) {
        each.allowed = each.allowed_around(each.expected);
        each.is_unstable = each.jumps > 0;
        suspects.push_back(static_cast<const suspect&>(each));
    }
    return suspects;
}

} // namespace ingot::verification
