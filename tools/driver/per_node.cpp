#include "per_node.hpp"

#include "node_values.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ingot::driver {
namespace {

bool is_any(const std::string&, instruction_ref) { return true; }

double largest_finite(const std::vector<double>& values) {
    double largest = 0;
    for (const double x : values)
        largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
    return largest;
}

/// One node's result beside the reference's.
struct comparison {
    /// Of the finite elements; NaN if there are none.
    double lowest = std::numeric_limits<double>::quiet_NaN();
    double highest = lowest;
    double expected_magnitude = 0;
    double error = 0;
    std::int64_t nans = 0;
    std::int64_t infinities = 0;
    /// Positions in row-major order: of any NaN, and of a NaN or infinity that the reference does not have.
    std::optional<std::size_t> first_nan;
    std::optional<std::size_t> first_stray;

    comparison(const std::vector<double>& actual, const std::vector<double>& expected)
        : expected_magnitude(largest_finite(expected)) {
        for (std::size_t i = 0; i < actual.size(); ++i) {
            const double x = actual[i];
            // A size that depends on data may differ once an earlier node is wrong.
            const double wanted = i < expected.size() ? expected[i] : x;
            if (std::isfinite(x)) {
                lowest = std::fmin(lowest, x);
                highest = std::fmax(highest, x);
                error = std::isfinite(wanted) ? std::max(error, std::abs(x - wanted)) : error;
                continue;
            }
            ++(std::isnan(x) ? nans : infinities);
            if (std::isnan(x) && !first_nan)
                first_nan = i;
            if (std::isfinite(wanted) && !first_stray)
                first_stray = i;
        }
    }
};

std::string index_text(std::optional<std::size_t> position, const shape& s) {
    if (!position)
        return {};
    std::vector<std::size_t> index(s.ndim());
    for (std::size_t axis = index.size(); axis-- > 0; *position /= s.lens()[axis])
        index[axis] = *position % s.lens()[axis];
    return to_text(index);
}

/// The flag as a shell takes it, with a glob that matches this name alone.
std::string keep_flag(const std::string& node) {
    std::string glob;
    for (const char c : node) {
        if (c == '\'')
            glob += "'\\''";
        else
            glob += std::string_view("*?[").find(c) == std::string_view::npos ? to_text(c) : to_text('[', c, ']');
    }
    return "--keep-fp32 '" + glob + "'";
}

using kernels_by_node = std::map<std::string, std::vector<const kernel_info*>>;

/// A node's conversions and views may be fused elsewhere, so the kernel that has its op comes first.
std::string kernel_of(const node_value& value, const kernels_by_node& kernels) {
    const auto found = kernels.find(value.node);
    if (found == kernels.end())
        return {};
    for (const kernel_info* kernel : found->second)
        if (std::ranges::find(kernel->ops, value.op) != kernel->ops.end())
            return kernel->name;
    return found->second.back()->name;
}

class diagnosis {
public:
    diagnosis(const std::vector<node_value>& values, const std::vector<comparison>& found, const parameter_map& inputs)
        : values_(&values), found_(&found), inputs_(&inputs) {}

    void add_to(report& r, const compile_options& settings) const {
        const auto stray = first([](const comparison& it) { return it.first_stray.has_value(); });
        const auto nan = first([](const comparison& it) { return it.nans > 0; });
        const auto infinity = first([](const comparison& it) { return it.infinities > 0; });
        if (infinity && (stray || nan))
            r.facts.push_back({{"first_infinity", "First node with an infinity"}, (*values_)[*infinity].node});
        if (nan)
            r.facts.push_back({{"first_nan", "First node with a NaN"}, (*values_)[*nan].node});
        if (stray) {
            r.facts.push_back({{"first_wrong_node", "First node that is not finite where the reference is"},
                               (*values_)[*stray].node});
            if (settings.precision == half_type)
                add_cure(r, *stray);
        } else if (nan) {
            r.facts.push_back({{"cause", "Cause"}, "the reference has it too, so it lies in the model or its inputs"});
        }
    }

private:
    std::optional<std::size_t> first(bool (*holds)(const comparison&)) const {
        const auto found = std::ranges::find_if(*found_, holds);
        return found == found_->end() ? std::nullopt : std::optional<std::size_t>(found - found_->begin());
    }

    /// The largest value that the node reads or writes in the reference.
    double magnitude_at(std::size_t i) const {
        double largest = (*found_)[i].expected_magnitude;
        for (const std::size_t source : (*values_)[i].sources)
            largest = std::max(largest, (*found_)[source].expected_magnitude);
        for (const std::string& name : (*values_)[i].parameters)
            largest = std::max(largest, largest_finite(inputs_->at(name).reals()));
        return largest;
    }

    /// Later nodes that meet such values would overflow in their turn, so all are named at once.
    void add_cure(report& r, std::size_t culprit) const {
        const double limit = format_of(half_type).largest;
        std::vector<std::string> flags;
        for (std::size_t i = culprit; i < values_->size(); ++i) {
            const std::string flag = keep_flag((*values_)[i].node);
            if ((i == culprit || magnitude_at(i) > limit) && std::ranges::find(flags, flag) == flags.end())
                flags.push_back(flag);
        }
        if (const double magnitude = magnitude_at(culprit); magnitude > limit)
            r.facts.push_back(
                {{"cause", "Cause"}, to_text("its values reach ", magnitude, ", and half ends at ", limit)});
        r.facts.push_back({{"cure", "Cure (or use --bf16)"}, flags});
    }

    const std::vector<node_value>* values_;
    const std::vector<comparison>* found_;
    const parameter_map* inputs_;
};

} // namespace

void compare_nodes(program p, const executable& exe, compile_options settings, const target& reference,
                   const parameter_map& inputs, report& r) {
    const target t = make_target(exe.target_name()).on_device(exe.device_index());
    settings.tie.clear();
    program unconverted = p;
    expose_nodes(unconverted, is_any);
    const std::vector<node_value> values = expose_nodes(p, is_any, narrow_results(p, t, settings));
    const std::vector<argument> actual = evaluate(p.compile(t, settings), inputs);
    const std::vector<argument> expected = evaluate(unconverted.compile(reference), inputs);
    kernels_by_node kernels;
    for (const kernel_info& kernel : exe.kernels())
        for (const std::string& node : kernel.nodes)
            kernels[node].push_back(&kernel);

    table nodes{"nodes",
                {{"node", "node"},
                 {"op"},
                 {"kernel", kernels.empty() ? "" : "kernel"},
                 {"shape", "shape"},
                 {"min", "min"},
                 {"max", "max"},
                 {"expected_magnitude", "|expected|"},
                 {"largest_error", "error"},
                 {"infinities", "inf"},
                 {"nans", "NaN"},
                 {"first_nan", "first NaN"}}};
    std::vector<comparison> found;
    for (const node_value& value : values) {
        const shape& s = actual[value.output].get_shape();
        const comparison& it = found.emplace_back(actual[value.output].reals(), expected[value.output].reals());
        nodes.rows.push_back({value.node, value.op, kernel_of(value, kernels), to_text(s), it.lowest, it.highest,
                              it.expected_magnitude, it.error, it.infinities, it.nans, index_text(it.first_nan, s)});
    }
    diagnosis{values, found, inputs}.add_to(r, settings);
    r.tables.push_back(std::move(nodes));
}

std::optional<std::string> first_wrong_node(program p, const target& t, const parameter_map& inputs,
                                            verify_options settings) {
    settings.compile.tie.clear();
    const std::vector<node_value> values = expose_nodes(p, is_any);
    const verify_report found = verify(p, t, inputs, settings);
    for (const node_value& value : values)
        if (!found.outputs[value.output].problem.empty())
            return value.node;
    return std::nullopt;
}

} // namespace ingot::driver
