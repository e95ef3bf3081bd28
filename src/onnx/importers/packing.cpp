// Pack and Unpack. Each row is a stream of bits: groups of digits are numbers of `width` bits in it, and so are words.

#include "src/onnx/term.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/shape_rules.hpp"

#include <bit>
#include <limits>

namespace ingot::onnx {
namespace {

struct digit_groups {
    std::int64_t radix = 2;
    std::int64_t size = 1;
    std::int64_t width = 1;

    explicit digit_groups(node& n) {
        const auto bits = n.find<std::int64_t>("bits");
        if (bits && (*bits < 1 || *bits > 8))
            fail("'bits' is ", *bits, " but must be from 1 to 8");
        if (bits && (n.find<std::int64_t>("radix") || n.find<std::int64_t>("group_size")))
            fail("'bits' cannot be given with 'radix' or 'group_size'");
        radix = bits ? std::int64_t{1} << *bits : n.required<std::int64_t>("radix");
        size = bits ? 1 : n.required<std::int64_t>("group_size");
        if (radix < 2 || radix > 256 || size < 1)
            fail("'radix' is ", radix, " and 'group_size' ", size, ", but they must be from 2 to 256, and positive");
        std::int64_t values = 1;
        for (std::int64_t i = 0; i < size; ++i) {
            if (values > std::numeric_limits<std::int64_t>::max() / radix)
                fail("a group of ", size, " digits of radix ", radix, " does not fit in int64");
            values *= radix;
        }
        width = std::bit_width(static_cast<std::uint64_t>(values - 1));
    }
};

std::vector<expr> with_last(const term& x, const std::vector<expr>& last) {
    return op::join(op::sublist(x.dims(), 0, x.dims().size() - 1), last);
}

term powers(node& n, std::int64_t radix, std::int64_t count) {
    integer_list values{1};
    while (std::ssize(values) < count)
        values.push_back(values.back() * radix);
    return {n, n.constant(literal{shape{int64_type, std::vector<expr>{count}}, values})};
}

/// Each `count` digits of a row become one number. Zeros complete the last.
term numbers_of(node& n, const term& digits, std::int64_t radix, std::int64_t count) {
    const expr numbers = ceil_div(digits.dims().back(), count);
    const term whole{n, op::pad_to(n, digits.get(), with_last(digits, {numbers * count}))};
    const term weighted = whole.reshaped(with_last(digits, {numbers, count})) * powers(n, radix, count);
    return weighted.sum({-1}).reshaped(with_last(digits, {numbers}));
}

/// The first `length` digits of a row in which each number has `count`.
term digits_of(node& n, const term& numbers, std::int64_t radix, std::int64_t count, const expr& length) {
    const expr& row = numbers.dims().back();
    const term digits = numbers.reshaped(with_last(numbers, {row, 1})) / powers(n, radix, count) % expr{radix};
    return {n, op::crop_to(n, digits.reshaped(with_last(numbers, {row * count})).get(), with_last(numbers, {length}))};
}

/// Swaps the node's axis with the last, which doing it again undoes.
term turned(node& n, const term& x) {
    integer_list order = identity_permutation(x.dims().size());
    const std::size_t axis = normalize_axis(n.integer_or("axis", -1), order.size());
    std::swap(order[axis], order.back());
    return {n, n.transpose(x.get(), order)};
}

std::int64_t word_bits(element_type type) {
    if (type != uint8_type && type != uint32_type)
        fail("the words are ", type, " but must be uint8 or uint32");
    return bit_width_of(type);
}

term import_pack(node& n) {
    const digit_groups groups{n};
    const element_type word = element_type_of(n.integer_or("output_type", 2));
    if (n.input(0)->type() != uint8_type)
        fail("the input is ", n.input(0)->get_shape(), " but must be uint8");
    const term numbers = numbers_of(n, turned(n, input_term(n, 0)).to(int64_type), groups.radix, groups.size);
    const term bits = digits_of(n, numbers, 2, groups.width, numbers.dims().back() * groups.width);
    return turned(n, numbers_of(n, bits, 2, word_bits(word)).to(word));
}

term import_unpack(node& n) {
    const digit_groups groups{n};
    const term given = turned(n, input_term(n, 0));
    const std::int64_t word = word_bits(given.type());
    const expr count = n.size(1);
    if (refuted(less_equal(0, count)))
        fail("the count is ", count, " but must not be negative");
    const expr stream = ceil_div(count, groups.size) * groups.width;
    // The reshape requires that the row has just the words that the count needs.
    const term words = given.reshaped(with_last(given, {ceil_div(stream, word)}));
    if (word == 8 && groups.size == 1 && (groups.radix == 4 || groups.radix == 16)) {
        const term codes = words.then(op::unpack{groups.radix == 4 ? uint2_type : uint4_type}).to(uint8_type);
        return turned(n, {n, op::crop_to(n, codes.get(), with_last(codes, {count}))});
    }
    const term numbers = numbers_of(n, digits_of(n, words.to(int64_type), 2, word, stream), 2, groups.width);
    return turned(n, digits_of(n, numbers, groups.radix, groups.size, count).to(uint8_type));
}

const importer_registration registered{{"Pack", import_pack}, {"Unpack", import_unpack}};

} // namespace
} // namespace ingot::onnx
