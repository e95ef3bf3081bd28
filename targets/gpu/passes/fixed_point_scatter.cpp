#include "targets/gpu/passes/fixed_point_scatter.hpp"

#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/term.hpp"
#include "targets/gpu/passes/split_rows.hpp"

#include <cmath>

namespace ingot::passes {
namespace {

using op::term;

constexpr double exponent_unit = 1 << 23;
constexpr double exponent_bits = 255 * exponent_unit;

term bits_of(const term& x) { return x.then(make_op("bit_cast", {{"target_type", uint32_type}})); }
term float_of(const term& bits) { return bits.then(make_op("bit_cast", {{"target_type", float_type}})); }

/// The bits of the power of two at or below a float, within the range where its inverse is normal too.
term power_below(const term& bits) {
    return clamp(term::call("bitwise_and", {bits, exponent_bits}), exponent_unit, 253 * exponent_unit);
}

term inverse_of(const term& power) { return float_of(254 * exponent_unit - power); }

bool gains_from_atomics(instruction_ref scatter, std::size_t axis) {
    // One sort serves all the elements of an update.
    constexpr std::int64_t widest_update = 4;
    const shape& targets = scatter->input(1)->get_shape();
    return scatter->as<op::scatter_along>().reduction == "add" && is_float(scatter->type()) &&
           scatter->type() != double_type && targets.dims()[axis].range().high > split_rows::sorted_in_block &&
           proved(less_equal(scatter->input(2)->get_shape().element_count(), widest_update * targets.element_count()));
}

} // namespace

instruction_ref scatter_in_fixed_point(builder& b, instruction_ref scatter) {
    const std::size_t axis = normalize_axis(scatter->as<op::scatter_along>().axis, scatter->dims().size());
    if (!gains_from_atomics(scatter, axis))
        return nullptr;
    const term data = term{b, scatter->input(0)}.to(float_type);
    const term updates = term{b, scatter->input(2)}.to(float_type);
    const term targets = term{b, scatter->input(1)}.broadcast(updates.dims());
    const expr length = data.dims()[axis];
    const auto combined = [&](const term& values, const char* reduction) {
        const op::scatter_atomic how{static_cast<std::int64_t>(axis), length, reduction};
        return term{b, b.add(how, targets.get(), values.get())};
    };

    // An infinity's bits are above those of all numbers, and NaN's above those.
    const term largest = combined(term::call("bitwise_and", {bits_of(updates), 0x7fffffff}), "max");
    std::vector<expr> one_after(2 * data.dims().size());
    one_after[data.dims().size() + axis] = 1;
    const term own{b, b.add(make_op("gather_elements", {{"axis", axis}}), largest.then(op::pad{one_after}).get(),
                            clamp(targets, 0, length).get())};

    // Each scaled update is below 4, and there are fewer than twice `count` of them.
    const term count = power_below(bits_of(term{b, b.add(op::sizes{{updates.dims()[axis]}})}.to(float_type)));
    constexpr double room = 0x1p60;
    const term fixed = nearbyint(updates * inverse_of(power_below(own)) * (inverse_of(count) * room)).to(int64_type);
    // Beside an infinity, the two halves of the sum count those of each sign.
    constexpr double upper_half = 0x1p32;
    const term signs =
        equal(updates, HUGE_VAL).to(uint64_type) + equal(updates, -HUGE_VAL).to(uint64_type) * upper_half;
    const term total = combined(where(own < exponent_bits, fixed.to(uint64_type), signs), "add");

    const term scaled = total.to(int64_type).to(float_type) * (float_of(count) * (1 / room));
    const term unit = float_of(power_below(largest));
    // The updates alone may overflow where the data makes up for it.
    const term sum = where(abs(scaled * unit) < HUGE_VAL, data + scaled * unit, (data * 0.5 + scaled * 0.5 * unit) * 2);
    const term zero = unit * 0;
    const term infinities = where(total % upper_half > 0, HUGE_VAL, zero) + where(total < upper_half, zero, -HUGE_VAL);
    const term special = data + where(largest > exponent_bits, float_of(largest), infinities);
    return where(equal(largest, 0), data, where(largest < exponent_bits, sum, special)).to(scatter->type()).get();
}

} // namespace ingot::passes
