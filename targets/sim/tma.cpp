// `cp.async.bulk.tensor`. A box moves at once, but the log lets no thread tell that from a copy that ends as late as
// it may.
#include "targets/sim/cluster.hpp"
#include "targets/sim/global_memory.hpp"
#include "targets/sim/warp_roles.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ingot::sim {
namespace {

using kernel::simulated_address;
using runtime::tensor_map;
constexpr std::size_t address_bytes = sizeof(simulated_address);
constexpr std::uint32_t piece_bytes = access_log::piece_bytes;

/// Ties go to even. Infinities and NaN stay.
void round_to_tf32(char* piece) {
    constexpr std::uint32_t exponent = 0x7F800000;
    constexpr std::uint32_t dropped = 0x1FFF;
    std::array<std::uint32_t, piece_bytes / 4> words{};
    std::memcpy(words.data(), piece, piece_bytes);
    for (std::uint32_t& bits : words)
        if ((bits & exponent) != exponent)
            bits = (bits + (dropped / 2) + (bits >> 13U & 1U)) & ~dropped;
    std::memcpy(piece, words.data(), piece_bytes);
}

/// The operands that both directions begin with: an address in shared memory, for a load an mbarrier, a tensor map, and
/// the box's corner.
class box {
public:
    box(const block& b, const thread& t, std::uint32_t rank, bool loads)
        : work_(b.work()), map_(find_map(b, t, map_operand(loads))), loads_(loads),
          shared_{t.index, t.operand<simulated_address>(0).address, map_.element_bytes, 8 * map_.line_bytes(), loads} {
        if (rank != map_.rank)
            fail("thread ", t.index, " gives ", rank, " coordinates for a tensor map of ", map_.rank, " dimensions");
        for (std::uint32_t i = 0; i < rank; ++i) {
            corner_[i] = t.operand<std::int32_t>(map_operand(loads) + address_bytes + (i * sizeof(std::int32_t)));
            shared_.bytes *= map_.box[i];
        }
        check_map();
        t.check_order(map_.argument);
        if (corner_[0] * map_.element_bytes % piece_bytes != 0 || (!loads && std::ranges::min(corner_) < 0))
            fail("thread ", t.index, " copies a box at ", corner_,
                 ", but the first must be a multiple of 16 bytes, and for a store none negative");
    }

    const memory_access& in_shared_memory() const { return shared_; }

    /// `data` is the box's place in a block's shared memory.
    void move(char* data) const {
        const std::uint32_t line_bytes = map_.line_bytes();
        const auto line_end = static_cast<std::int64_t>(map_.sizes(work_.arguments)[0] * map_.element_bytes);
        for (std::uint32_t offset = 0; offset < shared_.bytes; offset += piece_bytes) {
            char* piece = data + (swizzle(shared_.address + offset, line_bytes) - shared_.address);
            const std::int64_t along = (corner_[0] * map_.element_bytes) + (offset % line_bytes);
            const std::optional<std::uint64_t> line = line_start(offset / line_bytes);
            if (loads_)
                std::fill_n(piece, piece_bytes, 0);
            if (!line || along < 0 || along >= line_end)
                continue;
            const auto bytes = static_cast<std::uint32_t>(std::min<std::int64_t>(piece_bytes, line_end - along));
            char* there =
                access_global(work_, {shared_.thread, *line + along, bytes, piece_bytes, !loads_}, map_.argument);
            std::copy_n(loads_ ? there : piece, bytes, loads_ ? piece : there);
            if (loads_ && map_.rounds_to_tf32)
                round_to_tf32(piece);
        }
    }

private:
    static std::size_t map_operand(bool loads) { return (loads ? 2 : 1) * address_bytes; }

    static const tensor_map& find_map(const block& b, const thread& t, std::size_t at) {
        const std::int64_t parameter = t.operand<simulated_address>(at).parameter;
        for (const tensor_map& map : b.code().tensor_maps)
            if (map.argument == parameter && map.fits(b.work().arguments.size()))
                return map;
        fail("thread ", t.index, " copies a box through parameter ", parameter, ", which is no tensor map");
    }

    /// The driver's rules.
    void check_map() const {
        const auto sizes = map_.sizes(work_.arguments);
        const auto strides = map_.strides(work_.arguments);
        const auto is_bad_size = [](std::uint64_t size) { return size == 0 || size > (std::uint64_t{1} << 32U); };
        const auto is_bad_stride = [](std::uint64_t stride) { return stride % piece_bytes != 0 || stride >> 40U != 0; };
        const auto is_bad_side = [](std::uint32_t side) { return side == 0 || side > tensor_map::largest_box; };
        if (map_.address(work_.arguments) % piece_bytes != 0 || std::ranges::any_of(sizes, is_bad_size) ||
            std::ranges::any_of(strides, is_bad_stride) ||
            std::ranges::any_of(std::span(map_.box).first(map_.rank), is_bad_side) ||
            (!loads_ && sizes[0] * map_.element_bytes % piece_bytes != 0))
            fail("thread ", shared_.thread, " uses a tensor map that is empty, misaligned or too large: sizes ", sizes,
                 ", strides ", strides, ", box ", map_.box);
    }

    /// The address of the tensor's line that has this number in the box, unless it is outside.
    std::optional<std::uint64_t> line_start(std::uint32_t number) const {
        std::uint64_t address = map_.address(work_.arguments);
        for (std::uint32_t i = 1; i < map_.rank; number /= map_.box[i++]) {
            const auto position = static_cast<std::uint64_t>(corner_[i] + (number % map_.box[i]));
            if (position >= map_.sizes(work_.arguments)[i])
                return std::nullopt;
            address += position * map_.strides(work_.arguments)[i - 1];
        }
        return address;
    }

    const runtime::launch& work_;
    const tensor_map& map_;
    bool loads_;
    memory_access shared_;
    std::array<std::int64_t, tensor_map::most_dimensions> corner_ = {};
};

/// After the corner come a bit for each block that receives a multicast, a cache hint, and whether it is one.
intrinsic load_box(std::uint32_t rank, bool may_multicast) {
    return for_one_thread("bulk load", [=](block& b, thread& t) {
        const box moved(b, t, rank, true);
        const std::size_t rest = (3 * address_bytes) + (rank * sizeof(std::int32_t));
        const bool is_multicast =
            may_multicast && (t.operand<std::uint8_t>(rest + sizeof(std::uint16_t) + sizeof(std::uint64_t)) & 1U) != 0;
        const unsigned blocks = is_multicast ? t.operand<std::uint16_t>(rest) : 1U << b.rank();
        if (blocks >> b.home().size() != 0)
            fail("thread ", t.index, " sends a box to more blocks than its cluster has");
        for (int peer = 0; peer < b.home().size(); ++peer)
            if ((blocks >> peer & 1U) != 0)
                moved.move(b.home().memory_of(peer).receive_box(b.home().member_of(t), moved.in_shared_memory(),
                                                                t.operand<simulated_address>(address_bytes).address));
    });
}

intrinsic store_box(std::uint32_t rank) {
    return for_one_thread("bulk store", [=](block& b, thread& t) {
        const box moved(b, t, rank, false);
        moved.move(b.shared().begin_engine_read(moved.in_shared_memory()));
        engine_queue& stores = b.groups().lanes[t.index].box_stores;
        stores.reads.push_back({moved.in_shared_memory(), stores.committed_groups});
    });
}

void commit_stores(block& b, thread& t) { ++b.groups().lanes[t.index].box_stores.committed_groups; }

void wait_for_stores(block& b, thread& t) {
    b.groups().lanes[t.index].box_stores.wait(b.groups().log, t.operand<std::int32_t>(0));
}

} // namespace

std::map<std::string, intrinsic> tma_intrinsics() {
    std::map<std::string, intrinsic> all = {
        {"llvm.nvvm.prefetch.tensormap.p101", for_one_thread("prefetch", [](block&, thread&) {})},
        {"llvm.nvvm.cp.async.bulk.commit.group", for_one_thread("commit", commit_stores)},
        {"llvm.nvvm.cp.async.bulk.wait.group.read", for_one_thread("wait", wait_for_stores)},
    };
    for (std::uint32_t rank = 1; rank <= tensor_map::most_dimensions; ++rank) {
        all[to_text("llvm.nvvm.cp.async.bulk.tensor.g2s.tile.", rank, "d")] = load_box(rank, true);
        all[to_text("llvm.nvvm.cp.async.bulk.tensor.g2s.cta.tile.", rank, "d")] = load_box(rank, false);
        all[to_text("llvm.nvvm.cp.async.bulk.tensor.s2g.tile.", rank, "d")] = store_box(rank);
    }
    return all;
}

} // namespace ingot::sim
