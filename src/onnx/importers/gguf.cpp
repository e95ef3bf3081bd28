// DequantizePacked: the block formats of GGUF files. Each is a formula over the fields of one block.

#include "src/onnx/term.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <array>

namespace ingot::onnx {
namespace {

term real(const term& x) { return x.to(float_type); }

/// The input as one row of bytes for each block. Every field is a row too.
class block_rows {
public:
    block_rows(node& n, const term& rows) : node_(&n), rows_(rows), count_(rows.dims()[0]) {}

    term bytes(int first, int count) const { return rows_.slice(1, first, first + count); }
    term signed_bytes(int first, int count) const { return real(bytes(first, count).to(int8_type)); }
    term half(int first) const { return real(word(first, uint16_type).then(op::bit_cast{half_type})); }
    term single(int first) const { return word(first, uint32_type).then(op::bit_cast{float_type}); }

    /// The fields of `bits` bits in some bytes. Each `run` bytes give all their lowest fields, then all the next ones.
    term fields(int first, int count, int bits, int run) const {
        const std::vector<expr> dims{count_, count / run, 8 / bits, run};
        const term source = bytes(first, count).reshaped({count_, count / run, 1, run}).broadcast(dims);
        const term places = positions(*node_, 8 / bits).to(uint8_type).reshaped({8 / bits, 1}).broadcast(dims);
        return term{*node_, node_->add(op::extract_bits{bits}, source.get(), places.get())}.reshaped(
            {count_, count * 8 / bits});
    }
    term codes(int first, int count, int bits, int run) const { return real(fields(first, count, bits, run)); }

    /// Each of the first `places` digits in base 3 of the fractions that some bytes are, one place after the other.
    term trits(int first, int count, int places) const {
        const term powers = table({1, 3, 9, 27, 81}).slice(0, 0, places).to(uint8_type).reshaped({places, 1});
        const term shifted = bytes(first, count).reshaped({count_, 1, count}) * powers;
        return floor(real(shifted) * (3.0 / 256)).reshaped({count_, count * places});
    }

    /// Each element of a row, `times` times.
    term repeated(const term& x, int times) const {
        const expr& length = x.dims()[1];
        return x.reshaped({count_, length, 1}).broadcast({count_, length, times}).reshaped({count_, length * times});
    }
    term joined(const std::vector<term>& parts) const {
        op::input_refs inputs;
        for (const term& part : parts)
            inputs.push_back(part.get());
        return {*node_, node_->add(op::concat{1}, inputs)};
    }
    term table(const std::vector<double>& values) const {
        return {*node_, node_->constant(literal{shape{float_type, std::vector<expr>{values.size()}}, values})};
    }

private:
    term word(int first, element_type type) const {
        term sum = bytes(first, 1).to(type);
        for (int i = 1; i < static_cast<int>(size_of(type)); ++i)
            sum = sum + bytes(first + i, 1).to(type) * static_cast<double>(1 << 8 * i);
        return sum;
    }

    node* node_;
    term rows_;
    expr count_;
};

term five_bit_codes(const block_rows& b, int first) {
    return b.codes(first + 4, 16, 4, 16) + b.codes(first, 4, 1, 1) * 16;
}

term nonlinear_codes(const block_rows& b, int first, int count) {
    return b.table({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113})
        .gather(0, b.fields(first, count, 4, 16));
}

/// These formats have no negative zero.
term fp4_codes(const block_rows& b, int first, int count, int run) {
    return real(b.fields(first, count, 4, run).to(uint4_type).then(op::bit_cast{fp4e2m1_type})) + 0;
}

/// Q4_K and Q5_K have eight scales and eight offsets of 6 bits, in the 12 bytes from 4 on.
term with_six_bit_scales(const block_rows& b, const term& codes) {
    const auto eight = [&](int which) {
        const term own = real(b.bytes(4 + 4 * which, 4));
        const term top = floor(own * (1.0 / 64));
        return b.joined({own - top * 64, b.codes(12, 4, 4, 4).slice(1, 4 * which, 4 * which + 4) + top * 16});
    };
    return b.repeated(b.half(0) * eight(0), 32) * codes - b.repeated(b.half(2) * eight(1), 32);
}

term q2_k(const block_rows& b) {
    const term nibbles = b.codes(0, 16, 4, 16);
    return b.repeated(b.half(80) * nibbles.slice(1, 0, 16), 16) * b.codes(16, 64, 2, 32) -
           b.repeated(b.half(82) * nibbles.slice(1, 16, 32), 16);
}

term q3_k(const block_rows& b) {
    const term scales = b.codes(96, 8, 4, 8) + b.codes(104, 4, 2, 4) * 16 - 32;
    return b.repeated(b.half(108) * scales, 16) * (b.codes(32, 64, 2, 32) + b.codes(0, 32, 1, 32) * 4 - 4);
}

term q6_k(const block_rows& b) {
    return b.repeated(b.half(208) * b.signed_bytes(192, 16), 16) *
           (b.codes(0, 128, 4, 64) + b.codes(128, 64, 2, 32) * 16 - 32);
}

term iq4_xs(const block_rows& b) {
    const term scales = b.codes(4, 4, 4, 1) + b.codes(2, 2, 2, 1) * 16 - 32;
    return b.repeated(b.half(0) * scales, 32) * nonlinear_codes(b, 8, 128);
}

term tq1_0(const block_rows& b) {
    return b.half(52) * (b.joined({b.trits(0, 32, 5), b.trits(32, 16, 5), b.trits(48, 4, 4)}) - 1);
}

/// The scale's code 255 is 2^128 here, not NaN.
term mxfp4(const block_rows& b) {
    const term code = b.bytes(0, 1);
    const term scale = real(min(code, 254).then(op::bit_cast{fp8e8m0_type}));
    return scale * (fp4_codes(b, 1, 16, 16) * (real(equal(code, 255)) + 1));
}

/// The scales are e4m3 with no sign, whose NaN is 0 and, with the top bit set, 480.
term nvfp4(const block_rows& b) {
    const term code = b.bytes(0, 4);
    const term magnitude = real((code % 128).then(op::bit_cast{fp8e4m3fn_type}));
    const term scale = where(equal(code, 127), 0, where(equal(code, 255), 480, magnitude));
    return b.repeated(scale, 16) * fp4_codes(b, 4, 32, 8);
}

struct block_format {
    std::string_view name;
    std::int64_t elements;
    std::int64_t bytes;
    term (*decode)(const block_rows&);
};

using rows = const block_rows&;
constexpr auto formats = std::to_array<block_format>({
    {"gguf:q1_0", 128, 18, [](rows b) { return b.half(0) * (b.codes(2, 16, 1, 1) * 2 - 1); }},
    {"gguf:q2_0", 64, 18, [](rows b) { return b.half(0) * (b.codes(2, 16, 2, 1) - 1); }},
    {"gguf:q4_0", 32, 18, [](rows b) { return b.half(0) * (b.codes(2, 16, 4, 16) - 8); }},
    {"gguf:q4_1", 32, 20, [](rows b) { return b.half(0) * b.codes(4, 16, 4, 16) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](rows b) { return b.half(0) * (five_bit_codes(b, 2) - 16); }},
    {"gguf:q5_1", 32, 24, [](rows b) { return b.half(0) * five_bit_codes(b, 4) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](rows b) { return b.half(0) * b.signed_bytes(2, 32); }},
    {"gguf:q8_1", 32, 36, [](rows b) { return b.half(0) * b.signed_bytes(4, 32); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, [](rows b) { return with_six_bit_scales(b, b.codes(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](rows b) { return with_six_bit_scales(b, b.codes(48, 128, 4, 32) + b.codes(16, 32, 1, 32) * 16); }},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](rows b) { return b.single(0) * b.signed_bytes(4, 256); }},
    {"gguf:iq4_nl", 32, 18, [](rows b) { return b.half(0) * nonlinear_codes(b, 2, 16); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, [](rows b) { return b.half(64) * (b.codes(0, 64, 2, 32) - 1); }},
    {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},
});

term import_dequantize_packed(node& n) {
    const auto name = n.required<std::string>("format");
    const auto* format = std::ranges::find(formats, name, &block_format::name);
    if (format == formats.end())
        refuse("the format '", name, "' is not supported; of the IQ formats, only iq4_nl and iq4_xs are");
    const shape result{element_type_of(n.integer_or("output_dtype", 1)), n.required<integer_list>("shape")};
    if (compute_type(result.type()) != float_type && result.type() != double_type)
        fail("'output_dtype' is ", result.type(), " but must be a floating-point type");
    if (result.ndim() == 0 || result.dims().back() % format->elements != 0)
        fail("'shape' is ", result.dims(), " but must end in a multiple of ", format->elements);
    const term bytes{n, n.input_of_rank(0, 1)};
    const expr count = result.element_count() / format->elements;
    if (bytes.type() != uint8_type || refuted(equal(bytes.dims()[0], count * format->bytes)))
        fail("the input is ", bytes.get()->get_shape(), " but must be uint8[", count * format->bytes, "]");
    return format->decode({n, bytes.reshaped({count, format->bytes})}).reshaped(result.dims()).to(result.type());
}

const importer_registration registered{{"DequantizePacked", import_dequantize_packed}};

} // namespace
} // namespace ingot::onnx
