#include "src/runtime/memory/tensors.hpp"

#include <ingot/device.hpp>
#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::runtime {

address_range extent_of(const argument& tensor) {
    const shape& s = tensor.get_shape();
    const std::uint64_t start = address_of(tensor.data());
    if (s.elements() == 0 || tensor.is_contiguous())
        return {start, start + s.bytes()};

    std::int64_t lowest = 0;
    std::int64_t highest = 0;
    for (std::size_t axis = 0; axis < s.ndim(); ++axis) {
        const std::int64_t reach = static_cast<std::int64_t>(s.lens()[axis] - 1) * tensor.strides()[axis];
        (reach < 0 ? lowest : highest) += reach;
    }
    const std::size_t element = size_of(s.type());
    return {start - (static_cast<std::uint64_t>(-lowest) * element),
            start + (static_cast<std::uint64_t>(highest + 1) * element)};
}

bool lies_on(const argument& tensor, device_id where) {
    if (tensor.on_host() || where.kind == device_kind::cpu)
        return tensor.on_host() && where.kind == device_kind::cpu;
    return tensor.device().index < 0 || tensor.device() == where;
}

argument allocate_on(device& where, const shape& s) {
    const std::shared_ptr<char> memory = where.allocate(s.bytes());
    return {s, memory.get(), memory, {}, where.id()};
}

argument upload(device& where, const argument& host) {
    if (!host.on_host())
        fail("to_device takes a host tensor, and this one is on ", host.device());
    const argument source = host.contiguous();
    argument result = allocate_on(where, source.get_shape());
    where.copy(result.data(), source.data(), source.get_shape().bytes(), nullptr);
    where.wait(nullptr);
    return result;
}

argument download(device& where, const argument& tensor) {
    if (tensor.on_host())
        return tensor.contiguous();
    if (!lies_on(tensor, where.id()))
        fail("a session on ", where.id(), " cannot read a tensor on ", tensor.device());

    const address_range extent = extent_of(tensor);
    const std::shared_ptr<char> memory = get_device("cpu", 0).allocate(extent.end - extent.begin);
    where.copy(memory.get(), pointer_to(extent.begin), extent.end - extent.begin, nullptr);
    where.wait(nullptr);
    char* first = memory.get() + (address_of(tensor.data()) - extent.begin);
    return argument(tensor.get_shape(), first, memory, tensor.strides()).contiguous();
}

bool describe_strided_copy(const argument& tensor, void* to, std::uint32_t threads, launch& work) {
    constexpr std::size_t rank = host_program::strided_copy_rank;
    const shape& s = tensor.get_shape();
    std::array<std::int64_t, rank> sizes{};
    std::array<std::int64_t, rank> strides{};
    sizes.fill(1);

    // From the innermost axis outwards; `first` is the outermost dimension in use.
    std::size_t first = rank;
    for (std::size_t axis = s.ndim(); axis-- > 0;) {
        const auto size = static_cast<std::int64_t>(s.lens()[axis]);
        if (size == 1)
            continue;
        if (first == rank || tensor.strides()[axis] != sizes[first] * strides[first]) {
            if (first == 0)
                return false;
            strides[--first] = tensor.strides()[axis];
        }
        sizes[first] *= size;
    }

    work.grid = {static_cast<std::int64_t>((s.elements() + threads - 1) / threads), 1, 1};
    work.arguments = {address_of(tensor.data()), address_of(to), size_of(s.type()), s.elements()};
    work.arguments.insert(work.arguments.end(), sizes.begin(), sizes.end());
    work.arguments.insert(work.arguments.end(), strides.begin(), strides.end());
    return true;
}

} // namespace ingot::runtime
