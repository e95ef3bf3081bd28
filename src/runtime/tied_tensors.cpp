#include "src/runtime/tied_tensors.hpp"

#include "src/runtime/tensors.hpp"

#include <algorithm>

namespace ingot::runtime {
namespace {

/// Owns a buffer that `reuse_buffer` made, and tells a later call where that is and how it is laid out.
struct roomy_buffer {
    std::shared_ptr<char> memory;
    std::size_t axis = 0;
    std::size_t capacity = 0;
    std::vector<std::int64_t> strides;

    void operator()(const void* /*data*/) { memory.reset(); }
};

/// How far the input may grow along `axis` where it lies. The strides of an empty tensor may be anything.
std::size_t room_of(const argument& input, std::size_t axis) {
    const auto* own = std::get_deleter<roomy_buffer>(input.owner());
    if (own == nullptr)
        return input.get_shape().elements() == 0 ? 0 : capacity_of(input, axis).value_or(0);
    return own->axis == axis && own->memory.get() == input.data() && own->strides == input.strides() ? own->capacity
                                                                                                     : 0;
}

struct element_copier {
    device& where;
    const argument& to;
    const argument& from;
    void* stream;
    /// The axes from this one on are contiguous on both sides.
    std::size_t first_whole;
    std::size_t run_bytes;

    void copy(std::size_t axis, char* target, const char* source) const {
        if (axis == first_whole) {
            where.copy(target, source, run_bytes, stream);
            return;
        }
        const auto size = static_cast<std::int64_t>(size_of(from.get_shape().type()));
        for (std::int64_t i = 0; i < from.get_shape().dims()[axis].constant(); ++i)
            copy(axis + 1, target + (i * to.strides()[axis] * size), source + (i * from.strides()[axis] * size));
    }
};

} // namespace

std::size_t bytes_with_capacity(const shape& s, std::size_t axis, std::size_t capacity) {
    if (s.elements() == 0)
        return 0;
    std::size_t outer = 1;
    for (std::size_t d = 0; d < axis; ++d)
        outer *= s.lens()[d];
    const std::size_t length = s.lens()[axis];
    return s.bytes() / (outer * length) * (((outer - 1) * capacity) + length);
}

std::vector<std::int64_t> strides_with_capacity(const shape& s, std::size_t axis, std::size_t capacity) {
    std::vector<std::int64_t> strides(s.ndim());
    std::size_t stride = 1;
    for (std::size_t d = s.ndim(); d-- > 0;) {
        strides[d] = static_cast<std::int64_t>(stride);
        stride *= d == axis ? capacity : s.lens()[d];
    }
    return strides;
}

bool has_capacity(const argument& tensor, std::size_t axis, std::size_t capacity) {
    const std::vector<std::size_t>& lens = tensor.get_shape().lens();
    std::size_t stride = 1;
    for (std::size_t d = lens.size(); d-- > 0;) {
        if (lens[d] != 1 && tensor.strides()[d] != static_cast<std::int64_t>(stride))
            return false;
        stride *= d == axis ? capacity : lens[d];
    }
    return capacity >= lens[axis];
}

std::optional<std::size_t> capacity_of(const argument& tensor, std::size_t axis) {
    const std::vector<std::size_t>& lens = tensor.get_shape().lens();
    if (axis >= lens.size())
        return std::nullopt;
    std::size_t row = 1;
    for (std::size_t d = axis + 1; d < lens.size(); ++d)
        row *= lens[d];
    for (std::size_t d = axis; d-- > 0 && row != 0;) {
        if (lens[d] == 1)
            continue;
        const std::size_t capacity = static_cast<std::size_t>(std::max<std::int64_t>(tensor.strides()[d], 0)) / row;
        return has_capacity(tensor, axis, capacity) ? std::optional{capacity} : std::nullopt;
    }
    return std::nullopt;
}

bool lies_within(const argument& part, const argument& whole) {
    const std::vector<std::size_t>& lens = part.get_shape().lens();
    if (part.data() != whole.data() || part.on_host() != whole.on_host() || lens.size() != whole.get_shape().ndim())
        return false;
    for (std::size_t d = 0; d < lens.size(); ++d)
        if (lens[d] > whole.get_shape().lens()[d] || (lens[d] > 1 && part.strides()[d] != whole.strides()[d]))
            return false;
    return true;
}

void copy_elements(device& where, const argument& to, const argument& from, void* stream) {
    const shape& s = from.get_shape();
    if (s.elements() == 0)
        return;
    std::size_t first_whole = s.ndim();
    std::int64_t run = 1;
    for (; first_whole > 0; --first_whole) {
        const std::size_t d = first_whole - 1;
        if (s.lens()[d] != 1 && (to.strides()[d] != run || from.strides()[d] != run))
            break;
        run *= s.dims()[d].constant();
    }
    element_copier{where, to, from, stream, first_whole, static_cast<std::size_t>(run) * size_of(s.type())}.copy(
        0, to.data(), from.data());
}

argument reuse_buffer(const argument& input, const shape& output, device& session_device) {
    device& where = input.on_host() ? get_device("cpu", 0) : session_device;
    std::vector<std::size_t> grown;
    for (std::size_t d = 0; d < output.ndim(); ++d)
        if (output.lens()[d] > input.get_shape().lens().at(d))
            grown.push_back(d);
    if (grown.size() > 1 || output.elements() == 0)
        return allocate_on(where, output);
    if (grown.empty() || output.lens()[grown[0]] <= room_of(input, grown[0]))
        return {output, input.data(), input.owner(), input.strides(), input.device()};

    // A multiple of 64 keeps every row of the buffer aligned.
    constexpr std::size_t unit = 64;
    const std::size_t axis = grown[0];
    const std::size_t capacity = ((2 * output.lens()[axis]) + unit - 1) / unit * unit;
    const roomy_buffer buffer{where.allocate(output.bytes() / output.lens()[axis] * capacity), axis, capacity,
                              strides_with_capacity(output, axis, capacity)};
    return {output, buffer.memory.get(), std::shared_ptr<const void>(buffer.memory.get(), buffer), buffer.strides,
            where.id()};
}

} // namespace ingot::runtime
