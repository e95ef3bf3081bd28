#include "targets/codegen/index_values.hpp"

#include "targets/codegen/division.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <ranges>

namespace ingot::codegen {
namespace {

using kernel::value;

constexpr std::string_view lane_name = "#lane";

bool is_lane(const expr& symbol) { return has_index(symbol) && symbol.name() == lane_name; }

} // namespace

index_values::index_values(kernel::function& f, element_type type, std::vector<kernel_parameter>& parameters)
    : code_(&f), type_(type), parameters_(&parameters) {}

expr index_values::bind(const value& x, const expr& extent) {
    const std::string name = "#" + std::to_string(bound_.size());
    bound_.emplace(name, binding{x.type() == type_ ? x : cast(x, type_), bound_.size()});
    return expr::index(name, extent);
}

expr index_values::bind(const expr& e, const expr& extent) {
    const auto [first, last] = stand_ins_.equal_range(e);
    for (const auto& [earlier_extent, index] : std::ranges::subrange(first, last) | std::views::values)
        if (earlier_extent == extent && code_->is_visible(binding_of(index.name()).x))
            return index;
    const expr index = bind(evaluate(e), extent);
    if (index.is_symbol())
        stand_ins_.emplace(e, std::pair{extent, index});
    return index;
}

expr index_values::lane(int count) { return expr::index(std::string(lane_name), count); }

const index_values::binding& index_values::binding_of(const std::string& name) const {
    const auto found = bound_.find(name);
    if (found == bound_.end())
        fail("a kernel uses the index ", name, ", which is not bound");
    return found->second;
}

value index_values::size(const expr& e) {
    if (e.is_constant())
        return code_->integer(int64_type, e.constant());
    value& parameter = sizes_[e];
    if (!parameter.defined()) {
        parameter = code_->add_integer_parameter();
        parameters_->push_back({.what = kernel_parameter::kind::size, .size = e});
    }
    return parameter;
}

void index_values::resolve(const expr& symbol, const expr& meaning) {
    for (kernel_parameter& parameter : *parameters_)
        parameter.size = parameter.size.substitute(symbol, meaning);
}

value index_values::evaluate(const expr& e) {
    if (e.is_constant())
        return code_->integer(type_, e.constant());
    if (const auto found = known_.find(e); found != known_.end() && code_->is_visible(found->second))
        return found->second;
    const value result = has_index(e) ? emit(e) : cast(size(e), type_);
    known_.insert_or_assign(e, result);
    return result;
}

std::size_t index_values::depth_of(const expr& e) const {
    std::size_t depth = 0;
    for (const expr& symbol : e.symbols()) {
        if (!has_index(symbol))
            continue;
        const bool is_vector = is_lane(symbol) || binding_of(symbol.name()).x.lanes() > 1;
        depth = std::max(depth, is_vector ? bound_.size() + 1 : binding_of(symbol.name()).depth + 1);
    }
    return depth;
}

value index_values::emit(const expr& e) {
    // The offset comes last, so that it can become part of an address.
    if (e.offset() != 0)
        return evaluate(e - e.offset()) + e.offset();
    if (e.terms().size() == 1)
        return emit_term(e.terms().front());
    // The innermost term is added to the sum of the others, which is then shared and can leave the loop.
    const expr innermost =
        to_expr(std::ranges::max(e.terms(), {}, [&](const expr_term& term) { return depth_of(to_expr(term)); }));
    const value outer = evaluate(e - innermost);
    return outer + evaluate(innermost);
}

value index_values::emit_term(const expr_term& term) {
    if (term.coefficient == 1 && term.factors.size() == 1)
        return emit_atom(term.factors.front());
    expr_term rest = term;
    const auto indexed = std::ranges::find_if(rest.factors, [](const atom_ref& atom) { return atom->has_index; });
    const value factor = evaluate(to_expr(*indexed));
    rest.factors.erase(indexed);
    return factor * evaluate(to_expr(rest));
}

value index_values::emit_division(const expr_atom& atom) {
    // A processor has no product that divides vectors of 64 bits, so what the lanes share is divided as a scalar.
    constexpr std::int64_t narrow = std::int64_t{1} << 30;
    const lane_pattern pattern = pattern_of(atom.operands[0]);
    if (code_->target().arch == kernel::architecture::host && pattern.lanes > 1 && is_nonnegative(atom.operands[0]) &&
        atom.operands[1].is_constant() && proved(both(less(0, atom.operands[1]), less(atom.operands[1], narrow)))) {
        const std::int64_t divisor = atom.operands[1].constant();
        const bool splits = pattern.consecutive && is_nonnegative(pattern.first);
        if (splits || atom.operands[0].range().high < narrow) {
            const expr shared = splits ? pattern.first : 0;
            const value own =
                cast(evaluate(atom.operands[0] - shared), uint32_type) + cast(evaluate(shared % divisor), uint32_type);
            return atom.kind == atom_kind::quotient ? cast(own / divisor, type_) + evaluate(shared / divisor)
                                                    : cast(own % divisor, type_);
        }
    }
    const value dividend = evaluate(atom.operands[0]);
    // Only an empty tensor gives a divisor of 0, but a processor would trap on it all the same.
    const expr positive = max(atom.operands[1], 1);
    const value divisor = evaluate(positive);
    const bool is_quotient = atom.kind == atom_kind::quotient;
    const bool is_natural = is_nonnegative(atom.operands[0]);
    if (!positive.is_constant() && !has_index(positive)) {
        const division result =
            (is_natural ? divide_natural : divide_signed)(dividend, divisor, size(multiplier_for(positive, type_)));
        return is_quotient ? result.quotient : result.remainder;
    }
    // LLVM turns a division by a constant into a product.
    if (is_natural) {
        const element_type natural = type_ == int32_type ? uint32_type : uint64_type;
        const value a = bitcast(dividend, natural);
        const value b = bitcast(divisor, natural);
        return bitcast(is_quotient ? a / b : a % b, type_);
    }
    const value rest = dividend % divisor;
    return is_quotient ? dividend / divisor - cast(rest < 0, type_) : select(rest < 0, rest + divisor, rest);
}

value index_values::emit_atom(const atom_ref& atom) {
    const std::vector<expr>& operands = atom->operands;
    switch (atom->kind) {
    case atom_kind::quotient:
    case atom_kind::remainder:
        return emit_division(*atom);
    case atom_kind::minimum:
    case atom_kind::maximum: {
        const value a = evaluate(operands[0]);
        const value b = evaluate(operands[1]);
        return atom->kind == atom_kind::minimum ? kernel::min(a, b) : kernel::max(a, b);
    }
    case atom_kind::not_negative:
    case atom_kind::is_zero:
        return cast(test(to_expr(atom)), type_);
    case atom_kind::selection: {
        const value condition = test(operands[0]);
        const value if_true = evaluate(operands[1]);
        return select(condition, if_true, evaluate(operands[2]));
    }
    default:
        break;
    }
    if (atom->name != lane_name)
        return binding_of(atom->name).x;
    std::vector<std::int64_t> numbers;
    for (std::int64_t i = 0; i <= atom->range.high; ++i)
        numbers.push_back(i);
    return code_->integers(type_, numbers);
}

/// Both bounds of a position take one unsigned comparison.
value index_values::test_all(std::vector<atom_ref> conditions) {
    const auto natural = [&](const expr& e) {
        return bitcast(evaluate(e), type_ == int32_type ? uint32_type : uint64_type);
    };
    value all;
    while (!conditions.empty()) {
        const atom_ref one = conditions.front();
        conditions.erase(conditions.begin());
        const auto opposite = std::ranges::find_if(conditions, [&](const atom_ref& other) {
            if (one->kind != atom_kind::not_negative || other->kind != atom_kind::not_negative || !one->has_index)
                return false;
            const expr room = one->operands[0] + other->operands[0];
            return !has_index(room) && is_nonnegative(room);
        });
        value holds;
        if (opposite == conditions.end()) {
            holds = test(to_expr(one));
        } else {
            const value position = natural(one->operands[0]);
            holds = position <= natural(one->operands[0] + (*opposite)->operands[0]);
            conditions.erase(opposite);
        }
        all = all.defined() ? all & holds : holds;
    }
    return all;
}

value index_values::test(const expr& condition) {
    if (condition.is_constant())
        return code_->integer(bool_type, static_cast<std::int64_t>(condition != 0));
    if (const auto found = tested_.find(condition); found != tested_.end() && code_->is_visible(found->second))
        return found->second;

    value result;
    const atom_ref atom = as_atom(condition);
    const expr_term& term = condition.terms().front();
    if (atom != nullptr && atom->has_index && atom->is_condition()) {
        const value x = evaluate(atom->operands[0]);
        result = atom->kind == atom_kind::is_zero ? x == 0 : x >= 0;
    } else if (atom == nullptr && has_index(condition) && condition == to_expr(expr_term{1, term.factors})) {
        result = test_all(term.factors);
    } else {
        result = evaluate(condition) != 0;
    }
    tested_.insert_or_assign(condition, result);
    return result;
}

lane_pattern index_values::pattern_of(const expr& e) const {
    lane_pattern pattern{.first = e};
    bool scattered = false;
    for (const expr& symbol : e.symbols()) {
        if (is_lane(symbol)) {
            pattern.lanes = static_cast<int>(symbol.range().high) + 1;
            pattern.first = e - symbol;
            pattern.consecutive = !pattern.first.depends_on(symbol);
        } else if (const auto found = bound_.find(symbol.name());
                   has_index(symbol) && found != bound_.end() && found->second.x.lanes() > 1) {
            pattern.lanes = found->second.x.lanes();
            scattered = true;
        }
    }
    pattern.consecutive = pattern.consecutive && !scattered;
    return pattern;
}

void index_values::loop(const expr& extent, const std::function<void(const expr&)>& body) {
    loop(extent, {}, [&](const expr& i, const kernel::values&) {
        body(i);
        return kernel::values{};
    });
}

kernel::values index_values::loop(const expr& extent, const kernel::values& carried,
                                  const std::function<kernel::values(const expr&, const kernel::values&)>& body) {
    if (extent.range().high <= 0)
        return carried;
    if (extent == 1)
        return body(0, carried);
    return code_->loop(0, evaluate(extent), 1, carried,
                       [&](const value& i, const kernel::values& now) { return body(bind(i, extent), now); });
}

} // namespace ingot::codegen
