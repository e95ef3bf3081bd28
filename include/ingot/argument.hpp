#pragma once

#include <ingot/tensor_view.hpp>

#include <map>

namespace ingot {

enum class device_kind : std::uint8_t { cpu, cuda, hip };

/// Where a tensor's memory is.
struct device_id {
    device_kind kind = device_kind::cpu;
    int index = 0;

    friend bool operator==(const device_id&, const device_id&) = default;
};

/// A tensor with fixed sizes. Copies share the memory.
class argument {
public:
    argument() = default;
    /// Allocates zeros on the host, in row-major order and aligned to 64 bytes.
    explicit argument(const shape& s);
    /// Views host memory that the caller keeps alive, by the strides of `s`.
    argument(const shape& s, void* data);
    /// Views memory that `owner`, if there is one, keeps alive. Strides count elements; none means those of `s`.
    argument(const shape& s, void* data, std::shared_ptr<const void> owner, std::vector<std::int64_t> strides = {},
             device_id device = {});

    /// Views memory on the GPU of the session that it is given to.
    static argument from_device(const shape& s, void* pointer);

    /// A list of tensors, for an input or output that is a sequence. Its shape is the tuple of theirs.
    static argument sequence(std::vector<argument> items);
    bool is_sequence() const { return shape_.type() == tuple_type; }
    /// The tensors of a sequence.
    const std::vector<argument>& items() const;
    /// An optional input or output that has no value. It is what the default constructor gives.
    static argument none() { return {}; }
    bool is_none() const { return data_ == nullptr && !is_sequence() && shape_.ndim() == 0; }

    bool empty() const { return is_none(); }

    /// Converts `values`, in row-major order, to the shape's type. Their number must be the shape's. Where strides give
    /// elements one place in memory, their values must be equal, and the list may end once each place has a value.
    template <class T>
    static argument from_values(const shape& s, const std::vector<T>& values) {
        if constexpr (std::integral<T>)
            return from_integers(s, std::vector<std::int64_t>(values.begin(), values.end()), std::is_signed_v<T>);
        else
            return from_reals(s, std::vector<double>(values.begin(), values.end()));
    }
    static argument from_reals(const shape& s, std::span<const double> values);
    static argument from_integers(const shape& s, std::span<const std::int64_t> values, bool is_signed = true);

    const shape& get_shape() const { return shape_; }
    char* data() const { return data_; }
    const std::vector<std::int64_t>& strides() const { return strides_; }
    const std::shared_ptr<const void>& owner() const { return owner_; }
    /// The index is -1 for the result of `from_device`, whose kind then means only "not the host".
    device_id device() const { return device_; }
    bool on_host() const { return device_.kind == device_kind::cpu; }
    bool is_contiguous() const;

    /// This tensor if it is row-major, else a row-major copy. Host only, as are the readers below.
    argument contiguous() const;
    /// The same row-major elements under other dimensions.
    argument reshape(const shape& s) const;
    /// A row-major tensor with memory of its own.
    argument copy() const;

    /// The elements in place. An error unless they are `T`s, row-major and on the host.
    template <tensor_element T>
    tensor_view<T> get() const {
        expect_view_as(shape::get_type<T>{});
        return {shape_, reinterpret_cast<T*>(data_)};
    }
    /// Calls `visitor(get<T>())` for the C++ type of the elements.
    template <class Visitor>
    void visit(Visitor visitor) const {
        shape_.visit_type([&]<class T>(shape::as<T>) { visitor(get<T>()); });
    }
    /// Element `i` in row-major order, converted.
    template <class T>
    T at(std::size_t i = 0) const {
        return element(i).to_vector<T>().front();
    }

    /// The elements in row-major order.
    template <class T>
    std::vector<T> to_vector() const {
        if constexpr (std::integral<T>)
            return converted<T>(integers());
        else
            return converted<T>(reals());
    }
    std::vector<double> reals() const;
    std::vector<std::int64_t> integers() const;

    /// True for the same shape and the same bits.
    friend bool operator==(const argument& a, const argument& b);

private:
    void expect_view_as(element_type type) const;
    argument element(std::size_t i) const;

    template <class T, class U>
    static std::vector<T> converted(const std::vector<U>& values) {
        return std::vector<T>(values.begin(), values.end());
    }

    shape shape_;
    char* data_ = nullptr;
    std::shared_ptr<const void> owner_;
    std::vector<std::int64_t> strides_;
    device_id device_;
};

using parameter_map = std::map<std::string, argument>;

/// A constant of a program: a row-major host tensor that nothing writes to. Copies share the memory.
class literal {
public:
    literal() = default;
    explicit literal(const argument& values) : values_(values.contiguous()) {}
    template <class T>
    literal(const shape& s, const std::vector<T>& values) : values_(argument::from_values(s, values)) {}
    template <class T>
    literal(const shape& s, std::initializer_list<T> values) : literal(s, std::vector<T>(values)) {}
    template <std::input_iterator Iterator>
    literal(const shape& s, Iterator first, Iterator last) : literal(s, std::vector(first, last)) {}
    /// Copies `s.bytes()` bytes, which lie as the strides of `s` say.
    template <class Byte>
        requires(sizeof(Byte) == 1)
    literal(const shape& s, const Byte* bytes) : values_(argument{s, const_cast<Byte*>(bytes)}.copy()) {}
    /// One element, with the dimensions [1].
    template <tensor_element T>
    literal(T x) : literal(shape{shape::get_type<T>{}, {1}}, reinterpret_cast<const char*>(&x)) {}

    bool empty() const { return values_.empty(); }

    const shape& get_shape() const { return values_.get_shape(); }
    const argument& get_argument() const { return values_; }
    const char* data() const { return values_.data(); }
    template <class T>
    std::vector<T> to_vector() const {
        return values_.to_vector<T>();
    }

    template <class T>
    T at(std::size_t i = 0) const {
        return values_.at<T>(i);
    }
    template <tensor_element T>
    tensor_view<const T> get() const {
        return values_.get<const T>();
    }
    template <class Visitor>
    void visit(Visitor visitor) const {
        get_shape().visit_type([&]<class T>(shape::as<T>) { visitor(get<T>()); });
    }

    friend bool operator==(const literal&, const literal&) = default;

private:
    argument values_;
};

/// `visit_all(a, b)(visitor)` calls `visitor` with a view of each argument or literal. They must have one type.
template <class First, class... Rest>
auto visit_all(const First& first, const Rest&... rest) {
    return [=](auto visitor) {
        first.get_shape().visit_type(
            [&]<class T>(shape::as<T>) { visitor(first.template get<T>(), rest.template get<T>()...); });
    };
}

/// The literal of the same shape with `change(x)` for each element x.
template <class Change>
literal transform(const literal& from, Change change) {
    const argument result = from.get_argument().copy();
    result.visit([&](auto elements) { std::transform(elements.begin(), elements.end(), elements.begin(), change); });
    return literal{result};
}

} // namespace ingot
