#include "src/onnx/term.hpp"
#include "src/ops/quantization.hpp"

#include <limits>

namespace ingot::onnx {
namespace {

term to_power_of_two(const term& given, const std::string& rounding, bool saturate) {
    const term x = abs(given.to(given.type() == double_type ? double_type : float_type));
    term power = x.to(fp8e8m0_type).to(x.type());
    if (rounding == "up")
        power = where(power < x, power * 2, power);
    else if (rounding == "down")
        power = where(power > x, power * 0.5, power);
    if (!saturate) {
        const double largest = format_of(fp8e8m0_type).largest;
        power = where((x > largest) | (x < 1 / largest), std::numeric_limits<double>::quiet_NaN(), power);
    }
    return power.to(fp8e8m0_type);
}

term cast(node& n, element_type type) {
    const std::string rounding = n.choice("round_mode", {"up", "down", "nearest"});
    const bool saturate = n.flag("saturate", true);
    term x = input_term(n, 0);
    if (x.type() == type)
        return x;
    if (type == fp8e8m0_type)
        return to_power_of_two(x, rounding, saturate);
    // ONNX leaves a float out of range undefined. Its reference, which is ml_dtypes, gives 0.
    if (is_integer(type) && is_storage_only(type) && is_float(x.type())) {
        const term wide = real_input(n, 0);
        const double infinity = std::numeric_limits<double>::infinity();
        return where((wide < round_to(type, -infinity)) | (wide > round_to(type, infinity)), 0, wide).to(type);
    }
    return x.then(op::convert{type, saturate});
}

term import_bit_cast(node& n) {
    const element_type type = element_type_of(n.required<std::int64_t>("to"));
    const term x = input_term(n, 0);
    const auto as_number = [](element_type each) { return each == bool_type ? uint8_type : each; };
    return x.to(as_number(x.type())).then(op::bit_cast{as_number(type)}).to(type);
}

const importer_registration registered{
    {"BitCast", import_bit_cast},
    {"Cast", [](node& n) { return cast(n, element_type_of(n.required<std::int64_t>("to"))); }},
    {"CastLike", [](node& n) { return cast(n, n.input(1)->type()); }},
};

} // namespace
} // namespace ingot::onnx
