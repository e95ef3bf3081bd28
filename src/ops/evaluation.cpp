#include "src/ops/evaluation.hpp"

#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace ingot::op {
namespace {

/// One loop of a copy. The strides count bytes.
struct copy_loop {
    std::int64_t extent = 1;
    std::int64_t to = 0;
    std::int64_t from = 0;
};

/// The loops of a copy from innermost to outermost, at least two, with neighbours merged where both sides allow.
std::vector<copy_loop> copy_loops(const region& to, const region& from, const integer_list& extents,
                                  std::int64_t size) {
    std::vector<copy_loop> loops;
    for (std::size_t d = extents.size(); d-- > 0;) {
        if (extents[d] == 1)
            continue;
        const copy_loop loop{extents[d], to.strides[d] * size, from.strides[d] * size};
        if (!loops.empty() && loop.to == loops.back().to * loops.back().extent &&
            loop.from == loops.back().from * loops.back().extent)
            loops.back().extent *= loop.extent;
        else
            loops.push_back(loop);
    }
    loops.resize(std::max<std::size_t>(loops.size(), 2));
    return loops;
}

/// Copies in strips of columns, so that a transpose uses each cache line fully before it is evicted.
template <std::size_t Size>
void copy_plane(char* to, const char* from, const copy_loop& rows, const copy_loop& columns) {
    constexpr std::int64_t strip = 32;
    for (std::int64_t first = 0; first < columns.extent; first += strip) {
        const std::int64_t last = std::min(first + strip, columns.extent);
        for (std::int64_t r = 0; r < rows.extent; ++r)
            for (std::int64_t c = first; c < last; ++c)
                std::memcpy(to + r * rows.to + c * columns.to, from + r * rows.from + c * columns.from, Size);
    }
}

void copy_plane(char* to, const char* from, const copy_loop& rows, const copy_loop& columns, std::int64_t size) {
    if (columns.to == size && columns.from == size) {
        for (std::int64_t r = 0; r < rows.extent; ++r)
            std::memcpy(to + r * rows.to, from + r * rows.from, static_cast<std::size_t>(columns.extent * size));
    } else if (size == 1) {
        copy_plane<1>(to, from, rows, columns);
    } else if (size == 2) {
        copy_plane<2>(to, from, rows, columns);
    } else if (size == 4) {
        copy_plane<4>(to, from, rows, columns);
    } else {
        copy_plane<8>(to, from, rows, columns);
    }
}

} // namespace

integer_list extents_of(const shape& s) { return {s.lens().begin(), s.lens().end()}; }

integer_list row_major_strides(const integer_list& extents) {
    integer_list strides(extents.size());
    std::exclusive_scan(extents.rbegin(), extents.rend(), strides.rbegin(), std::int64_t{1},
                        wrapping_mul<std::int64_t>);
    return strides;
}

std::int64_t count_of(const integer_list& extents) {
    return std::accumulate(extents.begin(), extents.end(), std::int64_t{1}, wrapping_mul<std::int64_t>);
}

std::int64_t offset_of(const integer_list& index, const integer_list& strides) {
    return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
}

axis_split::axis_split(const shape& s, std::size_t first, std::size_t last)
    : outer(count_of(sublist(extents_of(s), 0, first))), length(count_of(sublist(extents_of(s), first, last))),
      inner(count_of(sublist(extents_of(s), last))) {}

void copy_region(const region& to, const region& from, const integer_list& extents) {
    if (count_of(extents) == 0)
        return;
    const auto size = static_cast<std::int64_t>(size_of(to.tensor.get_shape().type()));
    const std::vector<copy_loop> loops = copy_loops(to, from, extents, size);

    integer_list outer;
    integer_list to_strides;
    integer_list from_strides;
    for (std::size_t d = loops.size(); d-- > 2;) {
        outer.push_back(loops[d].extent);
        to_strides.push_back(loops[d].to);
        from_strides.push_back(loops[d].from);
    }
    for_each_index(outer, [&](const integer_list& index) {
        copy_plane(to.tensor.data() + to.start * size + offset_of(index, to_strides),
                   from.tensor.data() + from.start * size + offset_of(index, from_strides), loops[1], loops[0], size);
    });
}

argument copy_of(const region& from, const shape& output) {
    argument result{output};
    copy_region(region{result}, from, extents_of(output));
    return result;
}

std::int64_t position_at(const argument& indices, std::int64_t i, std::int64_t extent) {
    const std::int64_t position = elements<std::int64_t>{indices}[i];
    const std::int64_t lowest = is_signed(indices.get_shape().type()) ? -extent : 0;
    if (position < lowest || position >= extent)
        fail("the index ", position, " is out of range for a dimension of ", extent);
    return position < 0 ? position + extent : position;
}

} // namespace ingot::op
