// The ops that hold two neighbours along an axis in a byte, as codes of 4 bits with the first in the low half.

#include "src/ops/expansion.hpp"
#include "src/ops/quantization.hpp"

namespace ingot::op {
namespace {

template <bool Floats>
struct along_axis {
    std::int64_t axis = -1;

    static auto reflect(auto& self) { return fields(field("axis", self.axis)); }

    /// The type of the codes that bytes of this type hold.
    static element_type code_type(element_type bytes) {
        if (bytes != uint8_type && (Floats || bytes != int8_type))
            fail("the input is of ", bytes, " but must be of uint8", Floats ? "" : " or int8");
        return Floats ? fp4e2m1_type : bytes == int8_type ? int4_type : uint4_type;
    }

    /// Swaps the axis with the last one.
    term swapped(builder& b, const term& x) const {
        std::vector<std::int64_t> order = identity_permutation(x.dims().size());
        const std::size_t along = normalize_axis(axis, order.size());
        std::swap(order[along], order.back());
        return {b, b.transpose(x.get(), order)};
    }
};

/// Values beyond the codes' range saturate.
template <bool Floats>
struct pack_pairs : along_axis<Floats> {
    static constexpr std::string_view name = Floats ? "pack_fp4" : "pack_int4";

    void check(const input_shapes& inputs) const {
        const shape& x = only_input(inputs, type_class::numbers);
        inputs.require(equal(x.dims()[normalize_axis(this->axis, x.ndim())] % 2, 0), "axis ", this->axis, " of ", x,
                       " must have an even length");
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const element_type bytes = Floats ? uint8_type : inputs[0]->type();
        const element_type code = this->code_type(bytes);
        term x = this->swapped(b, {b, inputs[0]});
        if (!Floats)
            x = clamp(x, round_to(code, -HUGE_VAL), round_to(code, HUGE_VAL));
        std::vector<expr> dims = x.dims();
        dims.back() = dims.back() / 2;
        const term pairs =
            x.to(code).then(bit_cast{uint4_type}).to(uint8_type).reshaped(join(dims, std::vector<expr>{2}));
        return this->swapped(b, (pairs.slice(-1, 0, 1) + pairs.slice(-1, 1, 2) * 16).reshaped(dims).to(bytes)).get();
    }
};

/// Integers keep their bytes' type, and floats become FP8.
template <bool Floats>
struct unpack_pairs : along_axis<Floats> {
    static constexpr std::string_view name = Floats ? "unpack_fp4" : "unpack_int4";

    static void check(const input_shapes& inputs) { only_input(inputs); }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const term x{b, inputs[0]};
        const term codes = this->swapped(b, x.to(uint8_type)).then(unpack{this->code_type(x.type())});
        return this->swapped(b, codes.to(Floats ? fp8e4m3fn_type : x.type())).get();
    }
};

const op_registration registered{composite<pack_pairs<false>>{}, composite<pack_pairs<true>>{},
                                 composite<unpack_pairs<false>>{}, composite<unpack_pairs<true>>{}};

} // namespace
} // namespace ingot::op
