// Fourier transforms, as matrix products in a wider type than the signal's.

#include "src/ops/signals/dft.hpp"
#include "src/ops/expansion.hpp"

#include <numbers>

namespace ingot::op {
namespace {

/// A transform up to this length is one product. A longer one is split by a factor of its length, if it has one.
constexpr std::int64_t longest_product = 512;

/// Transforms rows [count, length, 1 or 2] of real or complex numbers, and does not scale them.
struct transform {
    builder* b;
    bool inverse;

    /// e^(-2 pi i turn / length), or its conjugate, as [..., 2, 2]: what the real and the imaginary part of a number
    /// add to those of the product. The angles come from a table, so that they are reduced exactly.
    term rotations(const term& turn, const expr& length, element_type type) const {
        const term angle = positions(*b, length).to(double_type) * ((inverse ? 2 : -2) * std::numbers::pi) / length;
        const term cosine = cos(angle).placed_at(0, 2);
        const term sine = term::call("sin", {angle}).placed_at(0, 2);
        const term table{*b, b->add(op::concat{1}, cosine.get(), sine.get(), (-sine).get(), cosine.get())};
        return table.to(type).reshaped({length, 2, 2}).gather(0, turn % length);
    }

    term directly(const term& x, const expr& kept) const {
        const expr count = x.dims()[0];
        const expr length = x.dims()[1];
        const expr parts = x.dims()[2];
        const term matrix = rotations(positions(*b, length).placed_at(0, 2) * positions(*b, kept), length, x.type())
                                .slice(2, 0, parts)
                                .then(op::transpose{{0, 2, 1, 3}});
        // A product's operand is stored, while a sum makes its terms as it goes.
        if (!proved(less_equal(length, 4 * longest_product)))
            return (x.placed_at(0, 5) * matrix).sum({1, 2}).reshaped({count, kept, 2});
        return term{*b, b->add(op::dot{}, x.reshaped({count, length * parts}).get(),
                               matrix.reshaped({length * parts, kept * 2}).get())}
            .reshaped({count, kept, 2});
    }

    /// The largest factor that is at most the root of `length`, and short enough for one product.
    static std::int64_t factor_of(std::int64_t length) {
        std::int64_t best = 1;
        for (std::int64_t factor = 2; factor <= longest_product && factor * factor <= length; ++factor)
            best = length % factor == 0 ? factor : best;
        return best;
    }

    /// The first `kept` frequencies.
    term operator()(const term& x, const expr& kept) const {
        const expr count = x.dims()[0];
        const expr length = x.dims()[1];
        const std::int64_t first = length.is_constant() ? factor_of(length.constant()) : 1;
        if (first == 1 || length.constant() <= longest_product)
            return directly(x, kept);

        // One step of Cooley and Tukey's method.
        const expr second = length / first;
        const expr parts = x.dims()[2];
        const term columns = x.reshaped({count, first, second, parts}).then(op::transpose{{0, 2, 1, 3}});
        const term inner = directly(columns.reshaped({count * second, first, parts}), first);
        const term twiddles = rotations(positions(*b, second).placed_at(0, 2) * positions(*b, first), length, x.type());
        const term shares = inner.reshaped({count, second, first, 2, 1}) * twiddles;
        const term rows = (shares.slice(3, 0, 1) + shares.slice(3, 1, 2))
                              .reshaped({count, second, first, 2})
                              .then(op::transpose{{0, 2, 1, 3}});
        return (*this)(rows.reshaped({count * first, second, 2}), second)
            .reshaped({count, first, second, 2})
            .then(op::transpose{{0, 2, 1, 3}})
            .reshaped({count, length, 2})
            .slice(1, 0, kept);
    }
};

/// The rows of `x`, cut or filled up with zeros to `length`.
term resized(const term& x, const expr& length) {
    return x.then(op::pad{{0, 0, 0, 0, length - x.dims()[1], 0}}).reshaped({x.dims()[0], length, x.dims()[2]});
}

/// The real signal of `length` numbers whose first frequencies are `x`.
term from_one_side(builder& b, const term& x, const expr& length) {
    const term frequency = positions(b, length).placed_at(0, 2);
    const term is_own_mirror = equal(frequency * 2 % length, 0);
    const term whole = resized(resized(x, length / 2 + 1), length);
    return transform{&b, true}(where(is_own_mirror, whole, whole * 2), length).slice(2, 0, 1);
}

/// ONNX's DFT. The last dimension is 1 for real numbers, and 2 for complex ones.
struct dft {
    static constexpr std::string_view name = "dft";
    std::int64_t axis = -2;
    bool inverse = false;
    bool onesided = false;
    std::optional<expr> length;

    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("inverse", self.inverse), field("onesided", self.onesided),
                      field("length", self.length));
    }

    void check(const input_shapes& inputs) const {
        inputs.expect_count(1);
        input_of(inputs, 0, type_class::floats);
        const std::vector<expr>& dims = inputs[0].dims();
        const bool must_be_real = onesided && !inverse;
        if (dims.size() < 2 || (dims.back() != 1 && (must_be_real || dims.back() != 2)))
            fail("the last dimension of the signal ", inputs[0], " must be 1", must_be_real ? "" : " or 2",
                 ", after one or more others");
        if (normalize_axis(axis, dims.size()) == dims.size() - 1)
            fail("the axis must not be the last dimension");
    }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        const std::size_t rank = inputs[0]->dims().size();
        std::vector<std::int64_t> order = identity_permutation(rank);
        std::swap(order[normalize_axis(axis, rank)], order[rank - 2]);
        const term moved = term{b, b.transpose(inputs[0], order)}.to(transform_type(inputs[0]->type()));
        const std::vector<expr> lead = sublist(moved.dims(), 0, rank - 2);
        const term x = moved.reshaped({product(lead), moved.dims()[rank - 2], moved.dims().back()});

        const expr points = length.value_or(onesided && inverse ? max(2 * (x.dims()[1] - 1), 0) : x.dims()[1]);
        if (refuted(less(0, points)))
            fail("the length of the transform must be at least 1");
        term y = onesided && inverse ? from_one_side(b, x, points)
                                     : transform{&b, inverse}(resized(x, points), onesided ? points / 2 + 1 : points);
        if (inverse)
            y = y / points;
        return b.convert(b.transpose(y.reshaped(join(lead, sublist(y.dims(), 1))).get(), order), inputs[0]->type());
    }
};

const op_registration registered{expanding<dft>{}};

} // namespace

term fourier_transform(builder& b, const term& rows, const expr& kept) { return transform{&b, false}(rows, kept); }

} // namespace ingot::op
