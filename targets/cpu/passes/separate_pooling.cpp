#include "targets/cpu/passes/separate_pooling.hpp"

#include "passes/analysis/attribute_of.hpp"
#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"

namespace ingot::passes {
namespace {

using op::integer_list;

/// Of storing an element and loading it again, in places of a window.
constexpr std::int64_t pass_cost = 4;

bool gains_from_passes(instruction_ref pooling) {
    const auto lengths = attribute_of<integer_list>(pooling, "lengths");
    const auto stride = attribute_of<integer_list>(pooling, "stride");
    std::int64_t cost = 0;
    for (std::size_t k = 0; k < lengths.size(); ++k)
        cost = cost * (stride.empty() ? 1 : stride[k]) + lengths[k] + pass_cost;
    return cost < op::count_of(lengths);
}

/// True if padding alone may hold a window along an empty dimension, where the other passes would find none.
bool may_pool_padding(instruction_ref pooling) {
    for (std::size_t d = 2; d < pooling->dims().size(); ++d) {
        const expr& length = pooling->input(0)->dims()[d];
        const expr if_empty = pooling->dims()[d].transform(
            [&](const expr& symbol) { return length.depends_on(symbol) ? expr{symbol.range().low} : symbol; });
        if (length.range().low <= 0 && !proved(less_equal(if_empty, 0)))
            return true;
    }
    return false;
}

/// The pooling along its dimension `k` alone.
operation along(instruction_ref pooling, std::size_t k) {
    const std::size_t rank = pooling->dims().size() - 2;
    const auto only = [&]<class T>(std::string_view name, const T& neutral) {
        auto values = attribute_of<std::vector<T>>(pooling, name);
        for (std::size_t i = 0; i < values.size(); ++i)
            values[i] = i % rank == k ? values[i] : neutral;
        return attribute{std::string{name}, values};
    };
    constexpr std::int64_t one = 1;
    return pooling->get_operator().with_attributes(
        {only("lengths", one), only("stride", one), only("dilations", one), only("padding", expr{0})});
}

} // namespace

void separate_pooling::apply(module& m) {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (ins->name() != "pooling" || !gains_from_passes(ins) || may_pool_padding(ins))
            continue;
        builder b{m, ins};
        instruction_ref x = ins->input(0);
        if (attribute_of<std::string>(ins, "mode") != "max")
            x = op::widen(b, x);
        for (std::size_t k = 0; k + 2 < ins->dims().size(); ++k)
            x = b.add(along(ins, k), x);
        m.replace_instruction(ins, b.convert(x, ins->type()));
    }
}

} // namespace ingot::passes
