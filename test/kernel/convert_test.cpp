#include "test/kernel/elementwise.hpp"
#include <ingot/kernel_math.hpp>

#include <ingot/error.hpp>

#include <doctest/doctest.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

namespace {

using namespace ingot;

struct conversion {
    element_type type;
    bool saturate;
};

std::vector<element_type> all_types() {
    std::vector<element_type> types;
    for (int type = bool_type; type != tuple_type; ++type)
        types.push_back(static_cast<element_type>(type));
    return types;
}

std::vector<conversion> conversions_from(element_type source) {
    std::vector<conversion> all;
    for (const element_type type : all_types()) {
        if (type == source)
            continue;
        all.push_back({type, true});
        if (is_float(type) && size_of(type) == 1)
            all.push_back({type, false});
    }
    return all;
}

/// `codes` are the bits of the elements.
argument from_codes(element_type type, const std::vector<std::uint64_t>& codes) {
    argument list = test::padded_list(type, codes);
    for (std::size_t i = 0; i < codes.size(); ++i)
        std::memcpy(list.data() + i * size_of(type), &codes[i], size_of(type));
    return list;
}

/// At every exponent that matters: the powers of two, the ties of each narrow format, and the nearest neighbours of
/// both, which a conversion that rounds twice gets wrong.
std::vector<std::uint64_t> hard_codes(element_type type) {
    std::vector<std::uint64_t> codes;
    const auto add = [&](double x) {
        std::uint64_t code = 0;
        write_real(type, &code, x);
        codes.insert(codes.end(), {code - 1, code, code + 1});
    };
    for (int exponent = is_float(type) ? -152 : 0; exponent <= (is_float(type) ? 129 : 64); ++exponent) {
        for (const int place : {1, 2, 3, 4, 8, 11, 24}) {
            const double half_unit = std::ldexp(1.0, -place);
            for (const double mantissa : {1.0, 1 + half_unit, 1 + 3 * half_unit, 2 - half_unit, 2 - 3 * half_unit}) {
                add(std::ldexp(mantissa, exponent));
                add(std::ldexp(-mantissa, exponent));
            }
        }
    }
    for (const double x : {0.0, -0.0, HUGE_VAL, -HUGE_VAL, std::nan("")})
        add(x);
    std::mt19937_64 random;
    for (int i = 0; i < 2000; ++i)
        codes.push_back(random());
    return codes;
}

argument inputs_of(element_type type) {
    if (size_of(type) > 2)
        return from_codes(type, hard_codes(type));
    std::vector<std::uint64_t> codes(type == bool_type ? 2 : std::size_t{1} << (8 * size_of(type)));
    std::iota(codes.begin(), codes.end(), 0);
    return from_codes(type, codes);
}

void convert_element(element_type from, const char* source, const conversion& to, char* result) {
    const double real = read_real(from, source);
    // E8M0 reaches the integers that a double rounds, and only 0 is out of its range.
    if (is_float(from) || (is_float(to.type) && size_of(to.type) == 1 && (to.type != fp8e8m0_type || real == 0))) {
        write_real(to.type, result, real, to.saturate);
        return;
    }
    const std::int64_t integer = read_integer(from, source);
    if (from == uint64_type && integer < 0 && is_float(to.type)) {
        // Too large for `write_integer`; half of it, with a sticky last bit, rounds the same way.
        const auto bits = static_cast<std::uint64_t>(integer);
        write_integer(to.type, result, static_cast<std::int64_t>(bits >> 1U | (bits & 1U)));
        write_real(to.type, result, 2 * read_real(to.type, result));
        return;
    }
    write_integer(to.type, result, integer);
}

argument expected(const argument& input, const conversion& to) {
    const element_type from = input.get_shape().type();
    argument result(input.get_shape().with_type(to.type));
    for (std::size_t i = 0; i < input.get_shape().elements(); ++i)
        convert_element(from, input.data() + i * size_of(from), to, result.data() + i * size_of(to.type));
    return result;
}

/// Empty if all bits agree, apart from those of NaNs.
std::string first_difference(const argument& input, const argument& got, const argument& wanted) {
    if (got == wanted)
        return {};
    const element_type type = got.get_shape().type();
    const std::size_t size = size_of(type);
    for (std::size_t i = 0, count = got.get_shape().elements(); i < count; ++i) {
        const char* a = got.data() + i * size;
        const char* b = wanted.data() + i * size;
        if (std::memcmp(a, b, size) != 0 && !(std::isnan(read_real(type, a)) && std::isnan(read_real(type, b))))
            return to_text(std::hexfloat, input.reals()[i], " as ", type, " is ", read_real(type, a), ", not ",
                           read_real(type, b));
    }
    return {};
}

} // namespace

TEST_CASE("convert gives what write_real and write_integer give, between all types") {
    for (const element_type source : all_types()) {
        const std::vector<conversion> conversions = conversions_from(source);
        const auto body = [&](const kernel::values& x) {
            kernel::values results;
            for (const conversion& to : conversions)
                results.push_back(kernel::convert(x[0], to.type, to.saturate));
            return results;
        };
        const argument input = inputs_of(source);
        std::vector<argument> wanted;
        for (const conversion& to : conversions)
            wanted.push_back(expected(input, to));

        for (const test::vector_unit& unit : test::vector_units()) {
            INFO(to_text("from ", source, " on ", unit.machine.processor, " with ", unit.lanes, " lanes"));
            const std::vector<argument> got = test::run_elementwise(unit, {input}, body);
            for (std::size_t i = 0; i < got.size(); ++i)
                CHECK(first_difference(input, got[i], wanted[i]) == "");
        }
        CHECK(test::compiles_for_gpus(source, body));
    }
}
