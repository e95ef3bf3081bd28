#include "src/onnx/sparse.hpp"

#include <ingot/error.hpp>
#include <ingot/generate.hpp>

#include <algorithm>

namespace ingot::onnx {

argument densified(const argument& values, const argument& indices, const std::vector<std::int64_t>& dims) {
    constexpr std::size_t always_allowed = std::size_t{1} << 20;
    constexpr std::size_t most_growth = 1000;
    const shape dense{values.get_shape().type(), dims};
    const shape& listed = indices.get_shape();
    const std::size_t stored = values.get_shape().bytes() + listed.bytes();
    if (!proved(
            less_equal(dense.element_count() * size_of(dense.type()), std::max(always_allowed, most_growth * stored))))
        fail("a sparse ", dense, " of only ", stored, " bytes is not supported; store it as a dense tensor");

    const std::vector<std::int64_t> extents = listed.ndim() == 2 ? dims : std::vector{dense.element_count().constant()};
    if (!is_integer(listed.type()) || listed.elements() != values.get_shape().elements() * extents.size())
        fail("the indices ", listed, " do not fit the values ", values.get_shape(), " of a sparse ", dense);
    argument result = fill_argument(dense, 0);
    const std::vector<std::int64_t> coordinates = indices.integers();
    const std::size_t size = size_of(dense.type());
    auto next = coordinates.begin();
    for (std::size_t i = 0; i < values.get_shape().elements(); ++i) {
        std::int64_t offset = 0;
        for (const std::int64_t extent : extents) {
            if (*next < 0 || *next >= extent)
                fail("the index ", *next, " is out of range for a sparse ", dense);
            offset = offset * extent + *next++;
        }
        std::copy_n(values.data() + i * size, size, result.data() + static_cast<std::size_t>(offset) * size);
    }
    return result;
}

} // namespace ingot::onnx
