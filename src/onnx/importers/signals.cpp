// Fourier transforms, and the filters that go with them.

#include "src/onnx/term.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/signals/dft.hpp"

namespace ingot::onnx {
namespace {

/// Input 0 with a fixed last dimension.
term signal_of(node& n, bool must_be_real) {
    term x = input_term(n, 0);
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
    return x;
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
    attributes how{{"axis", axes[0]}, {"inverse", inverse}, {"onesided", onesided}};
    if (n.has_input(1))
        how.push_back({"length", n.length(1)});
    return given.then(make_op("dft", how));
}

term import_stft(node& n) {
    const std::vector<expr> given = n.input(0)->dims();
    const bool onesided = n.flag("onesided", true);
    // Exporters leave out the last dimension of a real signal.
    const term signal = given.size() == 2 ? real_input(n, 0).placed_at(0, 3) : signal_of(n, onesided);
    if (!is_float(signal.type()))
        fail("the signal must be of floats, not ", signal.type());
    if (signal.dims().size() != 3)
        fail("the signal is ", n.input(0)->get_shape(), " but must be [batch, length, 1 or 2]");
    const expr step = n.length(1);
    expr length = n.has_input(2) ? n.input_of_rank(2, 1)->dims()[0] : signal.dims()[1];
    if (n.has_input(3))
        length = n.length(3);
    const term x = signal.to(op::transform_type(signal.type(), length));
    if (refuted(both(less(0, step), both(less(0, length), less_equal(length, x.dims()[1])))))
        fail("frames of ", length, " in steps of ", step, " do not fit the signal ", n.input(0)->get_shape());

    // A signal that is shorter than a frame, or a step of 0, is out of range for the gather.
    const expr count = max(x.dims()[1] - length, 0) / max(step, 1) + 1;
    const term starts = positions(n, count).placed_at(0, 2) * step + equal(step, 0) * x.dims()[1];
    term frames = x.gather(1, starts + positions(n, length));
    if (n.has_input(2))
        frames = frames * real_input(n, 2).to(x.type()).reshaped({length, 1});
    const expr kept = onesided ? length / 2 + 1 : length;
    return op::fourier_transform(n, frames.reshaped({x.dims()[0] * count, length, x.dims()[2]}), kept)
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
