// Fourier transforms, as matrix products in a wider type than the signal's.

#include "src/onnx/term.hpp"
#include "src/ops/shape_rules.hpp"

#include <numbers>

namespace ingot::onnx {
namespace {

using op::join;
using op::sublist;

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

/// Input 0 with a fixed last dimension. It is widened, because sums that cancel, as a constant signal's do, must come
/// out far below the signal's own rounding.
term signal_of(node& n, bool must_be_real) {
    term x = real_input(n, 0);
    const std::string rule = to_text("the last dimension of the signal ", n.input(0)->get_shape(), " must be 1",
                                     must_be_real ? "" : " or 2");
    if (x.dims().size() < 2)
        fail(rule, ", after one or more others");
    std::vector<expr> dims = x.dims();
    const expr parts = dims.back();
    const expr most = must_be_real ? 1 : 2;
    const expr fits = both(less(0, parts), less_equal(parts, most));
    if (refuted(fits))
        fail(rule);
    if (!parts.is_constant()) {
        dims.back() = most;
        x = {n, op::pad_to(n, n.checked(x.get(), fits, rule), dims)};
    }
    return size_of(n.input(0)->type()) < 4 ? x : x.to(double_type);
}

/// The rows of `x`, cut or filled up with zeros to `length`.
term resized(const term& x, const expr& length) {
    return x.then(op::pad{{0, 0, 0, 0, length - x.dims()[1], 0}}).reshaped({x.dims()[0], length, x.dims()[2]});
}

/// The real signal of `length` numbers whose first frequencies are `x`.
term from_one_side(node& n, const term& x, const expr& length) {
    const term frequency = positions(n, length).placed_at(0, 2);
    const term is_own_mirror = equal(frequency * 2 % length, 0);
    const term whole = resized(resized(x, length / 2 + 1), length);
    return transform{&n, true}(where(is_own_mirror, whole, whole * 2), length).slice(2, 0, 1);
}

term import_dft(node& n) {
    const bool inverse = n.flag("inverse");
    const bool onesided = n.flag("onesided");
    const term given = signal_of(n, onesided && !inverse);
    const std::size_t rank = given.dims().size();
    const integer_list axes = n.opset() < 20   ? integer_list{n.integer_or("axis", 1)}
                              : n.has_input(2) ? n.integers(2)
                                               : integer_list{-2};
    if (axes.size() != 1 || normalize_axis(axes[0], rank) == rank - 1)
        fail("the axis is ", axes, " but must be one number, and not the last dimension");
    integer_list order = identity_permutation(rank);
    std::swap(order[normalize_axis(axes[0], rank)], order[rank - 2]);
    const term moved{n, n.transpose(given.get(), order)};
    const std::vector<expr> lead = sublist(moved.dims(), 0, rank - 2);
    const term x = moved.reshaped({product(lead), moved.dims()[rank - 2], moved.dims().back()});

    const expr usual = onesided && inverse ? max(2 * (x.dims()[1] - 1), 0) : x.dims()[1];
    const expr length = n.has_input(1) ? n.length(1) : usual;
    if (refuted(less(0, length)))
        fail("the length of the transform must be at least 1");
    term y = onesided && inverse ? from_one_side(n, x, length)
                                 : transform{&n, inverse}(resized(x, length), onesided ? length / 2 + 1 : length);
    if (inverse)
        y = y / length;
    return term{n, n.transpose(y.reshaped(join(lead, sublist(y.dims(), 1))).get(), order)}.to(n.input(0)->type());
}

term import_stft(node& n) {
    const std::vector<expr> given = n.input(0)->dims();
    const bool onesided = n.flag("onesided", true);
    // Exporters leave out the last dimension of a real signal.
    const term x = given.size() == 2 ? real_input(n, 0).placed_at(0, 3).to(double_type) : signal_of(n, onesided);
    if (x.dims().size() != 3)
        fail("the signal is ", n.input(0)->get_shape(), " but must be [batch, length, 1 or 2]");
    const expr step = n.length(1);
    expr length = n.has_input(2) ? n.input_of_rank(2, 1)->dims()[0] : x.dims()[1];
    if (n.has_input(3))
        length = n.length(3);
    if (refuted(both(less(0, step), both(less(0, length), less_equal(length, x.dims()[1])))))
        fail("frames of ", length, " in steps of ", step, " do not fit the signal ", n.input(0)->get_shape());

    // A signal that is shorter than a frame, or a step of 0, is out of range for the gather.
    const expr count = max(x.dims()[1] - length, 0) / max(step, 1) + 1;
    const term starts = positions(n, count).placed_at(0, 2) * step + equal(step, 0) * x.dims()[1];
    term frames = x.gather(1, starts + positions(n, length));
    if (n.has_input(2))
        frames = frames * real_input(n, 2).to(x.type()).reshaped({length, 1});
    const expr kept = onesided ? length / 2 + 1 : length;
    return transform{&n, false}(frames.reshaped({x.dims()[0] * count, length, x.dims()[2]}), kept)
        .reshaped({x.dims()[0], count, kept, 2})
        .to(n.input(0)->type());
}

term import_mel_weight_matrix(node& n) {
    const expr bands = n.length(0);
    const expr length = n.length(1);
    const auto number = [&](std::size_t i) { return input_term(n, i).reshaped({}).to(double_type); };
    // The mel scale is a multiple of this logarithm.
    const term lowest = log(number(3) / 700 + 1);
    const term step = (log(number(4) / 700 + 1) - lowest) / (bands + 2);
    const auto bin_of = [&](double shift) {
        const term hertz = (exp((positions(n, bands).to(double_type) + shift) * step + lowest) - 1) * 700;
        return floor(hertz * (length + 1) / number(2));
    };
    const term low = bin_of(0);
    const term peak = bin_of(1);
    const term high = bin_of(2);
    const term bin = positions(n, length / 2 + 1).to(double_type).placed_at(0, 2);
    const term slope = where(bin < peak, (bin - low) / max(peak - low, 1), (high - bin) / max(high - peak, 1));
    return where(equal(bin, peak), 1, max(slope, 0)).to(element_type_of(n.integer_or("output_datatype", 1)));
}

const importer_registration registered{
    {"DFT", import_dft},
    {"MelWeightMatrix", import_mel_weight_matrix},
    {"STFT", import_stft},
};

} // namespace
} // namespace ingot::onnx
