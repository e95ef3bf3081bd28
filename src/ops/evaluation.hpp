#pragma once

#include <ingot/interrupt.hpp>
#include <ingot/operation.hpp>

#include <cmath>

/// What the ops' reference evaluations share. All tensors here are row-major and on the host.
namespace ingot::op {

using integer_list = std::vector<std::int64_t>;

/// The dimensions of a shape with no symbols.
integer_list extents_of(const shape& s);
integer_list row_major_strides(const integer_list& extents);
std::int64_t count_of(const integer_list& extents);
std::int64_t offset_of(const integer_list& index, const integer_list& strides);

/// Calls `visit` with each index, in row-major order.
template <class Visit>
void for_each_index(const integer_list& extents, const Visit& visit) {
    integer_list index(extents.size());
    for (std::int64_t left = count_of(extents); left > 0; --left) {
        if (left % 256 == 0)
            check_interrupt();
        visit(index);
        for (std::size_t d = extents.size(); d-- > 0;) {
            if (++index[d] < extents[d])
                break;
            index[d] = 0;
        }
    }
}

/// A tensor seen as [outer, length, inner], where `length` covers the dimensions from `first` up to `last`.
struct axis_split {
    std::int64_t outer;
    std::int64_t length;
    std::int64_t inner;

    axis_split(const shape& s, std::size_t first, std::size_t last);
    axis_split(const shape& s, std::size_t axis) : axis_split(s, axis, axis + 1) {}

    std::int64_t rows() const { return outer * inner; }
    /// The offset of element `i` of a row.
    std::int64_t at(std::int64_t row, std::int64_t i) const { return (row / inner * length + i) * inner + row % inner; }
};

/// Some of a tensor's elements. The start and the strides count elements; a stride may be 0 or negative.
struct region {
    argument tensor;
    std::int64_t start = 0;
    integer_list strides;

    /// The whole tensor.
    explicit region(const argument& whole) : tensor(whole), strides(row_major_strides(extents_of(whole.get_shape()))) {}
};

void copy_region(const region& to, const region& from, const integer_list& extents);
/// A new tensor with the elements of `from`.
argument copy_of(const region& from, const shape& output);

/// Reads and writes a tensor's elements as `T`: double, or an integer type of 64 bits.
template <class T>
class elements {
public:
    explicit elements(const argument& tensor)
        : type_(tensor.get_shape().type()), size_(static_cast<std::int64_t>(size_of(type_))),
          count_(static_cast<std::int64_t>(tensor.get_shape().elements())), data_(tensor.data()) {}

    std::int64_t size() const { return count_; }

    T operator[](std::int64_t i) const {
        if constexpr (std::integral<T>)
            return static_cast<T>(read_integer(type_, data_ + i * size_));
        else
            return read_real(type_, data_ + i * size_);
    }

    void set(std::int64_t i, T x) const {
        if constexpr (std::integral<T>)
            write_integer(type_, data_ + i * size_, static_cast<std::int64_t>(x));
        else
            write_real(type_, data_ + i * size_, x);
    }

    std::vector<T> read(std::int64_t first, std::int64_t count) const {
        check_interrupt();
        std::vector<T> values(static_cast<std::size_t>(count));
        for (T& x : values)
            x = (*this)[first++];
        return values;
    }

    void write(std::int64_t first, const std::vector<T>& values) const {
        for (const T x : values)
            set(first++, x);
    }

private:
    element_type type_;
    std::int64_t size_;
    std::int64_t count_;
    char* data_;
};

/// Calls `compute` with a zero of the C++ type that holds every value of `type` exactly.
template <class Compute>
argument with_exact_type(element_type type, const Compute& compute) {
    if (is_float(type))
        return compute(0.0);
    return type == uint64_type ? compute(std::uint64_t{}) : compute(std::int64_t{});
}

/// A tensor whose element at each row-major offset is what `element` gives for it.
template <class Element>
argument tabulate(const shape& output, const Element& element) {
    argument result{output};
    const elements<decltype(element(std::int64_t{}))> out{result};
    for (std::int64_t i = 0; i < out.size(); ++i)
        out.set(i, element(i));
    return result;
}

/// Integers wrap, which C++ promises only of unsigned ones.
template <class T>
using wrapping = std::conditional_t<std::integral<T>, std::uint64_t, T>;

template <class T>
T wrapping_add(T a, T b) {
    return static_cast<T>(static_cast<wrapping<T>>(a) + static_cast<wrapping<T>>(b));
}
template <class T>
T wrapping_sub(T a, T b) {
    return static_cast<T>(static_cast<wrapping<T>>(a) - static_cast<wrapping<T>>(b));
}
template <class T>
T wrapping_mul(T a, T b) {
    return static_cast<T>(static_cast<wrapping<T>>(a) * static_cast<wrapping<T>>(b));
}

/// `smaller` and `larger` give NaN if either input is NaN.
template <class T>
T smaller(T a, T b) {
    return a < b || std::isnan(a) ? a : b;
}
template <class T>
T larger(T a, T b) {
    return a > b || std::isnan(a) ? a : b;
}

/// Element `i` of `indices` as a position along `extent`. A negative one counts from the end; out of range is an error.
std::int64_t position_at(const argument& indices, std::int64_t i, std::int64_t extent);

} // namespace ingot::op
