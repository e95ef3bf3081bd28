// Fast Fourier transforms of mixed radix, in which the butterflies of a stage are one matrix product. So every target
// can run them with the kernels that it has.

#include "src/ops/signals/dft.hpp"
#include "src/ops/expansion.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <cmath>
#include <complex>
#include <numbers>

namespace ingot::op {
namespace {

/// A larger radix takes more arithmetic, and a smaller one more passes over memory.
constexpr std::int64_t largest_radix = 32;
/// The matrix of a longer butterfly, for a prime or a symbolic length, is never stored.
constexpr std::int64_t longest_product = 2048;

/// Lengths that a GPU's block may take whole: those with small factors only.
bool suits_fft(const expr& length) {
    constexpr std::int64_t longest = 32768;
    constexpr std::int64_t shortest = 8;
    std::int64_t rest = length.is_constant() ? length.constant() : 0;
    if (rest < shortest || rest > longest)
        return false;
    for (const std::int64_t prime : {2, 3, 5, 7})
        while (rest % prime == 0)
            rest /= prime;
    return rest == 1;
}

/// A factor of `length` that leaves as few stages as may be, of about equal radix.
expr radix_of(const expr& length) {
    if (!length.is_constant() || length.constant() <= largest_radix)
        return length;
    const auto count = static_cast<double>(length.constant());
    const double even = std::pow(count, 1 / std::ceil(std::log2(count) / std::log2(largest_radix))) - 0.5;
    std::int64_t best = 1;
    for (std::int64_t factor = 2; factor <= (best == 1 ? longest_product : largest_radix); ++factor)
        if (length.constant() % factor == 0 && (best == 1 || static_cast<double>(best) < even))
            best = factor;
    return best == 1 ? length : best;
}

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

    /// [length, kept, parts, 2]: the first frequencies of a transform of real or complex numbers.
    term matrix(const expr& length, const expr& kept, const expr& parts, element_type type) const {
        return rotations(positions(*b, length).placed_at(0, 2) * positions(*b, kept), length, type).slice(2, 0, parts);
    }

    term multiplied(const term& left, const term& right) const { return {*b, b->add(dot{}, left.get(), right.get())}; }

    /// Transforms the columns of `x` [1 or 2, length, columns], and gives [2, kept, columns].
    term butterflies(const term& x, const expr& kept) const {
        const expr parts = x.dims()[0];
        const expr length = x.dims()[1];
        const expr columns = x.dims()[2];
        const term factors = matrix(length, kept, parts, x.type()).then(transpose{{3, 1, 2, 0}});
        // A product's operand is stored, while a sum makes its terms as it goes.
        const term sums =
            proved(less_equal(length, longest_product))
                ? multiplied(factors.reshaped({2 * kept, parts * length}), x.reshaped({parts * length, columns}))
                : (factors.placed_at(0, 5) * x).sum({2, 3});
        return sums.reshaped({2, kept, columns});
    }

    /// The first `kept` frequencies.
    term operator()(const term& x, const expr& kept) const {
        const expr count = x.dims()[0];
        const expr parts = x.dims()[2];
        expr length = x.dims()[1];
        if (radix_of(length) == length && proved(less_equal(length, longest_product))) {
            const term factors = matrix(length, kept, parts, x.type()).then(transpose{{0, 2, 1, 3}});
            return multiplied(x.reshaped({count, length * parts}), factors.reshaped({length * parts, kept * 2}))
                .reshaped({count, kept, 2});
        }

        // Stockham's order: `rest` is [1 or 2, length, done, count], with the frequencies found so far along `done`.
        term rest = x.then(stored_transpose{{2, 1, 0}});
        expr done = 1;
        for (expr radix = radix_of(length); radix != length; radix = radix_of(length)) {
            const expr shorter = length / radix;
            const term sums = butterflies(rest.reshaped({rest.dims()[0], radix, shorter * done * count}), radix)
                                  .reshaped({2, radix, shorter, done * count});
            const term twiddles =
                rotations(positions(*b, radix).placed_at(0, 2) * positions(*b, shorter), length, x.type())
                    .then(transpose{{2, 3, 0, 1}});
            const auto share = [&](int part) {
                return sums.slice(0, part, part + 1) *
                       twiddles.slice(0, part, part + 1).reshaped({2, radix, shorter, 1});
            };
            rest = (share(0) + share(1)).then(stored_transpose{{0, 2, 1, 3}});
            length = shorter;
            done = done * radix;
        }
        const expr needed = ceil_div(kept, done);
        const term all = butterflies(rest.reshaped({rest.dims()[0], length, done * count}), needed);
        return term{*b, crop_to(*b, all.reshaped({2, needed * done, count}).get(), {2, kept, count})}.then(
            transpose{{2, 1, 0}});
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
    return fourier_transform(b, where(is_own_mirror, whole, whole * 2), length, true).slice(2, 0, 1);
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
        const term moved = term{b, b.transpose(inputs[0], order)};
        const std::vector<expr> lead = sublist(moved.dims(), 0, rank - 2);
        const expr given = moved.dims()[rank - 2];
        const expr points = length.value_or(onesided && inverse ? max(2 * (given - 1), 0) : given);
        const term x =
            moved.to(transform_type(moved.type(), points)).reshaped({product(lead), given, moved.dims().back()});
        if (refuted(less(0, points)))
            fail("the length of the transform must be at least 1");
        term y = onesided && inverse
                     ? from_one_side(b, x, points)
                     : fourier_transform(b, resized(x, points), onesided ? points / 2 + 1 : points, inverse);
        if (inverse)
            y = y / points;
        return b.convert(b.transpose(y.reshaped(join(lead, sublist(y.dims(), 1))).get(), order), inputs[0]->type());
    }
};

const op_registration registered{expanding<dft>{}, fft{}};

} // namespace

shape fft::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(2);
    expect_rank(inputs, 0, 3);
    const std::vector<expr>& dims = input_of(inputs, 0, type_class::floats).dims();
    if (!dims[1].is_constant() || (dims[2] != 1 && dims[2] != 2) || inputs[1] != inputs[0].with_dims({dims[1], 2}))
        fail("the rows ", inputs[0], " must be [count, a fixed length, 1 or 2], and the roots ", inputs[1],
             " [length, 2]");
    inputs.require(both(less_equal(0, kept), less_equal(kept, dims[1])), "'kept' must be from 0 to the length");
    return inputs[0].with_dims({dims[0], kept, 2});
}

instruction_ref fft::decompose(builder& b, const input_refs& inputs) const {
    return transform{&b, inverse}(term{b, widen(b, inputs[0])}, kept).to(inputs[0]->type()).get();
}

element_type transform_type(element_type signal, const expr& length) {
    return size_of(signal) < 4 || (signal == float_type && suits_fft(length)) ? float_type : double_type;
}

term fourier_transform(builder& b, const term& rows, const expr& kept, bool inverse) {
    const expr length = rows.dims()[1];
    if (rows.type() != float_type || !suits_fft(length))
        return transform{&b, inverse}(rows, kept);
    std::vector<float> roots;
    for (std::int64_t k = 0; k < length.constant(); ++k) {
        // Whole quarter turns are exact.
        const std::int64_t quarters = 4 * k / length.constant();
        std::complex<double> root =
            std::polar(1.0, std::numbers::pi / 2 * static_cast<double>(4 * k % length.constant()) /
                                static_cast<double>(length.constant()));
        for (std::int64_t i = 0; i < quarters; ++i)
            root = {-root.imag(), root.real()};
        roots.insert(roots.end(),
                     {static_cast<float>(root.real()), static_cast<float>(inverse ? root.imag() : -root.imag())});
    }
    return {b, b.add(fft{kept, inverse}, rows.get(), b.constant(literal{shape{float_type, {length, 2}}, roots}))};
}

} // namespace ingot::op
