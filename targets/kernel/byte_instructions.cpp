#include "targets/kernel/byte_instructions.hpp"

#include "targets/kernel/state.hpp"

#include <ingot/error.hpp>

namespace ingot::kernel {
namespace {

constexpr int in_word = 4;

/// Moves `earlier` up by two bytes, and puts the pair below it. From sm_86 on, NVIDIA's compiler makes one instruction
/// of all this and of a rounding before it.
value pack_pair(const value& pair, element_type type, const value& earlier) {
    function& f = pair.owner();
    if (f.target().simulated) {
        const value bounded = min(max(pair, round_to(type, -0x1p8)), round_to(type, 0x1p8));
        const value bytes = cast(cast(select(pair != pair, 0, bounded), int32_type), type);
        return earlier << 16 | cast(bitcast(bytes, uint16_type), uint32_type);
    }
    const auto whole = [&](int lane) {
        return f.assembly("cvt.rzi.s32.f32 $0, $1;", "=r,f", {{int32_type}}, {extract(pair, lane)}).front();
    };
    const std::string text = to_text("cvt.pack.sat.", is_signed(type) ? 's' : 'u', "8.s32.b32 $0, $1, $2, $3;");
    return f.assembly(text, "=r,r,r,r", {{uint32_type}}, {whole(1), whole(0), earlier}).front();
}

/// `base` with its lowest byte replaced by one of `word`.
value insert_byte(const value& word, int byte, std::uint32_t base) {
    function& f = word.owner();
    if (f.target().simulated)
        return (word >> 8 * byte & 0xff) | base;
    return f
        .assembly(to_text("prmt.b32 $0, $1, $2, ", 0x7650 + byte, ';'), "=r,r,r", {{uint32_type}},
                  {word, f.integer(uint32_type, base)})
        .front();
}

} // namespace

bool has_byte_instructions(const value& x, element_type type) {
    return (type == int8_type || type == uint8_type) && x.lanes() % 2 == 0 &&
           compute_capability(x.owner().target()) >= 75;
}

value encode_bytes(const value& x, element_type type) {
    const int group = x.lanes() % in_word == 0 ? in_word : 2;
    values parts;
    for (int first = 0; first < x.lanes(); first += group) {
        value word = x.owner().zero(uint32_type);
        for (int pair = first + group - 2; pair >= first; pair -= 2)
            word = pack_pair(slice(x, pair, 2), type, word);
        parts.push_back(group == in_word ? word : cast(word, uint16_type));
    }
    return bitcast(concat(parts), type);
}

// A byte becomes the lowest bits of 2^23, where each is worth 1.
value decode_bytes(const value& x) {
    constexpr std::uint32_t power = 0x4b000000;
    const int group = x.lanes() % in_word == 0 ? in_word : 2;
    const value words = cast(bitcast(x, group == in_word ? uint32_type : uint16_type), uint32_type);
    const std::uint32_t bias = is_signed(x.type()) ? 0x80 : 0;
    values raised;
    for (int lane = 0; lane < x.lanes(); ++lane)
        raised.push_back(insert_byte(extract(words, lane / group) ^ bias * 0x01010101U, lane % group, power));
    return bitcast(concat(raised), float_type) - (0x1p23 + bias);
}

} // namespace ingot::kernel
