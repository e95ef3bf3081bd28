#include "targets/gpu/tile/dequantizer.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/base/expr_node.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/quantization.hpp"
#include "targets/codegen/arithmetic.hpp"
#include "targets/gpu/block.hpp"
#include "targets/gpu/tile/code_order.hpp"
#include "targets/kernel/pairs.hpp"
#include <ingot/kernel_math.hpp>

#include <algorithm>
#include <cmath>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

constexpr std::uint32_t negative = 0x8000;

bool converts_small_integer(instruction_ref ins) {
    return ins->is<op::convert>() && is_integer(ins->input(0)->type()) && size_of(ins->input(0)->type()) == 1;
}

/// One lane of a vector of 16-bit elements, in both halves of a word.
value doubled(const value& x, int lane) { return bitcast(splat(extract(x, lane), 2), uint32_type); }

std::uint32_t in_both_halves(std::uint32_t bits) { return bits | bits << 16U; }

} // namespace

std::optional<dequantizer> dequantizer::find(const kernel::machine& target, instruction_ref weights) {
    dequantizer found;
    found.type_ = weights->type();
    if (!kernel::has_pair_arithmetic(target, found.type_) || !found.match(weights))
        return std::nullopt;
    found.run_ = found.shared_run(found.vector_depth());
    return found.run_ >= found.least_depth() ? std::optional{found} : std::nullopt;
}

std::optional<dequantizer> dequantizer::find_rounded(instruction_ref weights) {
    dequantizer found;
    found.is_rounded_ = true;
    return weights->type() == int8_type && found.match(weights) ? std::optional{found} : std::nullopt;
}

bool dequantizer::match(instruction_ref weights) {
    symbols_ = index_symbols("#weight", weights->dims());
    depth_ = weights->dims().end()[-2];
    const graph_element operand = graph_element{weights, symbols_}.before_views();
    if (!operand.ins->is<op::convert>() || (is_rounded_ && operand.input(0).ins->name() != "nearbyint"))
        return false;
    const graph_element scaled = is_rounded_ ? operand.input(0).input(0) : operand.input(0);
    if (scaled.ins->name() != "mul" || scaled.ins->type() != float_type)
        return false;
    const std::size_t side = match_scale(scaled.input(1)) ? 0 : 1;
    if (!match_scale(scaled.input(1 - side)))
        return false;
    const graph_element centered = scaled.input(side);
    if (centered.ins->name() != "sub")
        return match_codes(centered);
    return match_codes(centered.input(0)) && match_zero(centered.input(1));
}

bool dequantizer::match_codes(const graph_element& codes) {
    if (!converts_small_integer(codes.ins))
        return false;
    bytes_ = codes.input(0);
    bits_ = bit_width_of(bytes_.ins->type());
    is_signed_ = is_signed(bytes_.ins->type());
    if (bits_ == 8)
        return bits_ <= format_of(type_).mantissa_bits;
    if (!bytes_.ins->is<op::convert>())
        return false;
    const graph_element field = bytes_.input(0);
    if (!field.ins->is<op::extract_bits>() || field.ins->as<op::extract_bits>().bits != bits_)
        return false;
    fields_ = field.ins;
    bytes_ = field.input(0);

    // The fields must be those of `unpack`: a byte's, from the lowest on.
    const graph_element places = field.input(1);
    if (!places.ins->is<op::convert>() || !places.input(0).ins->is<op::iota>())
        return false;
    const int in_byte = 8 / bits_;
    const expr lane = codegen::index_values::lane(in_byte);
    return match_interleaved(places.input(0)) ||
           (is_shared_by(bytes_, in_byte) &&
            index_for(places.input(0), expr::index("#run", depth_ / in_byte) * in_byte + lane).at(0) == lane);
}

bool dequantizer::match_interleaved(const graph_element& places) {
    constexpr int depth = code_order::depth;
    if (bits_ != 4 || depth_ % depth != 0)
        return false;
    const code_order order{is_rounded_ ? int8_type : type_};
    const expr first = expr::index("#run", depth_ / depth) * depth;
    for (int k = 0; k < depth; ++k) {
        tensor_index wanted = index_for(bytes_, 0);
        wanted.back() = wanted.back() + first / 2 + order.nibble_of(k) / 2;
        tensor_index found = index_for(bytes_, first + k);
        std::ranges::transform(found, found.begin(), [](const expr& each) { return recombine(each); });
        if (found != wanted || index_for(places, first + k).at(0) != order.nibble_of(k) % 2)
            return false;
    }
    const expr k = symbols_.end()[-2];
    bytes_.index = index_for(bytes_, 0);
    bytes_.index.back() = bytes_.index.back() + k / 2;
    return is_interleaved_ = true;
}

bool dequantizer::has_whole_rows() const {
    if (bits_ != 4 || depth_ % code_order::depth != 0)
        return false;
    const expr byte = expr::index("#byte", depth_ / 2);
    const expr start =
        recombine(offset_in(bytes_.ins, identity_permutation(bytes_.index.size()), index_for(bytes_, 2 * byte))) - byte;
    return !start.depends_on(byte) && start % (depth_ / 2) == 0 &&
           bytes_.ins->get_shape().element_count() % (depth_ / 2) == 0;
}

// A zero point must be one of the codes, so that it is raised in the same way.
bool dequantizer::match_zero(const graph_element& zero) {
    if (const std::optional<double> only = uniform_value(zero.ins)) {
        only_zero_ = *only;
        return *only == std::floor(*only) && *only + bias() >= 0 && *only + bias() < 1 << bits_;
    }
    if (!converts_small_integer(zero.ins))
        return false;
    zero_ = zero.input(0);
    return bit_width_of(zero_.ins->type()) == bits_ && is_signed(zero_.ins->type()) == is_signed_;
}

bool dequantizer::match_scale(const graph_element& scale) {
    scale_ = scale;
    if (const std::optional<double> only = uniform_value(scale.ins))
        return round_to(type_, *only) == *only;
    if (!scale.ins->is<op::convert>())
        return false;
    scale_ = scale.input(0);
    return scale_.ins->type() == type_;
}

tensor_index dequantizer::index_at(const graph_element& part, const tensor_index& at) const {
    tensor_index index = part.index;
    for (expr& each : index)
        for (std::size_t i = 0; i < symbols_.size(); ++i)
            if (!symbols_[i].is_constant())
                each = each.substitute(symbols_[i], at[i]);
    return index;
}

tensor_index dequantizer::index_for(const graph_element& part, const expr& k) const {
    tensor_index at = symbols_;
    at.end()[-2] = k;
    return index_at(part, at);
}

bool dequantizer::is_shared_by(const graph_element& part, int count) const {
    const expr lane = codegen::index_values::lane(count);
    return count == 1 || std::ranges::none_of(index_for(part, expr::index("#run", depth_ / count) * count + lane),
                                              [&](const expr& each) { return each.depends_on(lane); });
}

int dequantizer::run_of(const graph_element& part, int most) const {
    int run = lanes_dividing(depth_, most);
    while (!is_shared_by(part, run))
        run /= 2;
    return run;
}

int dequantizer::shared_run(int most) const { return run_of(zero_, run_of(scale_, most)); }

bool dequantizer::has_packed_zeros() const {
    if (zero_.ins == nullptr || !zero_.ins->is<op::convert>())
        return false;
    const auto* field = zero_.input(0).ins->get_operator().get_if<op::extract_bits>();
    return field != nullptr && field->bits == bits_;
}

std::uint32_t dequantizer::raising(int low) const {
    const float_format& format = format_of(type_);
    const auto power = static_cast<std::uint32_t>(format.bias + format.mantissa_bits - low) << format.mantissa_bits;
    return power | static_cast<std::uint32_t>(bias()) << low;
}

value dequantizer::every(codegen::emitter& body, const graph_element& part, const codegen::position& first, int depth,
                         int step) const {
    const int lanes = std::max(depth / step, 1);
    tensor_index at = first.index;
    at.end()[-2] = at.end()[-2] + codegen::index_values::lane(lanes) * step;
    return splat(body.compute_stored(part.ins, {index_at(part, at), first.valid}), lanes);
}

value dequantizer::unpack_zeros(const value& bytes, const value& places) const {
    return ((bytes >> (places * bits_ & 7) & ((1 << bits_) - 1)) ^ bias()) - bias();
}

values dequantizer::load(codegen::emitter& body, const codegen::position& first, int depth) const {
    kernel::function& f = body.code();
    // A part of a vector of interleaved codes lies in all of its words, so the part's number goes along.
    const bool is_part = is_interleaved_ && depth < code_order::depth;
    codegen::position whole = first;
    const expr k = first.index.end()[-2];
    whole.index.end()[-2] = is_part ? k / code_order::depth * code_order::depth : k;
    value words = bitcast(every(body, bytes_, whole, is_part ? code_order::depth : depth, 8 / bits_), uint32_type);
    if (is_part)
        words = kernel::concat(
            {words, bitcast(body.indices().word(k % code_order::depth / least_depth() * bits_), uint32_type)});
    value scales = every(body, scale_, first, depth, run_);
    if (scales.type() != type_)
        scales = kernel::convert(scales, type_);
    if (!proved(first.valid))
        scales = select(body.indices().test(first.valid), scales, f.zero(type_, scales.lanes()));
    const auto integers = [&](const graph_element& part) {
        return cast(codegen::widen(every(body, part, first, depth, run_)), int32_type);
    };
    // Packed zero points stay so until they are decoded: to unpack them here would be to wait for their load.
    if (has_packed_zeros())
        return {words, scales, kernel::concat({integers(zero_.input(0).input(0)), integers(zero_.input(0).input(1))})};
    const value zeros = zero_.ins == nullptr
                            ? splat(f.integer(int32_type, static_cast<int>(only_zero_)), scales.lanes())
                            : integers(zero_);
    return {words, scales, zeros};
}

value dequantizer::decode_pair(const value& word, int bit, const value& offsets, const value& scales) const {
    const int low = bit % window();
    const value raised = kernel::mask_and_flip(word >> (bit - low), in_both_halves(((1U << bits_) - 1) << low),
                                               in_both_halves(raising(low)));
    return kernel::multiply_pairs(type_, kernel::add_pairs(type_, raised, offsets), scales);
}

value dequantizer::decode(std::span<const value> loaded, int depth) const {
    value words = loaded[0];
    const value& scales = loaded[1];
    value zeros = loaded[2];
    if (has_packed_zeros())
        zeros = unpack_zeros(slice(zeros, 0, scales.lanes()), slice(zeros, scales.lanes(), scales.lanes()));
    const int in_word = 16 / bits_;
    if (is_interleaved_ && depth < code_order::depth)
        words = slice(words, 0, in_word) >> extract(words, in_word);
    values pairs;
    for (int pair = 0; pair < depth / 2; ++pair) {
        const int run = 2 * pair * scales.lanes() / depth;
        const int word = is_interleaved_ ? pair % in_word : pair / in_word;
        const int bit = (is_interleaved_ ? pair / in_word : pair % in_word) * bits_;
        const int low = bit % window();
        const value offset = cast(extract(zeros, run) * (1 << low) + (negative | raising(low)), uint16_type);
        pairs.push_back(decode_pair(extract(words, word), bit, doubled(offset, 0), doubled(scales, run)));
    }
    return bitcast(concat(pairs), type_);
}

values dequantizer::load_groups(codegen::emitter& body, const tensor_index& first, int depth) const {
    values loaded{every(body, scale_, {first}, depth, run_of(scale_, depth))};
    if (zero_.ins != nullptr)
        loaded.push_back(every(body, stored_zeros(), {first}, depth, run_of(stored_zeros(), depth)));
    return loaded;
}

value dequantizer::factors(codegen::emitter& body, const codegen::position& first, int depth,
                           const values& loaded) const {
    kernel::function& f = body.code();
    const int run = shared_run(depth);
    const int count = depth / run;
    const auto by_run = [&](const value& x) {
        std::vector<int> picks;
        for (int i = 0; i < count; ++i)
            picks.push_back(i * x.lanes() / count);
        return kernel::shuffle(x, x, picks);
    };
    const auto integers = [](const value& x) { return cast(codegen::widen(x), int32_type); };
    value zeros = zero_.ins == nullptr ? splat(f.integer(int32_type, static_cast<int>(only_zero_)), count)
                                       : by_run(integers(loaded[1]));
    if (has_packed_zeros())
        zeros = unpack_zeros(zeros, integers(every(body, zero_.input(0).input(1), {first.index}, depth, run)));
    const value scales =
        select(body.indices().test(first.valid), by_run(kernel::convert(loaded[0], type_)), f.zero(type_, count));
    const int low = bits_ % window();
    const value offsets = bitcast(zeros, uint32_type) * (1U | 1U << (16 + low)) +
                          (in_both_halves(negative) | raising(0) | raising(low) << 16U);
    values words;
    for (int i = 0; i < count; ++i)
        words.push_back(is_rounded_ ? table_of(extract(scales, i), extract(zeros, i))
                                    : kernel::concat({doubled(scales, i), extract(offsets, i)}));
    return concat(words);
}

value dequantizer::table_of(const value& scale, const value& zero) const {
    std::vector<std::int64_t> codes;
    for (int field = 0; field < 1 << bits_; ++field)
        codes.push_back((field ^ bias()) - bias());
    const value centered = cast(zero.owner().integers(int32_type, codes), float_type) - cast(zero, float_type);
    return bitcast(kernel::convert(nearbyint(centered * codegen::widen(scale)), int8_type), uint32_type);
}

// Three bits of each code look it up in both halves of the table, and the fourth chooses between those.
value dequantizer::look_up(const value& codes, const value& table) {
    const auto in_half = [&](int half) {
        return kernel::permute_bytes(extract(table, 2 * half), extract(table, (2 * half) + 1), codes & 0x7777);
    };
    const value lower = in_half(0);
    const value upper = in_half(1);
    return bitcast(kernel::permute_bytes(lower, upper, kernel::mask_and_flip(codes >> 1, 0x4444, 0x3210)), int8_type);
}

value dequantizer::decode_part(const value& word, int number, const value& factors) const {
    if (is_rounded_)
        return look_up(word >> 16 * number, factors);
    const int bit = number * bits_;
    const value offsets = doubled(bitcast(extract(factors, 1), uint16_type), bit % window() == 0 ? 0 : 1);
    return bitcast(decode_pair(word, bit, offsets, extract(factors, 0)), type_);
}

value dequantizer::decode_quarter(const value& words, const value& quarter, const value& factors) const {
    using kernel::permute_bytes;
    if (is_rounded_)
        return look_up(permute_bytes(extract(words, 0), extract(words, 1), quarter * 0x22 + 0x10), factors);
    // The byte goes to both halves of a word. One keeps its first code, and the other its second.
    const int low = bits_ % window();
    const std::uint32_t field = (1U << bits_) - 1;
    const value twice = permute_bytes(words, words >> (bits_ - low), quarter * 0x101 + 0x400);
    const value raised = kernel::mask_and_flip(twice, field | field << (16 + low), raising(0) | raising(low) << 16U);
    const value centered = kernel::add_pairs(type_, raised, extract(factors, 1));
    return bitcast(kernel::multiply_pairs(type_, centered, extract(factors, 0)), type_);
}

value dequantizer::reorder(const value& row) const {
    if (is_interleaved_)
        return row;
    const int in_word = least_depth();
    std::vector<int> picks;
    for (int i = 0; i < row.lanes(); ++i)
        picks.push_back(i / in_word * in_word + i % in_word / 2 + i % 2 * in_word / 2);
    return kernel::shuffle(row, row, picks);
}

value dequantizer::in_order(const value& weights) const {
    if (is_interleaved_)
        return weights;
    const int half = least_depth() / 2;
    std::vector<int> picks;
    for (int k = 0; k < weights.lanes(); ++k)
        picks.push_back(k - k % (2 * half) + k % half * 2 + k / half % 2);
    return kernel::shuffle(weights, weights, picks);
}

} // namespace ingot::gpu
