// What a shape says of the caller's memory.

#include "src/base/fork.hpp"
#include "src/base/shape_data.hpp"

#include <ingot/error.hpp>
#include <ingot/index_map.hpp>

#include <algorithm>
#include <numeric>

namespace ingot {
namespace {

std::vector<std::size_t> strides_in_order(const std::vector<std::size_t>& lens,
                                          const std::vector<std::int64_t>& order) {
    std::vector<std::size_t> strides(lens.size());
    std::size_t stride = 1;
    for (std::size_t i = order.size(); i-- > 0;) {
        const auto d = static_cast<std::size_t>(order[i]);
        strides[d] = stride;
        stride *= lens[d];
    }
    return strides;
}

std::vector<std::int64_t> order_in_memory(const shape& s) {
    std::vector<std::int64_t> order = identity_permutation(s.ndim());
    std::ranges::sort(order, std::greater{},
                      [&](std::int64_t d) { return std::tuple{s.strides()[d], s.lens()[d], -d}; });
    return order;
}

/// The stride of a dimension of 1 says nothing.
bool is_dense_in_order(const shape& s, const std::vector<std::int64_t>& order) {
    const std::vector<std::size_t> dense = strides_in_order(s.lens(), order);
    for (std::size_t d = 0; d < dense.size(); ++d)
        if (s.lens()[d] > 1 && s.strides()[d] != dense[d])
            return false;
    return true;
}

} // namespace

shape::shape(element_type type, const std::vector<std::size_t>& lens, std::vector<std::size_t> strides)
    : shape(type, lens) {
    if (strides.size() != lens.size())
        fail(*this, " needs ", lens.size(), " strides, but ", strides.size(), " were given");
    data facts = *data_;
    facts.given_strides = std::move(strides);
    data_ = std::make_shared<const data>(std::move(facts));
}

shape shape::from_permutation(element_type type, const std::vector<std::size_t>& lens,
                              const std::vector<std::int64_t>& permutation) {
    if (!std::ranges::is_permutation(permutation, identity_permutation(lens.size())))
        fail(permutation, " is not a permutation of the dimensions ", lens);
    return {type, lens, strides_in_order(lens, permutation)};
}

bool shape::has_strides() const { return !data_->given_strides.empty(); }

const std::vector<std::size_t>& shape::strides() const {
    if (has_strides())
        return data_->given_strides;
    const std::scoped_lock lock(fork_safe_mutex<data>());
    if (data_->row_major_strides.size() != lens().size())
        data_->row_major_strides = strides_in_order(lens(), identity_permutation(ndim()));
    return data_->row_major_strides;
}

std::size_t shape::element_space() const {
    return has_strides() && elements() != 0 ? index(multi(elements() - 1)) + 1 : elements();
}

bool shape::standard() const { return !has_strides() || is_dense_in_order(*this, identity_permutation(ndim())); }
bool shape::packed() const { return !has_strides() || is_dense_in_order(*this, order_in_memory(*this)); }

bool shape::transposed() const {
    std::vector<std::size_t> moving;
    for (std::size_t d = 0; d < data_->given_strides.size(); ++d)
        if (lens()[d] > 1 && strides()[d] != 0)
            moving.push_back(strides()[d]);
    return !std::ranges::is_sorted(moving, std::greater{});
}

bool shape::broadcasted() const { return std::ranges::count(data_->given_strides, 0U) > 0; }

bool shape::scalar() const {
    return type() != tuple_type && std::ranges::count(data_->given_strides, 0U) == std::ssize(dims());
}

std::size_t shape::index(const std::vector<std::size_t>& positions) const {
    if (!std::ranges::equal(positions, lens(), std::less{}))
        fail(*this, " has no element at ", positions);
    return std::inner_product(positions.begin(), positions.end(), strides().begin(), std::size_t{0});
}

std::vector<std::size_t> shape::multi(std::size_t i) const {
    if (i >= elements())
        fail(*this, " has no element ", i);
    std::vector<std::size_t> positions(ndim());
    for (std::size_t d = ndim(); d-- > 0; i /= lens()[d])
        positions[d] = i % lens()[d];
    return positions;
}

shape shape::with_type(element_type type) const {
    return has_strides() ? shape{type, lens(), strides()} : shape{type, dims()};
}

shape shape::with_lens(const std::vector<std::size_t>& lens) const {
    return transposed() ? from_permutation(type(), lens, order_in_memory(*this)) : shape{type(), lens};
}

} // namespace ingot
