#include <ingot/generate.hpp>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

namespace ingot {

argument generate_argument(const shape& s, std::uint64_t seed) {
    argument result{s};
    const element_type type = s.type();
    const std::size_t size = size_of(type);
    // The standard fixes this engine's output, but not that of its distributions.
    std::mt19937_64 engine(seed);
    const double below_one = is_float(type) ? 1 - std::ldexp(1.0, -format_of(type).mantissa_bits - 1) : 0;
    for (char *element = result.data(), *end = element + s.elements() * size; element != end; element += size) {
        const std::uint64_t bits = engine();
        if (is_float(type))
            write_real(type, element, std::min(static_cast<double>(bits >> 11U) * 0x1p-52 - 1, below_one));
        else if (type == bool_type)
            write_integer(type, element, static_cast<std::int64_t>(bits >> 63U));
        else
            write_integer(type, element, static_cast<std::int64_t>(bits >> 60U) - (is_signed(type) ? 8 : 0));
    }
    return result;
}

literal generate_literal(const shape& s, std::uint64_t seed) { return literal{generate_argument(s, seed)}; }

argument iota_argument(const shape& s, std::int64_t start) {
    std::vector<std::int64_t> values(s.elements());
    std::iota(values.begin(), values.end(), start);
    return argument::from_values(s.as_standard(), values);
}

literal abs(const literal& values) {
    return transform(values, []<class T>(T x) {
        if constexpr (std::integral<T>)
            return static_cast<T>(x < T{} ? 0 - static_cast<std::uint64_t>(x) : x);
        else
            return T{std::fabs(x)};
    });
}

argument fill_argument(const shape& s, double x) {
    argument result{s};
    std::uint64_t element = 0;
    write_real(s.type(), &element, x);
    const std::size_t size = size_of(s.type());
    for (std::size_t i = 0, count = s.elements(); i < count; ++i)
        std::memcpy(result.data() + i * size, &element, size);
    return result;
}

} // namespace ingot
