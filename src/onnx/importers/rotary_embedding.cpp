// ONNX Runtime's RotaryEmbedding, and its MRotaryEmbedding, in which a token has a time, a row and a column.

#include "src/onnx/importers/attention.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

/// The number of pairs that are rotated in each head.
expr angle_count(node& n) {
    const std::int64_t rotated = n.integer_or("rotary_embedding_dim", 0);
    return rotated > 0 ? expr{rotated / 2} : n.input_of_rank(2, 2)->dims()[1];
}

/// The input, as [batch, heads, tokens, size].
instruction_ref input_heads(node& n) {
    const std::int64_t heads = n.integer_or("num_heads", 0);
    instruction_ref x = n.input(0);
    if (x->dims().size() != 3)
        return n.input_of_rank(0, 4);
    if (heads <= 0 && (n.integer_or("rotary_embedding_dim", 0) > 0 || angle_count(n) == 0))
        fail("it needs 'num_heads' to tell the head size");
    return split_heads(n, x, heads > 0 ? heads : x->dims()[2] / (2 * angle_count(n)));
}

term table_rows(node& n, std::size_t table, const term& at) {
    return term{n, n.input_of_rank(table, 2)}.slice(1, 0, angle_count(n)).gather(0, at);
}

/// Rotates the heads `x` by what `angles` takes from the tables in inputs 2 and 3, and gives them the input's shape.
instruction_ref rotated(node& n, instruction_ref x, const std::function<term(std::size_t)>& angles) {
    const term cos = angles(2);
    instruction_ref y = rotate_heads(n, x, cos, angles(3), n.flag("interleaved"));
    return n.input(0)->dims().size() == 3 ? join_heads(n, y) : y;
}

instruction_ref import_rotary_embedding(node& n) {
    if (n.flag("is_packed_batching") || n.real_or("scale", 1) != 1)
        refuse("the attributes 'is_packed_batching' and 'scale' are not supported");
    instruction_ref x = input_heads(n);
    // One position is the first token's.
    term at = input_term(n, 1).to(int64_type);
    if (at.dims().size() < 2)
        at = at.reshaped({1, 1}) + positions(n, x->dims()[2]);
    if (at.dims().size() != 2)
        fail("the positions ", n.input(1)->get_shape(), " must be one number, or [batch, tokens]");
    return rotated(n, x, [&](std::size_t table) { return table_rows(n, table, at); });
}

/// For each angle, which of a token's three positions it follows.
term position_of_angles(node& n) {
    const auto sections = n.required<integer_list>("mrope_section");
    const auto is_size = [](std::int64_t size) { return size >= 0 && size <= expr::largest_size; };
    if (sections.size() != 3 || !std::ranges::all_of(sections, is_size) ||
        angle_count(n) != sections[0] + sections[1] + sections[2])
        fail("'mrope_section' is ", sections, " but must be three sizes that add up to ", angle_count(n));
    const std::int64_t layout = n.integer_or("mrope_layout", 0);
    if (layout != 0 && layout != 1)
        fail("'mrope_layout' is ", layout, " but must be 0 or 1");
    const term angle = positions(n, angle_count(n));
    if (layout == 0)
        return (angle > expr{sections[0] - 1}).to(int64_type) +
               (angle > expr{sections[0] + sections[1] - 1}).to(int64_type);
    const term turn = angle % 3;
    const term turns = term{n, n.constant(literal{shape{int64_type, {3}}, sections})}.gather(0, turn);
    return where(angle / 3 < turns, turn, 0);
}

instruction_ref import_multimodal_rotary_embedding(node& n) {
    // It only lets a call have more tokens than the tables have rows, which any call may here.
    n.ignore("is_packed_batching");
    instruction_ref x = input_heads(n);
    const std::vector<expr> tokens{x->dims()[0], x->dims()[2]};
    const term given = term{n, n.input_of_rank(1, 3)}.to(int64_type).reshaped({3, tokens[0], tokens[1]});
    // A gather would count a negative position from the end.
    const term at = where(given < 0, n.input_of_rank(2, 2)->dims()[0], given);
    const term followed = position_of_angles(n);
    const double scale = n.real_or("scale", 1);
    return rotated(n, x, [&](std::size_t table) {
        const auto rows = [&](int i) { return table_rows(n, table, at.slice(0, i, i + 1).reshaped(tokens)); };
        term mixed = rows(0);
        for (const int i : {1, 2})
            mixed = where(equal(followed, i), rows(i), mixed);
        return scale == 1 ? mixed : mixed.to(compute_type(mixed.type())) * scale;
    });
}

const importer_registration registered{
    {"com.microsoft.MRotaryEmbedding", import_multimodal_rotary_embedding},
    {"com.microsoft.RotaryEmbedding", import_rotary_embedding},
};

} // namespace
} // namespace ingot::onnx
