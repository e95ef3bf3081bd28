#include "src/base/fork.hpp"
#include "src/base/shape_data.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <atomic>

namespace ingot {
namespace {

std::vector<std::size_t> ends_of(const std::vector<expr>& dims, std::int64_t interval::* end) {
    std::vector<std::size_t> ends;
    for (const expr& dim : dims)
        ends.push_back(static_cast<std::size_t>(std::max<std::int64_t>(dim.range().*end, 0)));
    return ends;
}

} // namespace

shape::dynamic_dimension::dynamic_dimension(std::size_t min, std::size_t max,
                                            const std::set<std::size_t>& /*optimals*/) {
    // The largest size_t is the usual way to say that there is no limit.
    const std::size_t high = std::min<std::size_t>(max, expr::largest_size);
    if (min > high)
        fail("no size lies between ", min, " and ", high);
    static std::atomic<std::uint64_t> made = 0;
    const interval range{static_cast<std::int64_t>(min), static_cast<std::int64_t>(high)};
    size = min == max ? expr{min} : expr::symbol(to_text("dyn.", made++), range);
}

std::vector<expr> shape::sizes_of(std::span<const dynamic_dimension> dims) {
    std::vector<expr> sizes(dims.size());
    std::ranges::transform(dims, sizes.begin(), &dynamic_dimension::size);
    return sizes;
}

const std::vector<shape::dynamic_dimension>& shape::dyn_dims() const {
    const std::scoped_lock lock(fork_safe_mutex<data>());
    while (data_->dyn_dims.size() < ndim()) {
        const expr& size = dims()[data_->dyn_dims.size()];
        data_->dyn_dims.emplace_back().size = size;
    }
    return data_->dyn_dims;
}

std::vector<std::size_t> shape::min_lens() const { return ends_of(dims(), &interval::low); }
std::vector<std::size_t> shape::max_lens() const { return ends_of(dims(), &interval::high); }

} // namespace ingot
