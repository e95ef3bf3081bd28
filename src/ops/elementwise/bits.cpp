// The ops that read an element's bits.

#include "src/ir/op_registry.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>

namespace ingot::op {
namespace {

constexpr int byte_bits = 8;

const op_registration registered{bit_cast{}, extract_bits{}, unpack{}};

std::span<std::uint8_t> bytes_of(const argument& x) {
    return {reinterpret_cast<std::uint8_t*>(x.data()), x.get_shape().bytes()};
}

std::uint8_t field_of(unsigned byte, std::size_t place, int bits) {
    return static_cast<std::uint8_t>((byte >> (place * bits % byte_bits)) & ((1U << bits) - 1));
}

int codes_per_byte(element_type type) { return byte_bits / bit_width_of(type); }

} // namespace

shape bit_cast::compute_shape(const input_shapes& inputs) const {
    const shape& x = only_input(inputs);
    if (x.type() == bool_type || target_type == bool_type || bit_width_of(x.type()) != bit_width_of(target_type))
        fail("cannot take the bits of ", x, " as ", target_type, "; the types must be numbers of one width");
    return x.with_type(target_type);
}

argument bit_cast::evaluate(const shape& output, const input_values& inputs) const {
    argument result{output};
    std::ranges::transform(
        bytes_of(inputs[0]), bytes_of(result).begin(),
        [bits = std::min(bit_width_of(target_type), byte_bits)](std::uint8_t byte) { return field_of(byte, 0, bits); });
    return result;
}

shape extract_bits::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(2);
    const shape& bytes = common_input(inputs, type_class::any);
    if (bytes.type() != uint8_type)
        fail("the inputs are ", bytes, " but must be uint8");
    if (bits != 1 && bits != 2 && bits != 4)
        fail("'bits' is ", bits, " but must be 1, 2 or 4");
    return bytes;
}

argument extract_bits::evaluate(const shape& output, const input_values& inputs) const {
    argument result{output};
    std::ranges::transform(
        bytes_of(inputs[0]), bytes_of(inputs[1]), bytes_of(result).begin(),
        [&](std::uint8_t byte, std::uint8_t place) { return field_of(byte, place, static_cast<int>(bits)); });
    return result;
}

shape unpack::compute_shape(const input_shapes& inputs) const {
    const shape& bytes = only_input(inputs);
    if (bytes.type() != uint8_type || bytes.ndim() == 0)
        fail("the input is ", bytes, " but must be uint8, with at least one dimension");
    if (bit_width_of(target_type) != 2 && bit_width_of(target_type) != 4)
        fail("'target_type' is ", target_type, " but must have 2 or 4 bits");
    std::vector<expr> dims = bytes.dims();
    dims.back() = dims.back() * codes_per_byte(target_type);
    return {target_type, dims};
}

argument unpack::evaluate(const shape& output, const input_values& inputs) const {
    argument result{output};
    const int bits = bit_width_of(target_type);
    std::uint8_t* next = bytes_of(result).data();
    for (const std::uint8_t byte : bytes_of(inputs[0]))
        for (int place = 0; place * bits < byte_bits; ++place)
            *next++ = field_of(byte, place, bits);
    return result;
}

instruction_ref unpack::decompose(builder& b, const input_refs& inputs) const {
    const std::vector<expr> count{codes_per_byte(target_type)};
    std::vector<expr> dims = inputs[0]->dims();
    const std::vector<expr> split = join(dims, count);
    instruction_ref bytes = b.broadcast(b.reshape(inputs[0], join(dims, std::vector<expr>{1})), split);
    instruction_ref places = b.broadcast(b.convert(b.add(iota{count[0]}), uint8_type), split);
    instruction_ref codes = b.add(extract_bits{bit_width_of(target_type)}, bytes, places);
    codes = is_float(target_type) ? b.add(bit_cast{target_type}, b.convert(codes, uint4_type))
                                  : b.convert(codes, target_type);
    dims.back() = dims.back() * count[0];
    return b.reshape(codes, dims);
}

argument packed(const argument& codes) {
    const int bits = bit_width_of(codes.get_shape().type());
    const std::size_t count = codes_per_byte(codes.get_shape().type());
    std::vector<std::size_t> lens = codes.get_shape().lens();
    const std::size_t length = lens.back();
    lens.back() = (length + count - 1) / count;

    argument result{shape{uint8_type, lens}};
    const std::span<const std::uint8_t> from = bytes_of(codes);
    std::uint8_t* next = bytes_of(result).data();
    for (std::size_t row = 0; row < from.size(); row += length)
        for (std::size_t i = 0; i < length; i += count, ++next)
            for (std::size_t place = 0; place < count && i + place < length; ++place)
                *next |= static_cast<std::uint8_t>(field_of(from[row + i + place], 0, bits) << (place * bits));
    return result;
}

} // namespace ingot::op
