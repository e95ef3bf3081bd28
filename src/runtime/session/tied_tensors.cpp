#include "src/runtime/session/tied_tensors.hpp"

#include "src/runtime/memory/tensors.hpp"

#include <algorithm>
#include <mutex>

namespace ingot::runtime {
namespace {

/// A buffer that `reuse_buffer` made. Only there is room known to be a cache's own: the gaps in a view of the caller's
/// may hold other tensors.
class roomy_buffer : public std::enable_shared_from_this<roomy_buffer> {
public:
    roomy_buffer(device& where, const shape& cache, std::size_t axis, std::size_t capacity)
        : memory_(where.allocate(cache.bytes() / cache.lens()[axis] * capacity)), place_(where.id()), axis_(axis),
          capacity_(capacity), strides_(strides_with_capacity(cache, axis, capacity)) {}

    /// Null unless the tensor's memory is such a buffer.
    static roomy_buffer* under(const argument& tensor) {
        const auto* held = std::get_deleter<share>(tensor.owner());
        return held == nullptr ? nullptr : held->buffer.get();
    }

    /// A view of its start. Each has an owner of its own, which tells whether the caller still has it.
    argument view(const shape& s) {
        const std::shared_ptr<const void> owner(memory_.get(), share{shared_from_this()});
        views_.emplace_back(owner, s.lens()[axis_]);
        return {s, memory_.get(), owner, strides_, place_};
    }

    /// Nothing unless `cache` is the start of the buffer, and the rows after it are no other live view's.
    std::optional<argument> grow(const argument& cache, const shape& s, std::size_t axis) {
        const std::scoped_lock lock(mutex_);
        std::erase_if(views_, [](const auto& it) { return it.first.expired(); });
        const auto is_in_the_way = [&](const auto& it) {
            const bool is_same = !it.first.owner_before(cache.owner()) && !cache.owner().owner_before(it.first);
            return !is_same && it.second > cache.get_shape().lens()[axis];
        };
        const bool has_room = axis == axis_ && cache.data() == memory_.get() && cache.strides() == strides_ &&
                              s.lens()[axis] <= capacity_ && std::ranges::none_of(views_, is_in_the_way);
        return has_room ? std::optional{view(s)} : std::nullopt;
    }

private:
    struct share {
        std::shared_ptr<roomy_buffer> buffer;

        void operator()(const void* /*data*/) { buffer.reset(); }
    };

    std::shared_ptr<char> memory_;
    device_id place_;
    std::size_t axis_;
    std::size_t capacity_;
    std::vector<std::int64_t> strides_;
    std::mutex mutex_;
    /// With their lengths along the axis.
    std::vector<std::pair<std::weak_ptr<const void>, std::size_t>> views_;
};

/// False if two elements may share their memory, as those of a broadcast or of sliding windows do.
bool has_own_elements(const argument& tensor) {
    std::vector<std::pair<std::int64_t, std::size_t>> steps;
    for (std::size_t d = 0; d < tensor.strides().size(); ++d)
        if (const std::size_t length = tensor.get_shape().lens()[d]; length > 1)
            steps.emplace_back(std::abs(tensor.strides()[d]), length);
    std::ranges::sort(steps);
    std::int64_t reach = 0;
    for (const auto& [stride, length] : steps) {
        if (stride <= reach)
            return false;
        reach += stride * static_cast<std::int64_t>(length - 1);
    }
    return true;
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
    if (grown.size() > 1 || output.elements() == 0 || (grown.empty() && !has_own_elements(input)))
        return allocate_on(where, output);
    if (grown.empty())
        return {output, input.data(), input.owner(), input.strides(), input.device()};
    const std::size_t axis = grown[0];
    if (roomy_buffer* own = roomy_buffer::under(input))
        if (std::optional<argument> longer = own->grow(input, output, axis))
            return std::move(*longer);

    // A multiple of 64 keeps every row of the buffer aligned.
    constexpr std::size_t unit = 64;
    const std::size_t capacity = ((2 * output.lens()[axis]) + unit - 1) / unit * unit;
    return std::make_shared<roomy_buffer>(where, output, axis, capacity)->view(output);
}

} // namespace ingot::runtime
