#include "passes/analysis/underflows.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

namespace ingot {
namespace {

using magnitude = underflows::magnitude;

/// A larger factor can lift a small channel to where it counts.
constexpr double mildest_factor = 64;

bool is_one_of(instruction_ref ins, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, ins->name()) != names.end();
}

bool is_float_product(instruction_ref ins) { return is_one_of(ins, {"dot", "convolution"}); }
bool is_depthwise(instruction_ref ins) { return ins->name() == "convolution" && ins->input(1)->dims()[1] == 1; }
bool is_norm(instruction_ref ins) { return is_one_of(ins, {"layer_norm", "rms_norm", "group_norm"}); }
bool combines(instruction_ref ins) { return is_one_of(ins, {"add", "sub", "min", "max"}); }

/// True if a small first input gives a result of about its size.
bool keeps_size(instruction_ref ins) {
    return (ins->get_operator().is_view() && !ins->is<op::concat>()) ||
           is_one_of(ins, {"squeeze", "unsqueeze", "flatten", "broadcast", "checked", "identity", "convert", "neg",
                           "abs", "relu", "leaky_relu", "gelu", "tanh", "clip", "pooling", "reduce_mean", "reduce_max",
                           "reduce_min", "reduce_sum"});
}

bool is_summed(instruction_ref product, std::size_t operand, std::size_t axis) {
    const std::size_t rank = product->input(operand)->dims().size();
    return product->is<op::dot>() ? axis + 1 + operand == rank : axis >= operand;
}

/// 0 stands for none.
double lesser(double a, double b) { return a == 0 || b == 0 ? std::max(a, b) : std::min(a, b); }

double faintest_of(const magnitude& x) {
    double least = x.largest;
    for (const double each : x.faintest)
        least = lesser(least, each);
    return least;
}

/// Over the axes of an operand that its product sums, or over the others.
double faintest_of(const magnitude& x, instruction_ref product, std::size_t operand, bool summed) {
    double least = x.largest;
    for (std::size_t d = 0; d < x.faintest.size(); ++d)
        if (is_summed(product, operand, d) == summed)
            least = lesser(least, x.faintest[d]);
    return least;
}

magnitude of_size(instruction_ref ins, double largest, double faintest) {
    return {.largest = largest, .faintest = std::vector(ins->dims().size(), faintest)};
}

/// The bits of a float's magnitude are in its order, and their maximum vectorises.
std::uint32_t magnitude_bits(float x) { return std::bit_cast<std::uint32_t>(x) & 0x7fffffffU; }

/// The least of the largest magnitudes in each slice of [outer, length, inner].
double faintest_slice(const std::vector<std::uint32_t>& bits, std::size_t length, std::size_t inner) {
    std::vector<std::uint32_t> slices(length);
    for (std::size_t i = 0; i < bits.size(); ++i)
        slices[i / inner % length] = std::max(slices[i / inner % length], bits[i]);
    double least = 0;
    for (const std::uint32_t each : slices)
        least = lesser(least, std::bit_cast<float>(each));
    return least;
}

/// Reads each element once.
magnitude measure(const float* elements, const shape& s) {
    const std::vector<std::size_t>& lens = s.lens();
    std::vector<std::uint32_t> columns(lens.empty() ? 1 : lens.back());
    std::vector<std::uint32_t> rows(s.elements() / columns.size());
    for (std::uint32_t& row : rows) {
        std::uint32_t largest = 0;
        for (std::uint32_t& column : columns) {
            const std::uint32_t bits = magnitude_bits(*elements++);
            column = std::max(column, bits);
            largest = std::max(largest, bits);
        }
        row = largest;
    }
    magnitude result{.largest = std::bit_cast<float>(std::ranges::max(rows))};
    std::size_t inner = rows.size();
    for (std::size_t d = 0; d < lens.size(); ++d) {
        const bool is_last = d + 1 == lens.size();
        inner /= is_last ? 1 : lens[d];
        result.faintest.push_back(faintest_slice(is_last ? columns : rows, lens[d], inner));
    }
    return result;
}

double largest_code(element_type type) { return round_to(type, std::numeric_limits<double>::max()); }

magnitude measure(instruction_ref ins) {
    const literal& values = ins->get_literal();
    const element_type type = ins->type();
    if (values.get_shape().elements() == 0)
        return of_size(ins, 0, 0);
    if (type == float_type)
        return measure(reinterpret_cast<const float*>(values.data()), values.get_shape());
    // Codes fill their type.
    if (size_of(type) == 1 && type != fp8e8m0_type)
        return of_size(ins, largest_code(type), largest_code(type));
    return measure(values.to_vector<float>().data(), values.get_shape());
}

/// Of the products of their elements. Axes count from the end, as in a broadcast.
magnitude times(magnitude a, const magnitude& b) {
    for (double& each : a.faintest)
        each *= b.largest;
    for (std::size_t d = 1; d <= std::min(a.faintest.size(), b.faintest.size()); ++d) {
        double& each = a.faintest[a.faintest.size() - d];
        each = lesser(each, a.largest * b.faintest[b.faintest.size() - d]);
    }
    a.largest *= b.largest;
    return a;
}

magnitude reciprocal_of(magnitude x) {
    const double least = faintest_of(x);
    if (!x.constant || least == 0)
        return {};
    std::ranges::fill(x.faintest, 1 / x.largest);
    x.largest = 1 / least;
    return x;
}

magnitude through_view(instruction_ref view, magnitude x) {
    if (view->is<op::transpose>())
        x.faintest = permute(x.faintest, view->as<op::transpose>().permutation);
    else if (view->is<op::multibroadcast>())
        x.faintest.insert(x.faintest.begin(), view->dims().size() - x.faintest.size(), x.largest);
    else if (view->dims() != view->input(0)->dims())
        x.faintest.assign(view->dims().size(), faintest_of(x));
    return x;
}

} // namespace

underflows::underflows(const module& m, element_type narrow)
    : least_normal_(std::ldexp(1.0, 1 - format_of(narrow).bias)) {
    const std::vector<instruction_ref> order = m.instructions();
    for (instruction_ref ins : order) {
        magnitude own = ins->is_literal() ? measure(ins) : estimate(ins);
        const auto is_constant = [&](instruction_ref input) { return magnitudes_.at(input).constant; };
        own.constant = ins->inputs().empty() ? ins->is_literal() : std::ranges::all_of(ins->inputs(), is_constant);
        magnitudes_.emplace(ins, std::move(own));
    }
    for (instruction_ref ins : std::views::reverse(order)) {
        exposure all;
        for (instruction_ref user : ins->outputs()) {
            const exposure each = exposure_through(user, ins);
            all = {std::max(all.gain, each.gain), all.by_channel || each.by_channel};
        }
        exposures_.emplace(ins, all);
    }
}

magnitude underflows::estimate_product(instruction_ref ins) const {
    const magnitude& left = magnitude_of(ins->input(0));
    const magnitude& right = magnitude_of(ins->input(1));
    const std::vector<expr>& dims = ins->input(1)->dims();
    const expr depth = ins->is<op::dot>() ? dims[dims.size() - 2] : product(std::span{dims}.subspan(1));
    const double growth = std::sqrt(static_cast<double>(depth.range().high));
    // The largest weight overstates a sum, and would do so again in each layer.
    const double largest = std::min(left.largest * right.largest * growth, 1.0);
    double faintest = is_depthwise(ins) ? lesser(largest, faintest_of(left) * right.largest * growth) : largest;
    for (const std::size_t i : {0U, 1U}) {
        const magnitude& weights = i == 0 ? left : right;
        if (const double line = faintest_of(weights, ins, i, false); weights.constant)
            faintest = lesser(faintest, line * std::min((i == 0 ? right : left).largest * growth, 1.0));
    }
    return of_size(ins, largest, faintest);
}

magnitude underflows::estimate(instruction_ref ins) const {
    if (ins->inputs().empty() || ins->type() == tuple_type)
        return of_size(ins, 1, 1);
    const magnitude& first = magnitude_of(ins->input(0));
    if (is_float_product(ins))
        return estimate_product(ins);
    // Codes fill their type, and a sum of their products is no smaller than one of those.
    if (ins->name() == "quantizelinear")
        return of_size(ins, largest_code(ins->type()), largest_code(ins->type()));
    if (is_one_of(ins, {"quant_dot", "quant_convolution"})) {
        const double term = largest_code(ins->input(0)->type()) * largest_code(ins->input(1)->type());
        return of_size(ins, term, term);
    }
    if (is_one_of(ins, {"mul", "dequantizelinear"}))
        return times(first, magnitude_of(ins->input(1)));
    if (ins->name() == "div")
        return times(first, reciprocal_of(magnitude_of(ins->input(1))));
    if (keeps_size(ins))
        return through_view(ins, first);
    const bool is_scaled_norm = is_norm(ins) && ins->inputs().size() > 1;
    if (!combines(ins) && !ins->is<op::concat>() && !is_scaled_norm)
        return of_size(ins, 1, 1);

    double largest = 0;
    double faintest = 0;
    for (instruction_ref input : std::span{ins->inputs()}.subspan(is_scaled_norm ? 1 : 0)) {
        const magnitude& part = magnitude_of(input);
        largest = std::max(largest, part.largest);
        faintest = ins->is<op::concat>() ? lesser(faintest, faintest_of(part)) : std::max(faintest, faintest_of(part));
    }
    return of_size(ins, largest, faintest);
}

underflows::exposure underflows::exposure_through(instruction_ref user, instruction_ref value) const {
    if (user->is_return())
        return {.by_channel = true};
    exposure later = exposures_.at(user);
    const std::vector<instruction_ref>& inputs = user->inputs();
    const magnitude& other = magnitude_of(inputs.front() == value ? inputs.back() : inputs.front());
    if (is_float_product(user))
        return {.by_channel = (other.constant && other.largest > mildest_factor) || later.gain > mildest_factor ||
                              (is_depthwise(user) && later.by_channel)};
    if (user->name() == "mul" || (user->name() == "div" && inputs.front() == value)) {
        later.gain *= !other.constant ? 1 : (user->name() == "mul" ? other : reciprocal_of(other)).largest;
        later.by_channel = later.by_channel || later.gain > mildest_factor;
    } else if (!keeps_size(user) && !combines(user) && !user->is<op::concat>()) {
        later.gain = 1;
    }
    return later;
}

bool underflows::loses(instruction_ref value) const {
    const magnitude& own = magnitude_of(value);
    const exposure& later = exposures_.at(value);
    // What is multiplied by that much is small, unless the model's results are huge.
    return is_faint(own.largest) || is_faint(1 / later.gain) || (later.by_channel && is_faint(faintest_of(own)));
}

bool underflows::loses_in_product(instruction_ref product,
                                  const std::function<bool(instruction_ref)>& is_ordinary) const {
    const auto loses_operand = [&](std::size_t i) {
        const magnitude& own = magnitude_of(product->input(i));
        instruction_ref other = product->input(1 - i);
        const bool meets_large = magnitude_of(other).largest > mildest_factor;
        if (!own.constant)
            return is_faint(own.largest) || (meets_large && is_faint(faintest_of(own)));
        return is_faint(own.largest) ||
               ((meets_large || !is_ordinary(other)) && is_faint(faintest_of(own, product, i, true)));
    };
    return loses(product) || loses_operand(0) || loses_operand(1);
}

} // namespace ingot
