#pragma once

#include <ingot/shape.hpp>

#include <algorithm>
#include <numeric>

namespace ingot {

/// The elements of a row-major tensor on the host, as their C++ type.
template <class T>
class tensor_view : public std::span<T> {
public:
    /// `s` must be `standard()`.
    tensor_view(const shape& s, T* first) : std::span<T>(first, s.elements()), shape_(s) {}

    const shape& get_shape() const { return shape_; }
    /// The element at one position for each dimension.
    T& operator()(std::integral auto... positions) const {
        return (*this)[shape_.index(std::vector<std::size_t>{static_cast<std::size_t>(positions)...})];
    }
    template <class U = std::remove_const_t<T>>
    std::vector<U> to_vector() const {
        return std::vector<U>(this->begin(), this->end());
    }

    template <class U>
    bool operator==(const tensor_view<U>& other) const {
        return shape_.dims() == other.get_shape().dims() && std::equal(this->begin(), this->end(), other.begin());
    }

private:
    shape shape_;
};

} // namespace ingot
