#include "targets/kernel/state.hpp"

#include <algorithm>
#include <array>

namespace ingot::kernel {
namespace {

/// What an operator becomes for each kind of element; empty where it does not take that kind.
struct spelling {
    std::string_view symbol;
    std::string_view for_float;
    std::string_view for_signed;
    std::string_view for_unsigned;
    std::string_view for_bool;

    std::string_view operator[](element_type type) const {
        std::string_view name = is_signed(type) ? for_signed : for_unsigned;
        if (type == bool_type)
            name = for_bool;
        else if (is_float(type))
            name = compute_type(type) == type ? for_float : "";
        if (name.empty())
            fail("a kernel cannot apply ", symbol, " to ", type, "; convert it first");
        return name;
    }
};

/// The operands as values of one type, with at least `lanes` lanes.
template <std::size_t N>
std::array<value, N> unify(std::string_view symbol, const std::array<operand, N>& operands, int lanes = 1) {
    const auto model = std::ranges::find_if(operands, [](const operand& x) { return x.held.defined(); });
    if (model == operands.end())
        fail("a kernel applies ", symbol, " to operands none of which is a defined value");
    value_type type{model->held.type(), lanes};
    for (const operand& x : operands)
        type.lanes = std::max(type.lanes, x.held.lanes());

    std::array<value, N> unified;
    std::ranges::transform(operands, unified.begin(), [&](const operand& given) {
        const value x = value_of(given, model->held.owner(), type);
        if (x.type() != type.element || (x.lanes() != 1 && x.lanes() != type.lanes))
            fail("a kernel applies ", symbol, " to ", type_of(x), " beside ", type);
        return splat(x, type.lanes);
    });
    return unified;
}

value unary(const spelling& op, const value& x) { return builder_of(x).operation(op[x.type()], type_of(x), {x}); }

value binary(const spelling& op, const operand& a, const operand& b) {
    const auto [x, y] = unify<2>(op.symbol, {a, b});
    return builder_of(x).operation(op[x.type()], type_of(x), {x, y});
}

value bitwise(std::string_view symbol, std::string_view name, const operand& a, const operand& b) {
    return binary({symbol, "", name, name, name}, a, b);
}

value compare(const spelling& op, const operand& a, const operand& b) {
    const auto [x, y] = unify<2>(op.symbol, {a, b});
    return builder_of(x).compare(op[x.type()], x, y);
}

bool has_fma(const machine& target) {
    return target.arch != architecture::host || host_is_aarch64 || has_feature(target, "fma");
}

/// The operation that converts between two different types, neither a narrow float and the second not bool.
std::string_view conversion(element_type from, element_type to) {
    if (is_float(from) && is_float(to))
        return to == double_type ? "arith.extf" : "arith.truncf";
    if (is_float(from))
        return is_signed(to) ? "arith.fptosi" : "arith.fptoui";
    if (is_float(to))
        return is_signed(from) ? "arith.sitofp" : "arith.uitofp";
    if (size_of(to) < size_of(from))
        return "arith.trunci";
    return is_signed(from) ? "arith.extsi" : "arith.extui";
}

} // namespace

value operator+(const operand& a, const operand& b) {
    return binary({"+", "arith.addf", "arith.addi", "arith.addi"}, a, b);
}
value operator-(const operand& a, const operand& b) {
    return binary({"-", "arith.subf", "arith.subi", "arith.subi"}, a, b);
}
value operator*(const operand& a, const operand& b) {
    return binary({"*", "arith.mulf", "arith.muli", "arith.muli"}, a, b);
}
value operator/(const operand& a, const operand& b) {
    return binary({"/", "arith.divf", "arith.divsi", "arith.divui"}, a, b);
}
value operator%(const operand& a, const operand& b) { return binary({"%", "", "arith.remsi", "arith.remui"}, a, b); }
value operator&(const operand& a, const operand& b) { return bitwise("&", "arith.andi", a, b); }
value operator|(const operand& a, const operand& b) { return bitwise("|", "arith.ori", a, b); }
value operator^(const operand& a, const operand& b) { return bitwise("^", "arith.xori", a, b); }
value operator<<(const operand& a, const operand& b) { return binary({"<<", "", "arith.shli", "arith.shli"}, a, b); }
value operator>>(const operand& a, const operand& b) { return binary({">>", "", "arith.shrsi", "arith.shrui"}, a, b); }

value operator-(const value& a) { return is_float(a.type()) ? unary({"-", "arith.negf"}, a) : 0 - a; }
value operator!(const value& a) { return binary({.symbol = "!", .for_bool = "arith.xori"}, a, 1); }

value operator<(const operand& a, const operand& b) { return compare({"<", "olt", "slt", "ult", "ult"}, a, b); }
value operator<=(const operand& a, const operand& b) { return compare({"<=", "ole", "sle", "ule", "ule"}, a, b); }
value operator>(const operand& a, const operand& b) { return compare({">", "ogt", "sgt", "ugt", "ugt"}, a, b); }
value operator>=(const operand& a, const operand& b) { return compare({">=", "oge", "sge", "uge", "uge"}, a, b); }
value operator==(const operand& a, const operand& b) { return compare({"==", "oeq", "eq", "eq", "eq"}, a, b); }
value operator!=(const operand& a, const operand& b) { return compare({"!=", "une", "ne", "ne", "ne"}, a, b); }

value fma(const operand& a, const operand& b, const operand& c) {
    const auto [x, y, z] = unify<3>("fma", {a, b, c});
    if (!is_float(x.type()) || !has_fma(x.owner().target()))
        return x * y + z;
    return builder_of(x).operation(spelling{"fma", "math.fma"}[x.type()], type_of(x), {x, y, z});
}

value min(const operand& a, const operand& b) {
    return binary({"min", "arith.minimumf", "arith.minsi", "arith.minui", "arith.andi"}, a, b);
}
value max(const operand& a, const operand& b) {
    return binary({"max", "arith.maximumf", "arith.maxsi", "arith.maxui", "arith.ori"}, a, b);
}

value abs(const value& x) { return is_signed(x.type()) ? unary({"abs", "math.absf", "math.absi"}, x) : x; }
value sqrt(const value& x) { return unary({"sqrt", "math.sqrt"}, x); }
value floor(const value& x) { return unary({"floor", "math.floor"}, x); }
value ceil(const value& x) { return unary({"ceil", "math.ceil"}, x); }
value nearbyint(const value& x) { return unary({"nearbyint", "math.roundeven"}, x); }

value select(const value& condition, const operand& if_true, const operand& if_false) {
    builder& ir = builder_of(condition);
    // Two numbers have no value beside them, and are int32 or float32.
    const element_type of_numbers = if_true.is_integer && if_false.is_integer ? int32_type : float_type;
    const operand first =
        if_true.is_number && if_false.is_number ? operand(value_of(if_true, condition.owner(), {of_numbers})) : if_true;
    const auto [x, y] = unify<2>("select", {first, if_false}, condition.lanes());
    if (condition.type() != bool_type || (condition.lanes() != 1 && condition.lanes() != x.lanes()))
        fail("a kernel cannot select ", type_of(x), " by ", type_of(condition));
    return ir.operation("arith.select", type_of(x), {condition, x, y});
}

value cast(const value& x, element_type type) {
    builder& ir = builder_of(x);
    const element_type from = x.type();
    if (from == type)
        return x;
    if (compute_type(from) != from || compute_type(type) != type) {
        const element_type narrow = from == float_type ? type : from;
        if ((from != float_type && type != float_type) || !x.owner().converts_natively(narrow))
            fail("no one instruction casts ", from, " to ", type, " on ", x.owner().target().processor,
                 "; use convert");
        return ir.convert_narrow(x, type);
    }
    if (type == bool_type)
        return x != 0;
    if (is_integer(from) && is_integer(type) && size_of(from) == size_of(type))
        return bitcast(x, type);
    return ir.operation(conversion(from, type), {type, x.lanes()}, {x});
}

value bitcast(const value& x, element_type type) {
    builder& ir = builder_of(x);
    if (x.type() == type)
        return x;
    const std::size_t bytes = size_of(x.type()) * static_cast<std::size_t>(x.lanes());
    if (x.type() == bool_type || type == bool_type || bytes % size_of(type) != 0)
        fail("a kernel cannot take the bits of ", type_of(x), " as ", type);
    return ir.operation("llvm.bitcast", {type, static_cast<int>(bytes / size_of(type))}, {x});
}

} // namespace ingot::kernel
