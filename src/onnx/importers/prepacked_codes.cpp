// The layout gives each of the four lanes that share a row of an mma fragment one word of 32 bits. Four such words are
// a *quad*, and hold neighbouring codes of one row: lane w has the codes 8i + 2w in the lower half of its word, and the
// codes 8i + 2w + 1 in the upper half.
#include "src/onnx/importers/prepacked_codes.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

constexpr int quad_bytes = 16;
constexpr int turn_codes = 64;

using byte_span = std::span<const std::uint8_t>;

byte_span bytes_in(instruction_ref constant) {
    return {reinterpret_cast<const std::uint8_t*>(constant->get_literal().data()), constant->get_shape().bytes()};
}

int code_at(byte_span bytes, std::size_t i, int bits) {
    return bits == 8 ? bytes[i] : (bytes[i / 2] >> (i % 2 * 4)) & 15;
}

void order_quad(const std::uint8_t* from, std::uint8_t* to, int bits) {
    for (std::size_t lane = 0; lane < 4; ++lane) {
        for (std::size_t i = 0; i < 2; ++i) {
            const std::uint8_t even = from[(4 * lane) + i];
            const std::uint8_t odd = from[(4 * lane) + 2 + i];
            if (bits == 8) {
                to[(8 * i) + (2 * lane)] = even;
                to[(8 * i) + (2 * lane) + 1] = odd;
            } else {
                to[(8 * i) + lane] = static_cast<std::uint8_t>((even & 15) | (odd << 4));
                to[(8 * i) + lane + 4] = static_cast<std::uint8_t>((even >> 4) | (odd & 240));
            }
        }
    }
}

void order_rows(const prepacked_codes& layout, byte_span from, std::uint8_t* to) {
    const auto row_bytes = static_cast<std::size_t>(layout.depth * layout.bits / 8);
    const std::size_t band = layout.interleaves_rows ? 16 / layout.bits : 1;
    const std::size_t turn_bytes = layout.interleaves_rows ? turn_codes * layout.bits / 8 : row_bytes;
    for (std::size_t turn = 0; turn < from.size() / turn_bytes; ++turn) {
        const std::size_t turns = row_bytes / turn_bytes;
        const std::size_t row = (turn / (band * turns) * band) + (turn % band);
        std::uint8_t* place = to + (row * row_bytes) + (turn / band % turns * turn_bytes);
        for (std::size_t i = 0; i < turn_bytes; i += quad_bytes)
            order_quad(&from[(turn * turn_bytes) + i], place + i, layout.bits);
    }
}

/// A block of nothing but zeros has no scale to fill, and does not count.
std::size_t blocks_without_extreme(byte_span rows, std::size_t block, int bits) {
    const int middle = 1 << (bits - 1);
    std::size_t count = 0;
    for (std::size_t first = 0; first < rows.size() * 8 / bits; first += block) {
        int farthest = 0;
        for (std::size_t i = first; i < first + block && farthest < middle - 1; ++i)
            farthest = std::max(farthest, std::abs(code_at(rows, i, bits) - middle));
        count += farthest != 0 && farthest < middle - 1 ? 1 : 0;
    }
    return count;
}

} // namespace

bool prepacked_codes::is_possible() const {
    if ((bits != 4 && bits != 8) || rows <= 0 || depth <= 0)
        return false;
    return interleaves_rows ? depth % turn_codes == 0 && rows % (16 / bits) == 0 : depth * bits % (8 * quad_bytes) == 0;
}

term prepacked_codes::as_rows(node& n, instruction_ref bytes) const {
    if (!bytes->is_literal() || bytes->type() != uint8_type)
        refuse("prepacked weights must be a constant of uint8, not ", bytes->describe());
    const byte_span given = bytes_in(bytes);
    if (!is_possible() || std::ssize(given) * 8 / bits % depth != 0 || std::ssize(given) * 8 / bits / depth % rows != 0)
        refuse("weights of ", bytes->get_shape(), " cannot be prepacked matrices of ", rows, " by ", depth,
               " codes of ", bits, " bits");
    const argument ordered{bytes->get_shape()};
    order_rows(*this, given, reinterpret_cast<std::uint8_t*>(ordered.data()));
    return {n, n.constant(literal{ordered})};
}

bool prepacked_codes::is_likely(instruction_ref bytes, std::int64_t block) const {
    constexpr std::size_t beyond_chance = 8;
    constexpr std::int64_t most_rows = 256;
    if (!is_possible() || !bytes->is_literal() || bytes->type() != uint8_type || depth % block != 0 ||
        std::ssize(bytes_in(bytes)) * 8 / bits / depth < rows)
        return false;
    const byte_span given = bytes_in(bytes).first(std::min(rows, most_rows) * depth * bits / 8);
    if (blocks_without_extreme(given, block, bits) < beyond_chance)
        return false;
    std::vector<std::uint8_t> ordered(given.size());
    order_rows(*this, given, ordered.data());
    return blocks_without_extreme(ordered, block, bits) == 0;
}

} // namespace ingot::onnx
