#include "targets/gpu/gemm/mixed_operands.hpp"

#include <algorithm>
#include <array>

namespace ingot::gpu {
namespace {

/// Of one word of codes.
constexpr int word_depth = 8;
/// The weights of a register must have one scale.
constexpr int least_run = 16;

/// True if four neighbouring lanes each have a quarter of each 16 bytes of a row, in two rows that are 8 apart.
bool suits_decoding(const matrix_instruction* unit) {
    if (unit == nullptr || unit->m != unit_columns || unit->n != unit_columns / 2 ||
        bytes_of(unit->operand, unit->k) != 32)
        return false;
    const int word = 4 / bytes_of(unit->operand);
    return unit->a.lane == std::vector<cell>{{0, word}, {0, 2 * word}, {1, 0}, {2, 0}, {4, 0}};
}

} // namespace

mixed_operands::mixed_operands(const chip& target, const codegen::fused_kernel& source) : gemm_problem(target, source) {
    const auto can_fetch = [&](const tile_source& each) {
        return each.k_major &&
               (target.wgmma ? each.tma.has_value()
                             : target.async_copy && bytes_of(each.type(), each.direct_lanes) == widest_access);
    };
    if (!suits_decoding(instruction) || !can_fetch(left()) || !k.is_constant() || !n.is_constant() || k == 0 ||
        n == 0 || !product(batch).is_constant() || !source.paddings().empty() || used_matrices != nullptr)
        return;
    for (const tile_source& weights : std::span{operands}.subspan(1)) {
        const std::optional<dequantizer> found = weights.codes ? weights.codes : dequantizer::find_rounded(weights.ins);
        if (!found || found->bits() != 4 || found->shared_run(least_run) != least_run)
            break;
        decoders.push_back(*found);
        const auto index = [weights, decoder = *found](const tensor_index& matrix, const expr& column,
                                                       const expr& byte) {
            return decoder.byte_index(weights.index(matrix, column, 2 * byte));
        };
        tile_source bytes{found->bytes(), batch, n, k / 2, index};
        bytes.examine(source);
        if (can_fetch(bytes))
            codes.push_back(std::move(bytes));
    }
    if (codes.size() != cores.size())
        codes.clear();
}

kernel::value mixed_operands::read_words(const block& here, const shared_tile& from, const coordinates& first,
                                         int count) {
    const int lanes = std::min(count, widest_access / bytes_of(from.layout().type));
    kernel::values parts;
    for (int done = 0; done < count; done += lanes)
        parts.push_back(bitcast(from.load(here, first + cell{0, done}, lanes), uint32_type));
    return concat(parts);
}

kernel::values mixed_operands::read_codes(const block& here, int core, const shared_tile& unit) const {
    const int bytes = unit.size().column;
    if (!decoders[core].is_interleaved())
        return {read_words(here, unit, {own_column(here, 0)}, bytes),
                read_words(here, unit, {own_column(here, 1)}, bytes)};
    const layout words{{{0, 4}, {0, 8}, {1, 0}, {2, 0}, {4, 0}}, {{0, 1}, {0, 2}, {unit_columns / 2, 0}}};
    const tile all = load(here, unit, {words, {unit_columns, widest_access}, {1, bytes / widest_access}});
    std::array<kernel::values, 2> columns;
    for (const kernel::value& fragment : all.parts())
        for (const int number : {0, 1})
            columns.at(number).push_back(extract(bitcast(fragment, uint32_type), number));
    return {concat(columns[0]), concat(columns[1])};
}

tile mixed_operands::decode(const block& here, int core, const std::vector<coded_column>& columns) const {
    const dequantizer& decoder = decoders[core];
    const kernel::value quarter = here.indices().word(here.lane() % 4);
    // The words of all four lanes together.
    const int count = columns.front().words.lanes() * (decoder.is_interleaved() ? 4 : 1);
    const int together = widest_access / bytes_of(type) / word_depth;
    const int each = decoder.factor_words();
    kernel::values registers;
    for (int word = 0; word < count; word += together) {
        for (const auto& [words, factors] : columns) {
            const kernel::value own = slice(factors, word * (factors.lanes() / each) / count * each, each);
            registers.push_back(decoder.is_interleaved()
                                    ? decoder.decode_part(extract(words, word / 4), word % 4 / together, own)
                                    : decoder.decode_quarter(slice(words, word, together), quarter, own));
        }
    }
    return {{instruction->a, {unit_columns, instruction->k}, {1, count * word_depth / instruction->k}}, registers};
}

tile_layout mixed_operands::result_layout(int rows, int units) const {
    layout square = instruction->c.transposed();
    square.element.push_back({instruction->n, 0});
    return {square, {unit_columns, unit_columns}, {rows / unit_columns, units}};
}

tile mixed_operands::as_result(const std::vector<tile>& units) const {
    const int rows = units.front().layout().count().column * instruction->n;
    const tile_layout layout = result_layout(rows, static_cast<int>(units.size()));
    const int each = layout.fragment().elements() / units.front().parts().front().lanes();
    kernel::values parts;
    for (int square = 0; square < layout.count().row; ++square)
        for (const tile& unit : units)
            std::copy_n(unit.parts().begin() + (square * each), each, std::back_inserter(parts));
    return {layout, parts};
}

} // namespace ingot::gpu
