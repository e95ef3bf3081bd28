#include "src/base/expr_node.hpp"
#include "src/base/shape_data.hpp"

#include <ingot/error.hpp>
#include <ingot/shape.hpp>

#include <algorithm>

namespace ingot {
namespace {

/// True if `x` is what `broadcast_dim` gave for `y` and some other size.
bool already_covers(const expr& x, const expr& y) {
    const atom_ref atom = as_atom(x);
    return atom != nullptr && atom->kind == atom_kind::selection && atom->operands[0] == equal(atom->operands[2], 1) &&
           std::ranges::any_of(std::span{atom->operands}.subspan(1),
                               [&](const expr& part) { return part == y || already_covers(part, y); });
}

expr broadcast_dim(const expr& a, const expr& b) {
    const bool swap = a.is_constant() == b.is_constant() ? compare(a, b) > 0 : b.is_constant();
    const expr& first = swap ? b : a;
    const expr& second = swap ? a : b;
    expr chosen = select(equal(first, 1), second, first);
    if (chosen == first || already_covers(first, second))
        return first;
    if (select(equal(second, 1), first, second) == second || already_covers(second, first))
        return second;
    return chosen;
}

} // namespace

shape::shape() {
    static const auto scalar = std::make_shared<const data>();
    data_ = scalar;
}

shape::shape(element_type type) : shape(type, std::vector<expr>{}) {}

shape::shape(element_type type, std::vector<expr> dims) {
    if (type >= tuple_type)
        fail("a shape needs an element type");
    if (dims.size() > max_rank)
        fail("a tensor has ", dims.size(), " dimensions, and at most ", max_rank, " are supported");
    if (std::ranges::any_of(dims, [](const expr& dim) { return dim.range().high < 0; }))
        fail("the shape ", dims, " has a negative size");
    data facts{.type = type, .dims = std::move(dims)};
    facts.dynamic = !std::ranges::all_of(facts.dims, &expr::is_constant);
    if (!facts.dynamic) {
        for (const expr& dim : facts.dims)
            facts.lens.push_back(static_cast<std::size_t>(dim.constant()));
        const expr count = product(facts.dims);
        facts.elements = static_cast<std::size_t>((count * size_of(type)).constant()) / size_of(type);
    }
    data_ = std::make_shared<const data>(std::move(facts));
}

shape::shape(std::vector<shape> results) {
    const bool dynamic = std::ranges::any_of(results, &shape::dynamic);
    data_ = std::make_shared<const data>(
        data{.type = tuple_type, .sub_shapes = std::move(results), .dynamic = dynamic, .elements = 0});
}

element_type shape::type() const { return data_->type; }
const std::vector<expr>& shape::dims() const { return data_->dims; }
const std::vector<shape>& shape::sub_shapes() const { return data_->sub_shapes; }
bool shape::dynamic() const { return data_->dynamic; }
expr shape::element_count() const { return dynamic() ? product(dims()) : expr{data_->elements}; }

const std::vector<std::size_t>& shape::lens() const {
    if (dynamic())
        fail("fixed sizes are needed here, but ", *this, " has symbolic ones");
    return data_->lens;
}

std::size_t shape::elements() const {
    lens();
    return data_->elements;
}

std::size_t shape::bytes() const { return element_space() * size_of(type()); }

void shape::cannot_visit(element_type type) { fail("the elements of ", type, " have no C++ type"); }

shape shape::substitute(const symbol_values& values) const {
    if (!dynamic())
        return *this;
    if (type() == tuple_type) {
        std::vector<shape> results = sub_shapes();
        for (shape& result : results)
            result = result.substitute(values);
        return shape{std::move(results)};
    }
    std::vector<expr> sizes = dims();
    for (expr& size : sizes)
        size = size.substitute(values);
    return with_dims(std::move(sizes));
}

bool operator==(const shape& a, const shape& b) {
    return a.data_ == b.data_ || (a.type() == b.type() && a.dims() == b.dims() && a.sub_shapes() == b.sub_shapes());
}

std::ostream& operator<<(std::ostream& out, const shape& s) {
    if (s.type() != tuple_type)
        return out << s.type() << to_text(s.dims());
    const char* separator = "";
    out << '(';
    for (const shape& result : s.sub_shapes()) {
        out << separator << result;
        separator = ", ";
    }
    return out << ')';
}

std::vector<expr> broadcast_dims(std::span<const expr> a, std::span<const expr> b) {
    const auto longer = a.size() >= b.size() ? a : b;
    const auto shorter = a.size() >= b.size() ? b : a;
    std::vector<expr> result(longer.begin(), longer.end());
    for (std::size_t i = 0; i < shorter.size(); ++i) {
        expr& dim = result[longer.size() - shorter.size() + i];
        const expr& other = shorter[i];
        if (dim == other || other == 1)
            continue;
        if (refuted(equal(dim, other)) && refuted(equal(dim, 1)) && refuted(equal(other, 1)))
            fail("the sizes ", a, " and ", b, " do not broadcast");
        dim = dim == 1 ? other : broadcast_dim(dim, other);
    }
    return result;
}

} // namespace ingot
