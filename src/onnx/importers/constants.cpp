// The ops that read no tensor's data.

#include "src/onnx/term.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ingot::onnx {
namespace {

using op::apply;
using op::pointwise_kind;

shape list_shape(element_type type, std::size_t count) { return {type, std::vector<expr>{count}}; }

instruction_ref import_constant(node& n) {
    if (const auto tensor = n.find<lazy_tensor>("value"))
        return n.constant((*tensor)());
    if (const auto tensor = n.find<lazy_tensor>("sparse_value"))
        return n.constant((*tensor)());
    if (const auto x = n.find<double>("value_float"))
        return n.scalar(float_type, *x);
    if (const auto x = n.find<std::int64_t>("value_int"))
        return n.constant(literal{shape{int64_type}, {*x}});
    if (const auto list = n.find<std::vector<double>>("value_floats"))
        return n.constant(literal{list_shape(float_type, list->size()), *list});
    if (const auto list = n.find<integer_list>("value_ints"))
        return n.constant(literal{list_shape(int64_type, list->size()), *list});
    fail("only numbers are supported as its value");
}

instruction_ref import_constant_of_shape(node& n) {
    const auto tensor = n.find<lazy_tensor>("value");
    instruction_ref scalar = tensor ? n.reshape(n.constant((*tensor)()), {}) : n.scalar(float_type, 0);
    return n.broadcast(scalar, n.lengths(0));
}

instruction_ref import_shape(node& n) {
    const std::vector<expr>& dims = n.input(0)->dims();
    const std::int64_t rank = std::ssize(dims);
    const auto bound = [&](std::string_view name, std::int64_t usual) {
        const std::int64_t axis = n.integer_or(name, usual);
        return static_cast<std::size_t>(std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
    };
    const std::size_t start = bound("start", 0);
    const std::vector<expr> part = op::sublist(dims, start, std::max(start, bound("end", rank)));
    return sizes_as_tensor(n, list_shape(int64_type, part.size()), part);
}

instruction_ref import_size(node& n) {
    return sizes_as_tensor(n, shape{int64_type}, {n.input(0)->get_shape().element_count()});
}

instruction_ref real_range(node& n, element_type type) {
    const double start = n.real(0);
    const double delta = n.real(2);
    const double count = std::ceil((n.real(1) - start) / delta);
    if (!std::isfinite(count) || count > static_cast<double>(expr::largest_size))
        fail("the range from ", start, " to ", n.real(1), " in steps of ", delta, " is too long");
    const op::iota steps{static_cast<std::int64_t>(std::max(count, 0.0))};
    instruction_ref x = n.convert(n.add(steps), compute_type(type));
    x = apply(n, pointwise_kind::mul, x, n.scalar_like(x, delta));
    return n.convert(apply(n, pointwise_kind::add, x, n.scalar_like(x, start)), type);
}

/// A Range of which a bound or the step is known only when the program runs.
instruction_ref range_from_data(node& n, element_type type) {
    const auto scalar = [&](std::size_t i) { return input_term(n, i).reshaped({}); };
    expr count;
    expr has_step = 1;
    if (is_float(type)) {
        const term distance = scalar(1).to(compute_type(type)) - scalar(0).to(compute_type(type));
        count = n.read_lengths(max(ceil(distance.to(double_type) / scalar(2).to(double_type)), 0).get()).at(0);
    } else {
        const auto number = [&](std::size_t i) { return n.exact_values(scalar(i).get()).at(0); };
        const expr distance = number(1) - number(0);
        const expr delta = number(2);
        count =
            n.named_length(ceil_div(max(select(less(delta, 0), -distance, distance), 0), max(max(delta, -delta), 1)));
        has_step = negate(equal(delta, 0));
    }
    const element_type wide = compute_type(type);
    const term steps{n, n.checked(positions(n, count).get(), has_step, "the step must not be 0")};
    return (steps.to(wide) * scalar(2).to(wide) + scalar(0).to(wide)).to(type).get();
}

instruction_ref import_range(node& n) {
    const element_type type = n.input(0)->type();
    n.ignore("stash_type");
    if (n.is_constant(2) && n.real(2) == 0)
        fail("the step must not be 0");
    if (is_float(type) && n.is_constant(0) && n.is_constant(1) && n.is_constant(2))
        return real_range(n, type);
    if (!n.is_known(0) || !n.is_known(1) || !n.is_known(2) || !n.is_constant(2))
        return range_from_data(n, type);

    const expr start = n.size(0);
    const expr delta = n.size(2);
    const expr sign = delta.constant() > 0 ? 1 : -1;
    instruction_ref x = n.add(op::iota{ceil_div(max((n.size(1) - start) * sign, 0), delta * sign)});
    if (delta != 1)
        x = apply(n, pointwise_kind::mul, x, op::size_like(n, x, delta));
    if (start != 0)
        x = apply(n, pointwise_kind::add, x, op::size_like(n, x, start));
    return n.convert(x, type);
}

term import_eye_like(node& n) {
    instruction_ref x = n.input_of_rank(0, 2);
    const std::optional<std::int64_t> type = n.find<std::int64_t>("dtype");
    const term diagonal = positions(n, x->dims()[1]) - positions(n, x->dims()[0]).placed_at(0, 2);
    return equal(diagonal, expr{n.integer_or("k", 0)}).to(type ? element_type_of(*type) : x->type());
}

/// The window a - b cos(t) + c cos(2t), over one turn of t.
term cosine_window(node& n, double a, double b, double c) {
    const expr length = n.length(0);
    const expr period = n.flag("periodic", true) ? length : length - 1;
    const term angle = positions(n, length).to(double_type) * (2 * std::numbers::pi) / period;
    return (a - b * cos(angle) + c * cos(2 * angle)).to(element_type_of(n.integer_or("output_datatype", 1)));
}

term import_hamming_window(node& n) {
    if (n.opset() < 29)
        return cosine_window(n, 25.0 / 46, 21.0 / 46, 0);
    return cosine_window(n, n.real_or("alpha", 0.54), n.real_or("beta", 0.46), 0);
}

const importer_registration registered{
    {"BlackmanWindow", [](node& n) { return cosine_window(n, 0.42, 0.5, 0.08); }},
    {"Constant", import_constant},
    {"ConstantOfShape", import_constant_of_shape},
    {"EyeLike", import_eye_like},
    {"HammingWindow", import_hamming_window},
    {"HannWindow", [](node& n) { return cosine_window(n, 0.5, 0.5, 0); }},
    {"Range", import_range},
    {"Shape", import_shape},
    {"Size", import_size},
};

} // namespace
} // namespace ingot::onnx
