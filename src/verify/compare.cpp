#include "src/verify/rounding_model.hpp"
#include "src/verify/suspects.hpp"

#include <ingot/verify.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ingot {
namespace verification {
namespace {

double root_mean_square(const argument& tensor) {
    double sum = 0;
    const std::vector<double> values = tensor.reals();
    for (const double x : values)
        sum += std::isfinite(x) ? x * x / static_cast<double>(values.size()) : 0;
    return std::sqrt(sum);
}

/// Adds the elements that differ by more than `fixed` allows to `found`, and returns the largest difference.
double find_suspects(std::size_t output, const argument& actual, const argument& expected, const tolerance& fixed,
                     std::vector<suspect>& found) {
    const element_type type = expected.get_shape().type();
    const std::size_t size = size_of(type);
    const std::size_t count = expected.get_shape().elements();
    const bool scaled = is_float(type) && fixed.epsilons > 0;
    const double absolute = fixed.atol + (scaled ? fixed.epsilons * ulp(type, 1) * root_mean_square(expected) : 0);
    double largest = 0;
    for (std::size_t i = 0; i < count; ++i) {
        if (std::memcmp(actual.data() + i * size, expected.data() + i * size, size) == 0)
            continue;
        suspect each{output, i, type, element_of(actual, i), element_of(expected, i)};
        const double difference = std::abs(each.actual - each.expected);
        if (std::isfinite(difference))
            largest = std::max(largest, difference);
        if (is_float(type) && std::isfinite(difference))
            each.allowed = absolute + fixed.rtol * std::abs(each.expected);
        if (!is_float(type) || !(same_value(each.actual, each.expected) || difference <= each.allowed))
            found.push_back(each);
    }
    return largest;
}

std::string element_text(const argument& tensor, std::size_t index) {
    const element_type type = tensor.get_shape().type();
    std::ostringstream out;
    if (is_float(type)) {
        out.precision(2 + (format_of(type).mantissa_bits + 1) * 3 / 10);
        out << element_of(tensor, index);
    } else if (const std::int64_t x = read_integer(type, tensor.data() + index * size_of(type)); is_signed(type)) {
        out << x;
    } else {
        out << static_cast<std::uint64_t>(x);
    }
    return out.str();
}

std::string describe(const suspect& wrong, const argument& actual, const argument& expected) {
    const std::vector<expr> position = delinearize(wrong.index, expected.get_shape().dims());
    const std::string bound = wrong.allowed > 0 ? to_text(" within ", wrong.allowed) : "";
    return to_text("element ", position, " is ", element_text(actual, wrong.index), ", expected ",
                   element_text(expected, wrong.index),
                   wrong.is_unstable ? "; it is too sensitive to rounding for a derived tolerance" : bound);
}

verify_report compare(const program& p, const parameter_map& inputs, std::vector<argument> actual,
                      std::vector<argument> expected, const verify_options& options, bool expected_is_ref) {
    const std::vector<std::string> names = p.get_main_module()->get_output_names();
    if (actual.size() != names.size() || expected.size() != names.size())
        fail("the program has ", names.size(), " outputs, but ", actual.size(), " are compared with ", expected.size());

    verify_report report;
    std::vector<suspect> suspects;
    for (std::size_t i = 0; i < names.size(); ++i) {
        actual[i] = actual[i].contiguous();
        expected[i] = expected[i].contiguous();
        output_report& output = report.outputs.emplace_back(output_report{names[i], expected[i].get_shape()});
        if (actual[i].get_shape() != output.type) {
            output.wrong = output.type.elements();
            output.problem = to_text("the shape is ", actual[i].get_shape(), ", expected ", output.type);
        } else if (actual[i] != expected[i]) {
            output.largest_error =
                find_suspects(i, actual[i], expected[i], options.tolerance.value_or(tolerance{}), suspects);
        }
    }
    if (!options.tolerance && !suspects.empty())
        suspects = unexplained(std::move(suspects), p, inputs, options, expected_is_ref);
    for (const suspect& wrong : suspects) {
        output_report& output = report.outputs[wrong.output];
        if (output.wrong++ == 0)
            output.problem = describe(wrong, actual[wrong.output], expected[wrong.output]);
    }
    return report;
}

std::vector<argument> on_ref(const program& p, const parameter_map& inputs) {
    return evaluate(p.compile(make_target("ref")), inputs);
}

} // namespace
} // namespace verification

bool verify_report::passed() const {
    return std::ranges::all_of(outputs, [](const output_report& output) { return output.problem.empty(); });
}

std::ostream& operator<<(std::ostream& out, const verify_report& report) {
    for (const output_report& output : report.outputs) {
        out << output.name << ' ' << output.type << ": ";
        if (output.problem.empty())
            out << "ok, largest error " << output.largest_error << '\n';
        else
            out << output.wrong << " of " << output.type.elements() << " wrong; " << output.problem << '\n';
    }
    return out;
}

verify_report compare_with_ref(const program& p, const parameter_map& inputs, const std::vector<argument>& actual,
                               const verify_options& options) {
    return verification::compare(p, inputs, actual, verification::on_ref(p, inputs), options, true);
}

verify_report compare_outputs(const program& p, const parameter_map& inputs, const std::vector<argument>& actual,
                              const std::vector<argument>& expected, const verify_options& options) {
    return verification::compare(p, inputs, actual, expected, options, false);
}

executable compile_guarded(const program& p, const target& t, compile_options options) {
    options.guard_memory = true;
    return p.compile(t, options);
}

verify_report verify(const program& p, const target& t, const parameter_map& inputs, const verify_options& options) {
    return compare_with_ref(p, inputs, evaluate(compile_guarded(p, t, options.compile), inputs), options);
}

std::optional<std::size_t> first_wrong_pass(const program& p, const std::vector<pass>& passes,
                                            const parameter_map& inputs, const verify_options& options) {
    const std::vector<argument> expected = verification::on_ref(p, inputs);
    std::vector<argument> accepted = expected;
    program stage = p;
    for (std::size_t i = 0; i < passes.size(); ++i) {
        run_passes(stage, {passes[i]});
        std::vector<argument> actual = verification::on_ref(stage, inputs);
        if (actual != accepted && !verification::compare(p, inputs, actual, expected, options, true).passed())
            return i;
        accepted = std::move(actual);
    }
    return std::nullopt;
}

} // namespace ingot
