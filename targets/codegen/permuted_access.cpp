#include "targets/codegen/permuted_access.hpp"

#include "targets/codegen/masks.hpp"
#include "targets/kernel/state.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace ingot::codegen {
namespace {

using kernel::value;
using kernel::values;

constexpr int longest_stride = 4;

bool is_host(const kernel::buffer& memory) { return memory.owner().target().arch == kernel::architecture::host; }
int register_lanes(const kernel::buffer& memory) { return memory.owner().target().vector_bytes / 4; }

/// The distance between the lanes' elements, if it is the same for all.
std::optional<expr> stride_of(const expr& offset, int lanes) {
    const expr lane = index_values::lane(lanes);
    if (lanes == 1 || !offset.depends_on(lane))
        return std::nullopt;
    const expr stride = offset.substitute(lane, 1) - offset.substitute(lane, 0);
    return (offset - stride * lane).depends_on(lane) ? std::nullopt : std::optional{stride};
}

/// One register's worth of lanes, and the consecutive elements among which theirs lie.
struct strided_run {
    value first;
    /// For each lane its element, and for each element its lane or one past the last.
    std::vector<int> elements;
    std::vector<int> lanes;
    value mask;
};

/// None unless the access has a short stride.
std::vector<strided_run> runs_of(index_values& indices, const kernel::buffer& memory, const expr& offset, int lanes,
                                 const value& mask) {
    const int stride = is_host(memory) ? short_stride(offset, lanes) : 0;
    const expr lane = index_values::lane(lanes);
    if (stride == 0 || !std::has_single_bit(static_cast<unsigned>(lanes)) ||
        indices.pattern_of(offset - stride * lane).lanes != 1)
        return {};
    kernel::function& f = memory.owner();
    const int count = std::min(lanes, register_lanes(memory));
    const int lowest = stride > 0 ? 0 : count - 1;
    std::vector<strided_run> runs;
    for (int start = 0; start < lanes; start += count) {
        strided_run& run = runs.emplace_back(indices.evaluate(offset - stride * lane + stride * (start + lowest)));
        run.lanes.assign(std::bit_ceil(static_cast<unsigned>(std::abs(stride) * count)), count);
        for (int i = 0; i < count; ++i) {
            run.elements.push_back((i - lowest) * stride);
            run.lanes[static_cast<std::size_t>(run.elements.back())] = i;
        }
        const value wanted = mask.defined() ? slice(mask, start, count) : splat(f.integer(bool_type, 1), count);
        run.mask = shuffle(wanted, f.zero(bool_type, count), run.lanes);
    }
    return runs;
}

/// The lanes of two registers of uint32 that `picks` names, which are known only when the kernel runs.
value permuted(const value& low, const value& high, const value& picks) {
    kernel::function& f = low.owner();
    const std::vector<kernel::value_type> result{{uint32_type, low.lanes()}};
    if (low.lanes() == 16)
        return f.intrinsic("llvm.x86.avx512.vpermi2var.d.512", result, {low, picks, high})[0];
    const value from_low = f.intrinsic("llvm.x86.avx2.permd", result, {low, picks})[0];
    return select(picks < low.lanes(), from_low, f.intrinsic("llvm.x86.avx2.permd", result, {high, picks})[0]);
}

bool can_permute(const kernel::buffer& memory) {
    const kernel::machine& machine = memory.owner().target();
    return is_host(memory) && memory.type() != bool_type && size_of(memory.type()) <= 4 && machine.vector_bytes >= 32 &&
           kernel::has_feature(machine, "avx2");
}

/// Tests whether the elements lie within two registers' worth from the first lane's on.
value gather_register(const kernel::buffer& memory, const value& size, const value& offsets, const value& mask) {
    kernel::function& f = memory.owner();
    const int lanes = offsets.lanes();
    const value first = kernel::min(kernel::max(extract(offsets, 0), 0), cast(size, offsets.type()) - 2 * lanes);
    const value picks = kernel::bits_of(offsets - first);
    const value is_far = mask.defined() ? (picks >= 2 * lanes) & mask : picks >= 2 * lanes;
    const auto from_window = [&] {
        const std::size_t bytes = size_of(memory.type());
        const kernel::buffer bits = memory.as(bytes == 4 ? uint32_type : bytes == 2 ? uint16_type : uint8_type);
        const value low = cast(bits.load(first, lanes), uint32_type);
        const value high = cast(bits.load(first + lanes, lanes), uint32_type);
        const value found = permuted(low, high, cast(picks, uint32_type));
        return values{bitcast(cast(mask.defined() ? select(mask, found, 0) : found, bits.type()), memory.type())};
    };
    return f.branch(
        any_lane(is_far) | (first < 0), [&] { return values{memory.gather(offsets, mask)}; }, from_window)[0];
}

} // namespace

int short_stride(const expr& offset, int lanes) {
    const std::optional<expr> stride = stride_of(offset, lanes);
    const bool is_short = stride && stride->is_constant() && std::abs(stride->constant()) <= longest_stride;
    return is_short && *stride != 1 ? static_cast<int>(stride->constant()) : 0;
}

value load_scattered(index_values& indices, const kernel::buffer& memory, const expr& size, const expr& offset,
                     int lanes, const value& mask) {
    if (is_host(memory) && indices.pattern_of(offset).lanes == 1)
        return select(mask, splat(memory.load(indices.evaluate(offset), 1, {.mask = any_lane(mask)}), lanes),
                      memory.owner().zero(memory.type(), lanes));
    values parts;
    for (const strided_run& run : runs_of(indices, memory, offset, lanes, mask)) {
        const value all = memory.load(run.first, run.mask.lanes(), {.mask = run.mask});
        parts.push_back(shuffle(all, all, run.elements));
    }
    if (!parts.empty())
        return concat(parts);

    value offsets = splat(indices.evaluate(offset), lanes);
    if (is_host(memory) && proved(less_equal(size, std::numeric_limits<std::int32_t>::max())))
        offsets = cast(offsets, int32_type);
    const int count = register_lanes(memory);
    if (!can_permute(memory) || lanes % count != 0 || stride_of(offset, lanes) || proved(less(size, 2 * count)))
        return memory.gather(offsets, mask);
    for (int start = 0; start < lanes; start += count)
        parts.push_back(gather_register(memory, indices.size(size), slice(offsets, start, count),
                                        mask.defined() ? slice(mask, start, count) : mask));
    return concat(parts);
}

void store_scattered(index_values& indices, const kernel::buffer& memory, const expr& offset, const value& x,
                     const value& mask) {
    const std::vector<strided_run> runs = runs_of(indices, memory, offset, x.lanes(), mask);
    if (runs.empty())
        memory.scatter(splat(indices.evaluate(offset), x.lanes()), x, mask);
    for (int start = 0; const strided_run& run : runs) {
        const value part = slice(x, start, static_cast<int>(run.elements.size()));
        memory.store(run.first, shuffle(part, part, run.lanes), {.mask = run.mask});
        start += part.lanes();
    }
}

} // namespace ingot::codegen
