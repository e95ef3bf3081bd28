// MIGraphX's elementwise ops and attributes, as formulas of the others.

#include "src/ops/expansion.hpp"

#include <limits>

namespace ingot::op {
namespace {

template <std::size_t Inputs, type_class Types = type_class::numbers>
struct elementwise {
    static value attributes() { return {{"pointwise", true}}; }

    static void check(const input_shapes& inputs) {
        inputs.expect_count(Inputs);
        common_input(inputs, Types);
    }
};

/// (x, slope)
struct prelu : elementwise<2> {
    static constexpr std::string_view name = "prelu";

    static instruction_ref decompose(builder& b, const input_refs& inputs) {
        const term x{b, inputs[0]};
        return where(x < 0, x * term{b, inputs[1]}, x).get();
    }
};

struct sqdiff : elementwise<2> {
    static constexpr std::string_view name = "sqdiff";

    static instruction_ref decompose(builder& b, const input_refs& inputs) {
        const term difference = term{b, widen(b, inputs[0])} - term{b, widen(b, inputs[1])};
        return (difference * difference).to(inputs[0]->type()).get();
    }
};

/// A comparison that gives 1 or 0 in its inputs' type.
struct typed_comparison : elementwise<2, type_class::any> {
    std::string_view op;
    bool keep_type = false;

    std::string_view name() const { return op; }
    static auto reflect(auto& self) { return fields(field("keep_type", self.keep_type)); }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        return b.convert(b.add(make_op(op), inputs), inputs[0]->type());
    }
};

/// `min` and `max` in which NaN loses to a number, and `relu` and `sign` that take it as 0.
template <std::size_t Inputs>
struct without_nan : elementwise<Inputs> {
    std::string_view op;
    bool propagate_nan = true;

    std::string_view name() const { return op; }
    static auto reflect(auto& self) { return fields(field("propagate_nan", self.propagate_nan)); }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        input_refs numbers = inputs;
        for (std::size_t i = 0; i < Inputs && is_float(inputs[i]->type()); ++i) {
            const term x{b, inputs[i]};
            numbers[i] =
                where(term::call("isnan", {x}), Inputs == 1 ? term{0.0} : term{b, inputs[Inputs - 1 - i]}, x).get();
        }
        return b.add(make_op(op), numbers);
    }
};

/// The highest whole number that the type holds, up to that of uint64.
std::uint64_t highest_integer(element_type type) {
    constexpr std::uint64_t all = std::numeric_limits<std::uint64_t>::max();
    if (is_float(type))
        return format_of(type).largest >= 0x1p64 ? all : static_cast<std::uint64_t>(format_of(type).largest);
    return all >> (64 - bit_width_of(type) + (is_signed(type) ? 1 : 0));
}

/// A `convert` that takes a finite value beyond the target's range to the nearest end of that.
struct clamping_convert : elementwise<1, type_class::any> {
    static constexpr std::string_view name = "convert";
    convert plain;
    bool clamps = false;

    static auto reflect(auto& self) {
        return std::tuple_cat(convert::reflect(self.plain), fields(field("clamp", self.clamps)));
    }

    term in_range(builder& b, const term& input) const {
        const element_type to = plain.target_type;
        const term x = input.to(is_integer(input.type()) && is_storage_only(input.type()) ? int8_type
                                                                                          : compute_type(input.type()));
        if (to == bool_type)
            return x > 0;
        if (is_integer(x.type())) {
            const std::uint64_t highest = std::min(highest_integer(x.type()), highest_integer(to));
            return clamp(x, is_signed(to) ? round_to(to, is_float(to) ? -format_of(to).largest : -HUGE_VAL) : 0,
                         {b, b.constant(literal{shape{x.type()}, {highest}})});
        }
        if (!is_float(to) || format_of(to).largest >= format_of(input.type()).largest)
            return input;
        return where(abs(x) < HUGE_VAL, clamp(x, -format_of(to).largest, format_of(to).largest), x);
    }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        plain.compute_shape(shapes_of(inputs));
        const term x{b, inputs[0]};
        return (x.type() == bool_type ? x : in_range(b, x)).then(plain).get();
    }
};

const op_registration registered{composite<prelu>{}, composite<sqdiff>{}};

const op_respelling respelled[] = {
    respell(expanding<clamping_convert>{}, "clamp"),
    respell(expanding<typed_comparison>{{.op = "equal"}}, "keep_type"),
    respell(expanding<typed_comparison>{{.op = "less"}}, "keep_type"),
    respell(expanding<typed_comparison>{{.op = "greater"}}, "keep_type"),
    respell(expanding<without_nan<2>>{{.op = "min"}}, "propagate_nan"),
    respell(expanding<without_nan<2>>{{.op = "max"}}, "propagate_nan"),
    respell(expanding<without_nan<1>>{{.op = "relu"}}, "propagate_nan"),
    respell(expanding<without_nan<1>>{{.op = "sign"}}, "propagate_nan"),
};

} // namespace
} // namespace ingot::op
