#pragma once

#include <ingot/element_type.hpp>
#include <ingot/expr.hpp>

namespace ingot {

/// An element type and dimensions, which may be symbolic. A shape says nothing of layout in memory.
class shape {
public:
    using type_t = element_type;
    using enum element_type;

    static constexpr std::size_t max_rank = 32;

    /// A scalar has no dimensions.
    explicit shape(element_type type);
    shape();
    shape(element_type type, std::vector<expr> dims);
    template <std::integral T>
    shape(element_type type, const std::vector<T>& lens) : shape(type, std::vector<expr>(lens.begin(), lens.end())) {}
    /// The shape of several results.
    explicit shape(std::vector<shape> results);

    element_type type() const;
    std::size_t ndim() const { return dims().size(); }
    const std::vector<expr>& dims() const;
    const std::vector<shape>& sub_shapes() const;
    expr element_count() const;

    /// True if a dimension has a symbol. `lens`, `elements` and `bytes` are then errors.
    bool dynamic() const;
    const std::vector<std::size_t>& lens() const;
    std::size_t elements() const;
    std::size_t bytes() const;

    shape with_type(element_type type) const { return {type, dims()}; }
    shape with_dims(std::vector<expr> dims) const { return {type(), std::move(dims)}; }
    shape substitute(const symbol_values& values) const;

    friend bool operator==(const shape& a, const shape& b);

private:
    struct data;
    std::shared_ptr<const data> data_;
};

/// Prints as `half[batch, 128]`, and several results as `(half[2], float[])`.
std::ostream& operator<<(std::ostream& out, const shape& s);

/// The dimensions to which NumPy's rule broadcasts both. An error if they provably cannot.
std::vector<expr> broadcast_dims(std::span<const expr> a, std::span<const expr> b);

} // namespace ingot
