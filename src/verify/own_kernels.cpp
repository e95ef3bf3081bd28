#include "src/verify/own_kernels.hpp"

#include "src/verify/rounding_model.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::verification {
namespace {

shape widened(const shape& s) {
    if (s.type() != tuple_type)
        return is_float(s.type()) ? s.with_type(double_type) : s;
    std::vector<shape> parts = s.sub_shapes();
    std::ranges::transform(parts, parts.begin(), widened);
    return shape{parts};
}

/// The kernel's steps are unknown, so each element may carry the error of a sum over all that it could depend on, and
/// of a cancellation at the size of a typical element.
argument with_errors(const argument& result, std::size_t read, const std::function<double()>& random_factor) {
    const element_type type = result.get_shape().type();
    if (!is_float(type))
        return result;
    std::vector<double> values = result.reals();
    double squares = 0;
    for (const double x : values)
        squares += std::isfinite(x) ? x * x : 0;
    const auto count = static_cast<double>(std::max<std::size_t>(values.size(), 1));
    const double typical = std::sqrt(squares / count);
    const double share = ulp(compute_type(type), 1) * (8 + std::sqrt(static_cast<double>(read) / count));
    for (double& x : values)
        if (std::isfinite(x) && std::isfinite(typical))
            x += (share * (std::abs(x) + typical) + ulp(type, x)) * random_factor();
    return argument::from_reals(widened(result.get_shape()), values);
}

struct perturbed_kernel {
    operation exact;
    std::vector<element_type> input_types;
    std::function<double()> random_factor;

    static constexpr std::string_view name = "perturbed_kernel";

    shape exact_shape(std::vector<shape> inputs) const {
        for (std::size_t i = 0; i < inputs.size(); ++i)
            inputs[i] = inputs[i].with_type(input_types[i]);
        return exact.compute_shape(input_shapes{std::move(inputs)});
    }
    shape compute_shape(const input_shapes& inputs) const { return widened(exact_shape(inputs.all())); }

    argument evaluate(const shape& /*output*/, input_values inputs) const {
        std::vector<shape> shapes;
        std::size_t read = 0;
        for (argument& input : inputs) {
            shapes.push_back(input.get_shape().with_type(input_types[shapes.size()]));
            read = std::max(read, shapes.back().elements());
            if (shapes.back() != input.get_shape())
                input = argument::from_reals(shapes.back(), input.reals());
        }
        const argument result = exact.evaluate(exact_shape(shapes), inputs);
        if (!result.is_sequence())
            return with_errors(result, read, random_factor);
        std::vector<argument> parts = result.items();
        for (argument& part : parts)
            part = with_errors(part, read, random_factor);
        return argument::sequence(std::move(parts));
    }
};

} // namespace

operation own_kernel_with_errors(instruction_ref ins, std::function<double()> random_factor) {
    std::vector<element_type> types;
    std::ranges::transform(ins->inputs(), std::back_inserter(types), &instruction::type);
    return perturbed_kernel{ins->get_operator(), std::move(types), std::move(random_factor)};
}

} // namespace ingot::verification
