#include "src/ir/op_registry.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <array>

namespace ingot::op {
namespace {

struct signature {
    std::string_view name;
    std::size_t inputs;
    type_class types;
    bool gives_bool = false;
};

/// In the order of `pointwise_kind`.
constexpr auto signatures = std::to_array<signature>({
    {"add", 2, type_class::numbers},          {"sub", 2, type_class::numbers},
    {"mul", 2, type_class::numbers},          {"div", 2, type_class::numbers},
    {"mod", 2, type_class::numbers},          {"fmod", 2, type_class::numbers},
    {"min", 2, type_class::numbers},          {"max", 2, type_class::numbers},
    {"neg", 1, type_class::numbers},          {"abs", 1, type_class::numbers},
    {"pow", 2, type_class::numbers},          {"sqrt", 1, type_class::floats},
    {"rsqrt", 1, type_class::floats},         {"exp", 1, type_class::floats},
    {"log", 1, type_class::floats},           {"sin", 1, type_class::floats},
    {"cos", 1, type_class::floats},           {"tanh", 1, type_class::floats},
    {"erf", 1, type_class::floats},           {"floor", 1, type_class::floats},
    {"ceil", 1, type_class::floats},          {"nearbyint", 1, type_class::floats},
    {"isnan", 1, type_class::floats, true},   {"equal", 2, type_class::any, true},
    {"less", 2, type_class::numbers, true},   {"greater", 2, type_class::numbers, true},
    {"logical_and", 2, type_class::booleans}, {"logical_or", 2, type_class::booleans},
    {"logical_xor", 2, type_class::booleans}, {"not", 1, type_class::booleans},
    {"bitwise_and", 2, type_class::integers}, {"bitwise_or", 2, type_class::integers},
    {"bitwise_xor", 2, type_class::integers}, {"where", 3, type_class::any},
});
static_assert(signatures.size() == static_cast<std::size_t>(pointwise_kind::where) + 1);

const signature& signature_of(pointwise_kind kind) { return signatures.at(static_cast<std::size_t>(kind)); }

template <class T>
T quotient(T x, T y) {
    if constexpr (std::integral<T>) {
        if (y == 0)
            return 0;
        // The lowest integer divided by -1 would trap.
        if (std::is_signed_v<T> && y == static_cast<T>(-1))
            return wrapping_sub(T{}, x);
    }
    return x / y;
}

template <class T>
T truncated_remainder(T x, T y) {
    if constexpr (std::integral<T>)
        return y == 0 ? 0 : wrapping_sub(x, wrapping_mul(quotient(x, y), y));
    else
        return std::fmod(x, y);
}

template <class T>
T floored_remainder(T x, T y) {
    const T rest = truncated_remainder(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

/// A negative exponent gives the truncated quotient of 1 by the power, which is 0 for all bases but 1 and -1.
template <std::integral T>
T integer_power(T base, T exponent) {
    if (exponent < 0 && base != 1 && base != static_cast<T>(-1))
        return 0;
    T power = 1;
    for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1U, base = wrapping_mul(base, base))
        if ((bits & 1U) != 0)
            power = wrapping_mul(power, base);
    return power;
}

/// The ops that only floats have, or that integers do their own way. A unary op ignores `y`, here and below.
double own_function(pointwise_kind kind, double x, double y) {
    switch (kind) {
    case pointwise_kind::neg:
        return -x;
    case pointwise_kind::abs:
        return std::fabs(x);
    case pointwise_kind::pow:
        return std::pow(x, y);
    case pointwise_kind::sqrt:
        return std::sqrt(x);
    case pointwise_kind::rsqrt:
        return 1 / std::sqrt(x);
    case pointwise_kind::exp:
        return std::exp(x);
    case pointwise_kind::log:
        return std::log(x);
    case pointwise_kind::sin:
        return std::sin(x);
    case pointwise_kind::cos:
        return std::cos(x);
    case pointwise_kind::tanh:
        return std::tanh(x);
    case pointwise_kind::erf:
        return std::erf(x);
    case pointwise_kind::floor:
        return std::floor(x);
    case pointwise_kind::ceil:
        return std::ceil(x);
    case pointwise_kind::nearbyint:
        return std::nearbyint(x);
    case pointwise_kind::isnan:
        return std::isnan(x) ? 1 : 0;
    default:
        fail(signature_of(kind).name, " is not defined for floats");
    }
}

/// The ops that only integers and bools have.
template <std::integral T>
T own_function(pointwise_kind kind, T x, T y) {
    switch (kind) {
    case pointwise_kind::neg:
        return wrapping_sub(T{}, x);
    case pointwise_kind::abs:
        return x < 0 ? wrapping_sub(T{}, x) : x;
    case pointwise_kind::pow:
        return integer_power(x, y);
    case pointwise_kind::logical_not:
        return x == 0 ? 1 : 0;
    case pointwise_kind::logical_and:
    case pointwise_kind::bitwise_and:
        return x & y;
    case pointwise_kind::logical_or:
    case pointwise_kind::bitwise_or:
        return x | y;
    case pointwise_kind::logical_xor:
    case pointwise_kind::bitwise_xor:
        return x ^ y;
    default:
        fail(signature_of(kind).name, " is not defined for integers");
    }
}

template <class T>
T compute(pointwise_kind kind, T x, T y) {
    switch (kind) {
    case pointwise_kind::add:
        return wrapping_add(x, y);
    case pointwise_kind::sub:
        return wrapping_sub(x, y);
    case pointwise_kind::mul:
        return wrapping_mul(x, y);
    case pointwise_kind::div:
        return quotient(x, y);
    case pointwise_kind::mod:
        return floored_remainder(x, y);
    case pointwise_kind::fmod:
        return truncated_remainder(x, y);
    case pointwise_kind::min:
        return smaller(x, y);
    case pointwise_kind::max:
        return larger(x, y);
    case pointwise_kind::equal:
        return x == y ? 1 : 0;
    case pointwise_kind::less:
        return x < y ? 1 : 0;
    case pointwise_kind::greater:
        return x > y ? 1 : 0;
    default:
        return own_function(kind, x, y);
    }
}

/// Copies bits, so that an infinite FP8 value does not saturate on the way.
argument choose(const shape& output, const input_values& inputs) {
    argument result{output};
    const std::size_t size = size_of(output.type());
    const char* condition = inputs[0].data();
    for (std::size_t i = 0, count = output.elements(); i < count; ++i)
        std::copy_n(inputs[condition[i] != 0 ? 1 : 2].data() + i * size, size, result.data() + i * size);
    return result;
}

bool register_pointwise_ops() noexcept {
    for (std::size_t kind = 0; kind < signatures.size(); ++kind)
        register_op(pointwise{static_cast<pointwise_kind>(kind)});
    return true;
}

[[maybe_unused]] const bool registered_kinds = register_pointwise_ops();
const op_registration registered{convert{}};

} // namespace

std::string_view pointwise::name() const { return signature_of(kind).name; }

value pointwise::attributes() const {
    using enum pointwise_kind;
    constexpr std::array commutative{add,        mul,         min,         max,        equal,      logical_and,
                                     logical_or, logical_xor, bitwise_and, bitwise_or, bitwise_xor};
    value traits{{"pointwise", true}};
    if (std::ranges::count(commutative, kind) > 0)
        traits["commutative"] = true;
    return traits;
}

shape pointwise::compute_shape(const input_shapes& inputs) const {
    const signature& expected = signature_of(kind);
    inputs.expect_count(expected.inputs);
    if (kind == pointwise_kind::where) {
        const shape& condition = input_of(inputs, 0, type_class::booleans);
        inputs.require_same_dims(0, 1);
        return condition.with_type(common_input(inputs, expected.types, 1).type());
    }
    const shape& input = common_input(inputs, expected.types);
    return expected.gives_bool ? input.with_type(bool_type) : input;
}

argument pointwise::evaluate(const shape& output, const input_values& inputs) const {
    if (kind == pointwise_kind::where)
        return choose(output, inputs);
    return with_exact_type(inputs[0].get_shape().type(), [&]<class T>(T) {
        const elements<T> x{inputs.front()};
        const elements<T> y{inputs.back()};
        return tabulate(output, [&](std::int64_t i) { return compute(kind, x[i], y[i]); });
    });
}

shape convert::compute_shape(const input_shapes& inputs) const {
    if (target_type == tuple_type)
        fail("'target_type' must be an element type");
    return only_input(inputs).with_type(target_type);
}

argument convert::evaluate(const shape& output, const input_values& inputs) const {
    const element_type source = inputs[0].get_shape().type();
    if (source == target_type)
        return inputs[0];
    // Not every int64 is a double, and going through one would round twice.
    if (!is_float(source) && (is_integer(target_type) || (source == int64_type && saturate)))
        return tabulate(output, [x = elements<std::int64_t>{inputs[0]}](std::int64_t i) { return x[i]; });

    argument result{output};
    const elements<double> x{inputs[0]};
    const auto size = static_cast<std::int64_t>(size_of(target_type));
    for (std::int64_t i = 0; i < x.size(); ++i)
        write_real(target_type, result.data() + i * size, x[i], saturate);
    return result;
}

} // namespace ingot::op
