#include "targets/gpu/passes/atomic_scatter.hpp"

#include "src/ops/ordering/scatter_along.hpp"
#include "targets/gpu/passes/radix_passes.hpp"

#include <limits>

namespace ingot::passes {

bool scatters_within_blocks(instruction_ref ins) {
    const auto* how = ins->get_operator().get_if<op::scatter_along>();
    if (how == nullptr || !how->replaces() || normalize_axis(how->axis, ins->dims().size()) + 1 != ins->dims().size())
        return false;
    const expr& length = ins->dims().back();
    const expr& updates = ins->input(2)->dims().back();
    // Each block of a row reads all of its targets.
    return length.is_constant() && updates.is_constant() && length != 0 && updates != 0 &&
           updates.constant() <= (length.constant() <= row_scatter_tile ? 2 * row_scatter_tile : row_scatter_tile / 2);
}

instruction_ref scatter_by_atomics(builder& b, instruction_ref scatter) {
    using op::term;
    const auto& how = scatter->as<op::scatter_along>();
    const term data{b, scatter->input(0)};
    const term targets{b, scatter->input(1)};
    const term updates{b, scatter->input(2)};
    const std::size_t axis = normalize_axis(how.axis, data.dims().size());
    const expr length = data.dims()[axis];
    const auto combined = [&](const term& values, const char* reduction) {
        return term{b, b.add(op::scatter_atomic{how.axis, length, reduction}, targets.broadcast(values.dims()).get(),
                             values.get())};
    };

    if (how.replaces()) {
        // Each element finds the number of its last update, from 1 on.
        const bool is_short = targets.dims()[axis].range().high < std::numeric_limits<std::uint32_t>::max();
        const term numbers = term{b, op::positions_along(b, targets.dims(), axis)} + 1;
        const term last = combined(numbers.to(is_short ? uint32_type : uint64_type), "max").to(int64_type);
        std::vector<expr> one_before(2 * data.dims().size());
        one_before[axis] = 1;
        const term update{b, b.add(make_op("gather_elements", {{"axis", how.axis}}),
                                   updates.then(op::pad{one_before}).get(), last.broadcast(data.dims()).get())};
        return where(last > 0, update, data).get();
    }
    if (how.reduction == "add" && !is_float(data.type()))
        return (data +
                combined(updates.to(size_of(data.type()) == 8 ? uint64_type : uint32_type), "add").to(data.type()))
            .get();
    if (how.reduction != "max" && how.reduction != "min")
        return nullptr;

    // The largest key wins. That of NaN has all bits set, and 0 is no update, or one that changes nothing.
    const term numbers = is_float(data.type()) && size_of(data.type()) == 1 ? updates.to(float_type) : updates;
    const auto [ascending, bits] = to_unsigned_keys(b, numbers);
    const term all = low_bits(b, ascending, bits);
    const auto oriented = [&](const term& keys) {
        return how.reduction == "min" ? term::call("bitwise_xor", {keys, all}) : keys;
    };
    const term keys = oriented(ascending);
    const term best = combined(is_float(data.type()) ? where(equal(numbers, numbers), keys, all) : keys, "max");
    const term extreme = from_unsigned_keys(b, oriented(best), numbers.type());
    const term old = data.to(numbers.type());
    return where(equal(best, 0), old, term::call(how.reduction, {old, extreme})).to(data.type()).get();
}

} // namespace ingot::passes
