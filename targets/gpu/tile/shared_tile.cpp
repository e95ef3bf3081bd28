#include "targets/gpu/tile/shared_tile.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <random>
#include <set>

namespace ingot::gpu {
namespace {

using kernel::value;

constexpr int word_bytes = 4;
constexpr int all_banks_bytes = 128;
/// No access spreads its lanes over more.
constexpr int swizzled_lines = 32;

shared_layout unswizzled(element_type type, int lines, int length, int widest_bytes) {
    shared_layout plain{type, lines, length, std::gcd(length, widest_bytes / bytes_of(type))};
    for (int offset = 1; offset < plain.panel * swizzled_lines; offset *= 2)
        plain.swizzle.element.push_back({offset / plain.panel, offset % plain.panel});
    return plain;
}

/// How far a bit of the offset moves a piece along its line.
int shift_of(const shared_layout& x, std::size_t bit) { return x.swizzle.element[bit].column ^ ((1 << bit) % x.panel); }

/// `along % kept`, moved by the swizzle. No shift touches a bit that causes one, so this is its own inverse.
value swizzled(const shared_layout& x, codegen::index_values& indices, const expr& line, const expr& along, int kept) {
    value moved = indices.evaluate(along % kept);
    // Shifts that share no bit are a sum, which the simplifier turns into one field.
    expr sum = 0;
    int used = 0;
    for (std::size_t bit = 0; bit < x.swizzle.element.size(); ++bit) {
        const int shift = shift_of(x, bit);
        if ((shift & used) != 0) {
            moved = moved ^ indices.evaluate(recombine(std::exchange(sum, 0)));
            used = 0;
        }
        if (shift != 0)
            sum = sum + (1 << bit < x.panel ? along / (1 << bit) : line / ((1 << bit) / x.panel)) % 2 * shift;
        used |= shift;
    }
    return sum == 0 ? moved : moved ^ indices.evaluate(recombine(sum));
}

int conflicts_of(const shared_layout& x, std::span<const shared_access> accesses) {
    int sum = 0;
    for (const shared_access& each : accesses)
        sum += x.bank_conflicts(each);
    return sum;
}

} // namespace

shared_access shared_access::on(const chip& target, std::span<const cell> lanes, int bytes, bool writes) {
    shared_access access{.bytes = bytes, .bank_bytes = target.each.banks.bytes(writes)};
    for (const int step : target.each.banks.phase(target.warp_size, bytes, writes))
        access.lane.push_back(cell_of(lanes, step));
    return access;
}

shared_layout shared_layout::for_tma(element_type type, int lines, int length) {
    shared_layout result = unswizzled(type, lines, length, all_banks_bytes);
    auto bit = std::countr_zero(static_cast<unsigned>(all_banks_bytes / bytes_of(type)));
    for (int shift = widest_access / bytes_of(type); shift < result.panel; shift *= 2)
        result.swizzle.element[bit++].column = shift;
    result.is_by_panels = true;
    return result;
}

shared_layout shared_layout::unswizzled_panels(element_type type, int lines, int length) {
    shared_layout result = unswizzled(type, lines, length, widest_access);
    result.is_by_panels = true;
    return result;
}

shared_layout shared_layout::for_accesses(element_type type, int lines, int length,
                                          std::span<const shared_access> accesses) {
    shared_layout best = unswizzled(type, lines, length, 4 * all_banks_bytes);
    const int reach = std::min(best.panel, all_banks_bytes / bytes_of(type));
    for (std::size_t bit = std::countr_zero(static_cast<unsigned>(all_banks_bytes / bytes_of(type)));
         bit < best.swizzle.element.size(); ++bit) {
        const shared_layout before = best;
        for (int shift = widest_access / bytes_of(type); shift < reach; shift *= 2) {
            shared_layout tried = before;
            tried.swizzle.element[bit].column ^= shift;
            if (conflicts_of(tried, accesses) < conflicts_of(best, accesses))
                best = tried;
        }
    }
    return best;
}

shared_layout shared_layout::refined(std::span<const shared_access> accesses, int piece_bytes) const {
    const int widest = std::ranges::max(accesses, {}, &shared_access::bank_bytes).bank_bytes;
    const int piece = piece_bytes / bytes_of(type);
    const int reach = std::min(panel, widest / bytes_of(type));
    const int first_bit = std::countr_zero(static_cast<unsigned>(reach));
    const int bits = static_cast<int>(swizzle.element.size()) - first_bit;
    shared_layout best = *this;
    shared_layout walked = unswizzled(type, lines, length, bytes_of(type, panel));
    walked.swaps_lines = swaps_lines;
    // One bit's shift changes at a time. Steps that gain nothing are taken too, since most gains need two.
    std::minstd_rand random;
    int least = conflicts_of(best, accesses);
    int now = conflicts_of(walked, accesses);
    for (int step = 0; step < 1000 && least > std::ssize(accesses) && reach > piece; ++step) {
        shared_layout tried = walked;
        cell& basis = tried.swizzle.element[first_bit + (random() % bits)];
        basis.column ^= static_cast<int>(random() % (reach / piece)) * piece;
        if (const int conflicts = conflicts_of(tried, accesses); conflicts <= now) {
            walked = tried;
            now = conflicts;
        }
        if (now < least) {
            best = walked;
            least = now;
        }
    }
    // Each bit that moves pieces may cost a register for an address.
    for (int bit = first_bit + bits - 1; bit >= first_bit; --bit) {
        shared_layout tried = best;
        tried.swizzle.element[bit].column ^= shift_of(best, bit);
        if (conflicts_of(tried, accesses) <= least)
            best = tried;
    }
    return best;
}

int shared_layout::bank_conflicts(const shared_access& access) const {
    std::map<int, std::set<int>> words_in_bank;
    std::size_t most = 0;
    const int together = std::min(access.bank_bytes / std::max(access.bytes, word_bytes), 1 << access.lane.size());
    for (int lane = 0; lane < together; ++lane) {
        const int word = bytes_of(type, offset(cell_of(access.lane, lane))) / word_bytes;
        std::set<int>& words = words_in_bank[word % (access.bank_bytes / word_bytes)];
        words.insert(word);
        most = std::max(most, words.size());
    }
    return static_cast<int>(most);
}

int shared_layout::offset(const cell& at) const {
    const int along = cell_of(swizzle.element, (at.row * panel) + (at.column % panel)).column;
    return static_cast<int>(plain_offset(at.row, at.column / panel * panel).constant()) + along;
}

expr shared_layout::plain_offset(const expr& line, const expr& along) const {
    if (swaps_lines)
        return (line + line / 8 % 2 * (1 - line % 2 * 2)) * length + along;
    return is_by_panels ? (along / panel * lines + line) * panel + along % panel : line * length + along;
}

value shared_layout::offset(codegen::index_values& indices, const expr& line, const expr& along) const {
    // Only the bits that move stay outside the sum, whose constants become part of an address.
    int moving = 1;
    for (std::size_t bit = 0; bit < swizzle.element.size(); ++bit)
        moving = std::max(moving, static_cast<int>(std::bit_ceil(shift_of(*this, bit) + 1U)));
    if (moving == 1)
        return indices.evaluate(plain_offset(line, along));
    const value moved = swizzled(*this, indices, line, along, moving);
    return moved + indices.evaluate(plain_offset(line, along / moving * moving));
}

coordinates shared_layout::piece_at(codegen::index_values& indices, const expr& offset, int lanes) const {
    const expr line = offset / length;
    const value piece = swizzled(*this, indices, line, offset, panel) >> std::countr_zero(static_cast<unsigned>(lanes));
    return {line, offset % length / panel * panel + indices.bind(piece, panel / lanes) * lanes};
}

shared_tile shared_tile::transposed() const {
    shared_tile result = *this;
    result.size_ = size_.transposed();
    result.is_transposed_ = !is_transposed_;
    return result;
}

shared_tile shared_tile::slice(const coordinates& first, const cell& size) const {
    shared_tile result = *this;
    result.first_ = in_memory(first);
    result.size_ = size;
    return result;
}

kernel::buffer shared_tile::at(const block& here, const coordinates& at) const {
    const auto [line, along] = in_memory(at);
    return data_.at(layout_.offset(here.indices(), line, along));
}

value shared_tile::load(const block& here, const coordinates& first, int lanes) const {
    const int piece = std::min(lanes, widest_access / bytes_of(layout_.type));
    kernel::values pieces;
    for (int i = 0; i < lanes; i += piece)
        pieces.push_back(at(here, first + (is_transposed_ ? cell{i, 0} : cell{0, i}))
                             .load(0, piece, {bytes_of(layout_.type, piece)}));
    return concat(pieces);
}

void shared_tile::store(const block& here, const coordinates& first, const value& x) const {
    const int piece = std::min(x.lanes(), widest_access / bytes_of(layout_.type));
    for (int i = 0; i < x.lanes(); i += piece)
        at(here, first + (is_transposed_ ? cell{i, 0} : cell{0, i}))
            .store(0, kernel::slice(x, i, piece), {bytes_of(layout_.type, piece)});
}

} // namespace ingot::gpu
