#include "targets/gpu/map/gathering_walk.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

using codegen::element_access;

constexpr int most_repeats = 8;
/// A transpose with a longer side goes through shared memory.
constexpr int longest_turned = 16;

bool runs_along(const element_access& read, const expr& i) {
    return read.offset.depends_on(i) && !(read.offset - i).depends_on(i);
}

/// The reads for which a vector's elements are not neighbours.
codegen::accesses gathered(codegen::accesses reads, int lanes) {
    const expr lane = codegen::index_values::lane(lanes);
    std::erase_if(reads, [&](const element_access& it) {
        return !it.tensor->is_parameter() || !it.offset.depends_on(lane) || runs_along(it, lane) ||
               codegen::lanes_per_element(it.offset, lanes) != 0;
    });
    return reads;
}

/// The axis for which most of the reads that differ from thread to thread stay the same, or else stay in one line.
std::optional<std::size_t> most_shared_axis(const flat_walk& walk, const tensor_index& at,
                                            const codegen::accesses& reads) {
    std::optional<std::size_t> best;
    std::pair<std::ptrdiff_t, std::ptrdiff_t> most;
    for (std::size_t d = at.size() - 1; d-- > 0;) {
        const std::pair score{std::ranges::count_if(reads,
                                                    [&](const element_access& it) {
                                                        return it.offset.depends_on(at.back()) &&
                                                               !it.offset.depends_on(at[d]);
                                                    }),
                              std::ranges::count_if(reads, [&](const auto& it) { return runs_along(it, at[d]); })};
        if (walk.dims[d] != 1 && score.first > 0 && score > most && proved(less(1, walk.dims[d]))) {
            best = d;
            most = score;
        }
    }
    return best;
}

/// A short axis along which a large input is contiguous, as the channels of an image that has three of them last.
std::optional<std::size_t> turned_axis(const flat_walk& walk, const tensor_index& at, const codegen::accesses& reads) {
    for (std::size_t d = 0; d + 1 < at.size(); ++d)
        for (const element_access& it : reads)
            if (walk.dims[d].is_constant() && walk.dims[d] != 1 && walk.dims[d].constant() < longest_turned &&
                it.tensor->is_parameter() && it.tensor->get_shape().element_count() == product(walk.dims) &&
                runs_along(it, at[d]) && !runs_along(it, at.back()))
                return d;
    return std::nullopt;
}

/// As few as may be are left over.
int repeats_along(const expr& extent) {
    const std::int64_t length = extent.is_constant() ? extent.constant() : most_repeats;
    const std::int64_t stacks = (length + most_repeats - 1) / most_repeats;
    return static_cast<int>((length + stacks - 1) / stacks);
}

} // namespace

void suit_gathers(flat_walk& walk, const std::function<codegen::accesses(const tensor_index&)>& reads_at) {
    if (walk.lanes == 1 || walk.dims.empty() || product(walk.dims).range().high < 4096)
        return;
    const expr vector = expr::index("#vector", ceil_div(product(walk.dims), walk.lanes));
    const codegen::accesses slow = gathered(
        reads_at(delinearize(vector * walk.lanes + codegen::index_values::lane(walk.lanes), walk.dims)), walk.lanes);
    if (slow.empty())
        return;

    const tensor_index at = index_symbols("#m", walk.dims);
    const codegen::accesses reads = reads_at(at);
    const bool looks_up = std::ranges::any_of(slow, &element_access::depends_on_data);
    const bool has_long_rows = walk.dims.back() != 1 && walk.dims.back().range().high >= longest_turned;
    if (has_long_rows)
        walk.repeated_axis = looks_up ? most_shared_axis(walk, at, reads) : turned_axis(walk, at, reads);
    if (!looks_up && !walk.repeated_axis)
        return;
    const int elements = walk.lanes * walk.repeats;
    // A thread still stores a word.
    walk.lanes = lanes_dividing(walk.dims.back(), std::max(walk.lanes / 4, 1));
    if (!walk.repeated_axis) {
        walk.repeats = std::min(elements / walk.lanes, most_repeats);
        return;
    }
    const expr& extent = walk.dims[*walk.repeated_axis];
    walk.repeats = looks_up ? repeats_along(extent) : static_cast<int>(extent.constant());
}

} // namespace ingot::gpu
