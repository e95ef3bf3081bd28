#include "targets/gpu/generators.hpp"

namespace ingot::gpu {

void generate_strided_copy(const chip& target, kernel::function& f) {
    using kernel::value;
    constexpr int threads = 256;
    constexpr std::size_t rank = runtime::host_program::strided_copy_rank;
    f.set_threads(threads);
    const kernel::buffer from = f.add_buffer_parameter(uint8_type, false);
    const kernel::buffer to = f.add_buffer_parameter(uint8_type, true);
    const value size = f.add_integer_parameter();
    const value count = f.add_integer_parameter();
    kernel::values lengths_then_strides;
    for (std::size_t i = 0; i < 2 * rank; ++i)
        lengths_then_strides.push_back(f.add_integer_parameter());

    const value element = cast(target.hardware->block_index(f), int64_type) * threads +
                          cast(target.hardware->thread_index(f), int64_type);
    f.when(element < count, [&] {
        value rest = element;
        value offset = f.zero(int64_type);
        for (std::size_t i = rank; i-- > 0;) {
            offset = offset + rest % lengths_then_strides[i] * lengths_then_strides[rank + i];
            rest = rest / lengths_then_strides[i];
        }
        // The source may have any alignment, so it is read a byte at a time.
        f.loop(0, size, 1,
               [&](const value& byte) { to.store(element * size + byte, from.load(offset * size + byte)); });
    });
}

} // namespace ingot::gpu
