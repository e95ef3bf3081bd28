#include <ingot/argument.hpp>
#include <ingot/error.hpp>

#include <cstdlib>
#include <cstring>
#include <unordered_map>

namespace ingot {
namespace {

constexpr std::size_t host_alignment = 64;

std::vector<std::int64_t> row_major_strides(const shape& s) {
    const std::vector<std::size_t>& lens = s.lens();
    std::vector<std::int64_t> strides(lens.size());
    std::size_t stride = 1;
    for (std::size_t i = lens.size(); i-- > 0;) {
        strides[i] = static_cast<std::int64_t>(stride);
        stride *= lens[i];
    }
    return strides;
}

std::vector<std::int64_t> strides_of(const shape& s) {
    return s.standard() ? row_major_strides(s) : std::vector<std::int64_t>(s.strides().begin(), s.strides().end());
}

void expect_host(const argument& tensor) {
    if (!tensor.on_host())
        fail("the tensor is on a GPU; copy it with session::to_host before reading it");
    if (tensor.data() == nullptr && tensor.get_shape().elements() != 0)
        fail("the tensor has no memory");
}

/// The tensor that results from storing `given` in row-major order through strides that may overlap.
argument stored_through_strides(const shape& s, const argument& given) {
    const std::size_t size = s.type_size();
    std::unordered_map<std::size_t, const char*> places;
    argument result{s};
    for (std::size_t i = 0; i < s.elements(); ++i) {
        const char*& stored = places[s.index(i)];
        const char* own = i < given.get_shape().elements() ? given.data() + i * size : nullptr;
        if (stored == nullptr && own == nullptr)
            fail(s, " with the strides ", s.strides(), " has no value for its element ", s.multi(i));
        if (stored == nullptr)
            stored = own;
        else if (own != nullptr && std::memcmp(stored, own, size) != 0)
            fail("the strides ", s.strides(), " of ", s, " put different values in one place, at ", s.multi(i));
        std::memcpy(result.data() + i * size, stored, size);
    }
    return result;
}

template <class T, class Write>
argument filled(const shape& s, std::span<const T> values, Write write) {
    if (!s.packed() && values.size() <= s.elements())
        return stored_through_strides(s, filled(shape{s.type(), {values.size()}}, values, write));
    if (values.size() != s.elements())
        fail(s, " has ", s.elements(), " elements, but ", values.size(), " values were given");
    argument result{s};
    const element_type type = s.type();
    const std::size_t size = size_of(type);
    char* next = result.data();
    for (const T x : values) {
        write(type, next, x);
        next += size;
    }
    return result;
}

template <class T>
std::vector<T> read_all(const argument& tensor, T (*read)(element_type, const void*)) {
    const argument source = tensor.contiguous();
    const element_type type = source.get_shape().type();
    const std::size_t size = size_of(type);
    std::vector<T> values(source.get_shape().elements());
    for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = read(type, source.data() + i * size);
    return values;
}

} // namespace

argument::argument(const shape& s) : shape_(s.as_standard()), strides_(row_major_strides(s)) {
    // calloc leaves large blocks untouched until they are written, which aligned_alloc and memset would not.
    std::size_t room = shape_.bytes() + host_alignment;
    void* block = std::calloc(room, 1);
    if (block == nullptr)
        fail("there is not enough memory for a tensor of ", s, " (", shape_.bytes(), " bytes)");
    owner_ = std::shared_ptr<void>(block, std::free);
    data_ = static_cast<char*>(std::align(host_alignment, shape_.bytes(), block, room));
}

argument::argument(const shape& s, void* data) : argument(s, data, nullptr) {}

argument::argument(const shape& s, void* data, std::shared_ptr<const void> owner, std::vector<std::int64_t> strides,
                   device_id device)
    : shape_(s.as_standard()), data_(static_cast<char*>(data)), owner_(std::move(owner)),
      strides_(strides.empty() ? strides_of(s) : std::move(strides)), device_(device) {
    if (strides_.size() != s.lens().size())
        fail(s, " needs ", s.ndim(), " strides, but ", strides_.size(), " were given");
}

argument argument::from_device(const shape& s, void* pointer) {
    return {s, pointer, nullptr, {}, {device_kind::cuda, -1}};
}

argument argument::sequence(std::vector<argument> items) {
    std::vector<shape> shapes;
    shapes.reserve(items.size());
    for (const argument& item : items) {
        if (item.is_sequence() || item.is_none())
            fail("a sequence holds only tensors");
        shapes.push_back(item.get_shape());
    }
    argument result;
    result.shape_ = shape{std::move(shapes)};
    result.owner_ = std::make_shared<const std::vector<argument>>(std::move(items));
    return result;
}

const std::vector<argument>& argument::items() const {
    if (!is_sequence() || !owner_)
        fail("a tensor of ", shape_, " is not a sequence");
    return *static_cast<const std::vector<argument>*>(owner_.get());
}

argument argument::from_reals(const shape& s, std::span<const double> values) {
    return filled(s, values, [](element_type type, char* element, double x) { write_real(type, element, x); });
}

argument argument::from_integers(const shape& s, std::span<const std::int64_t> values, bool is_signed) {
    const bool is_real = is_float(s.type());
    return filled(s, values, [&](element_type type, char* element, std::int64_t x) {
        if (is_signed || x >= 0 || !is_real) {
            write_integer(type, element, x);
            return;
        }
        // Halving with a sticky bit, rounding and doubling rounds once.
        const auto bits = static_cast<std::uint64_t>(x);
        write_integer(type, element, static_cast<std::int64_t>((bits >> 1U) | (bits & 1U)));
        write_real(type, element, 2 * read_real(type, element));
    });
}

bool argument::is_contiguous() const {
    const std::vector<std::size_t>& lens = shape_.lens();
    if (shape_.elements() == 0)
        return true;
    std::int64_t stride = 1;
    for (std::size_t i = lens.size(); i-- > 0;) {
        if (lens[i] != 1 && strides_[i] != stride)
            return false;
        stride *= static_cast<std::int64_t>(lens[i]);
    }
    return true;
}

argument argument::contiguous() const {
    expect_host(*this);
    if (is_contiguous())
        return *this;
    argument result{shape_};
    const std::vector<std::size_t>& lens = shape_.lens();
    const auto size = static_cast<std::int64_t>(size_of(shape_.type()));
    std::vector<std::size_t> index(lens.size());
    std::int64_t offset = 0;
    for (char *to = result.data_, *end = to + shape_.bytes(); to != end; to += size) {
        std::memcpy(to, data_ + offset * size, static_cast<std::size_t>(size));
        for (std::size_t i = lens.size(); i-- > 0;) {
            offset += strides_[i];
            if (++index[i] < lens[i])
                break;
            offset -= strides_[i] * static_cast<std::int64_t>(lens[i]);
            index[i] = 0;
        }
    }
    return result;
}

argument argument::reshape(const shape& s) const {
    if (s.type() != shape_.type() || s.elements() != shape_.elements())
        fail("a tensor of ", shape_, " cannot be viewed as ", s);
    const argument source = is_contiguous() ? *this : contiguous();
    return {s.as_standard(), source.data_, source.owner_, {}, device_};
}

argument argument::copy() const {
    expect_host(*this);
    if (!is_contiguous())
        return contiguous();
    argument result{shape_};
    std::copy_n(data_, shape_.bytes(), result.data_);
    return result;
}

void argument::expect_view_as(element_type type) const {
    expect_host(*this);
    if (type != shape_.type())
        fail("a tensor of ", shape_, " cannot be viewed as ", type);
    if (!is_contiguous())
        fail("a tensor with the strides ", strides_, " cannot be viewed in place; call contiguous() first");
}

argument argument::element(std::size_t i) const {
    expect_host(*this);
    const std::vector<std::size_t> positions = shape_.multi(i);
    std::int64_t offset = 0;
    for (std::size_t d = 0; d < positions.size(); ++d)
        offset += static_cast<std::int64_t>(positions[d]) * strides_[d];
    return {shape{shape_.type()}, data_ + offset * static_cast<std::int64_t>(shape_.type_size())};
}

std::vector<double> argument::reals() const { return read_all(*this, read_real); }
std::vector<std::int64_t> argument::integers() const { return read_all(*this, read_integer); }

bool operator==(const argument& a, const argument& b) {
    if (a.shape_ != b.shape_)
        return false;
    if (a.is_sequence())
        return a.items() == b.items();
    if (a.shape_.elements() == 0 || (a.data_ == b.data_ && a.strides_ == b.strides_))
        return true;
    return a.data_ != nullptr && b.data_ != nullptr &&
           std::memcmp(a.contiguous().data_, b.contiguous().data_, a.shape_.bytes()) == 0;
}

} // namespace ingot
