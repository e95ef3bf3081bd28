#include "targets/gpu/passes/interleave_codes.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/kernel_domain.hpp"
#include "src/base/pages.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/quantization.hpp"
#include "src/runtime/device/cpu/parallel.hpp"
#include "targets/gpu/tile/code_order.hpp"
#include "targets/gpu/tile/dequantizer.hpp"

#include <algorithm>
#include <cstring>

namespace ingot::passes {
namespace {

using gpu::code_order;

constexpr int vector_bytes = code_order::depth / 2;

/// `bytes`, as rows of `length`.
argument interleaved(const argument& bytes, std::int64_t length, const code_order& order) {
    const auto count = static_cast<std::int64_t>(bytes.get_shape().elements());
    const argument result{shape{uint8_type, std::vector<expr>{count / length, length}}};
    // Both codes of a byte go to one word.
    std::array<std::array<std::uint32_t, 256>, vector_bytes> placed{};
    std::array<int, vector_bytes> words{};
    for (int byte = 0; byte < vector_bytes; ++byte) {
        words.at(byte) = order.nibble_of(2 * byte) / 8;
        for (std::uint32_t x = 0; x < 256; ++x)
            placed.at(byte).at(x) =
                (x & 15U) << order.nibble_of(2 * byte) % 8 * 4 | (x >> 4U) << order.nibble_of(2 * byte + 1) % 8 * 4;
    }
    const auto* from = reinterpret_cast<const std::uint8_t*>(bytes.data());
    runtime::parallel_ranges(count / length, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t first = begin * length; first < end * length; first += vector_bytes) {
            std::array<std::uint32_t, 4> vector{};
            for (int byte = 0; byte < vector_bytes; ++byte)
                vector[words[byte]] |= placed[byte][from[first + byte]];
            std::memcpy(result.data() + first, vector.data(), vector_bytes);
        }
    });
    release_pages(bytes);
    return result;
}

/// True if `fields` has both codes of each byte of the literal `bytes`, in their order, and nothing else reads that.
bool unpacks_whole(instruction_ref fields, instruction_ref bytes) {
    instruction_ref x = fields->input(0);
    if (!bytes->is_literal() || !x->is<op::multibroadcast>() || x->dims().back() != 2 ||
        x->input(0)->dims().back() != 1 || x->get_shape().element_count() != 2 * bytes->get_shape().element_count())
        return false;
    const graph_element field{fields, index_symbols("#field", fields->dims())};
    if (field.input(1).input(0).index != tensor_index{field.index.back()})
        return false;
    for (x = x->input(0); x->is<op::reshape>() && is_used_once(x);)
        x = x->input(0);
    return x == bytes && is_used_once(bytes);
}

/// The same values as `decoder.fields()`, from interleaved codes.
instruction_ref interleaved_fields(module& m, const gpu::dequantizer& decoder, instruction_ref weights) {
    const code_order order{weights->type()};
    const std::int64_t length = weights->dims().end()[-2].constant() / 2;
    instruction_ref fields = decoder.fields();
    builder b{m, fields};
    instruction_ref bytes =
        b.constant(literal{interleaved(decoder.bytes()->get_literal().get_argument(), length, order)});
    // Each byte has two nibbles.
    const auto [words, halves, nibbles] = code_order::stored;
    std::vector<expr> dims{bytes->dims()[0], length / vector_bytes, words, halves, nibbles / 2, 1};
    bytes = b.reshape(bytes, dims);
    dims.back() = 2;
    instruction_ref places = b.convert(b.add(op::iota{2}), uint8_type);
    instruction_ref codes = b.add(fields->get_operator(), b.broadcast(bytes, dims), b.broadcast(places, dims));
    std::vector<std::int64_t> axes{0, 1};
    for (const int axis : order.axes)
        axes.push_back(2 + axis);
    axes.insert(std::ranges::find(axes, 4) + 1, 5);
    return b.reshape(b.transpose(codes, axes), fields->dims());
}

/// The most reshapes on a way from a literal to `x`.
int count_reshapes(instruction_ref x) {
    int most = 0;
    if (is_elementwise(x) || x->get_operator().is_view())
        for (instruction_ref input : x->inputs())
            most = std::max(most, count_reshapes(input));
    return most + (x->is<op::reshape>() ? 1 : 0);
}

} // namespace

void interleave_codes::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (!is_product(ins) || !ins->input(1)->dims().end()[-2].is_constant() ||
            ins->input(1)->get_shape().element_count() == 0)
            continue;
        instruction_ref weights = ins->input(1);
        const auto find = [&] {
            return weights->type() == int8_type ? gpu::dequantizer::find_rounded(weights)
                                                : gpu::dequantizer::find(machine, weights);
        };
        const std::optional<gpu::dequantizer> before = find();
        if (!before || before->is_interleaved() || !before->has_whole_rows() ||
            !unpacks_whole(before->fields(), before->bytes()))
            continue;
        instruction_ref fields = interleaved_fields(m, *before, weights);
        m.replace_instruction(before->fields(), fields);
        // Behind other views the new order may not show, or not fit a kernel.
        if (const std::optional<gpu::dequantizer> after = find();
            !after || !after->is_interleaved() || count_reshapes(weights) > most_reshapes)
            m.replace_instruction(fields, before->fields());
    }
}

} // namespace ingot::passes
