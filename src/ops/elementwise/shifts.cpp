#include "src/ir/op_registry.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

namespace ingot::op {
namespace {

/// (x, amount), of one integer type. An amount that is negative, or the type's width or more, shifts every bit out.
template <bool Left>
struct shift {
    static constexpr std::string_view name = Left ? "shift_left" : "shift_right";

    static value attributes() { return {{"pointwise", true}}; }
    static shape compute_shape(const input_shapes& inputs) {
        inputs.expect_count(2);
        return common_input(inputs, type_class::integers);
    }

    static argument evaluate(const shape& output, const input_values& inputs) {
        const elements<std::uint64_t> x{inputs[0]};
        const elements<std::uint64_t> amount{inputs[1]};
        return tabulate(output, [&](std::int64_t i) -> std::uint64_t {
            if (Left)
                return amount[i] < 64 ? x[i] << amount[i] : 0;
            const bool negative = is_signed(output.type()) && static_cast<std::int64_t>(x[i]) < 0;
            const std::uint64_t sign = negative ? ~std::uint64_t{} : 0;
            return sign ^ (amount[i] < 64 ? (x[i] ^ sign) >> amount[i] : 0);
        });
    }

    /// A product with a power of two, or a quotient that rounds down.
    static instruction_ref decompose(builder& b, const input_refs& inputs) {
        const term x{b, inputs[0]};
        const bool extends_sign = !Left && is_signed(x.type());
        integer_list powers(bit_width_of(x.type()) - (extends_sign ? 1 : 0));
        for (std::size_t k = 0; k < powers.size(); ++k)
            powers[k] = static_cast<std::int64_t>(std::uint64_t{1} << k);
        const term table{b, b.constant(literal{shape{int64_type, std::vector<expr>{powers.size()}}, powers})};
        const term amount = term{b, inputs[1]}.to(int64_type);
        const term within = clamp(amount, 0, static_cast<double>(powers.size() - 1));
        // Both the product with 0 and the quotient by it are 0, as a shift beyond the type's width is.
        const term power = table.gather(0, within).to(x.type()) * equal(within, amount).to(x.type());
        if (Left)
            return (x * power).get();
        return (extends_sign ? where(x < 0, -1 - (-1 - x) / power, x / power) : x / power).get();
    }
};

const op_registration registered{shift<true>{}, shift<false>{}};

} // namespace
} // namespace ingot::op
