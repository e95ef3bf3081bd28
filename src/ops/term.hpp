#pragma once

#include "src/ops/building.hpp"

#include <variant>

namespace ingot::op {

/// An operand of an elementwise formula, so that it reads as the mathematics: `where(x < 0, x * 0.1, x)`.
///
/// Each operator adds an instruction, and broadcasts by NumPy's rule. A number or a size takes the type of the tensor
/// beside it.
class term {
public:
    term(builder& b, instruction_ref value) : builder_(&b), value_(value) {}
    term(double number) : value_(number) {}
    term(expr size) : value_(std::move(size)) {}

    instruction_ref get() const { return std::get<instruction_ref>(value_); }
    element_type type() const { return get()->type(); }
    const std::vector<expr>& dims() const { return get()->dims(); }

    term to(element_type target) const { return {*builder_, builder_->convert(get(), target)}; }
    term reshaped(const std::vector<expr>& target) const { return {*builder_, builder_->reshape(get(), target)}; }
    term broadcast(const std::vector<expr>& target) const { return {*builder_, builder_->broadcast(get(), target)}; }
    term slice(std::int64_t axis, const expr& start, const expr& end) const {
        return {*builder_, builder_->slice(get(), axis, start, end)};
    }
    /// With dimensions of 1 at the end, so that it broadcasts from `axis` on in a tensor of `rank` dimensions.
    term placed_at(std::size_t axis, std::size_t rank) const;
    /// Any op with this one input.
    term then(const operation& op) const { return {*builder_, builder_->add(op, get())}; }
    term gather(std::size_t axis, const term& indices) const;
    term sum(const std::vector<std::int64_t>& axes) const { return then(op::reduce{op::reduce_kind::sum, axes}); }

    /// The elementwise op of that name. The last operand that is a tensor gives its type to the numbers.
    static term call(std::string_view name, std::initializer_list<term> operands);

    friend term operator+(const term& a, const term& b) { return call("add", {a, b}); }
    friend term operator-(const term& a, const term& b) { return call("sub", {a, b}); }
    friend term operator*(const term& a, const term& b) { return call("mul", {a, b}); }
    friend term operator/(const term& a, const term& b) { return call("div", {a, b}); }
    friend term operator%(const term& a, const term& b) { return call("mod", {a, b}); }
    friend term operator<(const term& a, const term& b) { return call("less", {a, b}); }
    friend term operator>(const term& a, const term& b) { return call("greater", {a, b}); }
    friend term operator|(const term& a, const term& b) { return call("logical_or", {a, b}); }
    friend term operator-(const term& x) { return call("neg", {x}); }
    friend term equal(const term& a, const term& b) { return call("equal", {a, b}); }
    friend term min(const term& a, const term& b) { return call("min", {a, b}); }
    friend term max(const term& a, const term& b) { return call("max", {a, b}); }
    friend term clamp(const term& x, const term& low, const term& high) { return min(max(x, low), high); }
    friend term pow(const term& a, const term& b) { return call("pow", {a, b}); }
    friend term where(const term& condition, const term& a, const term& b) { return call("where", {condition, a, b}); }
    friend term abs(const term& x) { return call("abs", {x}); }
    friend term sqrt(const term& x) { return call("sqrt", {x}); }
    friend term exp(const term& x) { return call("exp", {x}); }
    friend term log(const term& x) { return call("log", {x}); }
    friend term cos(const term& x) { return call("cos", {x}); }
    friend term tanh(const term& x) { return call("tanh", {x}); }
    friend term floor(const term& x) { return call("floor", {x}); }
    friend term ceil(const term& x) { return call("ceil", {x}); }
    friend term nearbyint(const term& x) { return call("nearbyint", {x}); }

private:
    builder* builder_ = nullptr;
    std::variant<instruction_ref, double, expr> value_;
};

/// int64 0, 1, ..., `length` - 1.
inline term positions(builder& b, const expr& length) { return {b, b.add(iota{length})}; }

/// How an index beyond a dimension of a b c is brought back: a a|a b c, c b|a b c, b a|a b c and b c|a b c.
enum class boundary : std::uint8_t { edge, reflect, mirror, wrap };
term fold_index(const term& index, const expr& length, boundary rule);

} // namespace ingot::op
