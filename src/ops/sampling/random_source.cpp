#include "src/ops/sampling/random_source.hpp"
#include "src/ops/entropy.hpp"

#include <cmath>
#include <numbers>

namespace ingot::op {

namespace {

term shifted(builder& b, const term& x, int bits) { return x / random_source::word(b, std::uint64_t{1} << bits); }

term mixed(builder& b, const term& x) {
    const auto stirred = [&](const term& y, int bits) { return term::call("bitwise_xor", {y, shifted(b, y, bits)}); };
    const term once = stirred(x, 30) * random_source::word(b, 0xbf58476d1ce4e5b9);
    return stirred(stirred(once, 27) * random_source::word(b, 0x94d049bb133111eb), 31);
}

} // namespace

random_source::random_source(builder& b, const term& seed) : builder_(&b), key_(mixed(b, seed)) {}

term random_source::word(builder& b, std::uint64_t bits) {
    return {b, b.constant(literal{argument::from_values(shape{uint64_type}, std::vector{bits})})};
}

term random_source::fresh_seed(builder& b) {
    instruction_ref fresh = b.add(entropy{});
    return term{b, fresh} + word(b, std::hash<std::string>{}(to_text(fresh->origin(), ' ', b.get_module().size())));
}

random_source random_source::in_iteration(const expr& iteration) const {
    // Keys step by another constant than the numbers do, so that no key is also a number.
    constexpr std::uint64_t iteration_step = 0xd1b54a32d192ed03;
    builder& b = *builder_;
    const term place = term{b, sizes_as_tensor(b, shape{int64_type}, {iteration + 1})}.to(uint64_type);
    return {b, key_ + place * word(b, iteration_step)};
}

term random_source::bits(const std::vector<expr>& dims, int count, std::uint64_t draw) const {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    builder& b = *builder_;
    const term place = positions(b, product(dims)).to(uint64_type) * word(b, 2) + word(b, draw + 1);
    return shifted(b, mixed(b, key_ + place * word(b, golden_ratio)), 64 - count).reshaped(dims);
}

term random_source::uniform(const std::vector<expr>& dims, element_type type, std::uint64_t draw) const {
    const int count = format_of(type).mantissa_bits + 1;
    return bits(dims, count, draw).to(int64_type).to(compute_type(type)) * std::ldexp(1.0, -count);
}

term random_source::normal(const std::vector<expr>& dims, element_type type) const {
    const element_type wide = compute_type(type);
    return sqrt(-2 * log(1 - uniform(dims, wide))) * cos(uniform(dims, wide, 1) * (2 * std::numbers::pi));
}

} // namespace ingot::op
