#include "targets/cpu/weight_groups.hpp"

#include "targets/cpu/cost.hpp"
#include "targets/cpu/prefetch.hpp"
#include "targets/cpu/tiling.hpp"

#include <algorithm>
#include <numeric>

namespace ingot::cpu {
namespace {

instruction_ref weights_of(const codegen::fused_kernel& source) { return source.domain().cores().front()->input(1); }

/// For the tensors that change within a group if `codes`, else for those that change only from group to group.
void prefetch_weights(codegen::emitter& e, const weight_groups& groups, const weight_panel& panel, const expr& k,
                      bool codes) {
    const std::int64_t bytes_ahead = codes ? 3072 : 768;
    instruction_ref weights = weights_of(e.source());
    const expr many = weights->get_shape().element_count() / 4;
    std::vector<std::pair<instruction_ref, expr>> asked;
    for (int i = 0; i < (codes ? groups.turn : 1); ++i) {
        for (const element_access& each :
             reads_for(e.source(), weights, matrix_index(panel.batch, k + i, panel.first))) {
            const shape& tensor = each.tensor->get_shape();
            if (!each.tensor->is_parameter() || each.depends_on_data() ||
                !proved(less(weights->dims().back(), tensor.element_count())) ||
                proved(less_equal(many, tensor.element_count())) != codes ||
                std::ranges::count(asked, std::pair{each.tensor, each.offset}) != 0)
                continue;
            asked.emplace_back(each.tensor, each.offset);
            const kernel::buffer row =
                e.input_buffer(e.source().input_number(each.tensor)).at(e.indices().evaluate(each.offset));
            const auto row_bytes = static_cast<std::int64_t>(panel.width * size_of(tensor.type()));
            for (std::int64_t line = 0; line < row_bytes; line += cache_line_bytes)
                row.as(uint8_type).prefetch(bytes_ahead + line);
        }
    }
}

} // namespace

weight_groups find_groups(const codegen::fused_kernel& source, std::int64_t within) {
    // The most codes in a byte. A larger divisor of k is a group's length.
    constexpr std::int64_t longest_turn = 4;
    instruction_ref weights = weights_of(source);
    const expr& depth = weights->dims().end()[-2];
    if (!depth.is_constant())
        return {};
    const tensor_index index = index_symbols("@at", weights->dims());
    std::int64_t length = within;
    for (const expr& divisor : divisors_of(reads_for(source, weights, index), index.end()[-2]))
        if (divisor.is_constant() && divisor.constant() > longest_turn)
            length = std::gcd(length, divisor.constant());
    return {length, static_cast<int>(std::gcd(std::gcd(length, longest_turn), depth.constant()))};
}

kernel::values loop_turns(codegen::emitter& e, const weight_groups& groups, const weight_panel& panel,
                          const index_range& range, const kernel::values& carried, const loop_body<expr>& body) {
    const expr& depth = weights_of(e.source())->dims().end()[-2];
    const auto walk_group = [&](const expr& group, const expr& length, const kernel::values& before) {
        prefetch_weights(e, groups, panel, group * groups.length, false);
        const expr turns = length / groups.turn;
        return loop(e, {0, turns}, turns, before, [&](const expr& turn, const kernel::values& so_far) {
            const expr k = group * groups.length + turn * groups.turn;
            prefetch_weights(e, groups, panel, k, true);
            return body(k, so_far);
        });
    };
    const expr whole = depth / groups.length;
    kernel::values after =
        loop(e, {range.begin / groups.length, range.end / groups.length}, whole, carried,
             [&](const expr& group, const kernel::values& before) { return walk_group(group, groups.length, before); });
    const expr rest = depth % groups.length;
    if (rest == 0)
        return after;
    return e.code().branch(
        e.indices().test(equal(range.end, depth)), [&] { return walk_group(whole, rest, after); },
        [&] { return after; });
}

} // namespace ingot::cpu
