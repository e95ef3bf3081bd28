#pragma once

#include <ingot/expr.hpp>
#include <ingot/numbers.hpp>

#include <set>

namespace ingot {

/// An element type and dimensions, which may be symbolic.
///
/// The compiler chooses layouts, so the shape of an instruction, an argument or a literal is always row-major. Strides
/// that a shape is made with only describe the caller's memory to `argument` and `literal`, and `==` ignores them.
class shape {
public:
    using type_t = element_type;
    using enum element_type;
    /// Two FP4 codes in a byte, as `pack_fp4` makes them.
    static constexpr element_type fp4x2_type = uint8_type;

    static constexpr std::size_t max_rank = 32;

    /// A size within a range: a symbol of its own, which its copies share. Optimal sizes are ignored.
    struct dynamic_dimension {
        expr size;

        dynamic_dimension() = default;
        dynamic_dimension(std::size_t min, std::size_t max, const std::set<std::size_t>& optimals = {});

        bool is_fixed() const { return size.is_constant(); }
        friend bool operator==(const dynamic_dimension&, const dynamic_dimension&) = default;
    };

    /// A scalar has no dimensions.
    shape(element_type type);
    shape();
    shape(element_type type, std::vector<expr> dims);
    template <std::integral T>
    shape(element_type type, const std::vector<T>& lens) : shape(type, std::vector<expr>(lens.begin(), lens.end())) {}
    shape(element_type type, std::initializer_list<dynamic_dimension> dims) : shape(type, sizes_of(dims)) {}
    template <std::same_as<dynamic_dimension> T>
    shape(element_type type, const std::vector<T>& dims) : shape(type, sizes_of(dims)) {}
    /// Strides count elements.
    shape(element_type type, const std::vector<std::size_t>& lens, std::vector<std::size_t> strides);
    /// The shape of several results.
    explicit shape(std::vector<shape> results);

    /// With the strides that put the dimensions in this order in memory, from the outermost on.
    static shape from_permutation(element_type type, const std::vector<std::size_t>& lens,
                                  const std::vector<std::int64_t>& permutation);

    element_type type() const;
    std::size_t type_size() const { return size_of(type()); }
    std::string type_string() const { return name(type()); }
    std::size_t ndim() const { return dims().size(); }
    const std::vector<expr>& dims() const;
    const std::vector<shape>& sub_shapes() const;
    expr element_count() const;

    /// True if a dimension has a symbol. `lens`, `elements`, `bytes` and `strides` are then errors.
    bool dynamic() const;
    const std::vector<std::size_t>& lens() const;
    std::size_t elements() const;
    /// Of `element_space()` elements.
    std::size_t bytes() const;

    const std::vector<dynamic_dimension>& dyn_dims() const;
    std::vector<std::size_t> min_lens() const;
    std::vector<std::size_t> max_lens() const;

    const std::vector<std::size_t>& strides() const;
    /// How many elements lie from the first in memory to the last.
    std::size_t element_space() const;
    /// Row-major.
    bool standard() const;
    /// In any order, with no gaps and no element twice.
    bool packed() const;
    bool transposed() const;
    /// A stride is 0.
    bool broadcasted() const;
    /// There is no dimension, or every stride is 0.
    bool scalar() const;
    shape as_standard() const { return has_strides() ? with_dims(dims()) : *this; }

    /// The offset in memory of the element at these positions, or of the `i`th in row-major order.
    std::size_t index(const std::vector<std::size_t>& positions) const;
    std::size_t index(std::initializer_list<std::size_t> positions) const { return index(std::vector(positions)); }
    std::size_t index(std::size_t i) const { return standard() ? i : index(multi(i)); }
    /// The positions of the `i`th element in row-major order.
    std::vector<std::size_t> multi(std::size_t i) const;

    shape with_type(element_type type) const;
    shape with_dims(std::vector<expr> dims) const { return {type(), std::move(dims)}; }
    /// Keeps the dimensions' order in memory.
    shape with_lens(const std::vector<std::size_t>& lens) const;
    shape with_lens(element_type type, const std::vector<std::size_t>& lens) const {
        return with_lens(lens).with_type(type);
    }
    shape substitute(const symbol_values& values) const;

    friend bool operator==(const shape& a, const shape& b);

    /// As in the text form's attributes: `half_type`.
    static std::string name(element_type type) { return std::string(name_of(type)) + "_type"; }
    static bool is_integral(element_type type) { return is_integer(type) || type == bool_type; }
    static bool is_unsigned(element_type type) { return is_integral(type) && !is_signed(type); }
    static bool is_computable(element_type type) { return type != tuple_type && !is_storage_only(type); }

    /// The element type of a C++ type.
    template <tensor_element T>
    using get_type = std::integral_constant<element_type, detail::element_type_for<std::remove_cv_t<T>>>;

    /// What `visit` tells of a C++ type.
    template <class T>
    struct as {
        using type = T;

        T operator()(auto... x) const { return T(x...); }
        T max() const { return std::numeric_limits<T>::max(); }
        T min() const { return std::numeric_limits<T>::lowest(); }
        T nan() const { return std::numeric_limits<T>::quiet_NaN(); }
        T epsilon() const { return std::numeric_limits<T>::epsilon(); }
        std::size_t size(std::size_t count = 1) const { return sizeof(T) * count; }
        bool is_integral() const { return std::integral<T>; }
        bool is_signed() const { return std::numeric_limits<T>::is_signed; }
        bool is_unsigned() const { return !is_signed(); }
        element_type type_enum() const { return get_type<T>{}; }
    };

    /// Calls `visitor(as<T>{})` for the C++ type of `type`. An error unless it `is_computable`.
    template <class Visitor>
    static void visit(element_type type, Visitor visitor) {
        visit_among<bool, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
                    std::int64_t, std::uint64_t, half, bf16, float, double, fp8::fp8e4m3fn, fp8::fp8e5m2,
                    fp8::fp8e4m3fnuz, fp8::fp8e5m2fnuz>(type, visitor);
    }
    template <class Visitor>
    void visit_type(Visitor visitor) const {
        visit(type(), visitor);
    }

private:
    template <class... T, class Visitor>
    static void visit_among(element_type type, Visitor& visitor) {
        if (!((type == get_type<T>::value && (visitor(as<T>{}), true)) || ...))
            cannot_visit(type);
    }
    [[noreturn]] static void cannot_visit(element_type type);
    static std::vector<expr> sizes_of(std::span<const dynamic_dimension> dims);
    bool has_strides() const;

    struct data;
    std::shared_ptr<const data> data_;
};

/// Prints as `half[batch, 128]`, and several results as `(half[2], float[])`.
std::ostream& operator<<(std::ostream& out, const shape& s);

/// The dimensions to which NumPy's rule broadcasts both. An error if they provably cannot.
std::vector<expr> broadcast_dims(std::span<const expr> a, std::span<const expr> b);

} // namespace ingot
