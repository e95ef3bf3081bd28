#include "src/runtime/saved/expressions.hpp"

#include "src/base/expr_node.hpp"

#include <ingot/error.hpp>

#include <numeric>

namespace ingot::saved {
namespace {

using node_type = proto::Expression;

node_type::Kind kind_of(const expr_atom& atom) {
    switch (atom.kind) {
    case atom_kind::symbol:
        return node_type::SYMBOL;
    case atom_kind::quotient:
        return node_type::QUOTIENT;
    case atom_kind::remainder:
        return node_type::REMAINDER;
    case atom_kind::minimum:
        return node_type::MINIMUM;
    case atom_kind::maximum:
        return node_type::MAXIMUM;
    case atom_kind::not_negative:
        return node_type::NOT_NEGATIVE;
    case atom_kind::is_zero:
        return node_type::IS_ZERO;
    case atom_kind::selection:
        return node_type::SELECTION;
    case atom_kind::index:
        break;
    }
    fail("the index ", atom.name, " has no value outside a kernel");
}

} // namespace

std::uint32_t expression_writer::index_of(const expr& e) {
    if (const auto found = indices_.find(e); found != indices_.end())
        return found->second;
    node_type node = encode(e);
    *header_->add_expressions() = std::move(node);
    return indices_[e] = header_->expressions_size() - 1;
}

node_type expression_writer::encode(const expr& e) {
    node_type node;
    if (const atom_ref atom = as_atom(e)) {
        node.set_kind(kind_of(*atom));
        for (const expr& operand : atom->operands)
            node.add_operands(index_of(operand));
        if (atom->kind == atom_kind::symbol) {
            node.set_name(atom->name);
            node.set_low(atom->range.low);
            node.set_high(atom->range.high);
        }
    } else if (e.terms().size() == 1 && e.offset() == 0) {
        node.set_kind(node_type::PRODUCT);
        node.set_number(e.terms()[0].coefficient);
        for (const atom_ref& factor : e.terms()[0].factors)
            node.add_operands(index_of(to_expr(factor)));
    } else {
        node.set_kind(e.is_constant() ? node_type::CONSTANT : node_type::SUM);
        node.set_number(e.offset());
        for (const expr_term& term : e.terms())
            node.add_operands(index_of(to_expr(term)));
    }
    return node;
}

expression_reader::expression_reader(const proto::Header& header) {
    for (const node_type& node : header.expressions())
        expressions_.push_back(decode(node));
}

const expr& expression_reader::at(std::uint32_t index) const {
    if (index >= expressions_.size())
        fail("there is no expression ", index);
    return expressions_[index];
}

expr expression_reader::decode(const node_type& node) const {
    std::vector<expr> operands;
    for (const std::uint32_t index : node.operands())
        operands.push_back(at(index));
    const auto operand = [&](std::size_t i) -> const expr& {
        if (i >= operands.size())
            fail("an expression lacks an operand");
        return operands[i];
    };

    if (!node.has_kind())
        fail("an expression is of an unknown kind");
    switch (node.kind()) {
    case node_type::CONSTANT:
        break;
    case node_type::SYMBOL:
        return expr::symbol(node.name(), {node.low(), node.high()});
    case node_type::SUM:
        return std::accumulate(operands.begin(), operands.end(), expr(node.number()));
    case node_type::PRODUCT:
        return product(operands) * node.number();
    case node_type::QUOTIENT:
        return operand(0) / operand(1);
    case node_type::REMAINDER:
        return operand(0) % operand(1);
    case node_type::MINIMUM:
        return min(operand(0), operand(1));
    case node_type::MAXIMUM:
        return max(operand(0), operand(1));
    case node_type::NOT_NEGATIVE:
        return less_equal(0, operand(0));
    case node_type::IS_ZERO:
        return equal(operand(0), 0);
    case node_type::SELECTION:
        return select(operand(0), operand(1), operand(2));
    }
    return node.number();
}

} // namespace ingot::saved
