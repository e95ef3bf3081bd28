// `wgmma`, from the formulas of the PTX manual. Each warp does its own 16 rows, at once. Until the wait that covers
// them, its registers hold only a ticket for the sums, which as a float is a NaN.
#include "targets/sim/operand_values.hpp"
#include "targets/sim/warp_roles.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ingot::sim {
namespace {

using lanes = std::span<thread>;
constexpr std::size_t word = sizeof(std::uint32_t);
constexpr std::size_t rows = 16;
constexpr std::size_t depth_bytes = 32;
constexpr std::uint32_t piece_bytes = access_log::piece_bytes;
constexpr std::uint32_t ticket_mark = 0x7FD5A5A5;

/// The bytes of each row of an operand, in the order of the depth.
using row_bytes = std::vector<std::array<std::uint8_t, depth_bytes>>;

role_state::warp& state_of(block& b, lanes warp) { return b.groups().warps[warp.front().index / warp.size()]; }

/// The place among a warp's 16 x n sums of one that a lane holds.
std::size_t sum_place(std::size_t lane, std::size_t i, std::size_t n) {
    return (((lane / 4) + (8 * (i / 2 % 2))) * n) + (8 * (i / 4)) + (2 * (lane % 4)) + (i % 2);
}

/// A ticket is the mark in every register but the second, which has its number.
std::uint32_t ticket_at(const thread& t, std::size_t offset) {
    return t.operand<std::uint32_t>(offset) == ticket_mark ? t.operand<std::uint32_t>(offset + word) ^ ticket_mark : 0;
}

row_bytes read_operand(block& b, lanes warp, std::size_t descriptor_at, bool transposed, std::size_t first_row,
                       std::size_t count) {
    const auto descriptor = warp.front().operand<std::uint64_t>(descriptor_at);
    if (std::ranges::any_of(warp,
                            [&](const thread& t) { return t.operand<std::uint64_t>(descriptor_at) != descriptor; }))
        fail("the lanes of thread ", warp.front().index, "'s warp give a product different descriptors");
    const auto field = [&](unsigned bit) { return ((descriptor >> bit) & 0x3FFFU) << 4U; };
    const std::uint64_t start = field(0);
    const std::uint64_t leading = field(16);
    const std::uint64_t stride = field(32);
    const bool is_swizzled = descriptor >> 62U != 0;
    const std::uint32_t line = is_swizzled ? 256U >> (descriptor >> 62U) : piece_bytes;
    if (is_swizzled ? start % (8 * std::uint64_t{line}) >= line : transposed)
        fail("thread ", warp.front().index, " gives a product an operand at address ", start,
             " that is transposed but not swizzled, or swizzled and does not begin in the first of 8 lines");
    const std::uint64_t next_piece = is_swizzled ? piece_bytes : leading;

    engine_queue& queue = state_of(b, warp).products;
    const auto piece_at = [&](std::uint64_t offset) {
        const memory_access what = {warp.front().index, swizzle(start + offset, line), piece_bytes, piece_bytes};
        queue.reads.push_back({what, queue.committed_groups});
        return b.shared().begin_engine_read(what);
    };
    row_bytes result(count);
    for (std::size_t i = 0; i < count; i += transposed ? 8 : 1) {
        const std::size_t row = first_row + i;
        for (std::size_t k = 0; !transposed && k < depth_bytes; k += piece_bytes)
            std::memcpy(&result[i][k], piece_at((row / 8 * stride) + (row % 8 * line) + (k / piece_bytes * next_piece)),
                        piece_bytes);
        for (std::size_t k = 0; transposed && k < depth_bytes / 2; ++k) {
            const char* piece =
                piece_at((2 * row / line * leading) + (2 * row % line) + (k / 8 * stride) + (k % 8 * line));
            for (std::size_t j = 0; j < 8; ++j)
                std::memcpy(&result[i + j][2 * k], piece + (2 * j), 2);
        }
    }
    return result;
}

/// Register `r` of a lane has four bytes of row `lane / 4`, or 8 more if `r` is odd, in half `r / 2` of the depth.
row_bytes gather_registers(lanes warp, std::size_t offset) {
    row_bytes result(rows);
    for (std::size_t lane = 0; lane < warp.size(); ++lane)
        for (std::size_t r = 0; r < 4; ++r)
            std::memcpy(&result[(lane / 4) + (8 * (r % 2))][(16 * (r / 2)) + (word * (lane % 4))],
                        warp[lane].operands + offset + (word * r), word);
    return result;
}

struct operand_type {
    const char* name;
    element_type element;
};

template <class Sum>
void accumulate(const operand_type& left_type, const row_bytes& left, const operand_type& right_type,
                const row_bytes& right, std::vector<std::uint32_t>& sums) {
    const operand_values& left_values = operand_values::of(left_type.element);
    const operand_values& right_values = operand_values::of(right_type.element);
    const std::size_t n = right.size();
    std::vector<float> column(n);
    for (std::size_t k = 0; k < depth_bytes; k += left_values.bytes()) {
        for (std::size_t j = 0; j < n; ++j)
            column[j] = right_values(&right[j][k]);
        for (std::size_t i = 0; i < rows; ++i) {
            const float x = left_values(&left[i][k]);
            for (std::size_t j = 0; j < n; ++j) {
                auto sum = std::bit_cast<Sum>(sums[(i * n) + j]);
                add_product(sum, x * column[j]);
                sums[(i * n) + j] = std::bit_cast<std::uint32_t>(sum);
            }
        }
    }
}

/// The operands: whether the left one is in registers; it; the right one; whether to add; whether each is transposed;
/// and the sums.
void multiply(block& b, lanes warp, std::size_t n, const operand_type& left_type, const operand_type& right_type) {
    const thread& first = warp.front();
    role_state::warp& state = state_of(b, warp);
    if (!state.has_begun || b.code().threads % 128 != 0)
        fail("thread ", first.index, " starts a product with no fence before it, or in part of a warp group");
    const bool in_registers = first.operand<std::int32_t>(0) != 0;
    const std::size_t right_at = word + (in_registers ? 4 * word : 2 * word);
    const std::size_t adds_at = right_at + (2 * word);
    const std::size_t sums_at = adds_at + 1 + (2 * word);
    const row_bytes left = in_registers ? gather_registers(warp, word)
                                        : read_operand(b, warp, word, first.operand<std::int32_t>(adds_at + 1) != 0,
                                                       first.index / warp.size() % 4 * rows, rows);
    const row_bytes right = read_operand(b, warp, right_at, first.operand<std::int32_t>(adds_at + 1 + word) != 0, 0, n);

    std::uint32_t ticket = ticket_at(first, sums_at);
    if (!state.sums.contains(ticket)) {
        ticket = ++state.last_ticket;
        std::vector<std::uint32_t>& bits = state.sums[ticket].bits;
        bits.resize(rows * n);
        for (std::size_t lane = 0; lane < warp.size(); ++lane)
            for (std::size_t i = 0; i < n / 2; ++i)
                bits[sum_place(lane, i, n)] = warp[lane].operand<std::uint32_t>(sums_at + (word * i));
    }
    role_state::sums_in_flight& sums = state.sums[ticket];
    if (sums.bits.size() != rows * n)
        fail("thread ", first.index, " gives a product the sums of one of another shape, which was not waited for");
    if ((first.operand<std::uint8_t>(adds_at) & 1U) == 0)
        std::ranges::fill(sums.bits, 0);
    (is_integer(left_type.element) ? accumulate<std::uint32_t> : accumulate<float>)(left_type, left, right_type, right,
                                                                                    sums.bits);
    sums.group = state.products.committed_groups;
    for (const thread& t : warp)
        for (std::size_t i = 0; i < n / 2; ++i)
            t.set_result(i, i == 1 ? ticket_mark ^ ticket : ticket_mark);
}

/// The comments before a fence and after a wait take the number of registers that pass through them, and those.
void pass_on(block&, lanes warp) {
    for (const thread& t : warp)
        std::memcpy(t.results, t.operands + word, word * t.operand<std::uint32_t>(0));
}

void fence(block& b, lanes warp) { state_of(b, warp).has_begun = true; }

void wait(block& b, lanes warp) {
    role_state::warp& state = state_of(b, warp);
    const auto pending = warp.front().operand<std::int32_t>(0);
    state.products.wait(b.groups().log, pending);
    state.awaited_groups = std::max(state.awaited_groups, state.products.committed_groups - pending);
}

void take_sums(block& b, lanes warp) {
    pass_on(b, warp);
    const thread& first = warp.front();
    role_state::warp& state = state_of(b, warp);
    const auto count = first.operand<std::uint32_t>(0);
    for (std::size_t start = 0; start + 1 < count; ++start) {
        const auto found = state.sums.find(ticket_at(first, word * (1 + start)));
        if (found == state.sums.end())
            continue;
        const std::size_t n = found->second.bits.size() / rows;
        if (found->second.group >= state.awaited_groups || start + (n / 2) > count)
            fail("thread ", first.index, " takes sums from a wait that does not cover their product");
        for (std::size_t lane = 0; lane < warp.size(); ++lane)
            for (std::size_t i = 0; i < n / 2; ++i)
                warp[lane].set_result(start + i, found->second.bits[sum_place(lane, i, n)]);
        state.sums.erase(found);
        state.has_begun = false;
    }
}

constexpr operand_type f16 = {"f16", half_type};
constexpr operand_type bf16 = {"bf16", bf16_type};
constexpr operand_type tf32 = {"tf32", float_type};
constexpr operand_type e4m3 = {"e4m3", fp8e4m3fn_type};
constexpr operand_type e5m2 = {"e5m2", fp8e5m2_type};
constexpr operand_type s8 = {"s8", int8_type};
constexpr operand_type u8 = {"u8", uint8_type};

} // namespace

std::map<std::string, intrinsic> wgmma_intrinsics() {
    std::map<std::string, intrinsic> all = {
        {"mov.u32", for_one_thread("address", [](block&, thread& t) { t.set_result(0, t.operand<std::uint32_t>(0)); })},
        {"//to_wgmma", {"hand-over of sums", scope::warp, pass_on}},
        {"//from_wgmma", {"hand-over of sums", scope::warp, take_sums}},
        {"llvm.nvvm.wgmma.fence.sync.aligned", {"fence for products", scope::warp, fence}},
        {"llvm.nvvm.wgmma.commit_group.sync.aligned",
         {"commit of products", scope::warp,
          [](block& b, lanes warp) { ++state_of(b, warp).products.committed_groups; }}},
        {"llvm.nvvm.wgmma.wait_group.sync.aligned", {"wait for products", scope::warp, wait}},
    };
    using types = std::pair<operand_type, operand_type>;
    for (const types& pair : {types{f16, f16},
                              {bf16, bf16},
                              {tf32, tf32},
                              {e4m3, e4m3},
                              {e4m3, e5m2},
                              {e5m2, e4m3},
                              {e5m2, e5m2},
                              {s8, s8},
                              {u8, u8}})
        for (std::size_t n = 8; n <= 256; n += 8)
            all[to_text("wgmma.mma_async.sync.aligned.m64n", n, "k", depth_bytes / size_of(pair.first.element),
                        is_integer(pair.first.element) ? ".s32." : ".f32.", pair.first.name, ".", pair.second.name)] = {
                "group's product", scope::warp,
                [=](block& b, lanes warp) { multiply(b, warp, n, pair.first, pair.second); }};
    return all;
}

} // namespace ingot::sim
